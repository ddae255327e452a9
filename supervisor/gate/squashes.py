"""Tells what a branch holds of another's work when they share no commit for it, as after a squash or a rebase."""

from collections.abc import Sequence

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.history import History, Landings, landed_in, merged_in, reverted_in
from devspace.supervisor.system.commits import read_commits
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.merging import Merge, merge

_MOST_TRIED = 20
"""Commits that are tried as the squash of a landing, and files that they are found by."""


def has_changes_of(git: Git, commit: str, heads: Sequence[str]) -> bool:
    """Whether one of `heads` has, or once had, every change that `commit` and those before it make."""
    # Later commits may have changed its lines again, so the first that touch its files are tried as well.
    files = git.paths("diff-tree", "-r", "-z", "--name-only", f"{commit}^", commit)[:_MOST_TRIED]
    touching = git.run("rev-list", "--reverse", *heads, f"^{commit}", "--", *(f":(literal){one}" for one in files))
    return any(_adds_nothing(git, commit, other) for other in (*heads, *touching.split()[:_MOST_TRIED]))


def _adds_nothing(git: Git, commit: str, other: str) -> bool:
    merged = git.attempt("merge-tree", "--write-tree", other, commit)
    return merged.ok and merged.out == git.run("rev-parse", f"{other}^{{tree}}")


def last_shipped(git: Git, work: str, tip: str) -> str:
    """The newest commit of `work` whose changes, with all before it, are in `tip` as other commits. Or ""."""
    own = read_commits(git, "--first-parent", work, f"^{tip}")
    theirs = read_commits(git, "--grep=^ *Devspace-", tip, f"^{work}") if own else {}
    quoted = {key for draft in theirs.values() for key in landed_in(draft.message)}
    copied = {(draft.author, draft.message.partition("\n")[0]) for draft in theirs.values()}
    seen: set[tuple[str, str]] = set()
    named = ""
    for commit, draft in own.items():
        landed = landed_in(draft.message)
        # A task that lands a second time, after a revert, has not been shipped by its first landing.
        is_new = not quoted.issuperset(landed) or not seen.isdisjoint(landed)
        if (draft.author, draft.message.partition("\n")[0]) in copied or (landed and not is_new):
            named = commit
        elif landed:
            break
        seen.update(landed)
    newest = list(own)[::-1]
    later = newest[: newest.index(named)] if named else newest
    # By its changes alone, a branch with a landing and its revert seems to add nothing to one with only the landing.
    standing = quoted.difference(key for draft in theirs.values() for key in reverted_in(draft.message))
    undoing = [place for place, commit in enumerate(later) if standing.intersection(reverted_in(own[commit].message))]
    later = later[max(undoing, default=-1) + 1 :]
    return next((commit for commit in later[:_MOST_TRIED] if _was_squashed(git, commit, tip)), named)


def _was_squashed(git: Git, commit: str, tip: str) -> bool:
    """Work that changes nothing is in any branch, and that says nothing of whether it was shipped."""
    changes = git.attempt("diff", "--quiet", "--no-ext-diff", f"{tip}...{commit}", "--").status == 1
    return changes and has_changes_of(git, commit, [tip])


def is_shipped(git: Git, work: str, tip: str) -> bool:
    """Whether `tip` has all of the commit `work`, by a merge, a squash or a rebase."""
    if git.is_ancestor(work, tip):
        return True
    return bool(commit := git.resolve(work)) and last_shipped(git, work, tip) == commit


def squashed_from_copies(git: Git, branch: str, tip: str) -> list[str]:
    """For each remote's copy of a branch, the newest commit that `tip` has as a squash."""
    copies = git.run("for-each-ref", "--format=%(objectname)", f"refs/remotes/*/{branch}").split()
    return [commit for copy in copies if (commit := last_shipped(git, copy, tip))]


def squashed_landings(git: Git, sprint: Sprint) -> Landings:
    """For a clone that never had the sprint's branch, and a squash that quotes no message."""
    found: Landings = {}
    for commit in squashed_from_copies(git, sprint.target, f"refs/heads/{sprint.target}"):
        found |= History(git, sprint.name).at(commit)
    return found


def merge_unshipped(git: Git, tip: str, work: str, shipped: str, union: Sequence[str]) -> Merge:
    """Merge as if the squashes between the two had been merges. `shipped` is from `last_shipped`."""
    messages = git.run("rev-list", "--no-commit-header", "--format=%B", work, f"^{tip}", "--")
    taken = [commit for commit in merged_in(messages) if git.is_ancestor(commit, tip)]
    return merge(git, _with_parents(git, tip, [shipped] * bool(shipped)), _with_parents(git, work, taken), union)


def _with_parents(git: Git, commit: str, more: list[str]) -> str:
    return git.commit_tree(f"{commit}^{{tree}}", [commit, *more], "As if merged") if more else commit
