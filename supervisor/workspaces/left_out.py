"""What a worker made that its commit does not hold. It is kept when the worktree goes, and named to the person."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.by_products import ByProducts
from devspace.supervisor.workspaces.copies import ignored_paths
from devspace.supervisor.workspaces.folders import files_in, is_folder
from devspace.supervisor.workspaces.install_inputs import MANIFEST
from devspace.supervisor.workspaces.outside_git import passed_over

DISPLACED = "kept/displaced"
"""In the worker's folder: its ignored files whose place a merge of the target needed."""

_BUILD_FOLDERS = ("dist", "build", "_build", "target", "obj", "bin", "coverage", "htmlcov", "test-results")
_NAMED_SINGLY = 5


@dataclass
class LeftOut:
    """Paths in the worktree. A folder's ends in a slash."""

    work: list[str] = field(default_factory=list)
    built: list[str] = field(default_factory=list)
    """Most likely a build's output. That is a guess, so it is kept too, but nobody is troubled with it."""


def find(folder: WorkerFolder) -> LeftOut:
    found, by_set_up = LeftOut(), ByProducts.of(folder).passed_over
    for top, files in passed_over(folder.worktree).items():
        own = [path for path, stamp in files.items() if by_set_up.get(path) != stamp]
        paths = [top] if len(own) == len(files) > _NAMED_SINGLY else own
        is_built = _is_build_folder(folder.worktree, top, from_set_up=not by_set_up.keys().isdisjoint(files))
        (found.built if is_built else found.work).extend(paths)
    return found


def names(folder: WorkerFolder) -> list[str]:
    """Of the work that is left out, for the worker and the person."""
    aside = folder.path / DISPLACED
    displaced = [f"../{path.relative_to(folder.path)}" for path in files_in(aside)] if aside.exists() else []
    return [*dict.fromkeys(find(folder).work), *displaced]


def at_risk(folder: WorkerFolder) -> list[str]:
    """What would go for good with a worktree, if there is one."""
    if not (folder.worktree / ".git").is_file():
        return []
    return sorted({*ignored_paths(Git(folder.worktree)), *passed_over(folder.worktree)})


def _is_build_folder(worktree: Path, top: str, from_set_up: bool) -> bool:
    """Not so `src/build`, which a pattern meant for the top happens to match."""
    if PurePosixPath(top).name not in _BUILD_FOLDERS or not is_folder(worktree / top):
        return False
    return from_set_up or any(MANIFEST.search(path.name) for path in (worktree / top).parent.iterdir())
