"""The step that notices what no worker reports: death, a start-up dialog, a stall, a timeout."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import psutil

from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import Running, Stalled, State
from devspace.supervisor.core.task import Task
from devspace.supervisor.core.worker import Exited
from devspace.supervisor.queue.view import read_queues
from devspace.supervisor.system.folder import FOLDER_VARIABLE
from devspace.supervisor.system.processes import REFUSALS, environment_of, is_running
from devspace.supervisor.system.text import duration, one_line
from devspace.supervisor.system.tmux import Tmux
from devspace.supervisor.workers.agents import running_adapter
from devspace.supervisor.workers.context import Context, log
from devspace.supervisor.workers.hooks import Hooks, live_task
from devspace.supervisor.workers.launcher import Launcher, job_key
from devspace.supervisor.workers.setbacks import worded_lines

T = TypeVar("T")

_EVERY = 1.0
# A longer gap between two looks is the machine asleep, and counts against nobody.
_LONGEST_GAP = 10
_SAVE_TIME_EVERY = 30
_DIALOG_AFTER = 8
_DIALOG_AT_LATEST = 90


@dataclass
class _Seen:
    """Of one run."""

    runner: psutil.Process | None = None
    progress_at: float = 0
    silence: float = 0
    screen: list[str] = field(default_factory=list)


class Watchdog:
    def __init__(self, ctx: Context, launcher: Launcher, hooks: Hooks) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.launcher = launcher
        self.hooks = hooks
        self.tmux = Tmux(ctx.repo.tmux_socket)
        self.looked_at: float | None = None
        self.seen: dict[tuple[int, int], _Seen] = {}

    def reconcile(self) -> None:
        now = time.monotonic()
        if self.looked_at is not None and now - self.looked_at < _EVERY:
            return
        passed = min(now - (self.looked_at or now), _LONGEST_GAP)
        self.looked_at = now
        live = {(task.serial, task.begun.run.number): task for task in self.store.tasks.active() if task.is_live}
        self.seen = {run: self.seen.get(run) or _Seen() for run in live}
        watched = {run: task for run, task in live.items() if task.keeps_agent and not self.ctx.busy(job_key(task))}
        queued = {entry.worker for queue in read_queues() for entry in queue.waiting} if watched else set()
        for run, task in watched.items():
            if not self._is_alive(task, self.seen[run]):
                self._lost(task)
            elif task.state is State.RUNNING:
                self._time(task, self.seen[run], passed, task.begun.folder in queued)
        if watched and not self.ctx.busy("logs"):
            followed = [one for run in watched if (one := self.hooks.followed(*run))]
            self.ctx.background(
                "logs", lambda: list(map(self.hooks.read_logs, followed)), lambda _: None, self._failed, quiet=True
            )

    def _failed(self, error: Exception) -> None:
        log.warning("Could not look at the workers: %s", error)

    def _is_alive(self, task: Task, seen: _Seen) -> bool:
        worker = task.begun
        try:
            if seen.runner is None or seen.runner.pid != worker.run.pid:
                runner = psutil.Process(worker.run.pid or -1)
                # After a reboot, the pid may be anybody's.
                is_new = task.serial in self.launcher.invocations
                if not is_new and environment_of(runner).get(FOLDER_VARIABLE) != worker.folder:
                    return False
                seen.runner = runner
            return is_running(seen.runner) and worker.files.worktree.is_dir()
        except (*REFUSALS, ValueError):
            return False

    def _lost(self, task: Task) -> None:
        run = task.begun.run
        # It may have left its exit status since the inbox was last read.
        self.hooks.listener.read_inbox()
        if run.ending:
            return
        # Otherwise an earlier supervisor died in mid-launch, which is not the agent's fault.
        if run.launched_at or task.serial in self.launcher.invocations:
            run.exited = Exited()
        run.end()
        self.store.save(task)

    def _time(self, task: Task, seen: _Seen, passed: float, in_queue: bool) -> None:
        worker, run, limits = task.begun, task.begun.run, self.ctx.config(task.sprint).limits
        seen.silence = 0 if in_queue or seen.progress_at != run.progress_at else seen.silence + passed
        seen.progress_at = run.progress_at
        if (timeout := task.spec.timeout or limits.task_timeout) and not in_queue:
            worker.setbacks.seconds_worked += passed
            if worker.setbacks.seconds_worked % _SAVE_TIME_EVERY < passed:
                self.store.save(task)
        if timeout and worker.setbacks.seconds_worked > timeout and not worker.is_done:
            transitions.fail(self.store, task, f"timed out after {duration(timeout)}; `resume` gives it as long again")
        elif not run.heard_from and run.set_up and run.launched_at and seen.silence > _DIALOG_AFTER:
            self._ask_pane(task, self.tmux.capture, partial(self._look_for_dialog, seen))
        elif seen.silence > limits.stall and not (run.set_up and running_adapter(self.ctx, task).has_hooks):
            # Without hooks, output is the only sign of progress.
            self._ask_pane(task, self.tmux.last_output, partial(self._judge_silence, seen))
        else:
            self._judge_silence(seen, task)

    def _ask_pane(self, task: Task, question: Callable[[str], T], then: Callable[[Task, T], None]) -> None:
        serial, run, pane = task.serial, task.begun.run.number, task.begun.pane

        def answered(answer: T) -> None:
            task = live_task(self.ctx, serial, run)
            if task and task.keeps_agent and isinstance(task.status, Running | Stalled):
                then(task, answer)

        if not self.ctx.busy(("pane", pane)):
            self.ctx.background(("pane", pane), lambda: question(pane), answered, self._failed, quiet=True)

    def _judge_silence(self, seen: _Seen, task: Task, last_output: float = 0) -> None:
        limit = self.ctx.config(task.sprint).limits.stall
        seen.silence = min(seen.silence, time.time() - last_output)
        if seen.silence > limit and isinstance(task.status, Running):
            transitions.stall(self.store, task, f"stalled: no progress for {duration(limit)}")
        elif seen.silence <= limit and isinstance(task.status, Stalled):
            transitions.work(self.store, task)

    def _look_for_dialog(self, seen: _Seen, task: Task, screen: str) -> None:
        """No hook fires while a start-up dialog is open. A screen that stands still tells that from a slow start."""
        before, seen.screen = seen.screen, worded_lines(screen)
        if not task.begun.run.heard_from and ((before and before == seen.screen) or seen.silence > _DIALOG_AT_LATEST):
            asks = sorted(seen.screen, key=lambda line: ("?" not in line, "trust" not in line.casefold()))
            question = f' ("{one_line(asks[0], 160)}")' if asks else ""
            transitions.open_dialog(self.store, task, f"stuck on a start-up dialog{question}; attach to answer it")
