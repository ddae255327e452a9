"""The step that makes each worker's processes and worktree agree with its task's state."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import TypeVar

from devspace.supervisor.config.subjects import task_subject
from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.status import Asking, AtDialog, Running, Stalled, State
from devspace.supervisor.core.task import Task
from devspace.supervisor.core.worker import Done, Run, Worker
from devspace.supervisor.system.preflight import disk_is_full
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.text import masked_screen
from devspace.supervisor.system.tmux import Tmux
from devspace.supervisor.workers import setbacks, submitting
from devspace.supervisor.workers.agents import running_adapter
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.hooks import Hooks
from devspace.supervisor.workers.launcher import Launcher, add_to_prompt, job_key, variables_of
from devspace.supervisor.workspaces import kept, ports, snapshots
from devspace.supervisor.workspaces.screening import CommitRefused, stop_hook
from devspace.supervisor.workspaces.workspace import Workspace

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
    def __init__(self, ctx: Context, launcher: Launcher, hooks: Hooks) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.launcher = launcher
        self.hooks = hooks
        self.tmux = Tmux(ctx.repo.tmux_socket)
        self.troubles: dict[int, tuple[float, str]] = {}
        """Why a worktree could not be saved or removed, and when to try again."""

    def reconcile(self) -> None:
        self.hooks.listener.read_inbox()
        begun = [task for task in self.store.tasks.active() if task.worker]
        occupied = {task.begun.folder: task for task in reversed(begun) if task.workspace}
        for task in begun:
            if (holder := occupied.get(task.begun.folder, task)) is not task:
                self._clear_way(task, holder)
            elif not self.ctx.busy(job_key(task)):
                self._tend(task)
            elif not (task.at_work or task.at_gate):
                stop_hook(task.begun.files.worktree)
        for serial in list(self.launcher.leases):
            if not self.store.tasks[serial].at_work:
                self.launcher.forget(serial)

    def _clear_way(self, task: Task, holder: Task) -> None:
        """A follow-up has its author's folder, and would wait there for the author, who needs it to begin anew."""
        if task.at_work and holder.follows == task.id and holder.state not in (State.LANDED, State.KILLED):
            transitions.kill(self.store, holder, f"{task.id}, which it follows up, is being redone")
            self.ctx.post()

    def _tend(self, task: Task) -> None:
        worker = task.begun
        if worker.run.live and not task.keeps_agent:
            self._end_run(task)
        elif worker.start_over or task.state in (State.LANDED, State.KILLED):
            if not worker.run.live:
                self.retire(task)
        elif self._is_finished(task):
            self._submit(task)
        elif isinstance(task.status, Running | Stalled) and not (worker.run.live or worker.is_done):
            self.launcher.launch(task)
        elif task.at_work:
            self._deliver(task)

    def _is_finished(self, task: Task) -> bool:
        worker, run = task.begun, task.begun.run
        if not isinstance(worker.report, Done) or not worker.workspace or not (task.at_work or task.at_gate):
            return False
        if task.at_work and messages.has_waking(self.store, task):
            return False
        # A pause leaves a task with a question as it is, and must hold it all the same.
        if isinstance(task.status, Asking) and not self._may_move(task):
            return False
        if run.idle or not run.live:
            return True
        grace = _DONE_GRACE_WITH_HOOKS if running_adapter(self.ctx, task).has_hooks else _DONE_GRACE
        return task.state is not State.WAITING and time.time() > max(worker.report.at, run.progress_at) + grace

    def _may_move(self, task: Task) -> bool:
        return task.wanted or not self.store.sprints[task.sprint].paused

    def _deliver(self, task: Task) -> None:
        """Messages for an agent that no hook is about to reach."""
        run = task.begun.run
        if run.live and not run.launched_at:
            return
        if run.live and not running_adapter(self.ctx, task).has_hooks:
            if task.state is State.RUNNING or messages.has_waking(self.store, task):
                self._add_to_prompt_file(task)
        elif run.live and run.heard_from and run.to_type:
            self._type_prompt(task)
        elif messages.has_waking(self.store, task) and self._may_move(task):
            quiet = run.idle and time.time() - run.progress_at > _QUIET_BEFORE_WAKING
            if isinstance(task.status, Asking) or not run.live or quiet:
                task.wanted = True
                transitions.requeue(self.store, task, "it has a message")
                self.ctx.post()

    def _add_to_prompt_file(self, task: Task) -> None:
        if not messages.has_queued(self.store, task):
            return
        worker, carrier = task.begun, f"file {time.time_ns()}"
        with self.store.transaction():
            add_to_prompt(worker.files, messages.take(self.store, task, carrier))
            messages.confirm(self.store, task, carrier)
            worker.report = None if worker.question else worker.report
            transitions.work(self.store, task)

    def _type_prompt(self, task: Task) -> None:
        worker = task.begun
        if task.state is not State.RUNNING or time.time() - worker.run.progress_at < _BEFORE_TYPING:
            return
        file, pane = worker.files.typed, worker.pane
        worker.run.to_type = False
        self.store.save(task)

        def type_it() -> None:
            self.tmux.paste(pane, file)
            time.sleep(0.3)
            self.tmux.press_enter(pane)

        self._slowly(task, type_it, lambda *_: None, "could not be given its prompt")

    def _submit(self, task: Task) -> None:
        worker, spec = task.begun, task.spec
        run, folder, branch = worker.run.number, worker.files, worker.branch
        repo, config = self.ctx.repo_of(task.sprint), self.ctx.config(task.sprint)
        message = task_subject(config.gate.message, task.group, task.id, spec.title, spec.category)
        workspace = Workspace(repo, folder, config)
        environment = partial(workspace.environment, self.ctx.environment(task.sprint), variables_of(self.ctx, task))
        caches = [str(PurePosixPath(repo.subfolder, pattern)) for pattern in config.cache]

        def submitted(task: Task, result: submitting.Committed | CommitRefused) -> None:
            # A message or a pause may have come meanwhile.
            if task.begun.run.number == run and self._is_finished(task):
                submitting.conclude(self.ctx, task, result)
                self.ctx.post()

        commit = partial(submitting.commit, folder, branch, message, environment, caches)
        self._slowly(task, commit, submitted, "could not be committed")

    def _end_run(self, task: Task) -> None:
        worker, run = task.begun, task.begun.run
        run.end()
        self.store.save(task)
        self.launcher.forget(task.serial)
        serial, number, folder, pane, launched = task.serial, run.number, worker.files, worker.pane, run.launched_at

        def end() -> str:
            screen = masked_screen(self.tmux.capture(pane, history=200, unwrapped=True)) if launched else ""
            end_all(str(folder.path))
            if screen.strip() and folder.path.is_dir() and not disk_is_full(self.ctx.repo):
                folder.last_screen.write_text(screen, errors="replace")
            self.hooks.read_last_logs(serial, number)
            return screen

        def ended(task: Task, screen: str) -> None:
            run = task.begun.run
            run.close()
            with self.store.transaction():
                messages.requeue(self.store, task)
                messages.mask_delivered(self.store, task)
                if run.exited and task.at_work:
                    setbacks.after_exit(self.ctx, task, run.exited, screen)
                elif isinstance(task.status, AtDialog):
                    transitions.ask(self.store, task, "its agent was ended with a dialog open; resume it, or kill it")
                self.store.save(task)

        self._slowly(task, end, ended, "could not be ended")

    def retire(self, task: Task) -> None:
        worker = task.begun
        if not worker.workspace:
            if worker.start_over:
                self._retired(task, "")
                self.ctx.post()
            return
        repo, folder, branch, pane = self.ctx.repo_of(task.sprint), worker.files, worker.branch, worker.pane
        key, landed = task.key, task.state is State.LANDED and bool(task.submitted)

        def remove() -> str:
            self.tmux.close_pane(pane)
            return snapshots.retire(repo, folder, branch, key, landed)

        self._slowly(task, remove, self._retired, "could not be saved, so its worktree stays")

    def _retired(self, task: Task, ref: str) -> None:
        worker = task.begun
        if worker.workspace and worker.workspace.port:
            ports.release_range(worker.workspace.port)
        worker.workspace = worker.report = None
        task.saved_ref = ref or task.saved_ref
        with self.store.transaction():
            if ref and task.state is not State.LANDED:
                place = kept.place(worker.files, ref.rpartition("/")[2])
                rest = f", and files that git cannot save are in {place}" if place.exists() else ""
                self.store.log("saved", f"its work is in {ref}{rest}", task)
            if worker.start_over:
                self.launcher.forget(task.serial)
                task.worker = Worker(worker.folder, worker.branch, worker.pane, run=Run(worker.run.number))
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
            worker = task.begun
            if task.at_work and not worker.run.ending and not worker.start_over:
                worker.report = None
                worker.run.end()
                setbacks.restart(self.ctx, task, f"its work {failure}: {error}")
                return
            text = f"{task.key} {failure}: {error}"
            self.troubles[serial] = (time.monotonic() + _RETRY_AFTER, text)
            self.store.set_notice(topic, text, task.sprint)

        self.ctx.background(job_key(task), work, done, failed)
