"""The step that keeps the store's tasks in line with the ledgers, and ticks what has landed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from devspace.supervisor.agents.registry import agent_names
from devspace.supervisor.config.loading import load_config
from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.status import ENDED, NOT_BEGUN, UNDER_WAY, Paused, Reverted, State
from devspace.supervisor.core.task import AD_HOC, Spec, Sprint, Task
from devspace.supervisor.gate.history import (
    Landings,
    Reverts,
    history_of,
    landings_and_reverts,
    record_landings,
    record_revert,
)
from devspace.supervisor.gate.reopening import Audit, Findings
from devspace.supervisor.gate.squashes import squashed_landings
from devspace.supervisor.gate.target import Target, has_own_ledger, open_target, plan_paths, put_away_target
from devspace.supervisor.gate.tidying import branch_job
from devspace.supervisor.gate.watch import unfinished_at
from devspace.supervisor.ledger.line import format_task
from devspace.supervisor.ledger.location import find_plan, plan_stamp
from devspace.supervisor.ledger.model import Ledger
from devspace.supervisor.ledger.plans import append, assign_ids, forget_plan, read_ledger, require_known_agents, tick
from devspace.supervisor.system.checkout import CheckedOutFile
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import NO_HOOKS, Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workers import spawning
from devspace.supervisor.workers.context import Context, next_round, until
from devspace.supervisor.workers.instructions import amendment
from devspace.supervisor.workspaces import scope

# An editor may write a file in several steps. It is read once it has stood still for this long.
_SETTLE = 0.12
_LONGEST_TICK_PAUSE = 4.0
_SAME_TITLE = 0.75


@dataclass(frozen=True)
class _Reading:
    stamp: object
    ledger: Ledger
    landings: Landings
    reverts: Reverts
    only: list[int] | None = None
    """The positions of the tasks whose ticks are all that has changed since the last reading."""


class Ledgers:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.read: dict[str, object] = {}
        """The stamp of each ledger as it was last read."""
        self.changing: dict[str, tuple[object, float]] = {}
        self.ticks_due: set[str] = set()
        self.untickable: dict[str, set[str]] = {}
        self.next_tick = 0.0
        self._opening = False
        for name, sprint in self.store.sprints.held.items():
            # What has finished need not be read again by each new supervisor.
            if sprint.ledger and sprint.settled and not self.store.unfinished(name):
                stamp = plan_stamp(Path(sprint.ledger))
                if self.store.note(f"read {name}") == repr(stamp) and ledger_topic(name) not in self.store.notices():
                    self.read[name] = stamp

    async def open(self, path: Path, repo: Repo, choice: str = "") -> Sprint:
        """Register a ledger's sprint, or bring it up to date. A bad ledger raises, and changes nothing."""
        found = find_plan(path, self.store.sprints, choice)
        path, name, known = found.path, found.name, self.store.sprints.get(found.name)
        is_elsewhere = known and known.ledger != str(path)
        editions = {task.spec.edition for task in self.store.current(name)} if is_elsewhere else set()

        def examine() -> Repo:
            seen_from, ledger = repo.at(path.parent), read_ledger(path, found.choice)
            if name == AD_HOC:
                raise DevspaceError(f"The name {AD_HOC} is reserved for spawned tasks.", "Rename the ledger.")
            if known and known.ledger and not _is_same_plan(Path(known.ledger), editions, path, ledger):
                raise DevspaceError(f"The sprint {name} already has the ledger {known.ledger}", "Rename one of them.")
            require_known_agents(path, ledger, agent_names(load_config(seen_from.project)))
            return seen_from

        sprint = await self._open_sprint(name, path, await self.ctx.in_thread(examine), found.choice)
        reader = self._reader(sprint, give_ids=True)

        def read() -> _Reading:
            reading = reader()
            squashed = () if sprint.to_cut else squashed_landings(repo.git, sprint).items()
            standing = {key: landing for key, landing in squashed if key not in reading.reverts}
            return replace(reading, landings=standing | reading.landings)

        self._take_in(name, await self.ctx.in_thread(read))
        return self.store.sprints[name]

    async def _open_sprint(self, name: str, ledger: Path, repo: Repo, choice: str) -> Sprint:
        # One at a time, or two would make the same branch.
        await until(lambda: not self._opening and not self._branch_is_changing(name))
        known = None if self._is_abandoned(name) else self.store.sprints.get(name)
        last_seen = unfinished_at(self.store, known)

        def open_branch() -> tuple[Target, str]:
            config = load_config(repo.project)
            target = put_away_target(repo, config, known) or open_target(repo, name, config, known, last_seen)
            return target, CheckedOutFile(ledger).head()

        self._opening = True
        try:
            target, ledger_head = await self.ctx.in_thread(open_branch)
        finally:
            self._opening = False
            self.ctx.post()
        sprint = self.store.sprints[name] if known else Sprint(name, "", None, "", None, "")
        sprint.checkout, sprint.subfolder = str(repo.root), repo.subfolder
        sprint.ledger, sprint.ledger_head, sprint.format = str(ledger), ledger_head, choice
        sprint.target, sprint.source, sprint.base = target.branch, target.source, target.base
        if target.exists:
            sprint.to_cut, sprint.shipped_as = False, ""
        self.ctx.configs.take_anew(sprint)
        self.store.save_sprint(sprint)
        if known:
            await self.audit(sprint)
        return self.store.sprints[name]

    def _is_abandoned(self, name: str) -> bool:
        return name in self.store.sprints and self.store.sprints[name].abandoned

    def _branch_is_changing(self, name: str) -> bool:
        sprint = self.store.sprints.get(name)
        return sprint is not None and (sprint.to_tidy or self.ctx.busy(branch_job(sprint)))

    async def add(self, sprint: Sprint, spec: Spec) -> Task:
        """Add a task to the sprint's ledger, or beside it if the ledger cannot take it."""
        path, name, choice = Path(str(sprint.ledger)), sprint.name, sprint.format
        taken = [task.id for task in self.store.tasks.of_sprint(name)]
        is_followed, read = has_own_ledger(sprint) and path.exists(), self._reader(sprint, give_ids=False)
        if not (is_followed and (written := await self.ctx.in_thread(lambda: append(path, spec, taken, choice)))):
            return spawning.add_beside_ledger(self.ctx, self.store.sprints[name], spec)
        self._take_in(name, await self.ctx.in_thread(read))
        task = self.store.find(f"{name}/{written}")
        task.appended = format_task(task.spec)
        self.store.save(task)
        return task

    async def audit(self, sprint: Sprint) -> None:
        """Open again what is no longer on the target, for a person who is about to act on the sprint."""
        git = self.ctx.repo.git
        audit = Audit(git, self.store, sprint, self.ctx.config(sprint.name).gate.remote)

        def find() -> Findings | None:
            tip = git.resolve(f"refs/heads/{sprint.target}")
            return audit.find(tip) if tip else None

        if findings := await self.ctx.in_thread(find):
            audit.apply(findings)

    async def refresh(self) -> None:
        """Take in the ledgers as they are now, for a person who is about to act on them."""
        for name, sprint in list(self.store.sprints.held.items()):
            if sprint.ledger and self.read.get(name, ()) != (stamp := plan_stamp(Path(sprint.ledger))):
                try:
                    if self._is_to_be_read(sprint, stamp):
                        self._take_in(name, await self.ctx.in_thread(self._reader(sprint, sprint.active)))
                except (DevspaceError, OSError) as error:
                    self.ctx.require_not_stopped()
                    self._keep_last_plan(name, stamp, error)

    async def leave_on_source(self, name: str, shipped_as: str) -> None:
        """Once the ticks are shipped, take them out of a checkout of another branch, which they keep from switching."""
        sprint = self.store.sprints[name]
        git, source = Git(Path(sprint.checkout)), f"refs/heads/{sprint.source}"

        def shipped_edits() -> list[str]:
            if git.current_branch() == sprint.source or not (paths := plan_paths(sprint)):
                return []
            literal = [f":(literal){path}" for path in paths]
            if not git.attempt("diff", "--quiet", "--no-ext-diff", shipped_as, "--", *literal).ok:
                return []
            return git.paths("diff", "-z", "--name-only", "--", *literal)

        if sprint.ledger and (edited := await self.ctx.in_thread(shipped_edits)):
            # First, or the file would be followed, and ticked again.
            self.store.sprints[name].ledger_head = source
            self.store.save_sprint(self.store.sprints[name])
            await self.ctx.in_thread(lambda: git.run(*NO_HOOKS, "checkout-index", "--force", "--index", "--", *edited))

    async def until_ticked(self, name: str) -> None:
        """Until the ledger's ticks agree with the store, or cannot be made to."""
        self.ctx.post()
        await next_round()
        await until(lambda: not self.is_changing(self.store.sprints[name]))

    def is_changing(self, sprint: Sprint) -> bool:
        return sprint.name in self.changing or sprint.name in self.ticks_due or self.ctx.busy(("ledger", sprint.name))

    def put_down(self, sprint: Sprint) -> None:
        """Free what was read of a sprint that has come to rest."""
        history_of(self.ctx.repo.git, sprint.name).forget()
        if sprint.ledger:
            forget_plan(Path(sprint.ledger))

    def reconcile(self) -> None:
        self.ticks_due.clear()
        for sprint in self.store.open_sprints():
            if not sprint.ledger:
                continue
            path = Path(sprint.ledger)
            if self.ctx.busy(("ledger", sprint.name)) or not self._stands_still(sprint, path):
                continue
            if self.read.get(sprint.name, ()) != (stamp := plan_stamp(path)):
                if self._is_to_be_read(sprint, stamp):
                    self._read_in_background(sprint, stamp)
            elif ledger_topic(sprint.name) not in self.store.notices():
                self._correct_ticks(sprint, path)

    def _stands_still(self, sprint: Sprint, path: Path) -> bool:
        stamp, now = plan_stamp(path), time.monotonic()
        if self.read.get(sprint.name, stamp) != stamp:
            seen, since = self.changing.get(sprint.name, ((), now))
            if seen != stamp or now - since < _SETTLE:
                self.changing[sprint.name] = (stamp, since if seen == stamp else now)
                self.ctx.wake_in(_SETTLE)
                return False
        self.changing.pop(sprint.name, None)
        return True

    def _is_to_be_read(self, sprint: Sprint, stamp: object) -> bool:
        """Not another branch's version of the ledger, which is neither followed nor ticked."""
        file = CheckedOutFile(Path(str(sprint.ledger)))
        if not stamp:
            return True
        if file.is_being_switched():
            self.changing[sprint.name] = (stamp, time.monotonic())
            self.ctx.wake_in(_SETTLE)
            return False
        if not has_own_ledger(sprint):
            home = sprint.ledger_head.removeprefix("refs/heads/")
            hint = f"Switch back to {home} to have it ticked again, or run the sprint again to use this version."
            other = DevspaceError(f"git has replaced {sprint.ledger} with another version.", hint)
            self._keep_last_plan(sprint.name, stamp, other)
            return False
        if (head := file.head()) != sprint.ledger_head and head.startswith("refs/"):
            sprint.ledger_head = head
            self.store.save_sprint(sprint)
        return True

    def _reader(self, sprint: Sprint, give_ids: bool) -> Callable[[], _Reading]:
        """Reads the store now; the function that it returns is safe in any thread."""
        path, agents = Path(str(sprint.ledger)), agent_names(self.ctx.config(sprint.name))
        choice = sprint.format

        def read() -> _Reading:
            if give_ids:
                assign_ids(path, choice)
            stamp, ledger = plan_stamp(path), read_ledger(path, choice)
            require_known_agents(path, ledger, agents)
            return _Reading(stamp, ledger, *landings_and_reverts(self.ctx.repo, sprint))

        return read

    def _read_in_background(self, sprint: Sprint, stamp: object) -> None:
        name, before = sprint.name, self.read.get(sprint.name)

        def take_in(reading: _Reading) -> None:
            # A person's operation may have read it again meanwhile.
            if self.read.get(name) == before:
                self._take_in(name, reading)
            if self.store.sprints[name].settled:
                self.put_down(self.store.sprints[name])

        reader = self._reader(sprint, sprint.active)
        self.ctx.background(("ledger", name), reader, take_in, partial(self._keep_last_plan, name, stamp))

    def _keep_last_plan(self, name: str, stamp: object, error: Exception) -> None:
        self.read[name] = stamp
        unfinished = self.store.tasks.counts(name).keys() - {State.LANDED}
        problem = f"Keeping the last good plan of {name}. {error}" if stamp or unfinished else ""
        self.store.set_notice(ledger_topic(name), problem, name)

    def _correct_ticks(self, sprint: Sprint, path: Path) -> None:
        name, began = sprint.name, time.monotonic()
        if not (specs := [task.spec for task in self.store.tasks.wrongly_ticked(name, self.untickable.get(name, ()))]):
            return
        if began < self.next_tick:
            if f"tick {name}" not in self.store.notices():
                self.ticks_due.add(name)
            self.ctx.wake_in(self.next_tick - began)
            return
        before, reader = self.read.get(name), self._reader(sprint, sprint.active)

        def tick_and_read() -> _Reading:
            old = read_ledger(path, sprint.format)
            was_followed = plan_stamp(path) == before
            for done in (True, False):
                if due := [spec for spec in specs if spec.done != done]:
                    tick(path, *due, done=done, choice=sprint.format)
            reading = reader()
            return replace(reading, only=_ticks_gained(old, reading.ledger, specs)) if was_followed else reading

        def ticked(reading: _Reading) -> None:
            self.store.set_notice(f"tick {name}", "")
            if self.read.get(name) == before:
                self._take_in(name, reading)
            # A tick takes longer in a long ledger, which therefore gets its ticks in batches.
            self.next_tick = began + min(10 * (time.monotonic() - began), _LONGEST_TICK_PAUSE)

        def failed(error: Exception) -> None:
            self.store.set_notice(f"tick {name}", f"Cannot tick {path}: {error}", name)
            self.next_tick = time.monotonic() + _LONGEST_TICK_PAUSE

        self.ctx.background(("ledger", name), tick_and_read, ticked, failed)

    def _take_in(self, name: str, reading: _Reading) -> None:
        if self._is_abandoned(name):
            return
        with self.store.transaction():
            self._follow(self.store.sprints[name], reading)
            self.store.set_notice(ledger_topic(name), "")
            self.store.set_note(f"read {name}", repr(reading.stamp))
        self.read[name] = reading.stamp

    def _follow(self, sprint: Sprint, reading: _Reading) -> None:
        ledger, landed, reverts = reading.ledger, reading.landings, reading.reverts
        if (sprint.title, sprint.context) != (ledger.title, ledger.context):
            sprint.title, sprint.context = ledger.title, ledger.context
            self.store.save_sprint(sprint)
        if reading.only is None:
            entries, known = dict(enumerate(ledger.tasks)), self.store.tasks.of_sprint(sprint.name)
            self.untickable.pop(sprint.name, None)
        else:
            entries = {position: ledger.tasks[position] for position in reading.only}
            known = [*self.store.tasks.named(sprint.group, [spec.id for spec in entries.values()])]
        known = [task for task in known if task.in_ledger]
        untickable = {spec.id for spec in entries.values() if not ledger.can_change_tick(spec)}
        self.untickable.setdefault(sprint.name, set()).update(untickable)
        latest = {task.id.casefold(): task for task in known}
        # Giving an external task a new id does not rid it of its mark.
        external_titles = {task.spec.title for task in known if task.external}
        landed_before = []
        for position, spec in entries.items():
            task = latest.pop(spec.id.casefold(), None)
            if task and task.spec == task.widened(spec) and not task.dropped:
                if task.position != position:
                    task.position = position
                    self.store.save(task)
                continue
            landing = landed.get((spec.id, spec.edition))
            external = spec.external or spec.title in external_titles
            if task and _is_another(task, spec, landed=landing is not None):
                # Nor does ticking it and taking the tick away again.
                external |= task.external and not task.landed_as
                self._drop(task, replaced=True)
                task = None
            # A task that is known already has heard of its revert, and may have been retried since.
            revert = None if task else reverts.get((spec.id, spec.edition))
            task = task or self.store.add(sprint.name, spec, position)
            self._update(task, spec, position, external)
            if revert:
                record_revert(self.store, task, revert)
            elif landing and task.state in NOT_BEGUN and not isinstance(task.status, Reverted):
                landed_before.append((task, landing, "it had landed before"))
            elif spec.done and not (task.state is State.LANDED or task.at_work or task.at_gate or task.stale_tick):
                transitions.tick(self.store, task)
        record_landings(self.store, self.ctx.repo.git, landed_before)
        for task in latest.values():
            if not task.dropped:
                self._drop(task, replaced=False)

    def _update(self, task: Task, spec: Spec, position: int, external: bool) -> None:
        spec = task.widened(spec)
        reworded = (task.spec.edition, task.spec.files) != (spec.edition, spec.files)
        changed = replace(task.spec, done=spec.done) != spec
        returned = task.dropped and isinstance(task.status, Paused) and task.status.removed
        withdrawn = task.spec.edition != spec.edition and task.at_gate
        newly_external = external and not task.external
        task.stale_tick &= spec.done
        task.spec, task.position, task.dropped = spec, position, False
        task.external |= external
        if reworded and task.worker:
            scope.publish(task.worker.files, spec.files)
        if reworded and task.worker and task.worker.conversation.briefed and task.state not in ENDED:
            messages.tell(self.store, task, amendment(spec), verbatim=True)
        # The scheduler holds an external task until its new text is approved.
        if returned or withdrawn or (task.external and (changed or newly_external) and task.at_work):
            transitions.requeue(self.store, task, "its entry in the ledger changed")
        self.store.save(task)

    def _drop(self, task: Task, replaced: bool) -> None:
        task.dropped, task.wanted = True, False
        begun = task.worker is not None and task.state is not State.LANDED
        if begun and replaced:
            transitions.kill(self.store, task, "its id now names another task")
        elif begun and task.state in UNDER_WAY | NOT_BEGUN and not isinstance(task.status, Reverted):
            transitions.remove(self.store, task)
        self.store.save(task)


def ledger_topic(sprint: str) -> str:
    return f"ledger {sprint}"


def _ticks_gained(old: Ledger, new: Ledger, ticked: list[Spec]) -> list[int] | None:
    """The positions of those tasks. None unless each has had its box changed, and no task anything else."""
    if len(old.tasks) != len(new.tasks):
        return None
    pairs = enumerate(zip(old.tasks, new.tasks, strict=True))
    changed = {at: spec for at, (was, spec) in pairs if spec is not was and spec != was}
    expected = {spec.id: not spec.done for spec in ticked}
    is_all = expected == {spec.id: spec.done for spec in changed.values()}
    if is_all and all(spec == replace(old.tasks[at], done=spec.done) for at, spec in changed.items()):
        return [*changed]
    return None


def _is_same_plan(was: Path, editions: set[str], path: Path, ledger: Ledger) -> bool:
    if was.exists():
        return path.samefile(was)
    # It may have moved, or be on another branch while a different plan comes to the same name.
    return any(spec.edition in editions for spec in ledger.tasks)


def _is_another(task: Task, spec: Spec, landed: bool) -> bool:
    """Whether `spec` is a different task under the same id, rather than an edit."""
    if task.state is State.LANDED:
        # Taking a tick away opens only what was ticked by hand. A squash may have left no other trace of a landing.
        unticked = task.spec.done and not task.landed_as
        return not spec.done and not landed and (unticked or task.spec.edition != spec.edition)
    if task.spec.edition == spec.edition:
        return False
    if task.state in ENDED:
        return True
    return task.worker is not None and SequenceMatcher(None, task.spec.title, spec.title).ratio() < _SAME_TITLE
