"""The step that notices what no worker reports: death, a start-up dialog, a stall, a timeout."""

import time

import psutil

from devspace.supervisor.core.task import Cause, State, Task
from devspace.supervisor.queue.view import read_queues
from devspace.supervisor.system.folder import FOLDER_VARIABLE
from devspace.supervisor.system.text import duration
from devspace.supervisor.system.tmux import Tmux
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.launcher import Launcher, job_key
from devspace.supervisor.workers.listener import Listener
from devspace.supervisor.workers.panes import question_on, screen_lines
from devspace.supervisor.workers.session import folder_of, running_adapter, worker_of

_EVERY = 1.0
# A longer gap between two looks is the machine asleep, and counts against nobody.
_LONGEST_GAP = 10
_SAVE_TIME_EVERY = 30
_DIALOG_AFTER = 8
_DIALOG_AT_LATEST = 90


class Watchdog:
    def __init__(self, ctx: Context, launcher: Launcher, listener: Listener) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.launcher = launcher
        self.listener = listener
        self.looked_at: float | None = None
        self.runners: dict[int, psutil.Process] = {}
        self.silences: dict[int, tuple[float, float]] = {}
        """For each task: the progress last seen, and the seconds without more."""
        self.screens: dict[int, list[str]] = {}

    def reconcile(self) -> None:
        now = time.monotonic()
        if self.looked_at is not None and now - self.looked_at < _EVERY:
            return
        passed = min(now - (self.looked_at or now), _LONGEST_GAP)
        self.looked_at = now
        live = [task for task in self.store.tasks.values() if task.worker and task.worker.live]
        serials = {task.serial for task in live}
        for seen in (self.runners, self.silences, self.screens):
            for serial in seen.keys() - serials:
                del seen[serial]
        queued = {entry.worker for queue in read_queues() for entry in queue.waiting} if live else set()
        for task in live:
            if self.ctx.busy(job_key(task)) or not task.keeps_agent:
                continue
            self.listener.follow(task)
            if not self._is_alive(task):
                self._lost(task)
            elif task.at_work and task.state is State.RUNNING:
                self._time(task, passed, worker_of(task).folder in queued)

    def _is_alive(self, task: Task) -> bool:
        worker = worker_of(task)
        try:
            runner = self.runners.get(task.serial)
            if runner is None or runner.pid != worker.pid:
                runner = psutil.Process(worker.pid or -1)
                # After a reboot, the pid may be anybody's.
                if task.serial not in self.launcher.orders and runner.environ().get(FOLDER_VARIABLE) != worker.folder:
                    return False
                self.runners[task.serial] = runner
            alive = runner.is_running() and runner.status() != psutil.STATUS_ZOMBIE
        except (psutil.Error, ValueError, OSError):
            return False
        return alive and folder_of(task).worktree.is_dir()

    def _lost(self, task: Task) -> None:
        worker = worker_of(task)
        # It may have left its exit status since the inbox was last read.
        self.listener.read_inbox()
        if worker.ending:
            return
        with self.store.transaction():
            if worker.launched_at or task.serial in self.launcher.orders:
                self.listener.exited(task, None)
            else:
                # An earlier supervisor died in mid-launch, which is not the agent's fault.
                worker.ending = True
            self.store.save(task)
        self.ctx.post()

    def _time(self, task: Task, passed: float, in_queue: bool) -> None:
        worker, limits = worker_of(task), self.ctx.config(task.sprint).limits
        progress, silence = self.silences.get(task.serial, (0, 0))
        silence = 0 if in_queue or progress != worker.progress_at else silence + passed
        # Without hooks, output is the only sign of progress.
        mute = not (worker.set_up and running_adapter(self.ctx, task).has_hooks)
        if silence > limits.stall and mute:
            silence = min(silence, time.time() - Tmux(self.ctx.repo.tmux_socket).last_output(worker.pane))
        self.silences[task.serial] = (worker.progress_at, silence)

        if (timeout := task.spec.timeout or limits.task_timeout) and not in_queue:
            worker.worked += passed
            if worker.worked % _SAVE_TIME_EVERY < passed:
                self.store.save(task)
        if timeout and worker.worked > timeout and not worker.done_at:
            self.store.move(task, State.FAILED, f"timed out after {duration(timeout)}; `resume` gives it as long again")
            self.ctx.post()
        elif not worker.heard_from and worker.set_up and worker.launched_at and silence > _DIALOG_AFTER:
            self._look_for_dialog(task, silence)
        elif silence > limits.stall and task.cause is not Cause.STALL:
            self.store.move(task, State.RUNNING, f"stalled: no progress for {duration(limits.stall)}", Cause.STALL)
        elif silence <= limits.stall and task.cause is Cause.STALL:
            self.store.move(task, State.RUNNING)

    def _look_for_dialog(self, task: Task, silence: float) -> None:
        """No hook fires while a start-up dialog is open. A screen that stands still tells that from a slow start."""
        lines = screen_lines(self.ctx, worker_of(task))
        if (lines and self.screens.get(task.serial) == lines) or silence > _DIALOG_AT_LATEST:
            reason = f"stuck on a start-up dialog{question_on(lines)}; attach to answer it"
            self.store.move(task, State.WAITING, reason, Cause.PROMPT)
        self.screens[task.serial] = lines
