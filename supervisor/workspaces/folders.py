"""Looks at and removes what other programs have left on disk."""

import contextlib
import os
import shlex
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.system.repo import Repo, data_home, private_dir

_SET_ASIDE = "set-aside"


def stamp(path: Path | str) -> str:
    """Changes whenever the file does, even if its modification time is put back. Empty if there is none."""
    try:
        found = os.lstat(path)
    except OSError:
        return ""
    return f"{found.st_ino} {found.st_ctime_ns} {found.st_mtime_ns} {found.st_size}"


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def files_in(path: Path) -> Iterator[Path]:
    """The path itself, unless it is a folder."""
    if not is_folder(path):
        yield path
        return
    for parent, _, names in sorted(os.walk(path)):
        yield from (Path(parent, name) for name in sorted(names))


def size_of(path: Path) -> int:
    """In bytes, of a file or of all in a folder."""
    total = 0
    for file in files_in(path):
        with contextlib.suppress(OSError):
            total += file.lstat().st_size
    return total


def lies_in(path: Path, folder: Path) -> bool:
    """With no link on the way to it, through which a move or a removal would reach somewhere else."""
    if folder not in path.parents or path.name == "..":
        return False
    return Path(os.path.realpath(path.parent)) == folder.resolve() / path.parent.relative_to(folder)


def leads_to_file_in(path: Path, folder: Path) -> bool:
    """Whether it is a file of this folder's, or a link to one."""
    return Path(os.path.realpath(path)).is_relative_to(folder.resolve()) and path.is_file()


def is_dependency_folder(path: Path) -> bool:
    return path.name in ("node_modules", "__pypackages__") or os.path.lexists(path / "pyvenv.cfg")


def remove_tree(path: Path) -> None:
    if not path.exists():
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        # Package caches, such as Go's, make their folders read-only.
        for parent, names, _ in os.walk(path):
            for inner in (Path(parent, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def clear_away(folder: Path) -> None:
    """Remove a folder. If that is not allowed, as for what a container wrote as root, move it out of the way."""
    try:
        if is_folder(folder):
            remove_tree(folder)
        else:
            folder.unlink(missing_ok=True)
    except OSError:
        aside = private_dir(data_folder_of(folder) / _SET_ASIDE) / f"{folder.parent.name}-{time.time_ns()}"
        shutil.rmtree(folder.rename(aside), ignore_errors=True)


def data_folder_of(path: Path) -> Path:
    """That of the repository that it belongs to."""
    return next((parent for parent in path.parents if parent.parent == data_home()), path.parent)


def set_aside_note(repo: Repo) -> str:
    """Names what `clear_away` could not remove. Empty if there is nothing."""
    folder = repo.data_dir / _SET_ASIDE
    if not any(folder.glob("*")):
        return ""
    return (
        f"A command left files that belong to another user, as containers do. They were moved to {folder}. "
        f"To remove them, run: sudo rm -r {shlex.quote(str(folder))}"
    )
