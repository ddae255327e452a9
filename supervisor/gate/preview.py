"""What shipping would change, for a person to read first. It needs no supervisor, and moves no branch."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.squashes import last_shipped, merge_unshipped
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces.diffs import FileDiff, diffs_between


@dataclass(frozen=True)
class ShipPreview:
    files: list[FileDiff] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)


def preview_shipment(repo: Repo, sprint: Sprint, union: Sequence[str]) -> ShipPreview:
    git = repo.git
    work, tip = (git.resolve(f"refs/heads/{branch}") for branch in (sprint.target, sprint.source))
    if not (work and tip):
        return ShipPreview()
    merged = merge_unshipped(git, tip, work, last_shipped(git, work, tip), union)
    return ShipPreview(diffs_between(git, tip, merged.tree), merged.conflicts)
