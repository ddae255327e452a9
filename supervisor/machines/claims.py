"""One sprint's refs on a shared remote: a claim on each task that a machine has taken, and each machine's spend.

Each ref points at a commit whose message ends in a line of JSON, and changes only by compare-and-swap.
"""

import json
import math
import os
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import msgspec

from devspace.supervisor.config.schema import GateSettings
from devspace.supervisor.config.subjects import chore_subject
from devspace.supervisor.core.store import Store
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.gate.shared import Claim, ClaimLost, Standing
from devspace.supervisor.system.commits import Committer, Draft
from devspace.supervisor.system.git import NO_HOOKS
from devspace.supervisor.system.repo import slug
from devspace.supervisor.system.text import one_line

NAMESPACE = "refs/devspace/shared"


@dataclass(frozen=True)
class Spend:
    usd: float = 0
    estimate: bool = False
    commit: str = ""


@dataclass(frozen=True)
class RemoteState:
    """What the remote held at the last fetch."""

    claims: dict[str, Claim] = field(default_factory=dict)
    """By the last part of the ref's name."""
    spend: dict[str, Spend] = field(default_factory=dict)
    """By owner."""

    def commit(self, name: str) -> str:
        """The value of claims/TASK or spend/OWNER; "" if it is absent."""
        kind, _, key = name.partition("/")
        found = (self.claims if kind == "claims" else self.spend).get(key)
        return found.commit if found else ""


@dataclass(frozen=True)
class RefUpdate:
    name: str
    """claims/TASK or spend/OWNER."""
    old: str
    new: str
    """Empty to delete the ref."""


@dataclass(frozen=True)
class SprintRefs:
    """Safe in any thread."""

    remote: Remote
    sprint: str
    target: str
    owner: str

    @property
    def _there(self) -> str:
        return f"{NAMESPACE}/{slug(self.sprint)}"

    @property
    def _here(self) -> str:
        return f"refs/devspace/fetched/{slug(self.remote.name)}/{slug(self.sprint)}"

    def fetch(self) -> str:
        """Bring the claims and the target in one exchange. Returns the target's commit, or ""."""
        return self.remote.fetch(self.target, f"+{self._there}/*:{self._here}/*")

    def read(self) -> RemoteState:
        fields = "%00%(refname)%00%(objectname)%00%(parent)%00%(contents:subject)%0a%(contents:body)"
        values = self.remote.repo.git.run("for-each-ref", f"--format={fields}", f"{self._here}/").split("\0")[1:]
        state = RemoteState()
        for start in range(0, len(values), 4):
            ref, commit, work, text = values[start : start + 4]
            text = text.rstrip().rpartition("\n")[2]
            kind, _, name = ref.removeprefix(f"{self._here}/").partition("/")
            if kind == "claims":
                state.claims[name] = _claim(name, commit, work, text)
            elif kind == "spend":
                state.spend[name] = _spend(commit, text)
        return state

    def push(self, changes: Collection[RefUpdate]) -> None:
        """Each change succeeds or fails on its own. Raises Rejected if any failed."""
        refspecs = [f"{change.new}:{self._there}/{change.name}" for change in changes]
        leases = {f"{self._there}/{change.name}": change.old for change in changes}
        self.remote.swap(refspecs, leases)

    def land(self, old: str, new: str, tasks: Collection[str]) -> None:
        """Push the target and drop these tasks' claims, together or not at all. Raises ClaimLost or Rejected."""

        def held() -> dict[str, str]:
            found = self.read().claims
            claims = {task: found[slug(task)] for task in tasks if slug(task) in found}
            if lost := {task: claim for task, claim in claims.items() if claim.owner != self.owner}:
                raise ClaimLost(lost)
            return {f"{self._there}/claims/{slug(task)}": claim.commit for task, claim in claims.items()}

        self.remote.push_branch(self.target, old, new, held)

    def delete(self, tip: str, claims: Mapping[str, Claim]) -> None:
        """These claims, and the target unless `tip` is "": all, or none if any has changed. Raises Obstacle."""
        leases = {f"{self._there}/claims/{name}": claim.commit for name, claim in claims.items()}
        with self.remote.lock:
            self.remote.delete(self.target, tip, leases)
            copies = "".join(f"delete {self._here}/claims/{name}\n" for name in claims)
            self.remote.repo.git.run(*NO_HOOKS, "update-ref", "--stdin", stdin=copies)


@dataclass(frozen=True)
class RecordWriter:
    """Makes the commits that the refs point at. A remote may hold these to the same rules as its branches."""

    committer: Committer
    gate: GateSettings
    sprint: str

    def claim(self, claim: Claim) -> str:
        record = {key: value for key, value in vars(claim).items() if key not in ("work", "commit")}
        # Every renewal must be a new commit: a claim that stays the same is how others tell that its owner is gone.
        return self._write(f"Claim {claim.task}", record | {"renewal": os.urandom(6).hex()}, claim.work)

    def spend(self, spend: Spend) -> str:
        return self._write("Record the spend", {"usd": spend.usd, "estimate": spend.estimate}, "")

    def work(self, claim: Claim, head: str, target: str) -> str:
        """What carries a worker's commits. Where they might break the project's rules, that is one commit of ours."""
        git = self.committer.git
        if not (self.committer.signs or self.gate.squash or self.gate.message):
            return head
        tree = git.run("rev-parse", f"{head}^{{tree}}")
        if claim.work and git.run("rev-parse", f"{claim.work}^{{tree}}") == tree:
            return claim.work
        subject = chore_subject(self.gate.message, self.sprint, f"Save the work so far on {claim.task}")
        return self.committer.commit(Draft(tree, (git.run("merge-base", target, head),), f"{subject}\n"))

    def _write(self, title: str, record: dict[str, object], parent: str) -> str:
        tree = f"{parent}^{{tree}}" if parent else self.committer.git.run("mktree")
        subject = f"{chore_subject(self.gate.message, self.sprint, title)}\n\n" if self.gate.message else ""
        return self.committer.commit(Draft(tree, (parent,) if parent else (), subject + json.dumps(record)))


class Expiry:
    """Which of the other machines' claims still bind.

    No machine reads another's clock: a claim has expired when this machine has watched it stay the same for a lease.
    """

    def __init__(self, store: Store, sprint: str) -> None:
        self.store = store
        self._note = f"void claims {sprint}"
        self._first_seen: dict[str, float] = {}
        self._watched_until = 0.0
        self._void: dict[str, str] = store.note(self._note, {})
        """By name, claims that bind no more: expired, or shown to a person, who may overrule them."""

    def saw(self, claims: Iterable[Claim], asked_at: float) -> None:
        now = time.monotonic()
        self._first_seen = {claim.commit: self._first_seen.get(claim.commit, now) for claim in claims}
        self._watched_until = asked_at
        self._void = {name: commit for name, commit in self._void.items() if commit in self._first_seen}

    def lost_sight(self) -> None:
        """The others may be cut off too, so this time says nothing about whether they live."""
        self._first_seen.clear()

    def has_expired(self, claim: Claim, own_lease: float) -> bool:
        age = self._watched_until - self._first_seen.get(claim.commit, self._watched_until)
        return claim.standing.expires and age > (claim.lease if claim.lease > 0 else own_lease)

    def is_void(self, name: str, claim: Claim) -> bool:
        return self._void.get(name) == claim.commit

    def make_void(self, name: str, claim: Claim) -> None:
        if not self.is_void(name, claim):
            self._void[name] = claim.commit
            self.store.set_note(self._note, self._void)


def _claim(name: str, commit: str, work: str, text: str) -> Claim:
    """One that cannot be read belongs to nobody known, and expires like any other."""
    try:
        claim = msgspec.convert(json.loads(text), Claim)
    except (ValueError, msgspec.ValidationError):
        return Claim(name, "", "", "an unknown machine", Standing.RUNNING, 0, commit=commit)
    return replace(claim, machine=one_line(claim.machine, 80), work=work, commit=commit)


def _spend(commit: str, text: str) -> Spend:
    try:
        spend = msgspec.convert(json.loads(text), Spend)
    except (ValueError, msgspec.ValidationError):
        spend = Spend()
    return replace(spend if 0 < spend.usd < math.inf else Spend(), commit=commit)
