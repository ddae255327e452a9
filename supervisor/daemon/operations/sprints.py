"""Operations on a whole sprint, or on all of them."""

from pathlib import Path

from devspace.supervisor.agents.registry import adapter_for, require_installed
from devspace.supervisor.core.task import AD_HOC, ENDED, Cause, Sprint, State, Task
from devspace.supervisor.daemon.operations.base import Later, Operations, Outcome
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import plural
from devspace.supervisor.workers.cleaning import Cleaning
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workers.session import worker_of


class SprintOperations(Operations):
    def load(self, ledger: str) -> str:
        sprint = self.ledgers.open(Path(ledger), self.caller.repo)
        return f"{sprint.name} has {plural(len(self.store.current(sprint.name)), 'task')}."

    def run(self, ledger: str, workers: int | None) -> str:
        sprint = self.ledgers.open(Path(ledger), self.caller.repo)
        if workers or not _is_moving(sprint):
            sprint.workers = workers
        return self._start(sprint)

    def start(self, sprint: str) -> str:
        found = self._sprint(sprint)
        if found.ledger:
            self.ledgers.open(Path(found.ledger), self.ctx.repo_of(sprint))
        return self._start(found)

    def _start(self, sprint: Sprint) -> str:
        tasks, config = self.store.current(sprint.name), self.ctx.config(sprint.name)
        for name in {task.spec.agent or config.agent for task in tasks if task.state not in ENDED}:
            require_installed(adapter_for(name, config), self.caller.environment, sprint.project)
        if not (_is_moving(sprint) and sprint.name in self.ctx.environments):
            self.ctx.environments[sprint.name] = self.caller.environment
        for task in tasks:
            if task.cause is Cause.GATE:
                self.station.requeue(task)
            elif task.state is State.PAUSED and (task.cause is Cause.STOP or self._cap_was_raised(task)):
                self._carry_on(task)
        if not sprint.active:
            self.store.log("sprint", f"{sprint.name} started, landing on {sprint.target}", sprint=sprint.name)
        sprint.active, sprint.paused, sprint.settled = True, False, False
        self.store.save_sprint(sprint)
        check = f"checked by `{config.gate.check}`" if config.gate.check else "unchecked (gate.check is not set)"
        return f"Running {sprint.name}. Work lands on {sprint.target}, {check}."

    def _cap_was_raised(self, task: Task) -> bool:
        return task.cause is Cause.CAP and not self._at_cap(task)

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
        workers = (
            task for task in self.store.current(sprint) if task.worker and task.serial not in self.workers.troubles
        )
        return not any(worker_of(task).ending or self.ctx.busy(job_key(task)) for task in workers)

    def stop(self) -> Later:
        for sprint in self.store.sprints.values():
            self._pause(sprint, "stopped")
        self.store.set_note("stopped", True)

        def stopped() -> str | None:
            if not self._agents_ended(None):
                return None
            self.ctx.stopping.set()
            paused = sum(task.state is State.PAUSED for task in self.store.current())
            kept = f" {plural(paused, 'task')} paused, with all work kept; `run` or `resume` carries on."
            return f"Stopped.{kept if paused else ''}"

        return stopped

    def set_workers(self, sprint: str, count: int) -> str:
        if count < 1:
            raise DevspaceError("A sprint needs at least one worker.", "To stop it, pause it.")
        found = self._sprint(sprint)
        found.workers = count
        self.store.save_sprint(found)
        return f"{sprint} runs up to {plural(count, 'worker')}."

    def ship(self, sprint: str, pull_request: bool) -> Later:
        found = self._sprint(sprint)
        self.ctx.environments.setdefault(sprint, self.caller.environment)
        outcome = Outcome()
        self.station.ship(found, pull_request, outcome.set)
        return outcome

    def clean(self, delete: bool) -> Later:
        return Cleaning(self.ctx, self.workers, delete)


def _is_moving(sprint: Sprint) -> bool:
    """Then another `run` only follows it, and leaves its environment and number of workers alone."""
    return sprint.active and not sprint.settled
