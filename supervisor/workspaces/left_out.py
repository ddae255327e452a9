"""What a worker made that its commit does not hold. It is kept when the worktree goes, and named to the person."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from devspace.supervisor.ledger.scopes import covers
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.by_products import ByProducts
from devspace.supervisor.workspaces.copies import ignored_paths
from devspace.supervisor.workspaces.folders import files_in, is_folder
from devspace.supervisor.workspaces.install_inputs import MANIFEST
from devspace.supervisor.workspaces.outside_git import passed_over
from devspace.supervisor.workspaces.trees import linked_to

_BUILD_FOLDERS = ("dist", "build", "_build", "target", "obj", "coverage", "htmlcov", "test-results")
_TOOL_OUTPUT = re.compile(
    r"""(^|/)(
        (coverage|lcov|cover|junit|cobertura)([-.][^/]*)?\.(xml|json|info|lcov|out|html) | [^/]*\.(log|o|so|dylib|class)
        | (playwright-report|htmlcov|\.benchmarks)/.*
    )$""",
    re.VERBOSE,
)
"""Reports, logs and compiled code, which running the tests leaves anywhere."""
_NAMED_SINGLY = 5


@dataclass
class LeftOut:
    """Paths in the worktree. A folder's ends in a slash."""

    work: list[str] = field(default_factory=list)
    built: list[str] = field(default_factory=list)
    """Most likely a build's output. That is a guess, so it is kept too, but it raises no flag."""
    displaced: list[str] = field(default_factory=list)
    """Work that is kept already. These paths are in the worker's folder."""


def find(folder: WorkerFolder, caches: Sequence[str] = ()) -> LeftOut:
    """`caches` are patterns for more folders that builds write to."""
    found, by_set_up = LeftOut(), ByProducts.of(folder).passed_over
    for top, files in passed_over(folder.worktree).items():
        own = [path for path, stamp in files.items() if by_set_up.get(path) != stamp]
        is_built = _is_build_folder(folder.worktree, top, from_set_up=not by_set_up.keys().isdisjoint(files))
        is_built |= bool(caches) and covers(caches, top.rstrip("/"))
        for path in [top] if len(own) == len(files) > _NAMED_SINGLY else own:
            by_tools = all(map(_TOOL_OUTPUT.search, own if path == top else [path]))
            (found.built if is_built or by_tools else found.work).append(path)
    found.work = list(dict.fromkeys(found.work))
    if folder.displaced.exists():
        found.displaced = [str(path.relative_to(folder.path)) for path in files_in(folder.displaced)]
    return found


def at_risk(folder: WorkerFolder) -> list[str]:
    """What would go for good with a worktree, if there is one."""
    if not (folder.worktree.is_dir() and linked_to(folder.worktree)):
        return []
    return sorted({*ignored_paths(Git(folder.worktree)), *passed_over(folder.worktree)})


def _is_build_folder(worktree: Path, top: str, from_set_up: bool) -> bool:
    """Not so `src/build`, which a pattern meant for the top happens to match."""
    path = worktree / top
    # Outside .NET, `bin` is as likely to hold scripts.
    if not is_folder(path) or not (
        path.name in _BUILD_FOLDERS or (path.name == "bin" and path.with_name("obj").exists())
    ):
        return False
    return from_set_up or any(MANIFEST.search(beside.name) for beside in path.parent.iterdir())
