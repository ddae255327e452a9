"""The supervisor's start, its loop and its end.

It detaches, and the command that started it returns once it listens. A reason not to start goes to standard error.
"""

import contextlib
import ctypes
import logging
import logging.handlers
import os
import queue
import signal
import sqlite3
import sys
import time
from collections.abc import Callable
from pathlib import Path

from devspace.supervisor.config.schema import Config
from devspace.supervisor.daemon.alerts import Alerts
from devspace.supervisor.daemon.dispatch import Dispatch
from devspace.supervisor.daemon.github import GitHubSteps
from devspace.supervisor.daemon.operations.sprints import pause_all
from devspace.supervisor.daemon.recovery import open_store
from devspace.supervisor.daemon.watcher import Watcher
from devspace.supervisor.gate.gate import Gate
from devspace.supervisor.gate.tidying import Tidying
from devspace.supervisor.machines.sharing import Sharing
from devspace.supervisor.runs.server import Server
from devspace.supervisor.sprints.ledgers import Ledgers
from devspace.supervisor.sprints.scheduling import Scheduling
from devspace.supervisor.sprints.settling import Settling
from devspace.supervisor.system.awake import Awake
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.locks import become_supervisor
from devspace.supervisor.system.preflight import DISK_IS_FULL, disk_is_full
from devspace.supervisor.system.processes import started_by_worker
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line
from devspace.supervisor.system.tmux import Tmux
from devspace.supervisor.workers.branches import Branches
from devspace.supervisor.workers.conflicts import EarlyWarning
from devspace.supervisor.workers.context import Context, Step, log
from devspace.supervisor.workers.hooks import Hooks
from devspace.supervisor.workers.launcher import Launcher
from devspace.supervisor.workers.lifecycle import Workers
from devspace.supervisor.workers.listener import Listener
from devspace.supervisor.workers.sockets import WorkerSockets
from devspace.supervisor.workers.watchdog import Watchdog
from devspace.supervisor.workspaces.trash import begin_emptying

_ROUND_EVERY = 2.0
_QUIET_SHARE = 0.04
"""Of one core, for the rounds that follow quiet calls, such as the hooks of many busy agents."""
_ANNOUNCE_EVERY = 5.0
_IDLE_BEFORE_EXIT = 2.0
_LONGEST_WIND_UP = 20.0
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class Supervisor:
    def __init__(self, repo: Repo, context: type[Context] = Context) -> None:
        self.store = open_store(repo)
        begin_emptying(repo.data_dir)
        self.ctx = ctx = context(repo, self.store)
        self.awake = Awake()
        sharing = Sharing(ctx)
        ledgers, hooks, launcher = Ledgers(ctx), Hooks(ctx, Listener(ctx)), Launcher(ctx, sharing.starting_point)
        self.gate = Gate(ctx, sharing)
        self.github = GitHubSteps(ctx, self.gate, sharing)
        scheduling = Scheduling(ctx, ledgers, launcher, sharing)
        workers = Workers(ctx, launcher, hooks)
        self.dispatch = Dispatch(ctx, ledgers, scheduling, workers, self.gate)
        self.server = Server(lambda: repo.socket, self.dispatch.handle)
        self.sockets = WorkerSockets(ctx, hooks)
        self.steps: list[Step] = [
            ledgers,
            Watchdog(ctx, launcher, hooks),
            sharing,
            self.gate,
            *self.github.steps,
            scheduling,
            workers,
            self.sockets,
            Branches(ctx),
            Tidying(ctx, self.gate, workers),
            EarlyWarning(ctx),
            Settling(ctx, scheduling, self.gate),
            Alerts(ctx),
            Watcher(ctx),
        ]
        self.trouble = ""
        self._take_over()
        scheduling.adopt()
        self.server.listen()

    def _take_over(self) -> None:
        self.ctx.config()
        self.ctx.recall_secrets()
        self.store.set_note("stopped", False)
        live = {task.sprint for task in self.store.tasks.active() if task.is_live}
        for sprint in (one for one in self.store.open_sprints() if not one.is_history):
            self.ctx.config(sprint.name)
            # A sprint that had come to rest must not start on later edits just because someone opens the screen.
            if sprint.active and sprint.settled and sprint.ledger and sprint.name not in live:
                sprint.active = False
                self.store.save_sprint(sprint)

    def serve(self) -> None:
        announced, announced_at, needed_at = None, 0.0, time.monotonic()
        while not self.ctx.stopping.is_set() and self.ctx.repo.state_dir.is_dir():
            cpu = time.thread_time()
            self._round()
            now, cpu = time.monotonic(), time.thread_time() - cpu
            news = self._news()
            if news != announced or now - announced_at > _ANNOUNCE_EVERY:
                self.dispatch.announce(self.trouble)
                announced, announced_at = news, now
            if self._is_needed():
                needed_at = now
            elif now - needed_at > _IDLE_BEFORE_EXIT:
                break
            if self._run_calls(until=now + _ROUND_EVERY, rested=now + cpu / _QUIET_SHARE):
                needed_at = time.monotonic()
        self._wind_up()

    def _news(self) -> object:
        """Differs whenever a screen has something new to show. Jobs write to the store from their own processes."""
        db, written_by_others = self.store.db, None
        with contextlib.suppress(sqlite3.Error):
            written_by_others = db.execute("PRAGMA data_version").fetchone()
        return db.total_changes, written_by_others, self.trouble

    def _round(self) -> None:
        self.ctx.next_wake = float("inf")
        parts = [self.server.listen, self.ctx.refresh_configs, *(step.reconcile for step in self.steps)]
        troubles = [trouble for part in [*parts, self.dispatch.answer_waiting] if (trouble := self._guarded(part))]
        self.awake.keep(self.gate.busy or not all(sprint.settled for sprint in self.store.open_sprints()))
        if disk_is_full(self.ctx.repo):
            troubles.insert(0, DISK_IS_FULL)
        self.trouble = troubles[0] if troubles else ""
        with contextlib.suppress(sqlite3.Error):
            self.store.set_notice("supervisor", self.trouble)

    def _guarded(self, part: Callable[[], None]) -> str:
        """Run one part, so that its failure stops no other. Returns what went wrong."""
        try:
            part()
        except Exception as error:
            trouble = f"The supervisor hit an error and keeps retrying: {one_line(str(error)) or type(error).__name__}"
            if trouble != self.trouble:
                log.exception("a step failed")
            # Memory may be ahead of what was stored.
            with contextlib.suppress(sqlite3.Error):
                self.store.db.rollback()
                self.store.reload()
            return trouble
        return ""

    def _run_calls(self, until: float, rested: float = 0) -> bool:
        """Run calls as they arrive. Returns at `until`, or with True as soon as one needs a round to follow it."""
        changes, calls = self.store.db.total_changes, self.ctx.calls
        while True:
            left = min(until, self.ctx.next_wake) - time.monotonic()
            try:
                arrived = [calls.get(timeout=max(left, 0.001))]
            except queue.Empty:
                return self.store.db.total_changes != changes
            arrived += [calls.get() for _ in range(calls.qsize())]
            for call in arrived:
                self._guarded(call.run)
            if changed := self.store.db.total_changes != changes:
                until = min(until, rested)
            if not all(call.quiet for call in arrived):
                return True
            if time.monotonic() >= min(until, self.ctx.next_wake):
                return changed

    def _is_needed(self) -> bool:
        return bool(
            self.ctx.jobs - self.ctx.quiet_jobs
            or self.gate.busy
            or self.gate.retrying
            or self.github.busy
            or self.dispatch.waiting
            or any(self.dispatch.watchers.values())
            or not all(sprint.settled for sprint in self.store.open_sprints())
            or self._has_live_workers()
        )

    def _has_live_workers(self) -> bool:
        return any(task.is_live for task in self.store.tasks.active())

    def _wind_up(self) -> None:
        self.ctx.stopping.set()
        self.ctx.next_wake = float("inf")
        self.server.close()
        self.sockets.close()
        self.awake.keep(False)
        deadline = time.monotonic() + _LONGEST_WIND_UP
        while self.ctx.jobs and time.monotonic() < deadline:
            self._run_calls(until=time.monotonic() + 0.05)
        if not self._has_live_workers():
            Tmux(self.ctx.repo.tmux_socket).close()
        self.store.db.close()


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask(super().format(record))


class _Unconfigured(Context):
    def config(self, sprint: str | None = None) -> Config:
        return Config()

    def refresh_configs(self) -> None:
        pass


class _Stopper(Supervisor):
    """Serves `stop` and `kill` when the configuration cannot be read. With no caps or check, nothing may go on."""

    def __init__(self, repo: Repo, error: DevspaceError) -> None:
        super().__init__(repo, _Unconfigured)
        self.steps = [self.dispatch.workers]
        pause_all(self.store)
        self.store.log("sprint", f"all work was paused: {error}", alert=True)

    def _is_needed(self) -> bool:
        return bool(self.ctx.jobs or self.dispatch.waiting)


def _start(repo: Repo, to_stop: bool) -> Supervisor:
    try:
        return Supervisor(repo)
    except DevspaceError as error:
        if not to_stop:
            raise
        return _Stopper(repo, error)


def _keep_heap_small() -> None:
    """glibc gives threads heaps of their own. Each grows to the most that it has ever held, and we start many threads.

    After one large read it would also keep twice that much free, unless its thresholds are fixed.
    Not by MALLOC_ARENA_MAX and the like, which would be handed on to every check.
    """
    with contextlib.suppress(AttributeError):
        for option, value in ((_M_ARENA_MAX, 1), (_M_TRIM_THRESHOLD, 1 << 20), (_M_MMAP_THRESHOLD, 1 << 19)):
            ctypes.CDLL(None).mallopt(option, value)


def main() -> None:
    _keep_heap_small()
    repo = Repo(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:4])
    if started_by_worker(repo, os.getpid()):
        sys.exit("A worker cannot start or control its supervisor. To ask a person, run: devspace blocked REASON")
    if os.fork():
        os._exit(0)
    if not become_supervisor(repo):
        return
    path = repo.state_dir / "supervisor.log"
    logging.raiseExceptions = False
    handler = logging.handlers.RotatingFileHandler(path, maxBytes=1 << 20, backupCount=1)
    handler.setFormatter(_MaskingFormatter("%(asctime)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    try:
        supervisor = _start(repo, to_stop="--to-stop" in sys.argv[4:])
    except (DevspaceError, sqlite3.Error, OSError) as error:
        sys.exit(str(error) if isinstance(error, DevspaceError) else f"The supervisor cannot start: {error}")
    # Closing the pipes is what lets the command that started this one go on.
    output = os.open(path, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    # Started under `nohup` or `&`, it would hand ignored signals on to every check.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, lambda *_: supervisor.ctx.post(supervisor.ctx.stopping.set))
    supervisor.serve()
    # Without waiting for the threads that only watch and listen.
    os._exit(0)
