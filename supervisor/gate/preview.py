"""What shipping would change, for a person to read first. It needs no supervisor, and moves no branch."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.shipping import source_for_detached
from devspace.supervisor.gate.squashes import last_shipped, merge_unshipped
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces.diffs import FileDiff, diffs_between


@dataclass(frozen=True)
class ShipPreview:
    source: str | None
    """The branch that it would go to."""
    files: list[FileDiff] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)


def preview_shipment(repo: Repo, sprint: Sprint, union: Sequence[str]) -> ShipPreview:
    git = repo.git
    source = sprint.source or source_for_detached(git, sprint)
    work, tip = (branch and git.resolve(f"refs/heads/{branch}") for branch in (sprint.target, source))
    if not (work and tip):
        return ShipPreview(source)
    merged = merge_unshipped(git, tip, work, last_shipped(git, work, tip), union)
    return ShipPreview(source, diffs_between(git, tip, merged.tree), merged.conflicts)
