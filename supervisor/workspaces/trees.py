"""Turns a worktree's files into git objects, leaving out the files that were copied into it."""

import contextlib
import os
import re
import stat
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system import nofollow
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import NO_HOOKS, Git, GitError
from devspace.supervisor.workspaces.folders import lies_in

# No hook or monitor runs, nothing is written beside the worker's index, and no file is refused for its name or endings.
_OFF = ("core.fsmonitor", "core.splitIndex", "core.safecrlf", "core.protectNTFS")
PLAIN = (*NO_HOOKS, *(word for setting in _OFF for word in ("-c", f"{setting}=false")))


def git_dir(worktree: Path) -> Path:
    """Raises if this is no worktree, where git itself would go on to a repository above it."""
    if not (directory := linked_to(worktree)):
        raise GitError(f"{worktree} is no longer a git worktree.", "To repair it, resume the task.")
    return directory


def linked_to(worktree: Path) -> Path | None:
    """The git directory that its `.git` names. For one with a private clone, no other counts."""
    named = nofollow.read(worktree / ".git").removeprefix("gitdir: ").removesuffix("\n")
    folder = WorkerFolder(worktree.parent)
    return worktree / named if named and (named == str(folder.clone_admin) or not folder.has_clone) else None


def is_on(directory: Path, branch: str) -> bool:
    """Whether this git directory has the branch checked out. Only git can tell in a reftable."""
    if (head := nofollow.read(directory / "HEAD")) == f"ref: refs/heads/{branch}\n":
        return True
    return bool(head) and Git(directory).current_branch() == branch


def is_unreadable(path: Path) -> bool:
    try:
        return not (stat.S_ISLNK(path.lstat().st_mode) or os.access(path, os.R_OK))
    except OSError as error:
        return isinstance(error, PermissionError)


def has_index(directory: Path) -> bool:
    """A power cut can leave an empty one, which git refuses to read."""
    index = directory / "index"
    return index.is_file() and not index.is_symlink() and index.stat().st_size > 0


@dataclass(frozen=True)
class Change:
    path: str
    old: str
    """Mode and object id, which are all zeros for a file that is not there."""
    new: str


@dataclass(frozen=True)
class Added:
    paths: list[str]
    """All that were tracked or are new."""
    nested: list[str]
    """The repositories that were passed over."""


@dataclass(frozen=True)
class Index:
    """A private index, so that the worker's own is never locked or changed."""

    git: Git
    file: Path
    only: Collection[str] = ()
    """If given, `add_everything` looks at no other path."""

    def run(self, *args: str, stdin: str = "") -> str:
        return self.git.run(*PLAIN, *args, stdin=stdin, env={"GIT_INDEX_FILE": str(self.file)})

    def paths(self, *args: str) -> list[str]:
        return [path for path in self.run(*args).split("\0") if path]

    def update(self, paths: Iterable[str], *options: str) -> None:
        if listed := "".join(f"{path}\0" for path in paths):
            self.run("update-index", "-z", *options, "--stdin", stdin=listed)

    def changes(self, commit: str) -> list[Change]:
        fields = self.paths("diff-index", "-z", "--cached", "--raw", "--no-abbrev", "--no-renames", commit, "--")
        rows = zip((about[1:].split() for about in fields[::2]), fields[1::2], strict=True)
        return [Change(path, f"{about[0]} {about[2]}", f"{about[1]} {about[3]}") for about, path in rows]

    def reveal_edits(self, *options: str) -> list[str]:
        """Edits to a file marked assume-unchanged or skip-worktree are edits all the same.

        Returns what `ls-files -v` lists with these options: a letter, a space and a path.
        """
        entries = self.paths("ls-files", "-z", "-v", "--cached", *options)
        hidden = [entry[2:] for entry in entries if entry[0] in "hsS" and os.path.lexists(self.git.path / entry[2:])]
        self.update(hidden, "--no-assume-unchanged")
        self.update(hidden, "--no-skip-worktree")
        return entries

    def install(self, directory: Path) -> None:
        """Make it this git directory's index. That needs no lock, so one left by a killed git is not in the way."""
        nofollow.copy(self.file, directory / "index")

    def add_everything(self, copied: Collection[str], skipped_folders: Collection[str] = ()) -> Added:
        """Like `git add -A`, less copies, unreadable new files and nested repositories."""
        entries = self.reveal_edits("--others", "--exclude-standard", "--", *literal(self.only))
        skipped = tuple(skipped_folders)
        others = (entry[2:] for entry in entries if entry[0] == "?")
        new = [path for path in others if path not in copied and not path.startswith(skipped)]
        files = [path for path in new if not path.endswith("/") and not is_unreadable(self.git.path / path)]
        try:
            if not self.only:
                self.run("add", "--update", "--sparse")
            elif tracked := [entry[2:] for entry in entries if entry[0] != "?"]:
                self.run("add", "--update", "--sparse", "--", *literal(tracked))
            self.update(files, "--add", "--remove", "--replace")
        except GitError as error:
            try:
                self._add_still_copies([*self.paths("diff-files", "-z", "--name-only"), *files])
            except OSError:
                raise error from None
        nested = [path[:-1] for path in new if path.endswith("/") and path[:-1] not in copied]
        return Added([entry[2:] for entry in entries], nested)

    def _add_still_copies(self, paths: list[str]) -> None:
        """git gives up on a file that changes while it reads, so let it read copies, which hold still."""
        still = self.file.with_name("still")
        nofollow.make_folder(still)
        submodules = [path for path in paths if os.path.lexists(self.git.path / path / ".git")]
        files = dict.fromkeys(path for path in paths if path not in submodules)
        for path in files:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, FileExistsError):
                if not lies_in(source := self.git.path / path, self.git.path):
                    continue
                if not nofollow.copy(source, still / path) and source.is_symlink():
                    nofollow.link(still / path, source.readlink())
        self.update(submodules)
        there = (f"--git-dir={git_dir(self.git.path)}", "-C", str(still), "--work-tree=.")
        listed = "".join(f"{path}\0" for path in files)
        self.run(*there, "update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=listed)

    def tree(self, without: Collection[str] = ()) -> str:
        self.update(without, "--force-remove")
        return self.run("write-tree")


def literal(paths: Iterable[str]) -> list[str]:
    """As pathspecs in which no character is special."""
    return [f":(literal){path}" for path in paths]


@contextmanager
def private_index(git: Git, like: Path | None = None, only: Collection[str] = ()) -> Iterator[Index]:
    """Empty, or a copy of the index in the git directory `like`."""
    with tempfile.TemporaryDirectory(prefix="devspace-", dir=git.scratch) as scratch:
        index = Index(git, Path(scratch, "index"), only)
        if like and has_index(like):
            # With its time, by which git knows which of the recorded file times it cannot trust.
            nofollow.copy(like / "index", index.file)
        elif like:
            index.run("read-tree", "HEAD")
        yield index


def declared_submodules(worktree: Path) -> dict[str, str]:
    """Each submodule's path, by its name."""
    listed = Git(worktree).attempt("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$").out
    entries = (entry.partition("\n") for entry in listed.split("\0") if entry)
    return {key.removeprefix("submodule.").removesuffix(".path"): path for key, _, path in entries if path}


def merging(directory: Path) -> list[str]:
    """The commits that are being merged in this git directory."""
    return re.findall(r"\b[0-9a-f]{40,}\b", nofollow.read(directory / "MERGE_HEAD"))


def without_copied(git: Git, commit: str, copied: Collection[str]) -> str:
    """`commit`, or the same history less the copied files if a worker forced any into it."""
    if not copied:
        return commit
    others = ("--not", "--exclude=devspace/*", "--branches", "--exclude=*/devspace/*", "--remotes")
    touched = git.paths(
        "log", "-z", "-c", "--format=", "--name-only", "--no-renames", "--no-show-signature", commit, *others
    )
    if not (forced := set(touched).intersection(copied)):
        return commit
    return rewrite(git, commit, others, lambda index, _: index.update(forced, "--force-remove"))


def rewrite(git: Git, commit: str, limits: tuple[str, ...], edit: Callable[[Index, str], None]) -> str:
    """`commit` once `edit` has had each commit's files in an index, as far back as the `limits` of rev-list."""
    rewritten: dict[str, str] = {}
    for line in git.run("rev-list", "--reverse", "--topo-order", "--parents", commit, *limits).splitlines():
        old, *parents = line.split()
        fields = git.run("log", "-1", "--no-show-signature", "--format=%T%x00%an%x00%ae%x00%aI%x00%cI%x00%B", old)
        old_tree, name, email, authored, committed, message = fields.split("\0")
        with private_index(git) as index:
            index.run("read-tree", old)
            edit(index, old)
            tree = index.tree()
        if tree != old_tree or any(parent in rewritten for parent in parents):
            # The same input gives the same commit, so repeated snapshots share their history.
            people = {"NAME": name, "EMAIL": email, "DATE": authored}
            env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in people.items()}
            env["GIT_COMMITTER_DATE"] = committed
            rewritten[old] = git.commit_tree(tree, [rewritten.get(parent, parent) for parent in parents], message, env)
    return rewritten.get(commit, commit)
