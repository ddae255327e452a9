"""Merges the target into a worker's worktree."""

import re
from collections.abc import Sequence
from pathlib import Path

from devspace.supervisor.ledger.scopes import covers
from devspace.supervisor.system.git import Git, GitError
from devspace.supervisor.workspaces import copies, submodules
from devspace.supervisor.workspaces.by_products import OwnWork
from devspace.supervisor.workspaces.commits import MERGE, commit_edits
from devspace.supervisor.workspaces.global_rules import keeping_both_sides
from devspace.supervisor.workspaces.trees import PLAIN, git_dir

_MARKER = re.compile(rb"^(<{7,}|>{7,}) ", re.MULTILINE)


def merge_target(worktree: Path, target: str, union: Sequence[str]) -> list[str]:
    """Commit loose edits, merge the target (a branch or a commit), and return the files left in conflict."""
    git = Git(worktree)
    git_dir(worktree)
    if unresolved := [path for path in _unmerged(git) if _has_markers(worktree / path)]:
        return unresolved
    commit = git.resolve(f"refs/heads/{target}") or git.resolve(target)
    if not commit:
        raise GitError(f"There is no branch {target} to merge.")
    commit_edits(worktree, "Save work before merging the target")
    git.attempt(*PLAIN, "cherry-pick", "--quit")  # That commit has concluded any pick or revert.
    copies.give_way(worktree, commit)
    OwnWork(git).give_way(commit)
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


def _unmerged(git: Git) -> list[str]:
    return sorted({entry.split("\t", 1)[1] for entry in git.paths("ls-files", "-z", "--unmerged")})


def _has_markers(path: Path) -> bool:
    return path.is_file() and bool(_MARKER.search(path.read_bytes()))
