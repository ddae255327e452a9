"""The list of tasks. It draws only the rows in view, so its length costs nothing.

Textual's DataTable measures every cell: 1.6 s of CPU and 14 MB to take in 10,000 tasks.
"""

import time
from collections.abc import Mapping
from pathlib import Path

from textual import events
from textual.message import Message

from devspace.supervisor.api.tasks import UNDER_WAY, Task
from devspace.tui.screen.keys import Keymap
from devspace.tui.screen.sources.board import Board, DiffSize, Item, identity, needs_person
from devspace.tui.screen.sources.pollers import Locks
from devspace.tui.screen.views.details import welcome_lines
from devspace.tui.screen.views.panels import lock_turns
from devspace.tui.screen.views.rows import Columns, column_heading, matches, name_of, row
from devspace.tui.screen.views.text import clip, heading, line
from devspace.tui.screen.widgets.lines import Lines


class TaskList(Lines):
    class Selected(Message):
        def __init__(self, opened: bool = False) -> None:
            super().__init__()
            self.opened = opened

    def __init__(self, board: Board) -> None:
        super().__init__("tasks")
        self.board = board
        self.items = board.items
        self.filter = ""
        self.index = 0
        self.top = 0
        self.pinned = False
        """A person has chosen a row. Until then, the selection leaves a task that is not at work."""
        self.awaited = ""
        """The key of a task, or the name of a sprint, to select as soon as it is listed."""

    @property
    def selected(self) -> Item | None:
        return self.items[self.index] if self.items else None

    @property
    def room(self) -> int:
        return max(self.size.height - 1, 1)

    @property
    def in_view(self) -> list[Item]:
        return self.items[self.top : self.top + self.room]

    def take(self, board: Board) -> None:
        """The selection stays on its task, wherever that has moved."""
        before, self.board = self.selected, board
        words = self.filter.casefold().split()
        self.items = [item for item in board.items if matches(item, words)] if words else board.items
        places = {identity(item): at for at, item in enumerate(self.items)}
        self.index = places.get(identity(before), 0) if before else 0
        if isinstance(before, Path) and before not in places and not self.filter:
            self.awaited = self.awaited or before.stem
        now = self.selected
        if not self.pinned and isinstance(now, Task) and now.state not in UNDER_WAY and not needs_person(now):
            self.index = 0
        for at, item in enumerate(self.items if self.awaited else ()):
            if self.awaited in ((item.key, item.sprint) if isinstance(item, Task) else (name_of(item, board),)):
                self.index, self.awaited = at, ""
                break

    def narrow(self, text: str) -> None:
        """An id selects its task, although others that wait for it match too."""
        self.filter = text
        self.take(self.board)
        for at, item in enumerate(self.items if text else ()):
            if isinstance(item, Task) and text.casefold() in (item.id.casefold(), item.key.casefold()):
                self.index, self.pinned = at, True
                break

    def select(self, index: int, opened: bool = False) -> None:
        self.index = max(min(index, len(self.items) - 1), 0)
        self.pinned, self.awaited = True, ""
        self.post_message(self.Selected(opened))

    def draw(self, sizes: Mapping[int, DiffSize], locks: Locks, keymap: Keymap) -> None:
        width, total = self.size.width, len(self.items)
        self.top = max(min(self.top, self.index, total - self.room), self.index - self.room + 1, 0)
        place = f" {self.index + 1}/{total}" if total > self.room else ""
        title = line(("tasks", "bold"), (place, "faint"), (f" /{clip(self.filter, 16)}" * bool(self.filter), "urgent"))
        if not self.board.items:
            self.show([heading("tasks", width), *welcome_lines(keymap, bool(self.board.config.gate.check), width)])
        elif not self.items:
            self.show([heading(title, width), line((f" No task matches. {keymap.label('back')} shows all.", "faint"))])
        else:
            turns = lock_turns(locks)
            columns, now = Columns.fitting(self.items[:200] + self.in_view, self.board, width), time.time()
            lines = [column_heading(columns, title, width)]
            for item in self.in_view:
                size = sizes.get(item.serial) if isinstance(item, Task) else None
                if isinstance(item, Task) and item.worker and item.worker.folder in turns:
                    shown: Item = item.with_activity(turns[item.worker.folder])
                else:
                    shown = item
                lines.append(row(shown, self.board, columns, size, item is self.selected, now))
            self.show(lines)

    async def on_click(self, event: events.Click) -> None:
        if 0 < event.y <= len(self.in_view):
            self.select(self.top + event.y - 1, opened=event.chain == 2)

    def on_mouse_scroll_down(self) -> None:
        self.select(self.index + 1)

    def on_mouse_scroll_up(self) -> None:
        self.select(self.index - 1)
