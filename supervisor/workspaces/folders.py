"""Looks at and removes what other programs have left on disk."""

import os
import time
from pathlib import Path

from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.workspaces.worktree import remove_tree


def stamp(path: Path | str) -> str:
    """Changes whenever the file does, even if its modification time is put back. Empty if there is none."""
    try:
        found = os.lstat(path)
    except OSError:
        return ""
    return f"{found.st_ino} {found.st_ctime_ns} {found.st_mtime_ns} {found.st_size}"


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def clear_away(repo: Repo, folder: Path) -> None:
    """Remove a folder. If that is not allowed, as for what a container wrote as root, move it out of the way."""
    try:
        remove_tree(folder)
    except OSError:
        folder.rename(private_dir(repo.data_dir / "set-aside") / f"{folder.parent.name}-{time.time_ns()}")


def set_aside(repo: Repo) -> list[Path]:
    """The folders that `clear_away` could not remove."""
    return sorted(repo.data_dir.glob("set-aside/*"))
