"""What a remote keeps of a shipped ledger's branch, so that a clone that slept still learns what has landed.

The branch is renamed to refs/devspace/shipped/BRANCH/@SHIPMENT/SOURCE. The name says which commit of which branch took
its work. Once that commit has been purged nothing is built on the ref, even in a clone that never saw the purge.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from devspace.supervisor.gate.squashes import is_shipped
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import slug

NAMESPACE = "refs/devspace/shipped"


@dataclass(frozen=True)
class ShippedRef:
    branch: str
    tip: str
    shipment: str
    source: str

    @property
    def name(self) -> str:
        return f"{prefix(self.branch)}{self.shipment}/{self.source}"


def prefix(branch: str) -> str:
    return f"{NAMESPACE}/{branch}/@"


def local_copy(remote: str, ref: str) -> str:
    """Outside refs/remotes, where `git branch -a` would list it."""
    return f"refs/devspace/fetched/{slug(remote)}/@shipped{ref.removeprefix(NAMESPACE)}"


def find_shipped(refs: Mapping[str, str], remote: str, branch: str) -> list[ShippedRef]:
    """Among this clone's refs, with their commits."""
    name = re.escape(local_copy(remote, prefix(branch))) + "([0-9a-f]{40,64})/(.+)"
    return [ShippedRef(branch, tip, *found.groups()) for ref, tip in refs.items() if (found := re.fullmatch(name, ref))]


def stand_in(git: Git, shipped: Iterable[ShippedRef], holders: Callable[[ShippedRef], Iterable[str]]) -> str:
    """The commit that takes the missing branch's place, or "". `holders` gives tips of the remote's branches.

    That is the ref's own, while one of them holds its shipment. After a rebase or a squash, which may have been a
    purge, it is the tip that has the work as other commits.
    """
    for one in shipped:
        tips = []
        for tip in filter(None, holders(one)):
            if git.is_ancestor(one.shipment, tip):
                return one.tip
            tips.append(tip)
        if copy := next((tip for tip in tips if _has_work(git, one.tip, tip)), ""):
            return copy
    return ""


# Each poll of the remote asks again.
_has_work = lru_cache(maxsize=64)(is_shipped)


def cut_point(git: Git, remote: str | None, branch: str, source: str | None, start: str, tip: str = "") -> str:
    """Where a shipped branch begins again, as of the last fetch. "" if nothing stands in for it.

    That is `start`, the source's tip, if it holds the stand-in. Otherwise it would be a rival history to the one that
    other machines have. A local branch at `tip` is to move only if it lacks the stand-in and has nothing of its own.
    """
    if not remote:
        return ""
    tracking = f"refs/remotes/{remote}/"
    patterns = (f"{tracking}{branch}", local_copy(remote, prefix(branch)).removesuffix("@"))
    listed = git.run("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
    refs = dict(line.split(" ") for line in listed.split("\n") if line)
    shipped = [] if f"{tracking}{branch}" in refs else find_shipped(refs, remote, branch)

    def holders(one: ShippedRef) -> Iterable[str]:
        return (git.resolve(f"{tracking}{name}") or "" for name in (source, one.source, "HEAD") if name)

    if not (commit := stand_in(git, shipped, holders)):
        return ""
    elsewhere = (start, *(one.tip for one in shipped))
    if tip and (git.is_ancestor(commit, tip) or not any(git.is_ancestor(tip, other) for other in elsewhere)):
        return ""
    return start if git.is_ancestor(commit, start) else commit
