"""Reads what a tab shows. This runs in a thread, as it may wait for git or tmux."""

import re
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct, field
from rich.text import Text

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.overview import reading
from devspace.supervisor.api.panes import Tmux
from devspace.supervisor.api.repository import Repo, file_stamp
from devspace.supervisor.api.tasks import ENDED, RunningJob, State, Task, read_log
from devspace.tui.screen.sources.board import OVER, Board, Item
from devspace.tui.screen.sources.comments import DiffLine
from devspace.tui.screen.views import details
from devspace.tui.screen.views.terminal import terminal_lines
from devspace.tui.screen.views.text import line, prose

TABS = ("pane", "diff", "check", "history", "instructions", "graph")
MOST_EVENTS = 1000
_MOST_TRUST = 10

reading_changes = threading.Lock()
"""`workers.changes` remembers what it saw of each worktree, so one thread at a time may ask it."""


class PageQuery(Struct, frozen=True):
    tab: str
    item: Item
    board: Board
    width: int
    visit: int
    """Changes with the tab or the selection, so that a late answer is never shown under another task's name."""


class Page(Struct, frozen=True):
    lines: Sequence[Text]
    follow: bool = False
    """The end is what matters, as in a terminal."""
    stops: list[int] = field(default_factory=list)
    """The lines at which files begin."""
    focus: int = 0
    """The line to bring into view at first."""
    places: dict[int, DiffLine] = field(default_factory=dict)
    """What each line of a diff's code shows."""

    def after(self, lead: list[Text]) -> "Page":
        return Page([*lead, *self.lines], stops=[stop + len(lead) for stop in self.stops])


class PageReader:
    """`read_page`, but it does not ask tmux for a live pane while that cannot have changed.

    A pane's output wakes the tmux server, and whether a process has woken is far cheaper to learn than a capture.
    """

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.page_query: PageQuery | None = None
        self.page = Page([])
        self.count_wakes: Callable[[], object] = object
        self.wakes: object = None
        self.read_at = 0.0
        self.rest = 0.0
        """Grows while other panes keep waking the server. A lone waking is looked into at once."""
        self.trust = 0.0
        """Output can slip in between a capture and the count, so even a sleeping server is asked after this long."""

    def pace(self, query: PageQuery) -> tuple[float, float]:
        """Every other page changes only with the store, which asks for it again."""
        item = query.item
        if not isinstance(item, Task):
            return 2, 5
        if query.tab == "graph":
            return 60, 60
        if item.worker and item.worker.run.live:
            pane = (0.07, 0.15 if self.trust == _MOST_TRUST else 0.07)
            return {"pane": pane, "diff": (1.0, 5.0)}.get(query.tab, (60, 60))
        return 2, 60

    def __call__(self, query: PageQuery) -> tuple[int, Page]:
        waited, woke = time.monotonic() - self.read_at, False
        if query is not self.page_query:
            self.page_query, self.count_wakes = query, _wake_counter(query)
        elif waited < self.rest or (not (woke := self.count_wakes() != self.wakes) and waited < self.trust):
            return query.visit, self.page
        page = read_page(self.repo, query)
        self.trust = min(2 * self.trust + 0.2, _MOST_TRUST) if page == self.page else 0
        self.rest = min(2 * self.rest + 0.02, 0.5) if page == self.page and woke and waited < 1 else 0
        self.page, self.wakes, self.read_at = page, self.count_wakes(), time.monotonic()
        return query.visit, page


def _wake_counter(query: PageQuery) -> Callable[[], object]:
    """Where there is no tmux server to watch, no count equals another."""
    import psutil

    def count() -> object:
        try:
            if server and sys.platform == "linux":
                # Its CPU time, by the number that clock_getcpuclockid(3) gives. psutil takes twenty times as long.
                return time.clock_gettime_ns(~server.pid << 3 | 2)
            return server.num_ctx_switches() if server else object()
        except (psutil.Error, OSError):
            return object()

    server = None
    if query.tab == "pane" and isinstance(task := query.item, Task) and task.worker and task.worker.run.pid:
        with suppress(psutil.Error):
            server = psutil.Process(task.worker.run.pid).parent()
    return count


def read_page(repo: Repo, query: PageQuery) -> Page:
    item, board, width = query.item, query.board, query.width
    try:
        if isinstance(item, Path):
            return _ledger(item, file_stamp(item), width)
        if isinstance(item, RunningJob):
            return Page(details.job_lines(item, board.overview.job_spend.get(item.name), width))
        return _READERS[query.tab](repo, item, board, width)
    except (DevspaceError, OSError, sqlite3.Error) as error:
        return Page(prose(str(error), query.width, "bad"))


def read_diff(repo: Repo, task: Task, board: Board, width: int) -> Page:
    from devspace.supervisor.api.worktrees import file_diffs
    from devspace.tui.screen.views.diff import diff_lines

    with reading_changes:
        files = tuple(file_diffs(repo, task, board.overview.sprints[task.sprint].target))
    if not files:
        return _note("No changes." if task.state in ENDED or task.submitted else "No changes yet.", width)
    lines, starts, places = diff_lines(files, width)
    return Page(lines, stops=starts, places=places)


def read_events(repo: Repo, task: Task | None, width: int) -> Page:
    with reading(repo) as db:
        entries = read_log(db, task=task, last=MOST_EVENTS)
    if not entries:
        return _note("Nothing has happened yet.", width)
    return Page(details.event_lines(entries, width, named=task is None), follow=True)


def _note(text: str, width: int) -> Page:
    return Page(prose(text, width, "faint"))


_DEAD_PANE = re.compile(r"Pane is dead \(.*\)(?=\S*\s*\Z)")
"""What tmux writes under a program that has ended."""
_terminal_lines = lru_cache(maxsize=1)(terminal_lines)


def _pane(repo: Repo, task: Task, board: Board, width: int) -> Page:
    to_judge = task.awaits_decision and task.evidence
    if task.worker and task.state not in OVER and not to_judge:
        output = Tmux(repo.tmux_socket).capture(task.worker.pane) if task.worker.run.live else ""
        last_screen = task.worker.files.last_screen
        if not output and last_screen.exists():
            output = last_screen.read_text(errors="replace")
        if lines := _terminal_lines(_DEAD_PANE.sub("The agent has exited.", output), width, reflow=True):
            return Page(lines, follow=True)
    about = details.spec_lines(task.spec, width) + details.outcome_lines(task, width)
    return Page(details.evidence_lines(task, width) + about)


def _check(repo: Repo, task: Task, board: Board, width: int) -> Page:
    if task.check_output or task.evidence:
        output = terminal_lines(task.check_output, width) if task.check_output else []
        return Page(details.evidence_lines(task, width) + output, follow=bool(output))
    if not (check := board.check(board.sprint_of(task))):
        return _note("No check is set, so work lands unchecked. Set gate.check in devspace.toml.", width)
    if task.state == State.LANDED:
        return _note("It has landed. The check's output is kept only for work that was refused.", width)
    return _note(f"No output yet. The gate runs `{check}` once the work is submitted.", width)


def _instructions(repo: Repo, task: Task, board: Board, width: int) -> Page:
    file = task.worker.files.instructions if task.worker else None
    if not file or not file.exists():
        return Page(details.spec_lines(task.spec, width, board.overview.sprints[task.sprint].context))
    rows = file.read_text(errors="replace").split("\n")
    return Page([part for row in rows for part in prose(row, width, "bold" if row.startswith("#") else "")])


def _graph(repo: Repo, task: Task, board: Board, width: int) -> Page:
    from devspace.tui.screen.views.graph import graph_lines

    lines, chosen = graph_lines([one for one in board.overview.tasks if one.group == task.group], task.id, width)
    return Page(lines, focus=chosen)


@lru_cache(maxsize=1)
def _ledger(path: Path, stamp: object, width: int) -> Page:
    from devspace.supervisor.api.ledgers import read_ledger

    ledger = read_ledger(path)
    return Page(details.ledger_lines(ledger.title, ledger.tasks, width) or [line(("It has no tasks.", "faint"))])


_READERS = {
    "pane": _pane,
    "diff": read_diff,
    "check": _check,
    "history": lambda repo, task, board, width: read_events(repo, task, width),
    "instructions": _instructions,
    "graph": _graph,
}
