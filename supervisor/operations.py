"""What a person can ask of the supervisor. `client.Client` describes each operation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from devspace.supervisor.agents.registry import adapter_for, require_installed
from devspace.supervisor.context import Context
from devspace.supervisor.errors import DevspaceError, Exit
from devspace.supervisor.gate.station import Station
from devspace.supervisor.model import AD_HOC, ENDED, NOT_BEGUN, Cause, Spec, Sprint, State, Task
from devspace.supervisor.spend import caps
from devspace.supervisor.sprint.approvals import approval_for
from devspace.supervisor.sprint.ledgers import Ledgers
from devspace.supervisor.text import one_line, plural, printable
from devspace.supervisor.workers import messages, snapshots
from devspace.supervisor.workers.cleaning import Cleaning
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workers.lifecycle import Workers
from devspace.supervisor.workers.session import folder_of, running_adapter, worker_of

LONGEST_TEXT = 64_000

Later = Callable[[], str | None]
"""An answer that is not ready yet. It is asked after each round until it returns one, or raises."""


@dataclass(frozen=True)
class Caller:
    checkout: Path
    environment: dict[str, str]


class Outcome:
    """A `Later` for work that reports by callback."""

    def __init__(self) -> None:
        self.result: str | Exception | None = None

    def set(self, result: str | Exception) -> None:
        self.result = result

    def __call__(self) -> str | None:
        if isinstance(self.result, Exception):
            raise self.result
        return self.result


class Operations:
    def __init__(self, ctx: Context, ledgers: Ledgers, workers: Workers, station: Station, caller: Caller) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.ledgers = ledgers
        self.workers = workers
        self.station = station
        self.caller = caller

    def load(self, ledger: str) -> str:
        sprint = self.ledgers.open(Path(ledger), self.caller.checkout)
        return f"{sprint.name} has {plural(len(self.store.current(sprint.name)), 'task')}."

    def run(self, ledger: str, workers: int | None) -> str:
        sprint = self.ledgers.open(Path(ledger), self.caller.checkout)
        sprint.workers = workers
        return self._start(sprint)

    def start(self, sprint: str) -> str:
        found = self._sprint(sprint)
        if found.ledger:
            self.ledgers.open(Path(found.ledger), Path(found.checkout))
        return self._start(found)

    def _start(self, sprint: Sprint) -> str:
        tasks, config = self.store.current(sprint.name), self.ctx.config(sprint.name)
        for name in {task.spec.agent or config.agent for task in tasks if task.state not in ENDED}:
            require_installed(adapter_for(name, config), self.caller.environment, Path(sprint.checkout))
        self.ctx.environments[sprint.name] = self.caller.environment
        for task in tasks:
            if task.cause is Cause.GATE:
                self.station.requeue(task)
            elif task.state is State.PAUSED and not (task.cause is Cause.LIMIT or self._at_cap(task)):
                self._carry_on(task)
        if not sprint.active:
            self.store.log("sprint", f"{sprint.name} started, landing on {sprint.target}", sprint=sprint.name)
        sprint.active, sprint.paused, sprint.settled = True, False, False
        self.store.save_sprint(sprint)
        check = f"checked by `{config.gate.check}`" if config.gate.check else "unchecked (gate.check is not set)"
        return f"Running {sprint.name}. Work lands on {sprint.target}, {check}."

    def pause(self, sprint: str) -> Later:
        self._pause(self._sprint(sprint), "paused")
        return lambda: f"Paused {sprint}." if self._agents_ended(sprint) else None

    def _pause(self, sprint: Sprint, reason: str) -> None:
        sprint.active, sprint.paused = False, True
        self.store.save_sprint(sprint)
        for task in self.store.current(sprint.name):
            task.wanted = False
            if task.worker and task.worker.live:
                task.worker.ending = True
            # A question is still a question afterwards, and must not be resumed unanswered.
            working = (task.at_work and task.cause is not Cause.QUESTION) or task.cause is Cause.LIMIT
            between_runs = task.state is State.READY and (task.worker or sprint.name == AD_HOC)
            if working or between_runs or task.state is State.LANDING:
                self.store.move(task, State.PAUSED, f"{reason} by a person", Cause.STOP)
            elif task.worker:
                self.store.save(task)

    def _agents_ended(self, sprint: str | None) -> bool:
        workers = (task for task in self.store.current(sprint) if task.worker)
        return not any(worker_of(task).ending or self.ctx.busy(job_key(task)) for task in workers)

    def stop(self) -> Later:
        for sprint in self.store.sprints.values():
            self._pause(sprint, "stopped")
        self.store.set_note("stopped", True)

        def stopped() -> str | None:
            if not self._agents_ended(None) and not self.workers.troubles:
                return None
            self.ctx.stopping.set()
            paused = sum(task.state is State.PAUSED for task in self.store.current())
            return f"Stopped. {plural(paused, 'task')} paused, with all work kept; `run` or `resume` carries on."

        return stopped

    def set_workers(self, sprint: str, count: int) -> str:
        if count < 1:
            raise DevspaceError("A sprint needs at least one worker.", "To stop it, pause it.")
        found = self._sprint(sprint)
        found.workers = count
        self.store.save_sprint(found)
        return f"{sprint} runs up to {plural(count, 'worker')}."

    def spawn(self, text: str, agent: str | None, model: str | None) -> str:
        first, _, rest = _checked(text, "task").partition("\n")
        config = self.ctx.config_at(str(self.caller.checkout))
        require_installed(adapter_for(agent or config.agent, config), self.caller.environment, self.caller.checkout)
        sprint = self.ledgers.open_sprint(AD_HOC, None, self.caller.checkout)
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
            raise DevspaceError(f"{found.id} is {_standing(found)}, not ready.")
        found.wanted = True
        self._wake(found)
        return f"Starting {found.id}."

    def send(self, task: str, text: str) -> str:
        found = self._open_task(task)
        if found.state in ENDED or found.cause is Cause.ELSEWHERE:
            raise DevspaceError(f"Not delivered: {found.id} is {_standing(found)}.", status=Exit.FAILED)
        messages.tell(self.store, found, f"A message from the person supervising you:\n{_checked(text, 'message')}")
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
            raise DevspaceError(f"{found.id} is {_standing(found)}, so there is nothing to kill here.")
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
            raise DevspaceError(f"{found.id} is {_standing(found)}.", hint)
        messages.discard(self.store, found)
        found.start_over = found.worker is not None
        found.attempts, found.not_before, found.open_points = 0, 0, []
        found.submitted = found.reviewed = found.summary = found.check_output = found.approval = ""
        self.store.move(found, State.READY, "retried by a person")
        self._wake(found)
        return f"{found.id} starts afresh{_once_approved(found)}. Its earlier work is saved first."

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
        stuck = found.state in (State.PAUSED, State.FAILED) or found.cause in (
            Cause.STALL,
            Cause.QUESTION,
            Cause.PROMPT,
        )
        more = (capped or usd or turns) and found.state not in (State.LANDED, State.KILLED)
        if not stuck and not more:
            hint = f"Run: devspace restore {found.id}" if found.state is State.KILLED else ""
            raise DevspaceError(f"{found.id} is {_standing(found)}, so there is nothing to resume.", hint)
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

    def _carry_on(self, task: Task) -> None:
        if task.submitted:
            self.store.move(task, State.LANDING)
        else:
            self.store.move(task, State.READY, "resumed")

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
        repo = replace(self.ctx.repo, root=Path(self.store.sprints[found.sprint].checkout))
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

    def approve(self, task: str, seen: str | None) -> str:
        found = self._open_task(task)
        if seen and seen not in (found.spec.edition, found.submitted):
            raise DevspaceError(f"{found.id} has changed since you looked at it.", "Look again, then approve.")
        if found.cause is Cause.REVIEW:
            self._wake(found)
            return self.station.approve(found)
        if not (found.external and found.state in NOT_BEGUN):
            raise DevspaceError(f"{found.id} is {_standing(found)}, and needs no approval.")
        found.approval = approval_for(found, self.store.sprints[found.sprint])
        self.store.log("approved", found.spec.title, found)
        self._wake(found)
        return f"Approved one run of {found.id}: {found.spec.title}\n{found.spec.details}".strip()

    def reject(self, task: str, comments: str) -> str:
        found = self._open_task(task)
        if found.cause is Cause.REVIEW:
            self._wake(found)
            return self.station.reject(found, comments and _checked(comments, "comment"))
        if not (found.external and found.state in NOT_BEGUN):
            raise DevspaceError(f"{found.id} is {_standing(found)}, and waits for no decision.")
        found.approval = ""
        self.store.move(found, State.KILLED, f"rejected by a person. {comments}")
        return f"Rejected {found.id}. It will not run, nor will what depends on it."

    def ship(self, sprint: str, pull_request: bool) -> Later:
        found = self._sprint(sprint)
        self.ctx.environments.setdefault(sprint, self.caller.environment)
        outcome = Outcome()
        self.station.ship(found, pull_request, outcome.set)
        return outcome

    def clean(self, delete: bool) -> Later:
        return Cleaning(self.ctx, self.workers, delete)

    def _at_cap(self, task: Task) -> bool:
        return bool(caps.over_cap(self.store, task, self.ctx.config(task.sprint)))

    def _sprint(self, name: str) -> Sprint:
        if name not in self.store.sprints:
            raise DevspaceError(f"The sprint {name!r} has not been run here.", "Run: devspace run LEDGER")
        self.ledgers.refresh(self.store.sprints[name])
        return self.store.sprints[name]

    def _open_task(self, name: str) -> Task:
        """A task that is still in its ledger, as the ledger stands now."""
        for sprint in self.store.sprints.values():
            self.ledgers.refresh(sprint)
        task = self.store.find(name)
        if task.dropped:
            raise DevspaceError(f"{task.id} is no longer in its ledger.", "Put it back to carry on with it.")
        return task

    def _wake(self, task: Task) -> None:
        """Let a task that a person acted on move, and with it the sprint, unless they had paused that."""
        sprint = self.store.sprints[task.sprint]
        task.wanted = task.wanted or (sprint.paused and task.state is not State.BLOCKED) or sprint.name == AD_HOC
        sprint.active, sprint.settled = not sprint.paused, False
        self.ctx.environments.setdefault(sprint.name, self.caller.environment)
        self.store.save(task)
        self.store.save_sprint(sprint)


def _standing(task: Task) -> str:
    return f"{task.state} ({task.reason})" if task.reason else str(task.state)


def _once_approved(task: Task) -> str:
    return " once you approve this run" if task.external and task.state in NOT_BEGUN else ""


def _checked(text: str, what: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise DevspaceError(f"The {what} is over {LONGEST_TEXT:,} characters.", "Put it in a file, and name the file.")
    if not (clean := printable(text).strip()):
        raise DevspaceError(f"The {what} is empty.", "Say what the worker should do.")
    return clean
