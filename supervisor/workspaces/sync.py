"""Merges the target into a worker's worktree."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from devspace.supervisor.ledger.scopes import covers
from devspace.supervisor.system import nofollow
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git, GitError
from devspace.supervisor.workspaces import copies, submodules, transfer
from devspace.supervisor.workspaces.by_products import OwnWork
from devspace.supervisor.workspaces.commits import MERGE, commit_edits
from devspace.supervisor.workspaces.folders import lies_in
from devspace.supervisor.workspaces.global_rules import keeping_both_sides
from devspace.supervisor.workspaces.screening import Environment
from devspace.supervisor.workspaces.trees import PLAIN, git_dir

SAVE_SUBJECT = "Save work before merging the target"
_MARKER = re.compile(r"^(<{7,}|>{7,}) ", re.MULTILINE)


def merge_target(
    worktree: Path, target: str, union: Sequence[str], environment: Environment = os.environ.copy
) -> list[str]:
    """Commit loose edits, merge the target (a branch or a commit), and return the files left in conflict."""
    git = Git(worktree)
    git_dir(worktree)
    if unresolved := [path for path in _unmerged(git) if _has_markers(worktree / path)]:
        return unresolved
    transfer.catch_up(WorkerFolder(worktree.parent))
    commit = git.resolve(f"refs/heads/{target}") or git.resolve(target)
    if not commit:
        raise GitError(f"There is no branch {target} to merge.")
    commit_edits(worktree, SAVE_SUBJECT, environment)
    git.attempt(*PLAIN, "cherry-pick", "--quit")  # That commit has concluded any pick or revert.
    copies.give_way(worktree, commit)
    OwnWork(git).give_way(commit)
    _set_ignored_aside(git, commit)
    # The name labels the conflict markers, unless a tag of that name would be taken for it.
    name = target if git.resolve(target) == commit else commit
    differing = git.paths("diff-tree", "-r", "-z", "--name-only", "HEAD", commit) if union else []
    with keeping_both_sides(git, [path for path in differing if covers(union, path)]) as options:
        merge = git.attempt(*PLAIN, *options, *MERGE, "-m", f"Merge {target}", name, env=git.identity())
    conflicts = [] if merge.ok else _unmerged(git)
    if not merge.ok and not conflicts:
        raise GitError(f"git could not merge {target}: {merge.err or merge.out}")
    submodules.follow(worktree, even_if_moved=True)
    return conflicts


def has_taken_in(worktree: Path, commit: str) -> bool:
    """Whether the commit has been merged, or is being."""
    return any(Git(worktree).is_ancestor(commit, head) for head in ("HEAD", "MERGE_HEAD"))


def _set_ignored_aside(git: Git, commit: str) -> None:
    """A merge overwrites, without a word, an ignored file whose place the other side has begun to track."""
    if not (ignored := copies.ignored_paths(git)):
        return
    added = git.attempt("diff", "-z", "--name-only", "--no-renames", "--diff-filter=A", f"HEAD...{commit}", "--").out
    folders = tuple(path for path in ignored if path.endswith("/"))
    aside = WorkerFolder(git.path.parent).displaced / str(time.time_ns())
    for path in filter(None, added.split("\0")):
        in_the_way = {path, *map(str, PurePosixPath(path).parents)}.intersection(ignored)
        for place in in_the_way or [path] * f"{path}/".startswith(folders):
            if os.path.lexists(git.path / place) and lies_in(git.path / place, git.path):
                nofollow.move(git.path / place, aside / place)


def _unmerged(git: Git) -> list[str]:
    return sorted({entry.split("\t", 1)[1] for entry in git.paths("ls-files", "-z", "--unmerged")})


def _has_markers(path: Path) -> bool:
    return bool(_MARKER.search(nofollow.read(path)))
