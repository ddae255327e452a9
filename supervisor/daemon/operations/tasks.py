"""Operations on one task."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from devspace.supervisor.agents.registry import adapter_for, require_installed, require_sandbox
from devspace.supervisor.config.loading import load_config
from devspace.supervisor.config.schema import Config
from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.actions import Action, available_actions
from devspace.supervisor.core.status import (
    NOT_BEGUN,
    Asking,
    AtDialog,
    Blocked,
    Failed,
    HeldUp,
    InReview,
    Landed,
    Ready,
    State,
)
from devspace.supervisor.core.task import AD_HOC, Task
from devspace.supervisor.core.task_table import in_ledger_order
from devspace.supervisor.core.worker import Done, Setbacks, Worktree
from devspace.supervisor.daemon.operations.base import Operations, checked
from devspace.supervisor.gate import hand_back
from devspace.supervisor.gate.target import current_work, require_usable
from devspace.supervisor.gate.tidying import put_away_if_unused
from devspace.supervisor.ledger.fields import LineError, read_pattern
from devspace.supervisor.spend import caps
from devspace.supervisor.sprints.cutting import bring_back_target, has_target
from devspace.supervisor.system.checkout import CheckedOutFile
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.preflight import require_branches_for
from devspace.supervisor.system.repo import CONFIG_FILE, Repo
from devspace.supervisor.system.text import listing, short
from devspace.supervisor.workers import spawning
from devspace.supervisor.workers.agents import running_adapter
from devspace.supervisor.workers.context import until
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workspaces import scope, snapshots
from devspace.supervisor.workspaces.reach import require_isolation


class TaskOperations(Operations):
    async def spawn(self, text: str, agent: str | None, model: str | None) -> str:
        spec = spawning.spec_of(checked(text, "task"), agent, model)
        repo, environment = self.caller.repo, self.caller.environment

        def examine() -> tuple[str | None, str, str]:
            with ThreadPoolExecutor(1) as pool:
                mark = pool.submit(CheckedOutFile(repo.project / CONFIG_FILE).mark)
                self._require_spawnable(agent)
                return *current_work(repo.git), mark.result()

        source, head, mark = await self.ctx.in_thread(examine)
        task = spawning.spawn(self.ctx, spec, repo, source, environment, base=head, wanted=True, mark=mark)
        return (await self._with_its_branch(task)).key

    def _require_spawnable(self, agent: str | None, from_github: bool = False) -> Config:
        """For another thread."""
        repo = self.caller.repo
        _require_startable(repo, config := load_config(repo.project), agent, self.caller.environment, from_github)
        # A worker's branch keeps any other from being made in the way of the next.
        if not (repo.common / "refs/heads/devspace" / AD_HOC).is_dir():
            require_branches_for(repo, AD_HOC)
        return config

    async def add_task(self, sprint: str, text: str, agent: str | None, model: str | None) -> str:
        """`sprint` may also be the path of a ledger that has not been run."""
        spec, environment = spawning.spec_of(checked(text, "task"), agent, model), self.caller.environment
        if Path(sprint).is_absolute():
            sprint = (await self.ledgers.open(Path(sprint), self.caller.repo)).name
        if (found := self._sprint(sprint)).is_spawned:
            hint = f"For more work on it, run: devspace send {sprint} TEXT"
            raise DevspaceError(f"{sprint} is a spawned task, not a sprint.", hint)
        if found.abandoned:
            raise DevspaceError(f"{found.name} was abandoned.", "To start it again, run its ledger again.")
        config, repo = self.ctx.config(found.name), self.ctx.repo_of(found.name)
        await self.ctx.in_thread(lambda: _require_startable(repo, config, agent, environment))
        at_rest = not any(task.worker for task in self.store.unfinished(found.name))
        task = await self.ledgers.add(found, spec)
        found = self.store.sprints[found.name]
        # Only this task starts: the rest of a sprint that is not running stays as it is.
        task.wanted, found.settled = True, False
        found.to_cut |= at_rest and not (found.active or task.worker)
        self.ctx.environments.setdefault(found.name, environment)
        self.store.save(task)
        self.store.save_sprint(found)
        if isinstance(task.status, Blocked):
            transitions.wait_to_start(self.store, task)
        return (await self._with_its_branch(task)).key

    async def _with_its_branch(self, new: Task) -> Task:
        """Returns the task once its branch is cut, so that the person can be told where it starts."""
        serial = new.serial
        # The scheduler would ask the same, a round later.
        if not (new.spec.depends or self.store.sprints[new.sprint].issue):
            has_target(self.ctx, new)

        def is_decided() -> bool:
            task = self.store.tasks[serial]
            return not (isinstance(task.status, Ready) and self.store.sprints[task.sprint].to_cut)

        await until(is_decided)
        if isinstance((task := self.store.tasks[serial]).status, Failed):
            raise DevspaceError(f"{task.key} {task.reason}", f"Then run: devspace retry {task.key}")
        await self.gate.check_subject(self.store.sprints[task.sprint])
        return task

    def start_task(self, task: str) -> str:
        found = self._task(task, Action.START)
        found.wanted = True
        self._wake(found)
        return f"Starting {found.id}."

    def send(self, task: str, text: str) -> str:
        found = self._task(task, Action.SEND)
        if isinstance(found.status, Landed):
            return self._follow_up(found, checked(text, "message"))
        said = f"A message from the person supervising you:\n{checked(text, 'message')}"
        messages.tell(self.store, found, said, verbatim=True)
        self.store.log("message", text, found)
        if found.at_gate:
            found.wanted = True
            transitions.requeue(self.store, found, "it has a message")
        if not found.at_work:
            return f"Queued: {found.id} gets it when it next runs."
        self._wake(found)
        asking = isinstance(found.status, Asking)
        if found.is_live and not running_adapter(self.ctx, found).has_hooks:
            return f"Added to the prompt file of {found.id}. To type into a command agent, attach to it."
        if found.external and asking:
            return f"Queued: {found.id} is external, so it gets the message once you approve another run."
        if isinstance(found.status, AtDialog):
            return f"Not delivered yet: {found.id} has a dialog open. It gets the message once you have answered that."
        return f"Sent to {found.id}." if asking else f"Queued: {found.id} gets it at its next step."

    def _follow_up(self, landed: Task, text: str) -> str:
        earlier = spawning.open_follow_up(self.store, landed)
        if earlier and Action.SEND in available_actions(earlier):
            return self.send(earlier.key, text)
        follower = spawning.follow_up(self.ctx, landed, text)
        self.ctx.environments.setdefault(landed.sprint, self.caller.environment)
        self.store.log("message", f"for its follow-up {follower.id}: {text}", landed)
        return f"{landed.id} has landed, so {follower.key} follows it up{_once_approved(follower)}."

    def approve(self, task: str, seen: str | None) -> str:
        found = self._task(task, Action.APPROVE)
        digest = found.digest(self.store.sprints[found.sprint])
        if seen and seen != digest:
            raise DevspaceError(f"{found.id} has changed since you looked at it.", "Review it again, then approve it.")
        if isinstance(found.status, InReview):
            self._wake(found)
            transitions.pass_review(self.store, found, f"approved at {short(digest)}")
            return f"{found.id} is approved, and lands once it passes the gate."
        found.approval = digest
        self.store.log("approved", found.spec.title, found)
        self._wake(found)
        return f"Approved one run of {found.id}: {found.spec.title}\n{found.spec.details}".strip()

    def reject(self, task: str, comments: str) -> str:
        found = self._task(task, Action.REJECT)
        if isinstance(found.status, InReview):
            hand_back.return_with_comments(self.store, found, comments and checked(comments, "comment"))
            self._wake(found)
            return f"{found.id} has gone back to its worker."
        transitions.kill(self.store, found, "rejected by a person" + f": {comments}" * bool(comments))
        return f"Rejected {found.id}. It will not run, nor will what depends on it."

    def allow(self, task: str, paths: list[str]) -> str:
        found = self._task(task, Action.ALLOW)
        if not (patterns := [_pattern(path) for path in paths] or found.outside_scope):
            hint = f"Name the paths: devspace allow {found.key} PATH..."
            raise DevspaceError(f"No file of {found.id} has been refused as outside its scope.", hint)
        found.allowed = [*dict.fromkeys([*found.allowed, *patterns])]
        found.spec = found.widened(found.spec)
        refused, found.outside_scope = (
            found.outside_scope,
            scope.outside(found.spec.files, dict.fromkeys(found.outside_scope, True), ()),
        )
        self.store.log("allowed", ", ".join(patterns), found)
        if found.worker:
            scope.publish(found.worker.files, found.spec.files)
            self._go_on_widened(found, cleared=bool(refused) and not found.outside_scope)
        if isinstance(found.status, Failed):
            self._carry_on(found)
        self._wake(found)
        rest = f" Still outside its scope: {listing(found.outside_scope)}" if found.outside_scope else ""
        return f"{found.id} may now also change {listing(patterns)}.{rest}"

    def _go_on_widened(self, task: Task, cleared: bool) -> None:
        """`cleared`: all that it was refused for is allowed now. A task that is paused stays paused."""
        worker, failed = task.begun, isinstance(task.status, Failed)
        if failed:
            worker.setbacks = Setbacks()
        if failed and cleared and task.workspace and not messages.has_waking(self.store, task):
            # Its work was finished, so it needs no agent. The gate's word to undo it no longer holds.
            messages.discard(self.store, task)
            worker.report, task.attempts = Done(time.time()), 0
            transitions.finish_by_hand(self.store, task)
        elif not task.at_gate:
            text = (
                f"A person has widened your scope. You may now change, and need not undo: {', '.join(task.spec.files)}"
            )
            messages.tell(self.store, task, text, wakes=failed or isinstance(task.status, Asking))

    async def kill(self, task: str) -> str:
        found, troubles = self._task(task, Action.KILL), self.workers.troubles
        transitions.kill(self.store, found, "killed by a person")
        troubles.pop(serial := found.serial, None)

        def is_gone() -> bool:
            if serial in troubles:
                raise DevspaceError(troubles[serial][1], status=Exit.FAILED)
            now = self.store.tasks[serial]
            return now.state not in (State.KILLED, State.LANDED) or not (now.is_live or now.workspace)

        await until(is_gone)
        if put_away_if_unused(self.store, self.store.tasks[serial]):
            self.ctx.post()
            await until(lambda: not self.store.sprints[found.sprint].to_tidy)
        ref = self.store.tasks[serial].saved_ref
        saved = f" Its work is in {ref}; to bring it back, run: devspace restore {found.id}"
        return f"Killed {found.id}.{saved if ref else ''}"

    def retry(self, task: str) -> str:
        found = self._task(task, Action.RETRY)
        messages.discard(self.store, found)
        transitions.retry(self.store, found)
        self._wake(found)
        capped = f" Its spend still counts, and is at a cap. To grant more, run: devspace resume {found.key}"
        said = f"{found.id} starts afresh{_once_approved(found)}. Its earlier work is saved first."
        return said + (capped if self._at_cap(found) else "")

    def retry_failed(self, sprint: str | None) -> str:
        names = {one.name for one in self.store.find_sprints(sprint)} if sprint else self.store.sprints
        held = in_ledger_order(self.store.tasks.in_memory())
        failed = [task for task in held if task.state is State.FAILED and task.sprint in names]
        for task in failed:
            self.retry(task.key)
        return f"Retrying {', '.join(task.id for task in failed)}." if failed else "No task has failed."

    def resume(self, task: str, usd: float | None, turns: int | None) -> str:
        found = self._task(task)
        actions, held_up = available_actions(found), isinstance(found.status, HeldUp)
        grants = usd or turns or (self._at_cap(found) and not held_up)
        actions.require(Action.GRANT if grants else Action.RESUME)
        granted = caps.grant(self.store, found, self.ctx.config(found.sprint), usd, turns) if grants else ""
        if Action.RESUME in actions:
            if found.worker:
                found.worker.setbacks = Setbacks()
            self._carry_on(found)
        self._wake(found)
        what = "is queued at the gate again" if held_up else f"carries on{_once_approved(found)}"
        return f"{found.id} {what}. {granted}".strip()

    async def restore(self, task: str) -> str:
        found = self._task(task, Action.RESTORE)
        if _can_go_on(found):
            await bring_back_target(self.ctx, found.sprint)
            found = self._task(task, Action.RESTORE)
        repo, ref = self.ctx.repo_of(found.sprint), found.saved_ref
        folder, branch, serial = found.begun.files, found.begun.branch, found.serial
        in_use = any(other.workspace and other.begun.files == folder for other in self.store.tasks.active())
        if in_use or self.ctx.busy(job_key(found)) or not _can_go_on(found):
            state = "abandoned" if found.is_abandoned else found.state
            said = f"{found.id} is {state}, so its saved work is now the branch"
            return f"{said} {await self.ctx.in_thread(lambda: _as_branch(repo, ref))}"
        copy, target = self.ctx.config(found.sprint).copy, self.store.sprints[found.sprint].target
        transitions.restore(self.store, found)
        outcome: Future[str] = Future()

        def restore() -> str:
            snapshots.restore(repo, folder, branch, ref, copy)
            return repo.git.run("merge-base", ref, f"refs/heads/{target}")

        def restored(base: str) -> None:
            self.store.tasks[serial].begun.workspace = Worktree(base)
            self.store.save(self.store.tasks[serial])
            outcome.set_result(f"Restored {found.id} in {folder.worktree}\nTo carry on, run: devspace resume {task}")

        def failed(error: Exception) -> None:
            outcome.set_exception(error)
            if self.store.tasks[serial].state is not State.LANDED:
                transitions.kill(self.store, self.store.tasks[serial], f"could not be restored from {ref}")

        # With callbacks, which run even if the supervisor is ending.
        self.ctx.background(job_key(found), restore, restored, failed)
        await until(outcome.done)
        return outcome.result()


def _can_go_on(task: Task) -> bool:
    return isinstance(task.status, transitions.Restorable) and not task.is_abandoned


def _require_startable(
    repo: Repo, config: Config, agent: str | None, environment: dict[str, str], from_github: bool = False
) -> None:
    require_installed(adapter_for(agent or config.agent, config), environment, repo.project)
    require_sandbox(config, [agent or config.agent], from_github)
    require_isolation(repo, config, environment)
    require_usable(repo.git, config)


def _as_branch(repo: Repo, ref: str) -> str:
    """For a task whose worktree cannot be given back: it has landed, or a later attempt is using it."""
    branch = ref.replace("refs/devspace/saved/", "devspace-restored/")
    if not repo.git.resolve(f"refs/heads/{branch}"):
        repo.git.run("branch", "--no-track", branch, ref)
    return branch


def _pattern(path: str) -> str:
    # In a ledger, an empty pattern stands for everything.
    if not path.strip():
        raise DevspaceError("The path is empty.", "Name a file, a folder or a pattern, from the repository's root.")
    try:
        return read_pattern(path)
    except LineError as error:
        raise DevspaceError(f"That path cannot be allowed: {error}") from None


def _once_approved(task: Task) -> str:
    return " once you approve this run" if task.external and task.state in NOT_BEGUN else ""
