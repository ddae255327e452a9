"""Looks at a live worktree: notices that it has changed, and makes a commit of it as it is now.

That commit's objects go to a scratch folder. Taken every few seconds all night, they would fill the user's repository.
"""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces import transfer
from devspace.supervisor.workspaces.by_products import OwnWork
from devspace.supervisor.workspaces.copies import brought, untracked
from devspace.supervisor.workspaces.trees import git_dir, literal, merging, private_index

if TYPE_CHECKING:
    from devspace.supervisor.workspaces.inotify import Inotify

MANY_FILES = 1000
"""Fewer are cheap to look at, and need none of the user's inotify watches."""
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
    size: int


class Watch:
    """Starts no git while nothing changes. What git ignores, such as node_modules, is never looked into."""

    def __init__(self, worktree: Path, listens: bool = False) -> None:
        self.worktree = worktree
        self._listens, self._is_large = listens, False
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
            self._ignored = self._ignored_in()
            stamp = self._scan_and_listen()
        self._stamp = stamp
        return stamp != earlier

    def heard(self) -> set[str] | None:
        """While it is listening: the files written since the last call. None if only `changed` can tell."""
        assert self._inotify
        with contextlib.suppress(OSError):
            files, folders = self._inotify.written(self._ignored)
            if len(folders) <= _MOST_NAMED:
                files.update(self._listen_to(folders, self._inotify))
                if not any(path.endswith(_IGNORE_FILE) for path in files):
                    return {path.removeprefix(f"{self.worktree}/") for path in files}
        self._stamp = self._inotify = None
        return None

    def _listen_to(self, folders: set[str], inotify: "Inotify") -> Iterator[str]:
        """Yields the files that are in these new folders already."""
        if folders:
            self._ignored |= self._ignored_in(*literal(path.removeprefix(f"{self.worktree}/") for path in folders))
            yield from (entry.path for entry in self._files([*folders - self._ignored], inotify.add))

    def _ignored_in(self, *pathspecs: str) -> set[str]:
        ignored = (path for code, path in untracked(Git(self.worktree), *pathspecs) if code == "!!")
        return {f"{self.worktree}/{path.rstrip('/')}" for path in (".git", *ignored)}

    def _scan_and_listen(self) -> _Stamp:
        self._inotify = None
        if not self._is_large:
            stamp = self._scan()
            if not self._listens or stamp.size < MANY_FILES:
                return stamp
            self._is_large = True
        from devspace.supervisor.workspaces.inotify import Inotify  # ctypes takes a megabyte.

        try:
            inotify = Inotify()
            stamp = self._scan(entering=inotify.add)
        except OSError:
            return self._scan()
        self._inotify = inotify
        return stamp

    def _scan(self, entering: Callable[[str], object] = str) -> _Stamp:
        directory = git_dir(self.worktree)
        layout, files, size = 0, 0, 0
        for name in ("index", "logs/HEAD"):
            with contextlib.suppress(OSError):
                layout += hash(os.stat(f"{directory}/{name}").st_mtime_ns)  # noqa: PTH116
        for entry in self._files([str(self.worktree)], entering):
            try:
                path, found = entry.path, entry.stat(follow_symlinks=False)
            except OSError:
                continue
            size += 1
            files += hash((path, found.st_ctime_ns, found.st_size))
            layout += hash((path, found.st_ctime_ns) if path.endswith(_IGNORE_FILE) else path)
        return _Stamp(layout, files, size)

    def _files(self, folders: list[str], entering: Callable[[str], object]) -> Iterator[os.DirEntry[str]]:
        while folders:
            entering(folder := folders.pop())
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if entry.path in self._ignored:
                            continue
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
                        else:
                            yield entry
            except OSError:
                continue  # removed meanwhile, which the next scan sees
