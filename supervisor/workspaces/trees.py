"""Turns a worktree's files into git objects, leaving out the files that were copied into it."""

import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system.git import NO_HOOKS, Git, GitError
from devspace.supervisor.workspaces.copies import brought

# No hook or monitor runs, nothing is written beside the worker's index, and no file is refused for its name or endings.
_OFF = ("core.fsmonitor", "core.splitIndex", "core.safecrlf", "core.protectNTFS")
PLAIN = (*NO_HOOKS, *(word for setting in _OFF for word in ("-c", f"{setting}=false")))


def git_dir(worktree: Path) -> Path:
    """Raises if this is no worktree, where git itself would go on to a repository above it."""
    try:
        return worktree / (worktree / ".git").read_text().removeprefix("gitdir: ").removesuffix("\n")
    except OSError:
        raise GitError(f"{worktree} is no longer a git worktree.", "To repair it, resume the task.") from None


def has_index(directory: Path) -> bool:
    """A power cut can leave an empty one, which git refuses to read."""
    index = directory / "index"
    return index.exists() and index.stat().st_size > 0


@dataclass(frozen=True)
class Index:
    """A private index, so that the worker's own is never locked or changed."""

    git: Git
    file: Path

    def run(self, *args: str, stdin: str = "") -> str:
        return self.git.run(*PLAIN, *args, stdin=stdin, env={"GIT_INDEX_FILE": str(self.file)})

    def paths(self, *args: str) -> list[str]:
        return [path for path in self.run(*args).split("\0") if path]

    def update(self, paths: Iterable[str], *options: str) -> None:
        if listed := "".join(f"{path}\0" for path in paths):
            self.run("update-index", "-z", *options, "--stdin", stdin=listed)

    def add_everything(self, copied: Collection[str]) -> list[str]:
        """Like `git add -A`, less copied files and nested repositories. Returns those repositories."""
        self.run("add", "--update")
        new = [path for path in self.paths("ls-files", "-z", "-o", "--exclude-standard") if path not in copied]
        self.update((path for path in new if not path.endswith("/")), "--add", "--remove", "--replace")
        return [path[:-1] for path in new if path.endswith("/") and path[:-1] not in copied]

    def tree(self, without: Collection[str] = ()) -> str:
        self.update(without, "--force-remove")
        return self.run("write-tree")


@contextmanager
def private_index(git: Git, like: Path | None = None) -> Iterator[Index]:
    """Empty, or a copy of the index in the git directory `like`."""
    with tempfile.TemporaryDirectory(prefix="devspace-") as scratch:
        index = Index(git, Path(scratch, "index"))
        if like and has_index(like):
            # With its time, by which git knows which of the recorded file times it cannot trust.
            shutil.copy2(like / "index", index.file)
        elif like:
            index.run("read-tree", "HEAD")
        yield index


def working_state(git: Git) -> tuple[str, list[str]]:
    """The tree of all files as they are now, and the parents that a commit of it would have."""
    directory, copied = git_dir(git.path), brought(git.path)
    parents = [git.run("rev-parse", "HEAD"), *merging(directory)]
    with private_index(git, directory) as index:
        index.add_everything(copied)
        return index.tree(without=copied), parents


def merging(directory: Path) -> list[str]:
    """The commits that are being merged in this git directory."""
    heads = directory / "MERGE_HEAD"
    return heads.read_text().split() if heads.exists() else []


def without_copied(git: Git, commit: str, copied: Collection[str]) -> str:
    """`commit`, or the same history less the copied files if a worker forced any into it."""
    if not copied:
        return commit
    own = (commit, "--not", "--exclude=devspace/*", "--branches", "--exclude=*/devspace/*", "--remotes")
    touched = git.paths("log", "-z", "-c", "--format=", "--name-only", "--no-renames", "--no-show-signature", *own)
    if not (forced := set(touched).intersection(copied)):
        return commit
    rewritten: dict[str, str] = {}
    for line in git.run("rev-list", "--reverse", "--topo-order", "--parents", *own).splitlines():
        old, *parents = line.split()
        fields = git.run("log", "-1", "--no-show-signature", "--format=%T%x00%an%x00%ae%x00%aI%x00%cI%x00%B", old)
        old_tree, name, email, authored, committed, message = fields.split("\0")
        with private_index(git) as index:
            index.run("read-tree", old)
            tree = index.tree(without=forced)
        if tree != old_tree or any(parent in rewritten for parent in parents):
            # The same input gives the same commit, so repeated snapshots share their history.
            people = {"NAME": name, "EMAIL": email, "DATE": authored}
            env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in people.items()}
            options = [word for parent in parents for word in ("-p", rewritten.get(parent, parent))]
            env["GIT_COMMITTER_DATE"] = committed
            rewritten[old] = git.run("commit-tree", "--no-gpg-sign", *options, tree, stdin=message, env=env)
    return rewritten.get(commit, commit)
