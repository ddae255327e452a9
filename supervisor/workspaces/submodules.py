"""Gives a worktree what git keeps apart for each checkout: its submodules, and git-crypt's keys.

A submodule here is a repository of its own that borrows the objects and settings of the user's. So it needs no network,
and its branches and stash are not the user's. Behind a private clone it has a copy of those settings, less the logins.
"""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system import nofollow
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import FETCH, NO_HOOKS, Git, GitError
from devspace.supervisor.workspaces import clone, transfer
from devspace.supervisor.workspaces.folders import lies_in
from devspace.supervisor.workspaces.trees import declared_submodules, git_dir

PINNED = "refs/devspace/pinned"
"""In the user's submodule, the commits that only a worker's had."""

_PLACED = "devspace: check out"


def share_keys(checkout: Path, directory: Path) -> None:
    """Unlock git-crypt for a worktree of `checkout`, before its files are checked out."""
    # A copy, because `git-crypt lock` deletes the keys that it finds.
    nofollow.copy_folder(_git_dir_of(checkout) / "git-crypt", directory / "git-crypt")


def update(checkout: Path, worktree: Path, even_if_moved: bool = False) -> None:
    """Check out each submodule that `checkout` has, at the commit in the worktree's index.

    One that the worker has moved stays where it is, since that is the worker's change.
    """
    for module in _submodules(checkout, worktree):
        module.update(even_if_moved)


def follow(worktree: Path, even_if_moved: bool = False) -> None:
    """`update`, after a merge in a worker. A submodule left behind would be committed as a move back."""
    if (worktree / ".gitmodules").exists():
        update(Path(WorkerFolder(worktree.parent).assignment().checkout), worktree, even_if_moved)


def pin(folder: WorkerFolder) -> None:
    """Save the submodules' commits in the user's. No other workspace can look into a private clone for them."""
    waiting = list(_submodules(Path(folder.assignment().checkout), folder.worktree))
    for module in waiting:
        if module.present:
            module.pin()
            waiting += module.inner()


def release(checkout: Path, worktree: Path) -> None:
    """Before a worktree goes: save its submodules' commits in the user's, and empty those that hold no work."""
    for module in _submodules(checkout, worktree):
        if module.present and not module.pin_and_find_work():
            (module.path / ".git").unlink()
            shutil.rmtree(module.path)
            module.path.mkdir()


@dataclass(frozen=True)
class _Submodule:
    original: Path
    """The user's checkout of it."""
    path: Path
    git_dir: Path
    commit: str
    folder: WorkerFolder

    @property
    def git(self) -> Git:
        return Git(self.path)

    @property
    def present(self) -> bool:
        return (self.path / ".git").exists() and not self._unfinished.exists()

    @property
    def _unfinished(self) -> Path:
        return self.git_dir / "devspace-checking-out"

    @property
    def head(self) -> str | None:
        return self.git.resolve("HEAD")

    @property
    def moved(self) -> bool:
        """Whether anyone but devspace was the last to set its HEAD."""
        return self.git.attempt("log", "-g", "-1", "--no-show-signature", "--format=%gs").out != _PLACED

    def inner(self) -> "Iterator[_Submodule]":
        return _submodules(self.original, self.path, self)

    def update(self, even_if_moved: bool = False) -> None:
        if self.present:
            if self.folder.has_clone and not self.folder.is_around_us:
                self._connect()  # It may have been made before the clone was.
            if self.head != self.commit and (even_if_moved or not self.moved):
                self.move_to(self.commit, "--merge")
        elif self.folder.is_around_us:
            return  # The user's is out of sight. The next run will have it.
        else:
            self.create()
        for module in self.inner():
            module.update()

    def create(self) -> None:
        """Safe to repeat after a crash. A git directory that outlived its files keeps the worker's commits."""
        original = Git(self.original)
        nofollow.write(self._unfinished, "")
        nofollow.make_folder(self.path)
        hashes = original.run("rev-parse", "--show-object-format")
        where = (f"--git-dir={self.git_dir}", f"--work-tree={self.path}")
        self.git.run(*where, *NO_HOOKS, "init", "-q", "--template=", f"--object-format={hashes}")
        self._connect()
        wanted = "%(if)%(symref)%(then)%(else)update %(refname) %(objectname)%(end)"
        refs = original.run("for-each-ref", "--format", wanted, "refs/remotes", "refs/tags").split("\n")
        self.git.run(*NO_HOOKS, "update-ref", "--stdin", stdin="".join(f"{line}\n" for line in refs if line))
        if self.head and self.moved:
            self.git.run(*NO_HOOKS, "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD")
        else:
            self.move_to(self.commit, "--force")
        nofollow.remove(self._unfinished)

    def _connect(self) -> None:
        source = _git_dir_of(self.original)
        nofollow.write(self.path / ".git", f"gitdir: {self.git_dir}\n")
        clone.borrow(self.folder, source, self.git_dir)
        share_keys(self.original, self.git_dir)
        storage, settings = source / "lfs", source / "config"
        if self.folder.has_clone:
            storage, settings = self.git_dir / "lfs", self.git_dir / "users-config"
            clone.copy_settings(self.folder, self.original, settings)
        for name, value in (("lfs.storage", storage), ("include.path", settings)):
            self.git.run("config", "--file", str(self.git_dir / "config"), name, str(value))

    def move_to(self, commit: str, how: str) -> None:
        if not self.git.resolve(commit):
            self._find(commit)
        checkout = ("checkout", "--quiet", "--detach", "--no-recurse-submodules", how, commit)
        self.git.run(*NO_HOOKS, "-c", "core.logAllRefUpdates=true", *checkout, env={"GIT_REFLOG_ACTION": _PLACED})

    def _find(self, commit: str) -> None:
        """A commit that the user lacks is another worker's, or else only the submodule's remote has it."""
        admin, git, wanted = git_dir(self.folder.worktree), self.git, commit
        entries = Path(self.folder.assignment().common, "worktrees") if self.folder.has_clone else admin.parent
        others = (entry / self.git_dir.relative_to(admin) for entry in entries.glob("*") if entry != admin)
        # The last look is for a worker that was removed meanwhile, and so has pinned its commits itself.
        if any(self._pin(other, commit) for other in others if other.is_dir()) or self.git.resolve(commit):
            return
        if git.confined_to:  # It has no login.
            git, wanted = Git(self.original), f"{commit}:{PINNED}/{commit}"
        if not (fetched := git.attempt(*FETCH, "origin", wanted)).ok:
            raise GitError(
                f"The submodule {self.original} lacks the commit {commit[:12]}, and cannot fetch it: {fetched.err}",
                "Fetch that commit into it, then try again.",
            )

    def _pin(self, source: Path, commit: str) -> bool:
        """Bring a commit into the user's submodule, where it outlives the worker and every workspace can read it."""
        original = Git(self.original)
        if not original.resolve(commit):
            transfer.fetch(Git(source), f"{commit}:{PINNED}/{commit}", original)
            transfer.collect_lfs(source, original)
        return bool(original.resolve(commit))

    def pin(self) -> bool:
        """Whether the user's now has both its HEAD and the commit in the index."""
        commits = filter(None, {self.head, self.git.resolve(self.commit)})
        source = self.git_dir if self.folder.has_clone else _git_dir_of(self.path)
        return all([self._pin(source, commit) for commit in commits])  # noqa: C419

    def pin_and_find_work(self) -> bool:
        """Whether it, or a submodule inside it, holds anything that `create` would not bring back."""
        unsaved = not self.pin()
        inner = [module.pin_and_find_work() for module in self.inner() if module.present]
        refs = self.git.attempt("for-each-ref", "--count=1", "refs/heads", "refs/stash").out
        status = self.git.attempt("status", "--porcelain", "--ignored", "-unormal", "--ignore-submodules=none")
        return any(inner) or self.moved or bool(unsaved or refs or status.out) or not status.ok


def _submodules(checkout: Path, worktree: Path, outer: _Submodule | None = None) -> Iterator[_Submodule]:
    """Those in the worktree's index, not in conflict, that the user has checked out."""
    if not (worktree / ".gitmodules").is_file():
        return
    git, theirs = Git(worktree), declared_submodules(checkout)
    folder = outer.folder if outer else WorkerFolder(worktree.parent)
    modules = (outer.git_dir if outer else git_dir(worktree)) / "modules"
    names = {path: name for name, path in declared_submodules(worktree).items()}
    for entry in git.paths("ls-files", "-z", "--stage", "--", *(f":(literal){path}" for path in names)):
        about, path = entry.split("\t", 1)
        mode, commit, stage = about.split()
        if mode != "160000" or stage != "0" or path not in names or not lies_in(worktree / path / ".git", worktree):
            continue
        # By name, which stays when a submodule is moved to another folder.
        name = names[path]
        original = checkout / theirs.get(name, path)
        is_wanted = (modules / name if folder.is_around_us else original / ".git").exists()
        if is_wanted and Path(os.path.normpath(modules / name)).is_relative_to(modules):
            yield _Submodule(original, worktree / path, modules / name, commit, folder)


def _git_dir_of(checkout: Path) -> Path:
    link = checkout / ".git"
    if link.is_dir():
        return link
    return (checkout / os.fsdecode(link.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")).resolve()
