"""Saves a worker's work under a ref before its worktree goes, and brings it back.

A snapshot is a commit of the files as they were. Its parents hold the rest, and its trailers say which is which.
"""

import contextlib
import os
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from devspace.supervisor.system import nofollow
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import NO_HOOKS, Git, GitError
from devspace.supervisor.system.repo import Repo, slug
from devspace.supervisor.workspaces import kept, submodules, transfer
from devspace.supervisor.workspaces.copies import bring, brought, copied_files
from devspace.supervisor.workspaces.folders import lies_in
from devspace.supervisor.workspaces.trees import (
    PLAIN,
    Index,
    has_index,
    is_on,
    is_unreadable,
    linked_to,
    merging,
    private_index,
    without_copied,
)
from devspace.supervisor.workspaces.worktree import (
    attach,
    check_out,
    clear_locks,
    has_files,
    holder_of_refs,
    own_git_dir,
    unlock_ref,
    unregister,
)

SAVED = "refs/devspace/saved"


def save(repo: Repo, folder: WorkerFolder, branch: str, key: str) -> str:
    """Save commits, edits and untracked files under a new ref and return it; "" if there is no branch or worktree."""
    return _save(repo, folder, branch, _prefix(key))


def _prefix(key: str) -> str:
    return "/".join([SAVED, *map(slug, key.split("/", 1))])


def _save(repo: Repo, folder: WorkerFolder, branch: str, prefix: str) -> str:
    admin, copied = own_git_dir(repo, folder), brought(folder.worktree)
    store = holder_of_refs(repo, folder, branch)
    tip = repo.git.resolve(f"refs/heads/{branch}")  # A clone has just published it, and asking that takes a sandbox.
    on_branch = is_on(admin, branch)
    head = tip if on_branch else store.resolve(f"worktrees/{admin.name}/HEAD") or tip
    if has_files(folder) and not (head and (admin / "HEAD").exists() and linked_to(folder.worktree)):
        head = head or repo.git.run("rev-parse", "HEAD")
        attach(repo, folder, branch, head)
        on_branch = is_on(admin := own_git_dir(repo, folder), branch)
    if not head:
        return ""
    git = Git(folder.worktree) if has_files(folder) else store
    roles = [("Head", head), ("Branch", tip or head), *(("Merging", other) for other in merging(admin))]
    roles = [(role, without_copied(git, commit, copied)) for role, commit in roles]
    tree = f"{roles[0][1]}^{{tree}}"
    if has_files(folder) or has_index(admin):
        with private_index(git, admin) as index:
            tree, conflicts = _staged(index, copied)
        roles.append(("Staged", git.commit_tree(tree, [], "Staged files")))
        if conflicts:
            roles.append(("Conflicts", git.commit_tree(conflicts, [], "Files in conflict, by stage")))
    if has_files(folder):
        with private_index(git, admin) as index:
            tree = _all_files(index, copied)
    trailers = "".join(f"{role}: {commit}\n" for role, commit in roles)
    if tip and not on_branch and (admin / "HEAD").exists():
        trailers += "Detached: yes\n"
    parents = list(dict.fromkeys(commit for _, commit in roles))
    snapshot = git.commit_tree(tree, parents, f"Save the work on {branch}\n\n{trailers}")
    transfer.collect(git, snapshot, repo.git)
    return _keep(repo, prefix, snapshot)


def save_branch(repo: Repo, branch: str, tip: str, sprint: str, kind: str = "branch") -> str:
    """For a sprint's own branch, or a ref of its on a remote. The snapshot on top of it tells when it was saved."""
    snapshot = repo.git.commit_tree(f"{tip}^{{tree}}", [tip], f"Save the branch {branch}\n\nBranch: {tip}\n")
    # No task's id has an @ once it is a slug.
    return _keep(repo, f"{_prefix(sprint)}/@{kind}", snapshot)


def _keep(repo: Repo, prefix: str, snapshot: str) -> str:
    ref = f"{prefix}/{max(_numbers(repo, prefix), default=0) + 1}"
    unlock_ref(repo, ref)
    repo.git.run(*NO_HOOKS, "update-ref", ref, snapshot, "")
    return ref


def _numbers(repo: Repo, prefix: str) -> list[int]:
    """Of a task's saves, newest first."""
    names = repo.git.run("for-each-ref", "--format=%(refname:lstrip=-1)", f"{prefix}/").split()
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def _staged(index: Index, copied: Collection[str]) -> tuple[str, str]:
    """The index as a tree, and its conflicts, which no tree can hold as such, as another of STAGE/PATH."""
    with contextlib.suppress(GitError):
        return index.tree(without=copied), ""
    entries = [entry.split("\t", 1) for entry in index.paths("ls-files", "-z", "--unmerged")]
    tree = index.tree(without={*copied, *(path for _, path in entries)})
    listed = "".join(f"{about[:-2]}\t{about[-1]}/{path}\0" for about, path in entries)
    with private_index(index.git) as stages:
        stages.run("update-index", "-z", "--index-info", stdin=listed)
        return tree, stages.tree()


def _all_files(index: Index, copied: Collection[str]) -> str:
    worktree = index.git.path
    nested = index.add_everything(copied).nested
    for repository in nested:
        listed = Git(worktree / repository).attempt(*PLAIN, "ls-files", "-z", "-co", "--exclude-standard").out
        paths = [f"{repository}/{path}" for path in listed.split("\0") if path]
        nested.extend(path[:-1] for path in paths if path.endswith("/"))
        paths = [path for path in paths if lies_in(worktree / path, worktree) and not is_unreadable(worktree / path)]
        files = (path for path in paths if (worktree / path).is_file() or (worktree / path).is_symlink())
        index.update((path for path in files if path not in copied), "--add", "--replace")
    return index.tree(without=copied)


def retire(repo: Repo, folder: WorkerFolder, branch: str, key: str, landed: bool) -> str:
    """Save, set aside what no ref can hold, and remove the worktree and the branch. Returns the ref to restore."""
    return _retire(repo, folder, branch, _prefix(key), landed)


def _retire(repo: Repo, folder: WorkerFolder, branch: str, prefix: str, landed: bool) -> str:
    ref = ""
    if folder.worktree.exists() or not kept.is_leaving(folder):
        kept.finish_leaving(folder)
        ref = _save(repo, folder, branch, prefix)
        if has_files(folder):
            submodules.release(repo.root, folder.worktree)
        kept.begin_leaving(repo, folder, ref.rpartition("/")[2], landed)
    kept.take_submodules(repo, folder)
    clear_locks(repo, folder, branch)
    unregister(repo, folder)
    # A branch that the user has since checked out to look at stays.
    if f"branch refs/heads/{branch}" not in repo.git.paths("worktree", "list", "--porcelain", "-z"):
        repo.git.run(*NO_HOOKS, "-c", "core.packedRefsTimeout=30000", "update-ref", "-d", f"refs/heads/{branch}")
    kept.finish_leaving(folder)
    if ref == f"{prefix}/1":
        return ref
    # An attempt that did nothing must not stand in front of the work of the one before it.
    refs = [f"{prefix}/{number}" for number in _numbers(repo, prefix)]
    return next((ref for ref in refs if len(refs) == 1 or _holds_work(repo, folder, ref)), refs[0] if refs else "")


def _holds_work(repo: Repo, folder: WorkerFolder, ref: str) -> bool:
    saved = dict(_roles(repo, ref))
    trees = repo.git.run(
        "rev-parse", *(f"{commit}^{{tree}}" for commit in (ref, saved["Head"], saved.get("Staged", ref)))
    )
    own = repo.git.run("rev-list", "-1", saved["Head"], saved["Branch"], "--not", "--exclude=devspace/*", "--branches")
    return bool(own) or len(set(trees.split())) > 1 or kept.place(folder, ref.rpartition("/")[2]).exists()


def _roles(repo: Repo, ref: str) -> list[tuple[str, str]]:
    trailers = repo.git.run("cat-file", "commit", ref).rpartition("\n\n")[2]
    return [line.partition(": ")[::2] for line in trailers.splitlines()]


def restore(repo: Repo, folder: WorkerFolder, branch: str, ref: str, copy: Sequence[str]) -> None:
    """Make the worktree as it was when `ref` was saved. Work that is there now is saved first."""
    if not (snapshot := repo.git.resolve(ref)):
        raise DevspaceError(
            f"The saved work at {ref} is gone.", f"To list what is saved, run: git for-each-ref {SAVED}"
        )
    roles = _roles(repo, ref)
    saved = dict(roles)
    prefix, _, number = ref.rpartition("/")
    git, under_way = Git(folder.worktree), folder.path / "restoring"
    if not under_way.exists() or under_way.read_text() != ref:
        _retire(repo, folder, branch, prefix, landed=False)
        if repo.git.resolve(f"refs/heads/{branch}"):
            raise GitError(f"{branch} is checked out elsewhere.", "Switch that checkout to another branch first.")
    with ThreadPoolExecutor(1) as pool:
        copied = pool.submit(copied_files, repo, copy)
        check_out(repo, folder, branch, saved["Branch"])
    under_way.write_text(ref)
    if "Detached" in saved:
        git.run(*NO_HOOKS, "update-ref", "--no-deref", "HEAD", saved["Head"])
    git.run(*PLAIN, "read-tree", "--reset", "-u", "--no-recurse-submodules", snapshot)
    _write_outside_cone(git, saved["Head"], snapshot)
    git.run(*PLAIN, "read-tree", "--reset", saved.get("Staged", saved["Head"]))
    if "Conflicts" in saved:
        entries = (entry.split("\t", 1) for entry in git.paths("ls-tree", "-rz", saved["Conflicts"]))
        listed = "".join(f"{about.split()[0]} {about.split()[2]} {path[0]}\t{path[2:]}\0" for about, path in entries)
        git.run(*PLAIN, "update-index", "-z", "--index-info", stdin=listed)
    if merged := [commit for role, commit in roles if role == "Merging"]:
        nofollow.write(own_git_dir(repo, folder) / "MERGE_HEAD", "".join(f"{commit}\n" for commit in merged))
        nofollow.write(own_git_dir(repo, folder) / "MERGE_MSG", "Merge the target\n")
    git.attempt(*PLAIN, "update-index", "-q", "--unmerged", "--refresh")
    kept.put_back(repo, folder, number)
    submodules.update(repo.root, folder.worktree)
    bring(repo.root, folder.worktree, copied.result())
    under_way.unlink()


def _write_outside_cone(git: Git, head: str, snapshot: str) -> None:
    """A sparse checkout leaves these edits out."""
    edits = git.paths("diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=d", head, snapshot)
    if missing := "".join(f"{path}\0" for path in edits if not os.path.lexists(git.path / path)):
        git.run(*PLAIN, "checkout-index", "--ignore-skip-worktree-bits", "-z", "--stdin", stdin=missing)
