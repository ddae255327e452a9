"""Operations on a whole sprint, or on all of them."""

import shlex
from pathlib import Path

from devspace.supervisor.core import transitions
from devspace.supervisor.core.issue import Watch
from devspace.supervisor.core.status import Capped, HeldUp, Paused, Reverted, State, Unstarted
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import AD_HOC, Sprint, Task
from devspace.supervisor.daemon.operations.base import Operations
from devspace.supervisor.gate.shipping import source_for_detached
from devspace.supervisor.gate.squashes import is_shipped
from devspace.supervisor.gate.target import has_own_ledger
from devspace.supervisor.gate.tidying import needing_branch, put_away
from devspace.supervisor.ledger.location import find_plan
from devspace.supervisor.sprints.cutting import bring_back_target
from devspace.supervisor.sprints.preflight import require_runnable
from devspace.supervisor.sprints.report import as_markdown, build_report
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.preflight import require_branches_for
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import listing, plural, short
from devspace.supervisor.workers import cleaning, old_saves
from devspace.supervisor.workers.context import next_round, until
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workers.spawning import follow_up, last_landed


class SprintOperations(Operations):
    async def load(self, ledger: str) -> str:
        known = (one for one in self.store.open_sprints() if one.ledger == ledger and self._keeps_its_rules(one))
        sprint = next(known, None) or await self.ledgers.open(Path(ledger), self.caller.repo)
        return f"{sprint.name} has {plural(len(self.store.current(sprint.name)), 'task')}."

    async def run(self, ledger: str, workers: int | None, choice: str = "") -> str:
        moving = self._moving()
        sprint = await self._open(Path(ledger), self.caller.repo, choice)
        if workers or sprint.name not in moving:
            sprint.workers = workers
        said = self._start(sprint, sprint.name in moving)
        await self.gate.check_subject(sprint)
        return said

    async def start(self, sprint: str) -> str:
        moving, named = self._moving(), self.store.find_sprints(sprint)
        said = []
        for found in [one for one in named if self.store.unfinished(one.name)] or named[-1:]:
            if found.ledger and not self._keeps_its_rules(found):
                found = await self._open(Path(found.ledger), self.ctx.repo_of(sprint))
            said.append(self._start(found, found.name in moving))
            await self.gate.check_subject(found)
        return " ".join(said)

    def _moving(self) -> set[str]:
        """Another `run` only follows these, and leaves their environment and number of workers alone."""
        return {sprint.name for sprint in self.store.open_sprints() if sprint.active and not sprint.settled}

    def _keeps_its_rules(self, sprint: Sprint) -> bool:
        """Only `run` makes a sprint that has begun take the rules or the ledger of another branch."""
        begun = any(task.worker for task in self.store.current(sprint.name))
        return begun and (self.ctx.configs.differs_from_file(sprint) or not has_own_ledger(sprint))

    async def _open(self, ledger: Path, repo: Repo, choice: str = "") -> Sprint:
        """Refuses a sprint that could not start before it changes anything."""
        found = find_plan(ledger, self.store.sprints, choice)

        def examine() -> None:
            require_runnable(found.path, repo, self.caller.environment, found.choice)
            require_branches_for(repo, found.name)

        await self.ctx.in_thread(examine)
        return await self.ledgers.open(ledger, repo, choice)

    def _start(self, sprint: Sprint, is_moving: bool = False) -> str:
        tasks, config = self.store.unfinished(sprint.name), self.ctx.config(sprint.name)
        if not (is_moving and sprint.name in self.ctx.environments):
            self.ctx.environments[sprint.name] = self.caller.environment
        if not is_moving:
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

    async def pause(self, sprint: str) -> str:
        for found in (named := self.store.find_sprints(sprint)):
            if found.pull_request:
                found.pull_request.paused = True
            _pause(self.store, found, "paused")
        await until(lambda: all(self._agents_ended(found.name) for found in named))
        return f"Paused {sprint}."

    def _agents_ended(self, sprint: str | None) -> bool:
        workers = (
            task
            for task in self.store.tasks.active()
            if sprint in (None, task.sprint) and task.worker and task.serial not in self.workers.troubles
        )
        return not any(task.begun.run.ending or self.ctx.busy(job_key(task)) for task in workers)

    async def stop(self) -> str:
        pause_all(self.store)
        await next_round()
        await until(lambda: self._agents_ended(None))
        self.ctx.stopping.set()
        self.ctx.post()
        paused = sum(task.state is State.PAUSED and not task.dropped for task in self.store.tasks.active())
        kept = f" {plural(paused, 'task')} paused, with all work kept; `run` or `resume` carries on."
        pulls = sum(bool(one.pull_request and one.pull_request.is_followed) for one in self.store.open_sprints())
        left = f" {plural(pulls, 'pull request')} will be followed again when the supervisor next starts."
        return f"Stopped.{kept if paused else ''}{left if pulls else ''}"

    def set_workers(self, sprint: str, count: int) -> str:
        if count < 1:
            raise DevspaceError("A sprint needs at least one worker.", "To stop it, pause it.")
        # Spawned tasks are counted together.
        for found in self.store.sprints_in(group := self.store.find_sprints(sprint)[0].group):
            found.workers = count
            self.store.save_sprint(found)
        return f"{group} runs up to {plural(count, 'worker')}."

    async def ship(self, sprint: str, pull_request: bool) -> str:
        for named in self.store.find_sprints(sprint):
            if named.unshippable:
                named.unshippable = None
                self.store.save_sprint(named)
        if sprint == AD_HOC:
            return await self._ship_spawned(pull_request)
        found = self._sprint(sprint)
        tasks = self.store.current(found.name)
        if found.is_spawned and not any(map(_has_landings, tasks)):
            said = f"{tasks[0].id} is {tasks[0].state}, so there is nothing to ship."
            raise DevspaceError(said, f"To see why, run: devspace log {tasks[0].key}", Exit.FAILED)
        return await (self._ship if found.source else self._ship_detached)(found.name, pull_request)

    async def _ship_detached(self, name: str, pull_request: bool) -> str:
        """Into the caller's branch. A refusal leaves the choice open, unless a worker may be asked to resolve it."""

        def choose(source: str | None) -> None:
            self.store.sprints[name].source = source
            self.store.save_sprint(self.store.sprints[name])

        sprint = self.store.sprints[name]
        choose(await self.ctx.in_thread(lambda: source_for_detached(self.caller.repo.git, sprint)))
        try:
            return await self._ship(name, pull_request)
        except DevspaceError:
            if not self.store.sprints[name].unshippable:
                choose(None)
            raise

    async def _ship_spawned(self, pull_request: bool) -> str:
        """Each finished one of the caller's branch, in turn. One that is refused does not hold up the rest."""
        branch = await self.ctx.in_thread(self.caller.repo.git.current_branch)
        unshipped = [one for one in self.store.find_sprints(AD_HOC) if not one.shipped_as]
        said, left, refusals = [], [], []
        for sprint in sorted(unshipped, key=lambda one: (len(one.name), one.name)):
            tasks, unfinished = self.store.current(sprint.name), self.store.unfinished(sprint.name)
            has_work = any(map(_has_landings, tasks))
            at_work = [task.id for task in unfinished if not _has_landings(task)]
            if not branch or sprint.source != branch:
                left += [f"{sprint.name} (for {sprint.source or 'no branch'})"] * has_work
            # The tasks of an earlier devspace share one branch, and what has landed there does not wait for the rest.
            elif not has_work or (at_work and sprint.name != AD_HOC):
                left += [f"{name} (unfinished)" for name in at_work]
            else:
                try:
                    said.append(await self._ship(sprint.name, pull_request))
                except DevspaceError as error:
                    self.ctx.require_not_stopped()
                    refusals.append(error)
                    said.append(f"{sprint.name}: {error.message.removeprefix(f'{sprint.name} ')}")
        said = said or [f"There is nothing to ship: no finished spawned task is waiting for {branch or 'this commit'}."]
        text = "\n".join(said + [f"Left out: {listing(left, 10)}."] * bool(left))
        if refusals:
            raise DevspaceError(text, refusals[0].hint, refusals[0].status)
        return text

    async def _ship(self, name: str, pull_request: bool) -> str:
        self.ctx.environments.setdefault(name, self.caller.environment)
        if await self._is_shipped(sprint := self.store.sprints[name]):
            return f"There is nothing to ship: {name} is in {sprint.source} already, as {short(sprint.shipped_as)}"
        await bring_back_target(self.ctx, name)
        await self.ledgers.audit(self.store.sprints[name])
        offer = None
        if pull_request:
            from devspace.supervisor.github.pull_requests import Offering

            offer = Offering(self.ctx, name, lambda: as_markdown(build_report(self.ctx.repo, name)))
        outcome: list[str | DevspaceError] = []
        self.gate.ship(self.store.sprints[name], offer, outcome.append)
        await until(lambda: outcome)
        if isinstance(outcome[0], DevspaceError):
            raise outcome[0]
        return outcome[0] if pull_request else "\n".join([outcome[0], *await self._after_shipping(name)])

    async def _is_shipped(self, sprint: Sprint) -> bool:
        """With its branch gone. A source that has been reset since can be shipped to again."""
        git, holders = self.ctx.repo.git, (f"refs/heads/{sprint.source}", f"{sprint.source}@{{upstream}}")
        # Another machine may have landed or reverted more since, which only the remote's branch can tell.
        is_shared = sprint.ledger and self.ctx.config(sprint.name).gate.remote
        if is_shared or not (sprint.shipped_as and sprint.to_cut):
            return False
        return await self.ctx.in_thread(lambda: any(git.is_ancestor(sprint.shipped_as, one) for one in holders))

    async def _after_shipping(self, name: str) -> list[str]:
        """Returns what became of its branch."""
        git, sprint = self.ctx.repo.git, self.store.sprints[name]

        def shipped_as() -> str | None:
            work, tip = (git.resolve(f"refs/heads/{branch}") for branch in (sprint.target, sprint.source))
            # A task may have landed since.
            return tip if work and tip and is_shipped(git, work, tip) else None

        if not (commit := await self.ctx.in_thread(shipped_as)):
            return []
        if put_away(self.store, self.store.sprints[name], commit):
            said = await self._tidied(name)
            await self.ledgers.leave_on_source(name, commit)
            return said
        needing = listing([task.id for task in needing_branch(self.store, sprint)])
        return [f"The branch {sprint.target} stays, for {needing}."] * (sprint.target != sprint.source)

    def resolve(self, sprint: str) -> str:
        said = []
        for found in self.store.find_sprints(sprint):
            if (trouble := found.unshippable) and (author := last_landed(self.store, found)):
                found.unshippable = None
                self.ctx.environments[found.name] = self.caller.environment
                worker = follow_up(self.ctx, author, trouble.brief, merge=trouble.source_tip)
                said.append(
                    f"{worker.key} merges {found.source} into {found.target}, through the gate. "
                    f"Once it has landed, run: devspace ship {shlex.quote(found.name)}"
                )
        if not said:
            raise DevspaceError(f"{sprint} has no landed task whose worker could resolve that.", "Merge it yourself.")
        return "\n".join(said)

    async def clean(self) -> str:
        await cleaning.clean(self.ctx, self.workers)
        return "Deleted."

    async def delete_saves(self, saves: dict[str, str]) -> str:
        await old_saves.delete_saves(self.ctx, saves)
        return f"Deleted {plural(len(saves), 'saved ref')}."


def _has_landings(task: Task) -> bool:
    """Or is about to. A revert is shipped too."""
    return task.state in (State.LANDED, State.LANDING) or isinstance(task.status, Reverted)


def pause_all(store: Store) -> None:
    for sprint in store.open_sprints():
        _pause(store, sprint, "stopped")
    store.save_record(Watch, None)
    store.set_note("stopped", True)


def _pause(store: Store, sprint: Sprint, reason: str) -> None:
    sprint.active, sprint.paused = False, True
    store.save_sprint(sprint)
    for task in store.unfinished(sprint.name):
        was_wanted, task.wanted = task.wanted, False
        if task.worker:
            task.worker.run.end()
        never_begun = isinstance(task.status, Unstarted) and not task.worker and not sprint.is_spawned
        if isinstance(task.status, transitions.Pausable) and not never_begun:
            transitions.pause(store, task, f"{reason} by a person")
        elif task.worker or was_wanted:
            store.save(task)
