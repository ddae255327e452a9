"""The main screen: what goes where, and what is redrawn when."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import ActiveBinding, BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.timer import Timer
from textual.widgets import Tab, Tabs

from devspace.supervisor.api.repository import Repo
from devspace.supervisor.api.tasks import NOT_BEGUN, Sprint, Task
from devspace.tui.screen.actions import rules
from devspace.tui.screen.keys import COMMANDS, Keymap
from devspace.tui.screen.sources.board import Board, DiffSize, Item, identity
from devspace.tui.screen.sources.feed import FeedUpdate
from devspace.tui.screen.sources.pages import TABS, Page, PageQuery, PageReader
from devspace.tui.screen.sources.pollers import DiffSizes, LockReader, Locks, Poller
from devspace.tui.screen.views import bars, details, panels
from devspace.tui.screen.views.pull_requests import github_lines
from devspace.tui.screen.views.text import clip, heading, prose
from devspace.tui.screen.widgets.dialogs import KeyFooter
from devspace.tui.screen.widgets.lines import Lines, Pager
from devspace.tui.screen.widgets.task_list import TaskList
from devspace.tui.wording import watch_text

WIDE = 150
"""From this many columns, the tabs are beside the tasks and not below them."""
TALL = 36
TALLER = 44
_AGES_EVERY = 20
_TABS_WIDTH = sum(len(tab) + 2 for tab in TABS)


class Dashboard(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = list(COMMANDS.values())

    def __init__(
        self, repo: Repo, board: Board, keymap: Keymap, banner: str, perform: Callable[[str], Awaitable[None]]
    ) -> None:
        super().__init__()
        self.repo = repo
        self.latest = FeedUpdate(board, "")
        self.keymap = keymap
        self.banner = banner
        self.perform = perform
        self.planning = ""
        self.tab = TABS[0]
        self.zoomed = False
        self.message = ("", "")
        self.message_timer: Timer | None = None
        self.page_query: PageQuery | None = None
        self.visits = 0
        self.sizes: dict[int, DiffSize] = {}
        self.locks = Locks()
        self.hints: dict[str, str] = {}
        """The commands in the footer, with their labels."""
        self.clock: Timer | None = None
        self.shape: object = None
        self.drawn_for: object = None
        self.bars_due = False

        self.tasks = TaskList(board)
        names = ("header", "notices", "recent", "about", "message", "queue", "holder", "gate", "spend")
        self.parts = {name: Lines(name) for name in names}
        self.pager = Pager()
        self.detail = Container(self.parts["about"], self.pager, id="detail")
        self.tabs = Tabs(*(Tab(tab, id=tab) for tab in TABS))
        self.tabs.can_focus = False
        self.tabs.styles.width = _TABS_WIDTH
        self.footer_row = Container(id="footer")

        self.diff_sizes = DiffSizes(repo)
        page_reader, lock_reader = PageReader(repo), LockReader()
        self.page_poller = Poller(page_reader, partial(self.call_later, self._take_page), page_reader.pace)
        self.size_poller = Poller(self.diff_sizes, partial(self.call_later, self._take_sizes), lambda _: (0.5, 1))
        self.lock_poller = Poller(lock_reader, partial(self.call_later, self._take_locks), lock_reader.pace)
        self.pollers: list[Poller[Any, Any]] = [self.page_poller, self.size_poller, self.lock_poller]

    def compose(self) -> ComposeResult:
        self._lay_out()
        parts = self.parts
        yield parts["header"]
        yield parts["notices"]
        yield Container(Container(self.tasks, parts["recent"], id="lists"), self.detail, id="main")
        yield parts["message"]
        locks = Container(parts["queue"], parts["holder"], id="locks")
        yield Container(locks, parts["gate"], parts["spend"], id="panels")
        yield self.footer_row

    def on_mount(self) -> None:
        self.set_interval(_AGES_EVERY, lambda: self.tasks.draw(self.sizes, self.locks, self.keymap))

    async def _mount_bars(self) -> None:
        """Their twenty widgets would delay the first frame."""
        with self.prevent(Tabs.TabActivated):
            await self.detail.mount(self.tabs)
        await self.footer_row.mount(KeyFooter(compact=True))
        self.refresh_bindings()
        self.draw()

    def start_polling(self) -> None:
        self.lock_poller.ask(self.board.config.e2e)
        for poller in self.pollers:
            poller.start()

    def on_unmount(self) -> None:
        for poller in self.pollers:
            poller.close()

    @property
    def board(self) -> Board:
        return self.latest.board

    @property
    def selected(self) -> Item | None:
        return self.tasks.selected

    @property
    def sprint(self) -> Sprint | None:
        return self.board.sprint_of(self.selected)

    @property
    def wide(self) -> bool:
        return self.app.size.width >= WIDE

    def why_not(self, name: str) -> str:
        return rules.why_not(name, self.selected, self.board, self.keymap)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return None if action == "perform" and self.why_not(str(parameters[0])) else True

    async def action_perform(self, name: str) -> None:
        await self.perform(name)

    def on_key(self, event: events.Key) -> None:
        """Only a key that has run no action gets here."""
        event.stop()
        if active := self.active_bindings.get(event.key):
            self.say(self.why_not(str(active.binding.id)), "warn")
        elif event.key == "ctrl+q":
            self.say(f"Ctrl-q comes back from a worker. To quit, press {self.keymap.label('quit')}.")

    @property
    def active_bindings(self) -> dict[str, ActiveBinding]:
        """Textual's footer shows these in order and by their descriptions, which here depend on the selected task."""
        bindings = super().active_bindings
        shown = {
            key: ActiveBinding(self, replace(active.binding, description=label, show=True), True, active.tooltip)
            for name, label in self.hints.items()
            for key, active in bindings.items()
            if active.binding.id == name
        }
        return shown | bindings | shown

    def take_update(self, update: FeedUpdate) -> None:
        if update.board.config.e2e != self.board.config.e2e:
            self.lock_poller.ask(update.board.config.e2e)
        self.latest = update
        self.tasks.take(self.board)
        self.draw()

    def say(self, text: str, role: str = "", lasting: bool = False) -> None:
        """Show the outcome of an action until the next key, or for as long as it takes to read."""
        if self.message_timer:
            self.message_timer.stop()
        self.message = (text, role)
        if text and not lasting:
            self.message_timer = self.set_timer(6 + len(text) / 12, partial(self.say, ""))
        self._draw_message()

    def show_tab(self, tab: str, zoomed: bool) -> None:
        self.tab, self.zoomed = tab, zoomed
        self.draw()

    def set_filter(self, text: str) -> None:
        self.tasks.narrow(text.strip())
        self.draw()

    def reveal(self, name: str) -> None:
        """Select a task by its key, or a sprint or ledger by its name, now or when it appears."""
        self.tasks.awaited = name
        self.set_filter("")

    def look_again(self, task: Task) -> None:
        """After a person has been in its pane or worktree."""
        self.diff_sizes.known.pop(task.serial, None)
        self.page_poller.ask(self.page_query)
        self._draw_tasks()

    def draw(self) -> None:
        self._lay_out()
        width, parts, board = self.app.size.width - 2, self.parts, self.board
        parts["header"].show([bars.header(self.repo.root.name, board, self.sprint, width)])
        banners = [self.banner, self.planning, watch_text(board.overview)]
        parts["notices"].show_and_fit(bars.notices(banners, self.latest.trouble, board, self.keymap, width))
        if (hints := bars.footer(board, self.selected, self.keymap, self.tab, self.zoomed, width)) != self.hints:
            self.hints = hints
            self.refresh_bindings()
        self._draw_message()
        if not parts["spend"].size:
            return
        if self.drawn_for and not self.bars_due:
            self.bars_due = self.call_after_refresh(self._mount_bars)
        self._draw_tasks()
        self._draw_detail()
        self._draw_timed_panels()
        parts["spend"].show(panels.token_spend(board, self.selected, *parts["spend"].size))
        if (size := parts["recent"].size).height > 1:
            entries = [entry for entry in board.overview.recent if entry.text or entry.kind not in NOT_BEGUN]
            recent = details.event_lines(entries[1 - size.height :], size.width, named=True, wrapped=False)
            parts["recent"].show([heading("log", size.width), *recent])

    def _lay_out(self) -> None:
        """The list is as tall as its tasks, up to a share of the screen, so that no room is wasted."""
        height = self.app.size.height
        room = height - (18 if height >= TALLER else 14 if height >= TALL else 9)
        most = room * 2 // 3 if self.wide else room // 2
        rows = max(min(len(self.board.items) + 1 + (height >= TALL), most), 3) if self.board.items else room
        classes = {"wide": self.wide, "tall": height >= TALL, "zoomed": self.zoomed, "empty": not self.board.items}
        classes["taller"] = height >= TALLER
        if self.shape != (rows, classes):
            self.shape = (rows, classes)
            self.tasks.styles.height = rows
            self.set_classes([name for name, applies in classes.items() if applies])

    def _draw_tasks(self) -> None:
        self.tasks.draw(self.sizes, self.locks, self.keymap)
        in_view = (item for item in self.tasks.in_view if isinstance(item, Task))
        self.size_poller.ask([(task, self.board.overview.sprints[task.sprint].target) for task in in_view] or None)

    def _draw_detail(self) -> None:
        item, detail, width = self.selected, self.detail, self.detail.size.width
        old = self.page_query
        if not (old and item and (old.tab, identity(old.item)) == (self.tab, identity(item))):
            self.pager.show_page(Page([]), rewind=True)
            self.visits += 1
        query = PageQuery(self.tab, item, self.board, max(width - 1, 10), self.visits) if item and width else None
        if self._is_new(query):
            self.page_poller.ask(query)
        self.page_query = query
        if isinstance(item, Task):
            roomy = detail.size.height >= 16
            status = details.status_lines(item, self.board.overview.spend.get(item.serial), self.keymap, width, roomy)
            status[len(status) - roomy : len(status) - roomy] = github_lines(self.board.sprint_of(item), width, roomy)
            name = "" if roomy else clip(f"{item.id} {item.spec.title}", width - _TABS_WIDTH - 4)
            about = [heading(" " * (_TABS_WIDTH - 1), width, (name, "bold")), *status]
        elif item:
            ledger = {"start": "start it", "attach": "load it without starting", "editor": "edit"}
            steps = details.key_hints(ledger if isinstance(item, Path) else {"kill": "stop it"}, self.keymap)
            about = [heading(clip(item.name, width // 2), width), steps]
        else:
            about = []
        self.parts["about"].show_and_fit(about)
        self.tabs.display = isinstance(item, Task)
        if self.tabs.is_mounted and self.tabs.active != self.tab:
            with self.prevent(Tabs.TabActivated):
                self.tabs.active = self.tab

    def _is_new(self, query: PageQuery | None) -> bool:
        """Whether the page may differ from the last one asked for. Few depend on anything but their task."""
        old = self.page_query
        if not query or not old or (query.visit, query.item, query.width) != (old.visit, old.item, old.width):
            return True
        return query.board is not old.board and (query.tab in ("graph", "history") or not isinstance(query.item, Task))

    def _draw_timed_panels(self) -> None:
        parts, now = self.parts, time.time()
        parts["queue"].show(panels.e2e_queue(self.locks, *parts["queue"].size, now))
        parts["holder"].show(panels.lock_holder(self.locks, *parts["holder"].size, now))
        parts["gate"].show(panels.git_gate(self.board, *parts["gate"].size, now))
        # Only while there are seconds to count, so that an idle screen sleeps.
        counting = self.locks.busy or self.board.overview.gate.step != "idle"
        if counting and not self.clock:
            self.clock = self.set_interval(1, self._draw_timed_panels)
        elif self.clock and not counting:
            self.clock.stop()
            self.clock = None

    def _draw_message(self) -> None:
        text, role = self.message
        sign = "✗ " if role == "bad" else ""
        self.parts["message"].show_and_fit(prose(sign + text, self.app.size.width - 2, role)[:5] if text else [])

    def _take_page(self, answer: tuple[int, Page]) -> None:
        visit, page = answer
        if self.page_query and visit == self.visits:
            self.pager.show_page(page)
            if isinstance(self.page_query.item, Task) and self.tab == "pane":
                self.diff_sizes.touched[self.page_query.item.serial] = time.monotonic()

    def _take_sizes(self, sizes: dict[int, DiffSize]) -> None:
        self.sizes = sizes
        self.tasks.draw(sizes, self.locks, self.keymap)

    def _take_locks(self, locks: Locks) -> None:
        self.locks = locks
        self.tasks.draw(self.sizes, locks, self.keymap)
        self._draw_timed_panels()

    def on_tabs_tab_activated(self, event: Tabs.TabActivated) -> None:
        self.show_tab(event.tabs.active, self.zoomed)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self.parts["spend"]:
            self.app.call_next(self.perform, "spend")

    def on_lines_resized(self) -> None:
        """Every widget reports a new layout, and one drawing serves them all."""
        sizes = [widget.size for widget in (self.tasks, self.detail, *self.parts.values())]
        if sizes != self.drawn_for:
            self.drawn_for = sizes
            self.draw()

    def on_screen_resume(self) -> None:
        """Straight after the layout, so that the first frame is not spent on empty widgets."""
        self.drawn_for = None
        self.call_next(self.on_lines_resized)

    def on_task_list_selected(self, event: TaskList.Selected) -> None:
        self.draw()
        if event.opened:
            self.app.call_next(self.perform, "attach")
