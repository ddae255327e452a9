"""The step that makes each worker's processes and worktree agree with its task's state."""

import time
from collections.abc import Callable
from typing import TypeVar

from devspace.supervisor.core.task import Cause, State, Task, Worker
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.text import one_line
from devspace.supervisor.system.tmux import Tmux
from devspace.supervisor.workers import messages, setbacks
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.launcher import Launcher, add_to_prompt, job_key
from devspace.supervisor.workers.listener import Listener
from devspace.supervisor.workers.session import folder_of, running_adapter, worker_of
from devspace.supervisor.workspaces import commits, ports, snapshots

T = TypeVar("T")

# After `devspace done`, how long an agent that gives no sign of ending its turn may stay silent.
_DONE_GRACE_WITH_HOOKS = 60
_DONE_GRACE = 5
# An agent that waits for its background work is restarted with a message only once that work has gone quiet.
_QUIET_BEFORE_WAKING = 20
_RETRY_AFTER = 10
# A CLI that has only just reported in may not be reading keys yet.
_BEFORE_TYPING = 3


class Workers:
    def __init__(self, ctx: Context, launcher: Launcher, listener: Listener) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.launcher = launcher
        self.listener = listener
        self.tmux = Tmux(ctx.repo.tmux_socket)
        self.troubles: dict[int, tuple[float, str]] = {}
        """Why a worktree could not be saved or removed, and when to try again."""

    def reconcile(self) -> None:
        self.listener.read_inbox()
        begun = [task for task in self.store.tasks.values() if task.worker]
        occupied = {worker_of(task).folder: task.serial for task in reversed(begun) if worker_of(task).base}
        for task in begun:
            if occupied.get(worker_of(task).folder, task.serial) == task.serial and not self.ctx.busy(job_key(task)):
                self._tend(task)
        for serial in list(self.launcher.leases):
            task = self.store.tasks[serial]
            if not task.at_work:
                self.launcher.forget(serial)

    def _tend(self, task: Task) -> None:
        worker = worker_of(task)
        if worker.live and not task.keeps_agent:
            self._end_run(task)
        elif task.start_over or task.state in (State.LANDED, State.KILLED):
            if not worker.live:
                self.retire(task)
        elif self._is_finished(task):
            self._submit(task)
        elif task.at_work and task.state is State.RUNNING and not (worker.live or worker.done_at):
            self.launcher.launch(task)
        elif task.at_work:
            self._deliver(task)

    def _is_finished(self, task: Task) -> bool:
        worker = worker_of(task)
        if not worker.done_at or not worker.base or not (task.at_work or task.at_gate):
            return False
        if task.at_work and messages.has_waking(self.store, task):
            return False
        if worker.idle or not worker.live:
            return True
        grace = _DONE_GRACE_WITH_HOOKS if running_adapter(self.ctx, task).has_hooks else _DONE_GRACE
        return task.state is not State.WAITING and time.time() > max(worker.done_at, worker.progress_at) + grace

    def _deliver(self, task: Task) -> None:
        """Messages for an agent that no hook is about to reach."""
        worker = worker_of(task)
        if worker.live and not worker.launched_at:
            return
        if worker.live and not running_adapter(self.ctx, task).has_hooks:
            if task.state is State.RUNNING or messages.has_waking(self.store, task):
                self._add_to_prompt_file(task)
        elif worker.heard_from and worker.to_type:
            self._type_prompt(task)
        elif messages.has_waking(self.store, task):
            quiet = worker.idle and time.time() - worker.progress_at > _QUIET_BEFORE_WAKING
            if task.cause is Cause.QUESTION or not worker.live or quiet:
                task.wanted = True
                self.store.move(task, State.READY, "it has a message")
                self.ctx.post()

    def _add_to_prompt_file(self, task: Task) -> None:
        if not messages.has_queued(self.store, task):
            return
        carrier = f"file {time.time_ns()}"
        with self.store.transaction():
            add_to_prompt(folder_of(task), messages.take(self.store, task, carrier))
            messages.confirm(self.store, task, carrier)
            worker_of(task).asked = ""
            self.store.move(task, State.RUNNING)

    def _type_prompt(self, task: Task) -> None:
        worker = worker_of(task)
        if task.state is not State.RUNNING or time.time() - worker.progress_at < _BEFORE_TYPING:
            return
        file, pane = folder_of(task).typed, worker.pane
        worker.to_type = False
        self.store.save(task)

        def type_it() -> None:
            self.tmux.paste(pane, file)
            time.sleep(0.3)
            self.tmux.press_enter(pane)

        self._slowly(task, type_it, lambda *_: None, "could not be given its prompt")

    def _submit(self, task: Task) -> None:
        worker, folder = worker_of(task), folder_of(task)
        run, branch, message = worker.run, worker.branch, one_line(f"{task.id}: {task.spec.title}", 100)

        def submitted(task: Task, commit: str) -> None:
            worker = worker_of(task)
            # A message or a pause may have come meanwhile.
            if worker.run == run and self._is_finished(task):
                worker.done_at, worker.crashes = 0, 0
                task.submitted, task.activity = commit, ""
                self.store.move(task, State.LANDING)

        self._slowly(task, lambda: commits.commit_all(folder, branch, message), submitted, "could not be committed")

    def _end_run(self, task: Task) -> None:
        worker, folder = worker_of(task), folder_of(task)
        worker.ending = True
        self.store.save(task)
        self.launcher.forget(task.serial)
        pane, keep_screen = worker.pane, bool(worker.launched_at)

        def end() -> None:
            screen = self.tmux.capture(pane, history=200) if keep_screen else ""
            end_all(str(folder.path))
            if screen.strip() and folder.path.is_dir() and not setbacks.disk_is_full(self.ctx.repo):
                folder.last_screen.write_text(screen, errors="replace")

        def ended(task: Task, _: None) -> None:
            worker = worker_of(task)
            self.listener.follow(task)
            worker.live = worker.ending = False
            worker.pid, task.activity = 0, ""
            messages.requeue(self.store, task)
            self.store.save(task)

        self._slowly(task, end, ended, "could not be ended")

    def retire(self, task: Task) -> None:
        worker, folder = worker_of(task), folder_of(task)
        if not worker.base:
            if task.start_over:
                self._retired(task, "")
                self.ctx.post()
            return
        repo = self.ctx.repo_of(task.sprint)
        branch, key, pane = worker.branch, task.key, worker.pane
        landed = task.state is State.LANDED and bool(task.submitted)

        def remove() -> str:
            self.tmux.close_pane(pane)
            return snapshots.retire(repo, folder, branch, key, landed)

        self._slowly(task, remove, self._retired, "could not be saved, so its worktree stays")

    def _retired(self, task: Task, ref: str) -> None:
        worker = worker_of(task)
        if worker.port:
            ports.release_range(worker.port)
        worker.base, worker.port, worker.set_up, worker.done_at = "", 0, False, 0
        task.saved_ref, task.conflicts = ref or task.saved_ref, {}
        with self.store.transaction():
            if ref and task.state is not State.LANDED:
                self.store.log("saved", f"its work is in {ref}", task)
            if task.start_over:
                self.launcher.forget(task.serial)
                task.worker = Worker(worker.folder, worker.branch, "", pane=worker.pane, run=worker.run)
                task.start_over = False
            self.store.save(task)

    def _slowly(self, task: Task, work: Callable[[], T], then: Callable[[Task, T], None], failure: str) -> None:
        """Do `work` in the background. If it fails, say so and try again later."""
        serial, topic = task.serial, f"worker {task.serial}"
        if time.monotonic() < self.troubles.get(serial, (0, ""))[0]:
            return

        def done(result: T) -> None:
            self.troubles.pop(serial, None)
            self.store.set_notice(topic, "")
            then(self.store.tasks[serial], result)

        def failed(error: Exception) -> None:
            task = self.store.tasks[serial]
            worker = worker_of(task)
            if task.at_work and not worker.ending and not task.start_over:
                worker.done_at, worker.ending = 0, worker.live
                setbacks.restart(self.ctx, task, f"its work {failure}: {error}")
                return
            text = f"{task.key} {failure}: {error}"
            self.troubles[serial] = (time.monotonic() + _RETRY_AFTER, text)
            self.store.set_notice(topic, text, task.sprint)

        self.ctx.background(job_key(task), work, done, failed)
