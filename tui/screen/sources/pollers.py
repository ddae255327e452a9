"""What no event announces, read from threads: the selected tab, diff sizes and the machine's locks.

An idle screen must cost almost nothing, so each looks less often for as long as it finds nothing new.
"""

import threading
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.config import E2eSettings
from devspace.supervisor.api.repository import Repo, file_stamp
from devspace.supervisor.api.tasks import Task
from devspace.tui.screen.sources.board import OVER, DiffSize
from devspace.tui.screen.sources.pages import reading_changes

if TYPE_CHECKING:
    from devspace.supervisor.api.queue import Entry, QueueView

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Poller(threading.Thread, Generic[Question, Answer]):
    """Answers the latest question again and again, and reports each answer that differs from the one before."""

    def __init__(
        self,
        answer: Callable[[Question], Answer],
        report: Callable[[Answer], object],
        pace: Callable[[Question], tuple[float, float]],
    ) -> None:
        """`pace` gives the shortest and the longest rest between two looks."""
        super().__init__(daemon=True)
        self.answer = answer
        self.report = report
        self.pace = pace
        self.question: Question | None = None
        self.asked = threading.Event()
        self.closed = False

    def ask(self, question: Question | None) -> None:
        """None lets it rest."""
        self.question = question
        self.asked.set()

    def close(self) -> None:
        self.closed = True
        self.asked.set()

    def run(self) -> None:
        last: Answer | None = None
        rest = 0.0
        while not self.closed:
            self.asked.clear()
            if (question := self.question) is None:
                self.asked.wait()
                continue
            began = time.monotonic()
            found = self.answer(question)
            shortest, longest = self.pace(question)
            rest = min(max(rest * 1.3, shortest), longest) if found == last else shortest
            if found != last:
                last = found
                self.report(found)
            self.asked.wait(max(rest, min(3 * (time.monotonic() - began), 10)))


class _Measured(Struct):
    size: DiffSize | None
    stamp: object
    at: float
    idle_cost: float
    """The CPU time that it took to find nothing new; 0 if there was something."""


class DiffSizes:
    """Measures a task again soon after it has shown a sign of work, and otherwise as rarely as its size demands."""

    SHORTEST_REST = 1.5
    HEAD_START = 1.0
    """Seconds that a new agent gets before the first look, which would otherwise find nothing and be repeated."""
    BUSY_SHARE = 0.2
    IDLE_SHARE = 0.0005
    """Of one core, for all the rows in view."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.known: dict[int, _Measured] = {}
        self.touched: dict[int, float] = {}
        """When a task's pane last changed."""
        self.resting_until = 0.0

    def __call__(self, visible: list[tuple[Task, str]]) -> dict[int, DiffSize]:
        """Takes tasks with their targets. Spends a short while on the most overdue; the others keep their old size."""
        began = time.monotonic()
        rested = began >= self.resting_until
        due = [pair for pair in visible if self._is_due(pair[0], len(visible), rested)]
        due.sort(key=lambda pair: self._age(pair[0]))
        while due and time.monotonic() < began + 1:
            self._measure(*due.pop())
            self.resting_until = began + (time.monotonic() - began) / self.BUSY_SHARE
        found = ((task.serial, self.known.get(task.serial)) for task, _ in visible)
        return {serial: measured.size for serial, measured in found if measured and measured.size}

    def _age(self, task: Task) -> float:
        known = self.known.get(task.serial)
        return time.monotonic() - known.at if known else float("inf")

    def _stamp(self, task: Task) -> object:
        worker = task.worker and (task.workspace is None, task.worker.run.number, task.worker.run.progress_at)
        return task.state, task.activity, task.submitted, worker, self.touched.get(task.serial)

    def _is_due(self, task: Task, rows: int, rested: bool) -> bool:
        if not (task.workspace or task.landed_as or task.saved_ref):
            self.known.pop(task.serial, None)
            return False
        if (known := self.known.get(task.serial)) is None:
            if not (task.worker and task.worker.run.live):
                return True
            return (
                bool(task.worker.run.launched_at) and abs(time.time() - task.worker.run.launched_at) >= self.HEAD_START
            )
        if not rested:
            return False
        if known.stamp != self._stamp(task):
            return self._age(task) >= self.SHORTEST_REST
        rest = max(self.SHORTEST_REST, known.idle_cost * rows / self.IDLE_SHARE)
        return task.state not in OVER and self._age(task) >= min(rest, 240)

    def _measure(self, task: Task, target: str) -> None:
        from devspace.supervisor.api.worktrees import diff_size

        before, stamp, began = self.known.get(task.serial), self._stamp(task), time.thread_time()
        try:
            with reading_changes:
                found = diff_size(self.repo, task, target)
            size = (found.added, found.removed) if found.files else None
        except (DevspaceError, OSError):
            # The worktree is being made or removed. The diff tab shows an error that lasts.
            size = None
        idle_cost = time.thread_time() - began if before and (before.size, before.stamp) == (size, stamp) else 0
        self.known[task.serial] = _Measured(size, stamp, time.monotonic(), idle_cost)


class Locks(Struct, frozen=True):
    queues: "tuple[QueueView, ...]" = ()
    outside: "tuple[Entry, ...]" = ()
    """Test runs that were begun without the queue."""
    trouble: str = ""

    @property
    def busy(self) -> bool:
        return bool(self.outside) or any(queue.holders or queue.waiting or queue.outside for queue in self.queues)


class LockReader:
    """Reads the queues while they are in use, but scans the machine's processes only for a small share of the time."""

    def __init__(self) -> None:
        self.locks = Locks()
        self.scan_at = 0.0
        self.read_at = 0

    @cached_property
    def folder(self) -> Path:
        from devspace.supervisor.api.queue import lock_dir

        return lock_dir()

    def pace(self, _: E2eSettings) -> tuple[float, float]:
        return (0.1, 0.1) if self.locks.busy else (0.15, 0.15)

    def __call__(self, settings: E2eSettings) -> Locks:
        # Whoever joins a queue makes a file in its folder, and has taken a place within a moment.
        _, changed, _ = file_stamp(self.folder) or (0, 0, 0)
        if not self.locks.busy and changed < self.read_at - 10**9 and time.monotonic() < self.scan_at:
            return self.locks
        import psutil

        from devspace.supervisor.api.queue import find_runs, read_queues

        self.read_at = time.time_ns()
        try:
            outside = tuple(run for run in self.locks.outside if psutil.pid_exists(run.pid))
            self.locks = Locks(tuple(read_queues()), outside)
            if time.monotonic() >= self.scan_at:
                began = time.thread_time()
                self.locks = replace(self.locks, outside=tuple(find_runs(settings)))
                self.scan_at = time.monotonic() + min(max(5, 2000 * (time.thread_time() - began)), 30)
        except (DevspaceError, OSError) as error:
            self.locks = Locks(trouble=str(error))
        return self.locks
