"""Tells what a branch holds of another's work when they share no commit for it, as after a squash or a rebase."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.history import History, Landings, landed_in, merged_in
from devspace.supervisor.system.commits import Draft, read_commits
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.merging import Merge, merge, merge_change

_MOST_TRIED = 20
"""Commits that are tried as the squash of a landing, and files that they are found by."""


def has_changes_of(git: Git, commit: str, heads: Sequence[str]) -> bool:
    """Whether one of `heads` has, or once had, every change that `commit` and those before it make."""
    files = git.paths("diff-tree", "-r", "-z", "--name-only", f"{commit}^", commit)
    return any(_holds(git, other, commit) for other in (*heads, *_first_to_touch(git, files, heads, commit)))


def _first_to_touch(git: Git, files: list[str], revisions: Sequence[str], since: str) -> list[str]:
    """Later commits may have changed the lines of a squash again, so it is looked for among these. Oldest first."""
    paths = (f":(literal){path}" for path in files[:_MOST_TRIED])
    return git.run("rev-list", "--reverse", *revisions, f"^{since}", "--", *paths).split()[:_MOST_TRIED]


def _holds(git: Git, other: str, commit: str) -> bool:
    merged = git.attempt("merge-tree", "--write-tree", other, commit)
    if not merged.ok or merged.out != git.run("rev-parse", f"{other}^{{tree}}"):
        return False
    # A merge cannot see that `commit` has taken back what an earlier one did, and that `other` still has.
    touched = _touched(git, commit, other)
    if set(touched).isdisjoint(git.paths("diff-tree", "-r", "-z", "--name-only", other, commit)):
        return True
    earlier = git.run("rev-list", "--first-parent", f"{commit}^", f"^{other}", "--").split()
    return all(merge_change(git, one, commit, other).tree == merged.out for one in earlier)


def _touched(git: Git, commit: str, other: str) -> list[str]:
    """The files that `commit` and those before it change, back to where `other` branched off."""
    options = ("-z", "--first-parent", "--format=", "--name-only", "--no-renames", "--no-show-signature")
    return list(dict.fromkeys(git.paths("log", *options, commit, f"^{other}", "--")))


def last_shipped(git: Git, work: str, tip: str) -> str:
    """The newest commit of `work` whose changes, with all before it, are in `tip` as other commits. Or ""."""
    own = read_commits(git, "--first-parent", work, f"^{tip}")
    if not own or not (theirs := read_commits(git, tip, f"^{work}")):
        return ""
    named, newest = _last_named(own, theirs.values()), list(own)[::-1]
    if named == newest[0] or not (files := _touched(git, work, tip)):
        return named
    fork = git.attempt("merge-base", tip, work).out
    if not (squashes := fork and _first_to_touch(git, files, ["--ancestry-path", tip], fork)):
        return named
    # Work that changes nothing is in any branch, and that says nothing of whether it was shipped.
    unsure = (newest[: newest.index(named) + 1] if named else newest)[:_MOST_TRIED]
    unsure = [one for one in unsure if git.attempt("diff", "--name-only", "--no-ext-diff", f"{tip}...{one}", "--").out]
    # The latest squash counts: the work may since have gone back to how an earlier one had it.
    return next((commit for other in reversed(squashes) for commit in unsure if _holds(git, other, commit)), named)


def _last_named(own: Mapping[str, Draft], theirs: Collection[Draft]) -> str:
    """By messages alone: the last of `own` that `theirs` copy or quote, with none missing before it."""
    copied = {(draft.author, draft.message.partition("\n")[0]) for draft in theirs}
    landed = Counter(key for draft in theirs for key in landed_in(draft.message))
    named = ""
    for commit, draft in own.items():
        keys = landed_in(draft.message)
        # Counted, since a task that lands again after a revert has not been shipped by its first landing.
        landed.subtract(keys)
        if (
            all(landed[key] >= 0 for key in keys)
            if keys
            else (draft.author, draft.message.partition("\n")[0]) in copied
        ):
            named = commit
        elif keys or len(draft.parents) == 1:
            break
    return named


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
