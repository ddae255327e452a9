"""Which files a job has produced, told from git's status and the files' stamps. Writes nothing to the repository."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system.git import NOT_INTO_NESTED, Git
from devspace.supervisor.workspaces.outside_git import DISPOSABLE, gitlinks, unreadable
from devspace.supervisor.workspaces.trees import is_unreadable

IGNORED = "!!"


@dataclass(frozen=True)
class Mark:
    """A working tree at one moment."""

    commit: str
    stamps: dict[str, str]
    """Of each path that differs from the commit, ignored ones included."""


def mark(tree: Path, is_checkout: bool = False) -> Mark:
    """In the user's checkout git may not look into other repositories, so their stamps alone tell of a change."""
    entries = Git(tree).status(NOT_INTO_NESTED) if is_checkout else Git(tree).status()
    paths = [path for code, path in entries if code != IGNORED or not DISPOSABLE.search(path)]
    paths += gitlinks(tree) if is_checkout else []
    paths += unreadable(tree, [path for code, path in entries if code == IGNORED])
    return Mark(Git(tree).resolve("HEAD") or "", {path: _stamp(tree / path) for path in paths})


def between(tree: Path, before: Mark, now: Mark) -> list[str]:
    paths = {*before.stamps, *now.stamps}
    if before.commit and now.commit and before.commit != now.commit:
        paths.update(Git(tree).paths("diff", "--name-only", "--no-renames", "-z", before.commit, now.commit))
    return sorted(path for path in paths if before.stamps.get(path) != _stamp(tree / path))


def _stamp(path: Path) -> str:
    """A folder's covers all that is in it."""
    inside = () if is_unreadable(path) or path.is_symlink() else os.walk(path)
    paths = [path, *(Path(parent, name) for parent, _, names in inside for name in names if not name.endswith(".pyc"))]
    return hashlib.sha256(repr(sorted(map(_facts, paths))).encode()).hexdigest()[:16]


def _facts(path: Path) -> tuple[int, ...]:
    try:
        found = path.lstat()
    except OSError:
        return ()
    return found.st_mtime_ns, found.st_size, found.st_mode
