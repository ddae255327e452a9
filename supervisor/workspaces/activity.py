"""Notices that a worktree has changed, without starting git while it has not."""

import contextlib
import os
from pathlib import Path

from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.copies import ignored_paths
from devspace.supervisor.workspaces.trees import git_dir


class Watch:
    """Compares file times and sizes. Not inotify: that needs a watch on each folder of each worker's node_modules."""

    def __init__(self, worktree: Path) -> None:
        self.worktree = worktree
        self._ignored: set[str] = set()
        self._stamp: int | None = None

    def changed(self) -> bool:
        """Whether anything that git would see differs from the last call. True on the first."""
        if self._stamp is not None and self._scan() == self._stamp:
            return False
        ignored = (".git", *ignored_paths(Git(self.worktree)))
        self._ignored = {f"{self.worktree}/{path.rstrip('/')}" for path in ignored}
        earlier, self._stamp = self._stamp, self._scan()
        return earlier != self._stamp

    def _scan(self) -> int:
        directory = git_dir(self.worktree)
        stamp, folders = 0, [str(self.worktree)]
        for name in ("index", "logs/HEAD"):
            with contextlib.suppress(OSError):
                stamp += hash(os.stat(f"{directory}/{name}").st_mtime_ns)  # noqa: PTH116
        while folders:
            try:
                with os.scandir(folders.pop()) as entries:
                    for entry in entries:
                        if entry.path in self._ignored:
                            continue
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
                        else:
                            found = entry.stat(follow_symlinks=False)
                            stamp += hash((entry.path, found.st_ctime_ns, found.st_size))
            except OSError:
                continue  # removed meanwhile, which the next scan sees
        return stamp
