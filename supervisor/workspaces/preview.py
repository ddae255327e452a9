"""Looks at a live worktree: notices that it has changed, and makes a commit of it as it is now.

That commit's objects go to a scratch folder. Taken every few seconds all night, they would fill the user's repository.
"""

import contextlib
import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces import transfer
from devspace.supervisor.workspaces.by_products import OwnWork
from devspace.supervisor.workspaces.copies import brought, ignored_paths
from devspace.supervisor.workspaces.trees import git_dir, merging, private_index


@dataclass(frozen=True)
class ScratchGit(Git):
    """Reads objects from all of `stores` and writes to the first, which lasts as long as this does."""

    stores: tuple[Path, ...] = ()

    @classmethod
    def over(cls, path: Path, *stores: Path) -> "ScratchGit":
        scratch = tempfile.mkdtemp(prefix="devspace-objects-", dir=Git(path).scratch)
        escaped = (str(store).replace("\\", "\\\\").replace('"', '\\"') for store in stores)
        others = ":".join(f'"{store}"' for store in escaped)
        variables = {"GIT_OBJECT_DIRECTORY": scratch, "GIT_ALTERNATE_OBJECT_DIRECTORIES": others}
        git = cls(path, variables, (Path(scratch), *stores))
        weakref.finalize(git, shutil.rmtree, scratch, ignore_errors=True)
        return git


def working_state(git: Git) -> tuple[str, list[str]]:
    """The tree of all files as they are now, and the parents that a commit of it would have."""
    directory, copied = git_dir(git.path), brought(git.path)
    parents = [git.run("rev-parse", "HEAD"), *merging(directory)]
    with private_index(git, directory) as index:
        OwnWork(git).add_to(index, copied)
        return index.tree(without=copied), parents


def preview(repo: Repo, worktree: Path) -> tuple[ScratchGit, str]:
    """The commit, and the only git that can read it."""
    folder = WorkerFolder(worktree.parent)
    git = ScratchGit.over(worktree, (folder.clone if folder.has_clone else repo.common) / "objects")
    commit = git.commit_tree(*working_state(git), "Work in progress")
    if not folder.has_clone or folder.is_around_us:
        return git, commit
    # To be compared with the target as it is now, and with other workers' work.
    outside = ScratchGit.over(repo.root, repo.common / "objects")
    transfer.fetch_commit(Git(folder.clone, git.variables), commit, outside)
    return outside, commit


class Watch:
    """Starts no git while nothing changes. Not inotify: that needs a watch on each folder of each node_modules."""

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
