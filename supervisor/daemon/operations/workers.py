"""Operations on one worker."""

from devspace.supervisor.agents.registry import adapter_for, require_installed
from devspace.supervisor.core.task import AD_HOC, ENDED, NOT_BEGUN, Cause, Spec, State, Task
from devspace.supervisor.daemon.operations.base import Later, Operations, Outcome, checked, standing
from devspace.supervisor.spend import caps
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.text import one_line
from devspace.supervisor.workers import messages
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workers.session import folder_of, running_adapter, worker_of
from devspace.supervisor.workspaces import snapshots

_STUCK = (Cause.STALL, Cause.QUESTION, Cause.PROMPT)


class WorkerOperations(Operations):
    def spawn(self, text: str, agent: str | None, model: str | None) -> str:
        first, _, rest = checked(text, "task").partition("\n")
        config = self.ctx.config_at(self.caller.repo.project)
        require_installed(adapter_for(agent or config.agent, config), self.caller.environment, self.caller.repo.project)
        sprint = self.ledgers.open_sprint(AD_HOC, None, self.caller.repo)
        title = one_line(first, 120)
        details = rest.strip() if title == first.strip() else f"{first}\n{rest}".strip()
        number = self._next_spawn_number()
        task = self.store.add(AD_HOC, Spec(f"A-{number}", title, details, agent=agent, model=model), number)
        task.wanted, sprint.paused = True, False
        self.ctx.environments[AD_HOC] = self.caller.environment
        self.store.move(task, State.READY)
        self._wake(task)
        return task.key

    def _next_spawn_number(self) -> int:
        """Also past the folders on disk, which outlive a store that was set aside."""
        folders = (self.ctx.repo.data_dir / "workers" / AD_HOC).glob("A-*")
        names = [task.id for task in self.store.current(AD_HOC)] + [folder.name for folder in folders]
        return 1 + max((int(name[2:]) for name in names if name[2:].isdigit()), default=0)

    def start_task(self, task: str) -> str:
        found = self._open_task(task)
        if found.state is not State.READY:
            raise DevspaceError(f"{found.id} is {standing(found)}, not ready.")
        found.wanted = True
        self._wake(found)
        return f"Starting {found.id}."

    def send(self, task: str, text: str) -> str:
        found = self._open_task(task)
        if found.state in ENDED or found.cause is Cause.ELSEWHERE:
            raise DevspaceError(f"Not delivered: {found.id} is {standing(found)}.", status=Exit.FAILED)
        messages.tell(self.store, found, f"A message from the person supervising you:\n{checked(text, 'message')}")
        self.store.log("message", text, found)
        if found.at_gate:
            found.submitted, found.wanted = "", True
            self.store.move(found, State.READY, "it has a message")
        if not found.at_work:
            return f"Queued: {found.id} gets it when it next runs."
        self._wake(found)
        if worker_of(found).live and not running_adapter(self.ctx, found).has_hooks:
            return f"Added to the prompt file of {found.id}. To type into a command agent, attach to it."
        if found.external and found.cause is Cause.QUESTION:
            return f"Queued: {found.id} is external, so it gets the message once you approve another run."
        if found.cause is Cause.PROMPT:
            return f"Not delivered yet: {found.id} has a dialog open. It gets the message once you have answered that."
        return f"Queued: {found.id} gets it {'now' if found.cause is Cause.QUESTION else 'at its next step'}."

    def kill(self, task: str) -> Later:
        found = self.store.find(task)
        if found.state is State.LANDED or found.cause is Cause.ELSEWHERE:
            raise DevspaceError(f"{found.id} is {standing(found)}, so there is nothing to kill here.")
        found.wanted = False
        self.store.move(found, State.KILLED, "killed by a person")
        self.workers.troubles.pop(found.serial, None)

        def killed() -> str | None:
            now = self.store.tasks[found.serial]
            if now.serial in self.workers.troubles:
                raise DevspaceError(self.workers.troubles[now.serial][1], status=Exit.FAILED)
            if now.state is State.KILLED and now.worker and (now.worker.live or now.worker.base):
                return None
            saved = f" Its work is in {now.saved_ref}; to bring it back, run: devspace restore {now.id}"
            return f"Killed {now.id}.{saved if now.saved_ref else ''}"

        return killed

    def retry(self, task: str) -> str:
        found = self._open_task(task)
        if found.state in (State.LANDED, State.LANDING, State.RUNNING):
            hint = "Kill it first." if found.state is not State.LANDED else "For more work, add a task."
            raise DevspaceError(f"{found.id} is {standing(found)}.", hint)
        messages.discard(self.store, found)
        found.start_over = found.worker is not None
        found.attempts, found.not_before, found.open_points = 0, 0, []
        found.submitted = found.reviewed = found.summary = found.check_output = found.approval = ""
        self.store.move(found, State.READY, "retried by a person")
        self._wake(found)
        capped = f" Its spend still counts, and is at a cap. To grant more, run: devspace resume {found.key}"
        said = f"{found.id} starts afresh{_once_approved(found)}. Its earlier work is saved first."
        return said + (capped if self._at_cap(found) else "")

    def retry_failed(self, sprint: str | None) -> str:
        failed = [
            task for task in self.store.current(sprint and self._sprint(sprint).name) if task.state is State.FAILED
        ]
        for task in failed:
            self.retry(task.key)
        return f"Retrying {', '.join(task.id for task in failed)}." if failed else "No task has failed."

    def resume(self, task: str, usd: float | None, turns: int | None) -> str:
        found = self._open_task(task)
        if found.cause is Cause.GATE:
            self._wake(found)
            return self.station.requeue(found)
        capped = self._at_cap(found)
        stuck = found.state in (State.PAUSED, State.FAILED) or found.cause in _STUCK
        more = (capped or usd or turns) and found.state not in (State.LANDED, State.KILLED)
        if not stuck and not more:
            hint = f"Run: devspace restore {found.id}" if found.state is State.KILLED else ""
            raise DevspaceError(f"{found.id} is {standing(found)}, so there is nothing to resume.", hint)
        granted = caps.grant(self.store, found, self.ctx.config(found.sprint), usd, turns) if more else ""
        if stuck:
            if found.state is State.FAILED:
                found.attempts, found.submitted = 0, ""
            if found.worker:
                found.worker.crashes = found.worker.limits_met = 0
                found.worker.worked, found.worker.bad_homes = 0, []
            found.not_before = 0
            self._carry_on(found)
        self._wake(found)
        return f"{found.id} carries on{_once_approved(found)}. {granted}".strip()

    def restore(self, task: str) -> Later | str:
        found = self.store.find(task)
        if not found.saved_ref:
            raise DevspaceError(f"No work of {found.id} has been saved.")
        worker, folder = worker_of(found), folder_of(found)
        sharing = (
            other for other in self.store.tasks.values() if other.worker and other.worker.folder == worker.folder
        )
        if found.state is State.LANDED or self.ctx.busy(job_key(found)) or any(worker_of(t).base for t in sharing):
            return self._restore_as_branch(found)
        repo = self.ctx.repo_of(found.sprint)
        ref, branch, copy = found.saved_ref, worker.branch, self.ctx.config(found.sprint).copy
        worker.base = repo.git.run("merge-base", ref, f"refs/heads/{self.store.sprints[found.sprint].target}")
        found.submitted, found.start_over = "", False
        self.store.move(found, State.PAUSED, "restored; resume it to carry on", Cause.STOP)
        outcome = Outcome()

        def failed(error: Exception) -> None:
            self.store.move(self.store.tasks[found.serial], State.KILLED, f"could not be restored from {ref}")
            outcome.set(error)

        self.ctx.background(
            job_key(found),
            lambda: snapshots.restore(repo, folder, branch, ref, copy),
            lambda _: outcome.set(
                f"Restored {found.id} in {folder.worktree}\nTo carry on, run: devspace resume {task}"
            ),
            failed,
        )
        return outcome

    def _restore_as_branch(self, task: Task) -> str:
        """For a task whose worktree cannot be given back: it has landed, or a later attempt is using it."""
        branch = task.saved_ref.replace("refs/devspace/saved/", "devspace-restored/")
        if not self.ctx.repo.git.resolve(f"refs/heads/{branch}"):
            self.ctx.repo.git.run("branch", "--no-track", branch, task.saved_ref)
        return f"{task.id} is {task.state}, so its saved work is now the branch {branch}"


def _once_approved(task: Task) -> str:
    return " once you approve this run" if task.external and task.state in NOT_BEGUN else ""
