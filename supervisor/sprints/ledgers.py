"""The step that keeps the store's tasks in line with the ledgers, and ticks what has landed."""

import time
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from devspace.supervisor.agents.registry import agent_names
from devspace.supervisor.core.task import AD_HOC, ENDED, NOT_BEGUN, UNDER_WAY, Cause, Spec, Sprint, State, Task
from devspace.supervisor.gate.history import landings
from devspace.supervisor.gate.target import open_target
from devspace.supervisor.gate.watch import unfinished_at
from devspace.supervisor.ledger.markdown import Ledger, assign_ids, read_ledger, require_known_agents, tick
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workers import messages
from devspace.supervisor.workers.context import Context, file_stamp
from devspace.supervisor.workers.instructions import amendment

# An editor may write a file in several steps. It is read once it has stood still for this long.
_SETTLE = 0.12
_SAME_TITLE = 0.75
_REMOVED = "removed from the ledger"


class Ledgers:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.read: dict[str, object] = {}
        """The stamp of each ledger as it was last read."""
        self.changing: dict[str, tuple[object, float]] = {}
        self.ticks_due: set[str] = set()
        self.next_tick = 0.0
        self.editions = 0
        """Counts changes of plan, for whoever caches something about it."""

    def open(self, path: Path, repo: Repo) -> Sprint:
        """Register a ledger's sprint, or bring it up to date. A bad ledger raises, and changes nothing."""
        name = read_ledger(path).name
        known = self.store.sprints.get(name)
        if name == AD_HOC:
            raise DevspaceError(f"The name {AD_HOC} is kept for spawned tasks.", "Rename the ledger.")
        if known and known.ledger and Path(known.ledger).exists() and not path.samefile(known.ledger):
            raise DevspaceError(f"The sprint {name} already has the ledger {known.ledger}", "Rename one of them.")
        sprint = self.open_sprint(name, path, repo.at(path.parent))
        assign_ids(path)
        self._load(sprint)
        return sprint

    def open_sprint(self, name: str, ledger: Path | None, repo: Repo) -> Sprint:
        known = self.store.sprints.get(name)
        self.ctx.load_config(repo.project)
        config = self.ctx.config_at(repo.project)
        target = open_target(repo, name, config, known, unfinished_at(self.store, known))
        sprint = known or Sprint(name, "", None, "", None, "")
        sprint.check = config.gate.check
        sprint.checkout, sprint.subfolder, sprint.ledger = (
            str(repo.root),
            repo.subfolder,
            str(ledger) if ledger else None,
        )
        sprint.target, sprint.source, sprint.base = target.branch, target.source, target.base
        self.store.save_sprint(sprint)
        return sprint

    def refresh(self, sprint: Sprint) -> None:
        """Take in the ledger as it is now. A broken one leaves the last good plan."""
        if not sprint.ledger or self.read.get(sprint.name, ()) == (stamp := file_stamp(Path(sprint.ledger))):
            return
        try:
            if sprint.active:
                assign_ids(Path(sprint.ledger))
            self._load(sprint)
        except (DevspaceError, OSError) as error:
            self.read[sprint.name] = stamp
            unfinished = any(task.state is not State.LANDED for task in self.store.current(sprint.name))
            problem = f"Keeping the last good plan of {sprint.name}. {error}" if stamp or unfinished else ""
            self.store.set_notice(ledger_topic(sprint.name), problem, sprint.name)

    def is_changing(self, sprint: Sprint) -> bool:
        return sprint.name in self.changing or sprint.name in self.ticks_due

    def reconcile(self) -> None:
        self.ticks_due.clear()
        for sprint in self.store.sprints.values():
            if sprint.ledger and self._stands_still(sprint, Path(sprint.ledger)):
                self.refresh(sprint)
                self._tick_landed(sprint, Path(sprint.ledger))

    def _stands_still(self, sprint: Sprint, path: Path) -> bool:
        stamp, now = file_stamp(path), time.monotonic()
        if self.read.get(sprint.name, stamp) != stamp:
            seen, since = self.changing.get(sprint.name, ((), now))
            if seen != stamp or now - since < _SETTLE:
                self.changing[sprint.name] = (stamp, since if seen == stamp else now)
                self.ctx.wake_in(_SETTLE)
                return False
        self.changing.pop(sprint.name, None)
        return True

    def _tick_landed(self, sprint: Sprint, path: Path) -> None:
        due = [task for task in self.store.current(sprint.name) if task.state is State.LANDED and not task.spec.done]
        if not due or ledger_topic(sprint.name) in self.store.notices():
            return
        began = time.monotonic()
        if began < self.next_tick:
            self.ticks_due.add(sprint.name)
            self.ctx.wake_in(self.next_tick - began)
            return
        try:
            tick(path, *(task.spec for task in due))
            self.refresh(sprint)
        except (DevspaceError, OSError) as error:
            self.store.set_notice(f"tick {sprint.name}", f"Cannot tick {path}: {error}", sprint.name)
        else:
            self.store.set_notice(f"tick {sprint.name}", "")
            # A tick means reading the ledger again. A very long one gets its ticks in batches.
            self.next_tick = began + 10 * (time.monotonic() - began)

    def _load(self, sprint: Sprint) -> None:
        path = Path(str(sprint.ledger))
        stamp = file_stamp(path)
        ledger = read_ledger(path)
        require_known_agents(path, ledger, agent_names(self.ctx.config(sprint.name)))
        with self.store.transaction():
            self._take_in(sprint, ledger)
            self.store.set_notice(ledger_topic(sprint.name), "")
        self.read[sprint.name] = stamp

    def _take_in(self, sprint: Sprint, ledger: Ledger) -> None:
        if (sprint.title, sprint.context) != (ledger.title, ledger.context):
            sprint.title, sprint.context = ledger.title, ledger.context
            self.store.save_sprint(sprint)
        history = cache(lambda: landings(self.ctx.repo, sprint))
        known = [task for task in self.store.tasks.values() if task.sprint == sprint.name]
        latest = {task.id.casefold(): task for task in known}
        # Giving an external task a new id does not rid it of its mark.
        external_titles = {task.spec.title for task in known if task.external}
        for position, spec in enumerate(ledger.tasks):
            task = latest.pop(spec.id.casefold(), None)
            if task and task.spec == spec and not task.dropped:
                if task.position != position:
                    task.position = position
                    self.store.save(task)
                continue
            self.editions += 1
            landing = history().get((spec.id, spec.edition))
            external = spec.external or spec.title in external_titles
            if task and _is_another(task, spec, landed=landing is not None):
                # Nor does ticking it and taking the tick away again.
                external |= task.external and not task.landed_as
                self._drop(task, replaced=True)
                task = None
            task = task or self.store.add(sprint.name, spec, position)
            self._update(task, spec, position, external)
            if landing and task.state in NOT_BEGUN:
                task.landed_as, task.summary, task.open_points = landing.commit, landing.summary, [*landing.open_points]
                self.store.move(task, State.LANDED, "it had landed before")
            elif spec.done and not (task.state is State.LANDED or task.at_work or task.at_gate):
                task.submitted = ""
                self.store.move(task, State.LANDED, "ticked in the ledger")
        for task in latest.values():
            if not task.dropped:
                self.editions += 1
                self._drop(task, replaced=False)

    def _update(self, task: Task, spec: Spec, position: int, external: bool) -> None:
        reworded = (task.spec.edition, task.spec.files) != (spec.edition, spec.files)
        changed = replace(task.spec, done=spec.done) != spec
        returned = task.dropped and task.state is State.PAUSED and task.reason == _REMOVED
        withdrawn = task.spec.edition != spec.edition and task.at_gate
        newly_external = external and not task.external
        task.spec, task.position, task.dropped = spec, position, False
        task.external |= external
        if reworded and task.worker and task.worker.briefed and task.state not in ENDED:
            messages.tell(self.store, task, amendment(spec))
        # The scheduler holds an external task until its new text is approved.
        if returned or withdrawn or (task.external and (changed or newly_external) and task.at_work):
            task.submitted = ""
            self.store.move(task, State.READY, "its entry in the ledger changed")
        self.store.save(task)

    def _drop(self, task: Task, replaced: bool) -> None:
        task.dropped, task.wanted = True, False
        begun = task.worker is not None and task.state is not State.LANDED
        if begun and replaced:
            self.store.move(task, State.KILLED, "its id now names another task")
        elif begun and task.state in UNDER_WAY | NOT_BEGUN:
            # Kept as it is, since it may only have been cut to be pasted elsewhere.
            self.store.move(task, State.PAUSED, _REMOVED, Cause.STOP)
        self.store.save(task)


def ledger_topic(sprint: str) -> str:
    return f"ledger {sprint}"


def _is_another(task: Task, spec: Spec, landed: bool) -> bool:
    """Whether `spec` is a different task under the same id, rather than an edit."""
    if task.state is State.LANDED:
        return not spec.done and not landed and (task.spec.done or task.spec.edition != spec.edition)
    if task.spec.edition == spec.edition:
        return False
    if task.state in ENDED:
        return True
    return task.worker is not None and SequenceMatcher(None, task.spec.title, spec.title).ratio() < _SAME_TITLE
