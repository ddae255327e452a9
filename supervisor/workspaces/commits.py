"""Commits what a worker has left in its worktree."""

import os
from pathlib import Path

from devspace.supervisor.system import nofollow
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import NO_HOOKS, Git, GitError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces import copies, submodules, transfer
from devspace.supervisor.workspaces.by_products import OwnWork
from devspace.supervisor.workspaces.screening import Environment, has_hooks, run_hooks, screen
from devspace.supervisor.workspaces.trees import PLAIN, git_dir, is_on, merging, private_index

# Whatever the user's configuration says about merges.
MERGE = (
    *("-c", "rerere.enabled=false", "merge", "--ff", "--commit", "--no-squash", "--no-edit"),
    *("--no-verify", "--no-gpg-sign", "--no-verify-signatures"),
)
_PICKS = ("CHERRY_PICK_HEAD", "REVERT_HEAD")
"""These are refs, and so no files in a reftable."""


def commit_all(folder: WorkerFolder, branch: str, message: str, environment: Environment = os.environ.copy) -> str:
    """Put everything in the worktree on the worker's branch, and return the commit to submit."""
    worktree, git = folder.worktree, Git(folder.worktree)
    transfer.catch_up(folder)
    strayed = not is_on(git_dir(worktree), branch)
    if strayed:
        git.run(*NO_HOOKS, "update-ref", "--no-deref", "HEAD", "HEAD")
    commit = commit_edits(worktree, message, environment)
    commit = _rejoin(git, branch) if strayed else commit
    if folder.has_clone:
        # Whatever its processes have done to the branch since.
        transfer.publish(Repo.of(folder.assignment()), folder, branch, commit)
        submodules.pin(folder)
    return commit


def _rejoin(git: Git, branch: str) -> str:
    """Go back to the branch, keeping both its commits and those made away from it."""
    ref = f"refs/heads/{branch}"
    if git.resolve(ref) and not git.attempt(*PLAIN, *MERGE, ref, env=git.identity()).ok:
        git.attempt(*PLAIN, "merge", "--abort")
        raise GitError(
            f"The worktree has left {branch}, and its work conflicts with that branch.",
            f"In the worktree, run: git merge {branch}",
        )
    git.run(*NO_HOOKS, "update-ref", ref, "HEAD")
    git.run(*NO_HOOKS, "symbolic-ref", "HEAD", ref)
    return git.run("rev-parse", "HEAD")


def commit_edits(
    worktree: Path, message: str, environment: Environment, only: list[str] | None = None, strict: bool = False
) -> str:
    """Commit loose edits, or `only` these, on HEAD, concluding any merge, and return HEAD. Raises CommitRefused."""
    git, directory, copied = Git(worktree), git_dir(worktree), copies.brought(worktree)
    was, head_tree = git.run("rev-parse", "HEAD", "HEAD^{tree}").split()
    with private_index(git, directory) as index:
        own = OwnWork(git)
        if only is None:
            own.add_to(index, copied)
        else:
            own.add_only(index, only)
        if (head := own.history(was)) != was:
            head_tree = git.run("rev-parse", f"{head}^{{tree}}")
        forced = copied and copied & set(
            index.paths("diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", head)
        )
        tree = index.tree(without=forced)
        merged = merging(directory)
        commit = head
        if tree != head_tree or merged:
            parents = [head, *(other for other in merged if not git.is_ancestor(other, head))]
            screen(index, tree, parents)
            if has_hooks(git):
                message = run_hooks(index, message, environment, strict)
                tree = index.tree(without=forced)
            commit = git.commit_tree(tree, parents, message)
        if commit != was:
            git.run(*NO_HOOKS, "update-ref", "-m", "devspace: commit loose edits", "HEAD", commit, was)
        index.install(directory)
    for name in ("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", *_PICKS):
        nofollow.remove(directory / name)
    if (directory / "reftable").exists():
        deletions = "".join(f"delete {name}\n" for name in _PICKS)
        git.attempt(*NO_HOOKS, "update-ref", "--no-deref", "--stdin", stdin=deletions)
    return commit
