"""Operations on a whole sprint, or on all of them."""

from functools import partial
from pathlib import Path

from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import Capped, HeldUp, Paused, State, Unstarted
from devspace.supervisor.core.task import AD_HOC, Sprint
from devspace.supervisor.daemon.operations.base import Later, Operations, Outcome
from devspace.supervisor.gate.reopening import Audit
from devspace.supervisor.gate.target import has_own_ledger
from devspace.supervisor.github.pull_requests import open_pull_request
from devspace.supervisor.ledger.location import find_plan
from devspace.supervisor.sprints.preflight import require_runnable
from devspace.supervisor.sprints.report import as_markdown, build_report
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.preflight import require_branches_for
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import plural
from devspace.supervisor.workers.cleaning import Cleaning
from devspace.supervisor.workers.launcher import job_key


class SprintOperations(Operations):
    def load(self, ledger: str) -> str:
        known = (one for one in self.store.sprints.values() if one.ledger == ledger and self._keeps_its_rules(one))
        sprint = next(known, None) or self.ledgers.open(Path(ledger), self.caller.repo)
        return f"{sprint.name} has {plural(len(self.store.current(sprint.name)), 'task')}."

    def run(self, ledger: str, workers: int | None, choice: str = "") -> str:
        sprint = self._open(Path(ledger), self.caller.repo, choice)
        if workers or not _is_moving(sprint):
            sprint.workers = workers
        return self._start(sprint)

    def start(self, sprint: str) -> str:
        found = self._sprint(sprint)
        if found.ledger and not self._keeps_its_rules(found):
            self._open(Path(found.ledger), self.ctx.repo_of(sprint))
        return self._start(found)

    def _keeps_its_rules(self, sprint: Sprint) -> bool:
        """Only `run` makes a sprint that has begun take the rules or the ledger of another branch."""
        begun = any(task.worker for task in self.store.current(sprint.name))
        return begun and (self.ctx.configs.differs_from_file(sprint) or not has_own_ledger(sprint))

    def _open(self, ledger: Path, repo: Repo, choice: str = "") -> Sprint:
        """Refuses a sprint that could not start before it changes anything."""
        found = find_plan(ledger, self.store.sprints, choice)
        require_runnable(found.path, repo, self.caller.environment, found.choice)
        require_branches_for(repo, found.name)
        return self.ledgers.open(ledger, repo, choice)

    def _start(self, sprint: Sprint) -> str:
        tasks, config = self.store.current(sprint.name), self.ctx.config(sprint.name)
        if not (_is_moving(sprint) and sprint.name in self.ctx.environments):
            self.ctx.environments[sprint.name] = self.caller.environment
        if not _is_moving(sprint):
            self.gate.check_base(sprint)
        for task in tasks:
            if isinstance(task.status, Paused | HeldUp) or (isinstance(task.status, Capped) and not self._at_cap(task)):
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
            was_wanted, task.wanted = task.wanted, False
            if task.worker:
                task.worker.run.end()
            never_begun = isinstance(task.status, Unstarted) and not task.worker and sprint.name != AD_HOC
            if isinstance(task.status, transitions.Pausable) and not never_begun:
                transitions.pause(self.store, task, f"{reason} by a person")
            elif task.worker or was_wanted:
                self.store.save(task)

    def _agents_ended(self, sprint: str | None) -> bool:
        workers = (
            task for task in self.store.current(sprint) if task.worker and task.serial not in self.workers.troubles
        )
        return not any(task.begun.run.ending or self.ctx.busy(job_key(task)) for task in workers)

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
        repo = self.ctx.repo
        Audit(repo.git, self.store, found, self.ctx.config(sprint).gate.remote).run()
        offer = partial(open_pull_request, body=lambda: as_markdown(build_report(repo, sprint)))
        self.gate.ship(found, offer if pull_request else None, outcome.set)
        return outcome

    def clean(self) -> Later:
        return Cleaning(self.ctx, self.workers)


def _is_moving(sprint: Sprint) -> bool:
    """Then another `run` only follows it, and leaves its environment and number of workers alone."""
    return sprint.active and not sprint.settled
