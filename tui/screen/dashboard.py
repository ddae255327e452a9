"""The main screen: what goes where, and what is redrawn when."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.screen import Screen
from textual.timer import Timer

from devspace.supervisor.core.status import NOT_BEGUN
from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.system.repo import Repo
from devspace.tui.screen.keys import Keymap
from devspace.tui.screen.sources.board import Board, Item, identity
from devspace.tui.screen.sources.feed import News
from devspace.tui.screen.sources.pages import TABS, Page, PageReader, Request, pace
from devspace.tui.screen.sources.pollers import DiffSizes, LockReader, Locks, Poller
from devspace.tui.screen.views import bars, details, panels
from devspace.tui.screen.views.text import clip, heading, joined, line, prose
from devspace.tui.screen.widgets.lines import Lines, Pager
from devspace.tui.screen.widgets.task_list import TaskList

if TYPE_CHECKING:
    from devspace.supervisor.workspaces.diffs import DiffSize

WIDE = 150
"""From this many columns, the tabs are beside the tasks and not below them."""
TALL = 36
TALLER = 44
_AGES_EVERY = 20


class Dashboard(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""
    ALLOW_SELECT = False

    def __init__(self, repo: Repo, board: Board, keymap: Keymap, banner: str, perform: Callable[[str], object]) -> None:
        super().__init__()
        self.repo = repo
        self.news = News(board, "")
        self.keymap = keymap
        self.banner = banner
        self.perform = perform
        self.planning = ""
        self.tab = TABS[0]
        self.zoomed = False
        self.said = ("", "")
        self.said_timer: Timer | None = None
        self.request: Request | None = None
        self.visits = 0
        self.sizes: dict[int, DiffSize] = {}
        self.locks = Locks()
        self.hints: list[tuple[str, Text]] = []
        self.seconds = 0
        self.shape: object = None
        self.drawn_for: object = None

        self.tasks = TaskList(board)
        self.detail = Pager("detail", self._click_tab)
        self.parts = {name: Lines(name) for name in ("header", "notices", "recent", "said", "queue", "holder", "gate")}
        self.parts["spend"] = Lines("spend", lambda _: perform("spend"))
        self.parts["footer"] = Lines("footer", self._click_hint)

        self.diff_sizes = DiffSizes(repo)
        self.page_poller = Poller(PageReader(repo), partial(self.call_later, self._take_page), pace)
        self.size_poller = Poller(self.diff_sizes, partial(self.call_later, self._take_sizes), lambda _: (0.5, 1))
        self.lock_poller = Poller(LockReader(), partial(self.call_later, self._take_locks), lambda _: (0.15, 0.15))
        self.pollers: list[Poller[Any, Any]] = [self.page_poller, self.size_poller, self.lock_poller]

    def compose(self) -> ComposeResult:
        self._lay_out()
        parts = self.parts
        yield parts["header"]
        yield parts["notices"]
        yield Container(Container(self.tasks, parts["recent"], id="lists"), self.detail, id="main")
        yield parts["said"]
        locks = Container(parts["queue"], parts["holder"], id="locks")
        yield Container(locks, parts["gate"], parts["spend"], id="panels")
        yield parts["footer"]

    def on_mount(self) -> None:
        self.set_interval(1, self._tick)

    def start_polling(self) -> None:
        self.lock_poller.ask(self.board.config.e2e)
        for poller in self.pollers:
            poller.start()

    def on_unmount(self) -> None:
        for poller in self.pollers:
            poller.close()

    @property
    def board(self) -> Board:
        return self.news.board

    @property
    def selected(self) -> Item | None:
        return self.tasks.selected

    @property
    def sprint(self) -> Sprint | None:
        return self.board.sprint_of(self.selected)

    @property
    def wide(self) -> bool:
        return self.app.size.width >= WIDE

    def take_news(self, news: News) -> None:
        if news.board.config.e2e != self.board.config.e2e:
            self.lock_poller.ask(news.board.config.e2e)
        self.news = news
        self.tasks.take(self.board)
        self.draw()

    def say(self, text: str, role: str = "", lasting: bool = False) -> None:
        """Show the outcome of an action until the next key, or for as long as it takes to read."""
        if self.said_timer:
            self.said_timer.stop()
        self.said = (text, role)
        if text and not lasting:
            self.said_timer = self.set_timer(6 + len(text) / 12, partial(self.say, ""))
        self._draw_said()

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
        self.page_poller.ask(self.request)
        self._draw_tasks()

    def draw(self) -> None:
        self._lay_out()
        width, parts, board = self.app.size.width - 2, self.parts, self.board
        parts["header"].show([bars.header(self.repo.root.name, board, self.sprint, width)])
        banners = [self.banner, self.planning]
        parts["notices"].show_and_fit(bars.notices(banners, self.news.trouble, board, self.keymap, width))
        self.hints = bars.footer(board, self.selected, self.keymap, self.zoomed, width)
        parts["footer"].show([line(*(hint for _, hint in self.hints))])
        self._draw_said()
        if not parts["spend"].size:
            return
        self._draw_tasks()
        self._draw_detail()
        self._draw_timed_panels()
        parts["spend"].show(panels.token_spend(board, self.selected, *parts["spend"].size))
        if (size := parts["recent"].size).height > 1:
            news = [entry for entry in board.overview.recent if entry.text or entry.kind not in NOT_BEGUN]
            recent = details.event_lines(news[1 - size.height :], size.width, named=True, wrapped=False)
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
        old = self.request
        if not (old and item and (old.tab, identity(old.item)) == (self.tab, identity(item))):
            detail.page, detail.top = Page([]), None
            self.visits += 1
        request = Request(self.tab, item, self.board, detail.text_width, self.visits) if item and width else None
        if self._is_new(request):
            self.page_poller.ask(request)
        self.request = request
        if isinstance(item, Task):
            roomy = detail.size.height >= 16
            tabs = joined(((tab, "tab" if tab == self.tab else "faint") for tab in TABS), "  ")
            status = details.status_lines(item, self.board.overview.spend.get(item.serial), self.keymap, width, roomy)
            name = "" if roomy else clip(f"{item.id} {item.spec.title}", width - tabs.cell_len - 6)
            detail.fixed = [heading(tabs, width, (name, "bold")), *status]
        elif isinstance(item, Path):
            keys = {"start": "start it", "attach": "load it without starting", "editor": "edit"}
            steps = joined((line((self.keymap.label(name), "key"), f" {words}") for name, words in keys.items()), "  ")
            detail.fixed = [heading(clip(item.name, width // 2), width), steps]
        else:
            detail.fixed = []
        detail.draw()

    def _is_new(self, request: Request | None) -> bool:
        """Whether the page may differ from the last one asked for. Few depend on anything but their task."""
        old = self.request
        if not request or not old or (request.visit, request.item, request.width) != (old.visit, old.item, old.width):
            return True
        return request.board is not old.board and request.tab in ("graph", "history")

    def _draw_timed_panels(self) -> None:
        parts, now = self.parts, time.time()
        parts["queue"].show(panels.e2e_queue(self.locks, *parts["queue"].size, now))
        parts["holder"].show(panels.lock_holder(self.locks, *parts["holder"].size, now))
        parts["gate"].show(panels.git_gate(self.board, *parts["gate"].size, now))

    def _draw_said(self) -> None:
        text, role = self.said
        sign = "✗ " if role == "bad" else ""
        self.parts["said"].show_and_fit(prose(sign + text, self.app.size.width - 2, role)[:5] if text else [])

    def _tick(self) -> None:
        self.seconds += 1
        if not self.parts["spend"].size:
            return
        if self.seconds % _AGES_EVERY == 0:
            self.tasks.draw(self.sizes, self.locks, self.keymap)
        if self.locks.busy or self.board.overview.gate.step != "idle":
            self._draw_timed_panels()

    def _take_page(self, answer: tuple[int, Page]) -> None:
        visit, page = answer
        if self.request and visit == self.visits:
            self.detail.page = page
            self.detail.draw()
            if isinstance(self.request.item, Task) and self.tab == "pane":
                self.diff_sizes.touched[self.request.item.serial] = time.monotonic()

    def _take_sizes(self, sizes: "dict[int, DiffSize]") -> None:
        self.sizes = sizes
        self.tasks.draw(sizes, self.locks, self.keymap)

    def _take_locks(self, locks: Locks) -> None:
        self.locks = locks
        self.tasks.draw(self.sizes, locks, self.keymap)
        self._draw_timed_panels()

    def _click_tab(self, event: events.Click) -> None:
        end = 0
        for tab in TABS:
            end += len(tab) + 2
            if event.y == 0 and event.x < end:
                self.show_tab(tab, self.zoomed)
                return

    def _click_hint(self, event: events.Click) -> object:
        end = self.parts["footer"].gutter.left
        for name, hint in self.hints:
            end += hint.cell_len
            if event.x < end:
                return self.perform(name)
        return None

    def on_lines_resized(self) -> None:
        """Every widget reports a new layout, and one drawing serves them all."""
        sizes = [widget.size for widget in (self.tasks, self.detail, *self.parts.values())]
        if sizes != self.drawn_for:
            self.drawn_for = sizes
            self.draw()

    def on_screen_resume(self) -> None:
        self.draw()

    def on_task_list_selected(self, event: TaskList.Selected) -> None:
        self.draw()
        if event.opened:
            self.app.call_next(self.perform, "attach")
