"""Notices a target that moved without the gate, and counts how far it is ahead and behind."""

from dataclasses import dataclass
from typing import NamedTuple

from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.history import history_of
from devspace.supervisor.gate.reopening import Audit, Findings
from devspace.supervisor.gate.squashes import is_shipped
from devspace.supervisor.gate.target import Branch
from devspace.supervisor.gate.unwatched import tip_note
from devspace.supervisor.system.repo import file_stamp
from devspace.supervisor.system.text import sentence, short
from devspace.supervisor.workers.context import Context

_LONGEST_TRAIL = 16
_NOT_BY_A_GATE = ("--first-parent", "--invert-grep", "--extended-regexp", "--grep=^Devspace-(Task|Ship|Join|Revert): ")


@dataclass(frozen=True)
class TargetState:
    tip: str = ""
    ahead: int = 0
    behind: int = 0
    news: str = ""
    lost_commits: bool = False
    by_gate: bool = False
    """Whether it has moved, and only this supervisor's gate moved it."""


class _Look(NamedTuple):
    state: TargetState
    audit: Audit | None = None
    findings: Findings | None = None


class OwnMoves:
    """Where the gate has lately taken each branch. git need not be asked about such moves. Safe in any thread."""

    def __init__(self) -> None:
        self._trails: dict[str, tuple[str, ...]] = {}

    def add(self, branch: str, old: str, new: str) -> None:
        trail = self._trails.get(branch, ())
        self._trails[branch] = (*trail[-_LONGEST_TRAIL:], new) if trail[-1:] == (old,) else (old, new)

    def account_for(self, branch: str, known: str, tip: str) -> bool:
        trail = self._trails.get(branch, ())
        if trail[-1:] == (tip,):
            return known in trail[:-1]
        # Whoever moved it may put it back, and that must not pass for the gate's move.
        self._trails.pop(branch, None)
        return False

    def keep_only(self, branches: set[str]) -> None:
        for branch in {*self._trails} - branches:
            self._trails.pop(branch, None)


class Watch:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.states: dict[str, TargetState] = {}
        self._stamps: dict[str, object] = {}
        self._audited: set[str] = set()
        self._at_gate: set[str] = set()
        self.own_moves = OwnMoves()

    @property
    def busy(self) -> bool:
        return any(self.ctx.busy(("target", name)) for name in self._stamps)

    def is_reading(self, sprint: Sprint) -> bool:
        return self.ctx.busy(("target", sprint.name))

    def tip(self, sprint: Sprint) -> str | None:
        """None while the target may have moved since it was last read."""
        self.look(sprint)
        seen = self.states.get(sprint.name)
        return seen.tip if seen and not self.is_reading(sprint) else None

    def look_at_all(self) -> None:
        store = self.ctx.store
        self._at_gate = {task.sprint for task in store.tasks.active() if task.at_gate}
        sprints = store.open_sprints()
        for name in self._stamps.keys() - {sprint.name for sprint in sprints}:
            self._forget(name)
        self.own_moves.keep_only({name for sprint in sprints for name in (sprint.target, sprint.source) if name})
        for sprint in sprints:
            self.look(sprint)

    def _forget(self, name: str) -> None:
        self.states.pop(name, None)
        self._stamps.pop(name, None)
        self._audited.discard(name)

    def _has_work(self, sprint: Sprint) -> bool:
        """Until a spawned task's work is on its way to its branch, that holds nothing to lose."""
        return sprint.name in self._at_gate or self.ctx.store.tasks.has_landings(sprint.name)

    def look(self, sprint: Sprint) -> None:
        """Runs git only when a ref has changed on disk."""
        if sprint.to_cut or sprint.is_history or (sprint.is_spawned and not self._has_work(sprint)):
            self._forget(sprint.name)
            return
        ctx, branch = self.ctx, Branch(self.ctx.repo, sprint.target)
        remote = ctx.config(sprint.name).gate.remote
        other = f"refs/remotes/{remote}/{sprint.target}" if remote else f"refs/heads/{sprint.source or sprint.target}"
        stamp = (branch.stamp(), other, file_stamp(ctx.repo.common / other))
        if self._stamps.get(sprint.name) == stamp or self.is_reading(sprint):
            return
        self._stamps[sprint.name] = stamp
        note = tip_note(sprint)
        known, base = ctx.store.note(note, ""), sprint.base

        is_due, at_rest = sprint.name not in self._audited, f"audited {sprint.name}"
        # An earlier supervisor saw the same refs, and nothing has happened since.
        is_unchanged = is_due and sprint.settled and ctx.store.note(at_rest) == repr(stamp)
        self._audited.add(sprint.name)

        def has_moved_on() -> bool:
            return branch.stamp() != stamp[0]

        def read() -> _Look:
            state = _read_state(branch, known, other, self.own_moves)
            # Even a move that ends where it began may have dropped landings.
            in_doubt = state.tip and (is_due or not state.by_gate)
            if not in_doubt or (is_unchanged and known == state.tip):
                return _Look(state)
            # Only now, since it reads every landed task.
            audit = ctx.call(lambda: Audit(ctx.repo.git, ctx.store, sprint, remote))
            # Asking about a tip that the gate has left could have the whole history read again, for nothing.
            return _Look(state, audit, None if has_moved_on() else audit.find(state.tip))

        def seen(look: _Look) -> None:
            state, audit, findings = look
            if audit and findings and not has_moved_on():
                audit.apply(findings, ticking=ctx.busy(("ledger", sprint.name)))
            elif audit:
                self._audited.discard(sprint.name)
            ctx.store.set_note(at_rest, repr(stamp) if sprint.name in self._audited else "")
            if sprint.settled:
                history_of(ctx.repo.git, sprint.name).forget()
            self.states[sprint.name] = state
            opened_anew = state.tip == base and not state.lost_commits
            # Sprints may share a target, and then only the first to see a move reports it.
            if state.news and not opened_anew and ctx.store.note(note, "") == known:
                ctx.store.log("gate", state.news, sprint=sprint.name, alert=state.lost_commits)
            if known and not state.tip:
                ctx.store.set_note(f"deleted {note}", known)
            ctx.store.set_note(note, state.tip)

        def failed(error: Exception) -> None:
            ctx.store.log("gate", f"Cannot read {sprint.target}: {sentence(error)}", sprint=sprint.name)

        ctx.background(("target", sprint.name), read, seen, failed)


def unfinished_at(store: Store, sprint: Sprint | None) -> str:
    """Where the sprint's target was last seen, or "" unless it has some tasks landed and others still to land."""
    if not (sprint and store.tasks.has_landings(sprint.name) and store.unfinished(sprint.name)):
        return ""
    note = tip_note(sprint)
    return str(store.note(note, "") or store.note(f"deleted {note}", ""))


def _read_state(branch: Branch, known: str, other: str, own_moves: OwnMoves) -> TargetState:
    git, (tip, _) = branch.repo.git, branch.read()
    by_gate = own_moves.account_for(branch.name, known, tip)
    if not tip:
        return TargetState(news=known and f"{branch.name} was deleted without the gate; it was at {known}")
    behind, ahead = git.attempt("rev-list", "--left-right", "--count", f"{other}...{tip}", "--").out.split() or (0, 0)
    news, lost = "", False
    if known and known != tip and not by_gate:
        lost = not is_shipped(git, known, tip)
        if lost or git.run("rev-list", "--max-count=1", *_NOT_BY_A_GATE, tip, f"^{known}", "--"):
            how = ", dropping commits," if lost else ""
            news = f"{branch.name} moved without the gate{how} from {short(known)} to {short(tip)}"
    return TargetState(tip, int(ahead), int(behind), news, lost, by_gate)
