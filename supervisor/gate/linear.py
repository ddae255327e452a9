"""Joins two lines of history with no merge commit, for `gate.squash`."""

from collections.abc import Callable
from dataclasses import replace

from devspace.supervisor.gate.history import in_batch, landed_in
from devspace.supervisor.system.commits import Draft, read_commits
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.merging import Merge, merge_change
from devspace.supervisor.workspaces.trees import private_index


def replay(git: Git, commit: Callable[[Draft], str], work: str, onto: str, since: str, final: str) -> str:
    """Make each commit of `work` again on top of `onto`, with its author and message. Returns the last.

    Those up to `since` are there already. `final` is the tree of the whole merge, and settles conflicts on the way.
    """
    head, tree = onto, git.run("rev-parse", f"{onto}^{{tree}}")
    there = {key for draft in read_commits(git, onto, f"^{work}").values() for key in landed_in(draft.message)}
    for old, draft in read_commits(git, "--first-parent", work, f"^{onto}", *[f"^{since}"] * bool(since)).items():
        before, tree = tree, _settled(git, merge_change(git, f"{old}^", old, head), final)
        # A task that changed nothing keeps its commit, which is the record that it has landed.
        if tree != before or not there.issuperset(landed_in(draft.message)):
            message = draft.message if tree == final else in_batch(draft.message)
            head = commit(replace(draft, tree=tree, parents=(head,), message=message))
    return head


def _settled(git: Git, merged: Merge, final: str) -> str:
    if merged.clean:
        return merged.tree
    if not merged.conflicts:
        return final
    with private_index(git) as index:
        index.run("read-tree", merged.tree)
        index.update(merged.conflicts, "--force-remove")
        entries = git.run("ls-tree", "-rz", final, "--", *(f":(literal){path}" for path in merged.conflicts))
        index.run("update-index", "-z", "--add", "--replace", "--index-info", stdin=entries)
        return index.tree()
