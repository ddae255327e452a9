"""Gives a worktree what git keeps apart for each checkout: its submodules, and git-crypt's keys.

A submodule here is a repository of its own that borrows the objects and settings of the user's. So it needs no network,
and its branches and stash are not the user's.
"""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import NO_HOOKS, Git, GitError

PINNED = "refs/devspace/pinned"
"""In the user's submodule, the commits that only a worker's had."""

_PLACED = "devspace: check out"
_FETCH = (*NO_HOOKS, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")


def share_keys(checkout: Path, git_dir: Path) -> None:
    """Unlock git-crypt for a worktree of `checkout`, before its files are checked out."""
    # A copy, because `git-crypt lock` deletes the keys that it finds.
    if (keys := _git_dir(checkout) / "git-crypt").is_dir():
        shutil.copytree(keys, git_dir / "git-crypt", dirs_exist_ok=True)


def update(checkout: Path, worktree: Path, even_if_moved: bool = False) -> None:
    """Check out each submodule that `checkout` has, at the commit in the worktree's index.

    One that the worker has moved stays where it is, since that is the worker's change.
    """
    for module in _submodules(checkout, worktree):
        if not module.present:
            module.create()
        elif module.head != module.commit and (even_if_moved or not module.moved):
            module.move_to(module.commit, "--merge")
        update(module.original, module.path)


def follow(worktree: Path, even_if_moved: bool = False) -> None:
    """`update`, after a merge in a worker. A submodule left behind would be committed as a move back."""
    if (worktree / ".gitmodules").exists():
        update(Path(WorkerFolder(worktree.parent).card().checkout), worktree, even_if_moved)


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

    def create(self) -> None:
        """Safe to repeat after a crash. A git directory that outlived its files keeps the worker's commits."""
        original, source = Git(self.original), _git_dir(self.original)
        self.git_dir.mkdir(parents=True, exist_ok=True)
        self._unfinished.touch()
        self.path.mkdir(parents=True, exist_ok=True)
        hashes = original.run("rev-parse", "--show-object-format")
        where = (f"--git-dir={self.git_dir}", f"--work-tree={self.path}")
        self.git.run(*where, *NO_HOOKS, "init", "-q", "--template=", f"--object-format={hashes}")
        (self.path / ".git").write_bytes(b"gitdir: %s\n" % bytes(self.git_dir))
        (self.git_dir / "objects/info/alternates").write_bytes(bytes(source / "objects") + b"\n")
        (self.git_dir / "info").mkdir(exist_ok=True)
        for name in ("shallow", "info/exclude", "info/attributes"):
            if (source / name).exists() and not (self.git_dir / name).exists():
                shutil.copy(source / name, self.git_dir / name)
        share_keys(self.original, self.git_dir)
        for name, value in (("lfs.storage", source / "lfs"), ("include.path", source / "config")):
            self.git.run("config", "--file", str(self.git_dir / "config"), name, str(value))
        wanted = "%(if)%(symref)%(then)%(else)update %(refname) %(objectname)%(end)"
        refs = original.run("for-each-ref", "--format", wanted, "refs/remotes", "refs/tags").split("\n")
        self.git.run(*NO_HOOKS, "update-ref", "--stdin", stdin="".join(f"{line}\n" for line in refs if line))
        if self.head and self.moved:
            self.git.run(*NO_HOOKS, "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD")
        else:
            self.move_to(self.commit, "--force")
        self._unfinished.unlink()

    def move_to(self, commit: str, how: str) -> None:
        if not self.git.resolve(commit):
            self._find(commit)
        checkout = ("checkout", "--quiet", "--detach", "--no-recurse-submodules", how, commit)
        self.git.run(*NO_HOOKS, "-c", "core.logAllRefUpdates=true", *checkout, env={"GIT_REFLOG_ACTION": _PLACED})

    def _find(self, commit: str) -> None:
        """A commit that the user lacks is another worker's, or else only the submodule's remote has it."""
        admin = next(folder for folder in self.git_dir.parents if (folder / "commondir").is_file())
        others = (folder / self.git_dir.relative_to(admin) for folder in admin.parent.iterdir() if folder != admin)
        # The last look is for a worker that was removed meanwhile, and so has pinned its commits itself.
        if any(self._pin(other, commit) for other in others if other.is_dir()) or self.git.resolve(commit):
            return
        if not (fetched := self.git.attempt(*_FETCH, "origin", commit)).ok:
            raise GitError(
                f"The submodule {self.original} lacks the commit {commit[:12]}, and cannot fetch it: {fetched.err}",
                "Fetch that commit into it, then try again.",
            )

    def _pin(self, source: Path, commit: str) -> bool:
        """Bring a commit into the user's submodule, where it outlives the worker and every workspace can read it."""
        original, local = Git(self.original), ("-c", "protocol.file.allow=always", "-c", "protocol.version=2")
        if not original.resolve(commit):
            original.attempt(*local, *_FETCH, str(source), f"{commit}:{PINNED}/{commit}")
        return bool(original.resolve(commit))

    def pin_and_find_work(self) -> bool:
        """Whether it, or a submodule inside it, holds anything that `create` would not bring back."""
        commits = filter(None, {self.head, self.git.resolve(self.commit)})
        unsaved = [commit for commit in commits if not self._pin(_git_dir(self.path), commit)]
        inner = [module.pin_and_find_work() for module in _submodules(self.original, self.path) if module.present]
        refs = self.git.attempt("for-each-ref", "--count=1", "refs/heads", "refs/stash").out
        status = self.git.attempt("status", "--porcelain", "--ignored", "-unormal", "--ignore-submodules=none")
        return any(inner) or self.moved or bool(unsaved or refs or status.out) or not status.ok


def _submodules(checkout: Path, worktree: Path) -> Iterator[_Submodule]:
    """Those in the worktree's index, not in conflict, that the user has checked out."""
    if not (worktree / ".gitmodules").is_file():
        return
    git, theirs = Git(worktree), declared(checkout)
    names = {path: name for name, path in declared(worktree).items()}
    for entry in git.paths("ls-files", "-z", "--stage", "--", *(f":(literal){path}" for path in names)):
        about, path = entry.split("\t", 1)
        mode, commit, stage = about.split()
        if mode != "160000" or stage != "0" or path not in names or (worktree / path).is_symlink():
            continue
        # By name, which stays when a submodule is moved to another folder.
        name = names[path]
        original, modules = checkout / theirs.get(name, path), _git_dir(worktree) / "modules"
        if (original / ".git").exists() and Path(os.path.normpath(modules / name)).is_relative_to(modules):
            yield _Submodule(original, worktree / path, modules / name, commit)


def declared(worktree: Path) -> dict[str, str]:
    """Each submodule's path, by its name."""
    listed = Git(worktree).attempt("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$").out
    entries = (entry.partition("\n") for entry in listed.split("\0") if entry)
    return {key.removeprefix("submodule.").removesuffix(".path"): path for key, _, path in entries if path}


def _git_dir(checkout: Path) -> Path:
    link = checkout / ".git"
    if link.is_dir():
        return link
    return (checkout / os.fsdecode(link.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")).resolve()
