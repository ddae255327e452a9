"""Keeps an agent's edit tools out of the user's checkouts and other workers', whatever its own settings allow."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.repo import Repo


def edit_refusal(names: Iterable[str], cwd: Path, folder: WorkerFolder) -> str:
    """Why these files may not be written and what to do instead, or "" if they may."""
    for name in names:
        # A CLI may take out `..` before the system follows links, or leave it to the system.
        path = cwd / os.path.expanduser(name.replace("\0", ""))  # noqa: PTH111
        for place in {Path(os.path.realpath(one)) for one in (path, os.path.normpath(path))}:
            if not _is_in(place, [folder.path]) and _is_in(place, _other_places(Repo.of(folder.assignment()))):
                return (
                    f"{name} is not in your worktree: it belongs to the user or to another worker. "
                    f"Edit only files under {folder.worktree}"
                )
    return ""


def _other_places(repo: Repo) -> Iterator[Path]:
    yield from (repo.root, repo.common, repo.data_dir)
    if repo.common.name == ".git":
        yield repo.common.parent
    for link in repo.common.glob("worktrees/*/gitdir"):
        with contextlib.suppress(OSError):
            yield (link.parent / os.fsdecode(link.read_bytes()).rstrip("\n")).parent


def _is_in(path: Path, folders: Iterable[Path]) -> bool:
    """By what they are and not by name, which may differ in case on macOS."""
    above = {_identity(one) for one in (path, *path.parents)} - {None}
    return any(_identity(folder) in above for folder in folders)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino
