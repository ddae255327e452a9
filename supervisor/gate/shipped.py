"""What a remote keeps of a shipped ledger's branch, so that a clone that slept still learns what has landed.

The branch is renamed to refs/devspace/shipped/BRANCH/@SHIPMENT/SOURCE. The name says which commit of which branch took
its work. Once that commit has been purged the ref counts for nothing, even in a clone that never saw the purge.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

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
