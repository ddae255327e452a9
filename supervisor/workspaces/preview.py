"""Looks at a live worktree: notices that it has changed, and makes a commit of it as it is now.

That commit's objects go to a scratch folder. Taken every few seconds all night, they would fill the user's repository.
"""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces import transfer
from devspace.supervisor.workspaces.by_products import OwnWork
from devspace.supervisor.workspaces.copies import brought, ignored_paths
from devspace.supervisor.workspaces.trees import git_dir, merging, private_index

if TYPE_CHECKING:
    from devspace.supervisor.workspaces.inotify import Inotify

LARGE_INDEX = 100_000
"""Bytes, for about a thousand files. Fewer are cheap to look at, and need none of the user's inotify watches."""
_MOST_NAMED = 100
"""git compares each of its files with each path that it is given."""
_IGNORE_FILE = "/.gitignore"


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


def working_state(git: Git, touched: Collection[str] = ()) -> tuple[str, list[str]]:
    """The tree of all files as they are now, and the parents that a commit of it would have."""
    directory, copied = git_dir(git.path), brought(git.path)
    parents = [git.run("rev-parse", "HEAD"), *merging(directory)]
    with private_index(git, directory, touched if len(touched) <= _MOST_NAMED else ()) as index:
        OwnWork(git).add_to(index, copied)
        return index.tree(without=copied), parents


def preview(repo: Repo, worktree: Path, touched: Collection[str] = ()) -> tuple[ScratchGit, str]:
    """The commit, and the only git that can read it. Naming all that was `touched` saves a look at every file."""
    folder = WorkerFolder(worktree.parent)
    git = ScratchGit.over(worktree, (folder.clone if folder.has_clone else repo.common) / "objects")
    commit = git.commit_tree(*working_state(git, touched), "Work in progress")
    if not folder.has_clone or folder.is_around_us:
        return git, commit
    # To be compared with the target as it is now, and with other workers' work.
    outside = ScratchGit.over(repo.root, repo.common / "objects")
    transfer.fetch_commit(Git(folder.clone, git.variables), commit, outside)
    return outside, commit


class _Stamp(NamedTuple):
    layout: int
    """Of all that bears on what git ignores."""
    files: int


class Watch:
    """Starts no git while nothing changes. What git ignores, such as node_modules, is never looked into."""

    def __init__(self, worktree: Path, listens: bool = False) -> None:
        self.worktree = worktree
        self._listens = listens
        self._inotify: Inotify | None = None
        self._ignored: set[str] = set()
        self._stamp: _Stamp | None = None

    @property
    def is_listening(self) -> bool:
        """Only if asked to, in a large worktree, and where the system allows it."""
        return self._inotify is not None

    def changed(self) -> bool:
        """Whether anything that git would see differs from the last call. True on the first. Looks at every file."""
        earlier, stamp = self._stamp, self._stamp and self._scan()
        if not (earlier and stamp and stamp.layout == earlier.layout):
            ignored = (".git", *ignored_paths(Git(self.worktree)))
            self._ignored = {f"{self.worktree}/{path.rstrip('/')}" for path in ignored}
            stamp = self._scan_and_listen()
        self._stamp = stamp
        return stamp != earlier

    def heard(self) -> set[str] | None:
        """While it is listening: the files written since the last call. None if only `changed` can tell."""
        written = self._inotify.written(self._ignored) if self._inotify else None
        if written is None or any(path.endswith(_IGNORE_FILE) for path in written):
            self._stamp = self._inotify = None
            return None
        return {path.removeprefix(f"{self.worktree}/") for path in written}

    def _scan_and_listen(self) -> _Stamp:
        self._inotify = None
        with contextlib.suppress(OSError):
            if self._listens and (git_dir(self.worktree) / "index").stat().st_size >= LARGE_INDEX:
                from devspace.supervisor.workspaces.inotify import Inotify  # ctypes takes a megabyte.

                stamp, self._inotify = self._scan((inotify := Inotify()).add), inotify
                return stamp
        return self._scan()

    def _scan(self, entering: Callable[[str], object] = str) -> _Stamp:
        directory = git_dir(self.worktree)
        layout, files, folders = 0, 0, [str(self.worktree)]
        for name in ("index", "logs/HEAD"):
            with contextlib.suppress(OSError):
                layout += hash(os.stat(f"{directory}/{name}").st_mtime_ns)  # noqa: PTH116
        while folders:
            entering(folder := folders.pop())
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if (path := entry.path) in self._ignored:
                            continue
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(path)
                        else:
                            found = entry.stat(follow_symlinks=False)
                            files += hash((path, found.st_ctime_ns, found.st_size))
                            layout += hash((path, found.st_ctime_ns) if path.endswith(_IGNORE_FILE) else path)
            except OSError:
                continue  # removed meanwhile, which the next scan sees
        return _Stamp(layout, files)
