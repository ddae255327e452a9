"""One sprint's refs on a shared remote: a claim on each task that a machine has taken, and each machine's spend.

Each ref points at a commit whose message is JSON, and changes only by compare-and-swap.
"""

import json
import math
import os
from collections.abc import Collection
from dataclasses import dataclass, field

from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.gate.shared import Claim, ClaimLost, Standing
from devspace.supervisor.system.repo import slug
from devspace.supervisor.system.text import one_line

NAMESPACE = "refs/devspace/shared"


@dataclass(frozen=True)
class RemoteState:
    """What the remote held at the last fetch."""

    claims: dict[str, Claim] = field(default_factory=dict)
    """By the last part of the ref's name."""
    spend: dict[str, tuple[str, float]] = field(default_factory=dict)
    """By owner: the commit, and dollars."""
    estimates: set[str] = field(default_factory=set)
    """The owners whose dollars are partly an estimate."""

    def commit(self, name: str) -> str:
        """The value of claims/TASK or spend/OWNER; "" if it is absent."""
        kind, _, key = name.partition("/")
        if kind == "claims":
            return self.claims[key].commit if key in self.claims else ""
        return self.spend.get(key, ("", 0))[0]


@dataclass(frozen=True)
class Change:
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
        fields = "%00%(refname)%00%(objectname)%00%(parent)%00%(contents)"
        values = self.remote.repo.git.run("for-each-ref", f"--format={fields}", f"{self._here}/").split("\0")[1:]
        state = RemoteState()
        for start in range(0, len(values), 4):
            ref, commit, work, text = values[start : start + 4]
            kind, _, name = ref.removeprefix(f"{self._here}/").partition("/")
            if kind == "claims":
                state.claims[name] = _claim(name, commit, work, text)
            elif kind == "spend":
                usd, is_estimate = _spend(text)
                state.spend[name] = (commit, usd)
                if is_estimate:
                    state.estimates.add(name)
        return state

    def write_claim(self, claim: Claim) -> str:
        record = {key: value for key, value in vars(claim).items() if key not in ("work", "commit")}
        # Every renewal must be a new commit: a claim that stays the same is how others tell that its owner is gone.
        return self._write(record | {"renewal": os.urandom(6).hex()}, claim.work)

    def write_spend(self, usd: float, is_estimate: bool) -> str:
        return self._write({"usd": usd, "estimate": is_estimate}, "")

    def push(self, changes: Collection[Change]) -> None:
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

    def _write(self, record: dict[str, object], parent: str) -> str:
        git = self.remote.repo.git
        tree = f"{parent}^{{tree}}" if parent else git.run("mktree")
        return git.commit_tree(tree, [parent] if parent else [], json.dumps(record))


def _claim(name: str, commit: str, work: str, text: str) -> Claim:
    """One that cannot be read belongs to nobody known, and expires like any other."""
    try:
        record = json.loads(text)
        task, edition, owner, machine, reason = (
            str(record[key]) for key in ("task", "edition", "owner", "machine", "reason")
        )
        standing, lease, inherited = Standing(record["standing"]), float(record["lease"]), bool(record["inherited"])
    except (ValueError, KeyError, TypeError):
        return Claim(name, "", "", "an unknown machine", Standing.RUNNING, 0, commit=commit)
    return Claim(task, edition, owner, one_line(machine, 80), standing, lease, reason, inherited, work, commit)


def _spend(text: str) -> tuple[float, bool]:
    try:
        record = json.loads(text)
        usd = float(record["usd"])
    except (ValueError, KeyError, TypeError):
        return 0, False
    return (usd, record.get("estimate") is True) if math.isfinite(usd) and usd > 0 else (0, False)
