"""What outlives a workspace to make the next one quick: installed dependencies and `cache` folders."""

import contextlib
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces import caches, installs
from devspace.supervisor.workspaces.environment import overlay_of
from devspace.supervisor.workspaces.folders import clear_away, files_in


def vacate(folder: WorkerFolder, worktree: Path | None) -> None:
    """Hand on what others can use from `worktree`, whose work is over, and drop the workspace's Python packages."""
    if worktree:
        caches.put_away(folder, installs.held_paths(folder))
    installs.hand_on(folder, worktree)
    clear_away(overlay_of(folder))


def size(repo: Repo) -> int:
    """In bytes."""
    stores = filter(Path.exists, (installs.store_of(repo), caches.store_of(repo)))
    total = 0
    for file in (file for store in stores for file in files_in(store)):
        with contextlib.suppress(OSError):
            total += file.lstat().st_size
    return total


def free(repo: Repo) -> None:
    """Safe at any time: a workspace that is in use has its own files."""
    installs.forget(repo)
    clear_away(caches.store_of(repo))
