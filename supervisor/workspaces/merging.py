"""Merges two commits with no checkout."""

from collections.abc import Sequence
from dataclasses import dataclass

from devspace.supervisor.ledger.scopes import covers
from devspace.supervisor.system.git import Git, GitError
from devspace.supervisor.workspaces.global_rules import keeping_both_sides


@dataclass(frozen=True)
class Merge:
    tree: str
    """Holds conflict markers unless the merge is clean."""
    clean: bool
    conflicts: list[str]
    """May be empty though the merge is not clean: a conflict between renamed folders names no file."""


def merge(git: Git, ours: str, theirs: str, union: Sequence[str]) -> Merge:
    merged = _merge_tree(git, ours, theirs)
    shared = [path for path in merged.conflicts if union and covers(union, path)]
    if not shared:
        return merged
    with keeping_both_sides(git, shared) as settings:
        return _merge_tree(git, ours, theirs, *settings)


def merge_change(git: Git, old: str, new: str, onto: str, union: Sequence[str] = ()) -> Merge:
    """What changed from `old` to `new`, made to `onto`, whatever history the three have."""
    # git 2.38 cannot be told a merge's base, so the three trees are given a history of their own.
    base = git.commit_tree(f"{old}^{{tree}}", [], "Base")
    ours, theirs = (git.commit_tree(f"{side}^{{tree}}", [base], "Side") for side in (onto, new))
    return merge(git, ours, theirs, union)


def _merge_tree(git: Git, ours: str, theirs: str, *settings: str) -> Merge:
    result = git.attempt(*settings, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs)
    if result.status not in (0, 1) or not result.out:
        raise GitError(f"git cannot merge {theirs[:12]}: {result.err}")
    tree, *conflicts = filter(None, result.out.split("\0"))
    return Merge(tree, result.ok, conflicts)
