"""A task is landed only while its work is on the target. One whose landing is taken off it is open again."""

from collections.abc import Sequence
from dataclasses import dataclass

from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import NOT_BEGUN
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.core.task_table import in_ledger_order
from devspace.supervisor.gate.history import TRAILER, Landings, Revert, history_of, record_landings, record_revert
from devspace.supervisor.gate.squashes import has_changes_of, squashed_from_copies
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.text import short


@dataclass(frozen=True, slots=True)
class _Recorded:
    key: tuple[str, str]
    commit: str
    time: float


@dataclass(frozen=True)
class Findings:
    lost: set[str]
    """Landing commits."""
    present: Landings
    reverted: dict[str, Revert]
    """By landing commit."""
    elsewhere: set[str]
    """Landing commits that the target lacks, though their work lives on."""


class Audit:
    """Made on the store's thread. `find` is for any."""

    def __init__(self, git: Git, store: Store, sprint: Sprint, remote: str | None) -> None:
        self.git = git
        self.store = store
        self.sprint = sprint
        # A task that was ticked by hand has no commit, and is the person's word.
        landed = store.tasks.with_landings(sprint.name)
        self._recorded = [_Recorded((task.id, task.spec.edition), task.landed_as, task.since) for task in landed]
        self._note = f"squashed {sprint.name}"
        self._squashed = set(store.note(self._note, []))
        self._also_counts = [f"refs/remotes/{remote}/{sprint.target}"] if remote else []
        if sprint.source not in (None, sprint.target):
            self._also_counts += [f"refs/heads/{sprint.source}", f"{sprint.source}@{{upstream}}"]

    def find(self, tip: str) -> Findings:
        present = history_of(self.git, self.sprint.name).at(tip)
        commits = {landing.commit for landing in present.values()}
        missing = [one for one in self._recorded if one.key not in present and one.commit not in commits]
        reverts = history_of(self.git, self.sprint.name).reverts_at(tip)
        reverted = {revert.landing: revert for revert in reverts.values()}
        reverted |= {one.commit: reverts[one.key] for one in missing if one.key in reverts}
        missing = [one for one in missing if one.commit not in reverted]
        heads = [tip, *filter(None, map(self.git.resolve, self._also_counts))] if missing else []
        copies = (squashed_from_copies(self.git, self.sprint.target, head) for head in heads)
        kept = [commit for commits in copies for commit in commits]
        for one in sorted(missing, key=lambda one: -one.time):
            # The newest first: a squash that holds a landing holds those before it too.
            if not self._is_under(one, kept) and self._lives_on(one, heads):
                kept.append(one.commit)
        lost = {one.commit for one in missing if not self._is_under(one, kept)}
        return Findings(lost, present, reverted, {one.commit for one in missing} - lost)

    def _is_under(self, landing: _Recorded, commits: Sequence[str]) -> bool:
        return landing.commit in commits or any(self.git.is_ancestor(landing.commit, later) for later in commits)

    def apply(self, findings: Findings, ticking: bool = False) -> None:
        """`ticking` says that ticks may be on their way into the ledger."""
        if findings.elsewhere != self._squashed:
            self.store.set_note(self._note, sorted(findings.elsewhere))
        tasks, name = self.store.tasks, self.sprint.name
        named = {task_id for task_id, _ in findings.present}
        back = [
            (task, landing, _why_landed(task, self.sprint))
            for task in in_ledger_order(task for task in tasks.in_memory() if task.sprint == name and task.id in named)
            if task.state in NOT_BEGUN or task.at_work
            if (landing := findings.present.get((task.id, task.spec.edition)))
        ]
        for task in tasks.with_landings(name) if findings.reverted or findings.lost else ():
            if revert := findings.reverted.get(task.landed_as):
                record_revert(self.store, task, revert, ticking)
            elif task.landed_as in findings.lost:
                reason = _why_open(task, self.sprint)
                with self.store.transaction():
                    transitions.reopen(self.store, task, reason, ticked=task.spec.done or ticking)
                    self.store.log("gate", f"{task.id} is {reason}", sprint=task.sprint, alert=True)
        record_landings(self.store, self.git, back)

    def show(self, tip: str) -> None:
        """For whoever only reads the store. Changes nothing but what is in memory."""
        lost = self.find(tip).lost
        for task in (task for task in self.store.tasks.with_landings(self.sprint.name) if task.landed_as in lost):
            self.store.tasks.hold(transitions.shown_as_open(task, _why_open(task, self.sprint)))

    def _lives_on(self, landing: _Recorded, heads: Sequence[str]) -> bool:
        """Whether the work was shipped, or squashed or copied by hand."""
        git, commit = self.git, landing.commit
        if not git.resolve(commit):
            # In time `git gc` deletes what was squashed.
            return commit in self._squashed or self._is_named(landing, heads)
        if any(git.is_ancestor(commit, head) for head in heads) or self._is_named(landing, [*heads, f"^{commit}"]):
            return True
        return has_changes_of(git, commit, heads)

    def _is_named(self, landing: _Recorded, revisions: Sequence[str]) -> bool:
        """A squash quotes the messages of its commits, unless the person writes another."""
        task, edition = landing.key
        words = (f"--grep={TRAILER} {self.sprint.group}/{task}", f"--grep={edition}")
        return bool(self.git.run("rev-list", "-1", "--fixed-strings", "--all-match", *words, *revisions, "--"))


def _why_landed(task: Task, sprint: Sprint) -> str:
    stopped = ", so its worker was stopped and the newer work saved" if task.at_work else ""
    return f"its landing is on {sprint.target} again{stopped}"


def _why_open(task: Task, sprint: Sprint) -> str:
    return f"open again: its landing {short(task.landed_as)} is no longer on {sprint.target}"
