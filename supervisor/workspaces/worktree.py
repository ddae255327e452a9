"""Makes and repairs a worker's worktree."""

import hashlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

from devspace.supervisor.system import nofollow
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import NO_HOOKS, Git, GitError
from devspace.supervisor.system.locks import locked
from devspace.supervisor.system.preflight import require_free_name
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.workspaces import clone, copies, submodules
from devspace.supervisor.workspaces.folders import is_folder, remove_tree
from devspace.supervisor.workspaces.trees import PLAIN, has_index


def ensure(repo: Repo, folder: WorkerFolder, branch: str, start: str, copy: Sequence[str]) -> bool:
    """Make or repair the worktree of a worker that has no processes. True if its files were checked out anew."""
    with ThreadPoolExecutor(1) as pool:
        # The search walks the whole of the user's checkout, which the agent need not wait for as well.
        copied = pool.submit(copies.copied_files, repo, copy)
        anew = check_out(repo, folder, branch, start)
    submodules.update(repo.root, folder.worktree)
    copies.bring(repo.root, folder.worktree, copied.result())
    return anew


def check_out(repo: Repo, folder: WorkerFolder, branch: str, start: str) -> bool:
    """`ensure`, less the submodules and the copied files."""
    worktree, git = folder.worktree, Git(folder.worktree)
    private_dir(folder.path)
    if not worktree.is_dir() or not any(path.name != ".git" for path in worktree.iterdir()):
        _unfinished(folder).touch()
    anew = _unfinished(folder).exists()
    attach(repo, folder, branch, start)
    index = own_git_dir(repo, folder) / "index"
    if not has_index(index.parent):
        index.unlink(missing_ok=True)
    if anew:
        # The index of a worktree that was deleted by hand still holds its staged edits.
        if index.exists() and not git.run("ls-files", "--unmerged"):
            git.run(*PLAIN, "checkout-index", "--all", "--force", "--index")
        else:
            git.run(*PLAIN, "reset", "--hard", "--quiet", "--no-recurse-submodules")
        copies.forget_tracked(worktree)
        _unfinished(folder).unlink()
    elif not index.exists():
        git.run(*PLAIN, "reset", "--quiet")
    return anew


def _unfinished(folder: WorkerFolder) -> Path:
    return folder.path / "checking-out"


def has_files(folder: WorkerFolder) -> bool:
    """False for a worktree that is gone, or that was never checked out in full."""
    return folder.worktree.is_dir() and not _unfinished(folder).exists()


def admin_dir(repo: Repo, folder: WorkerFolder) -> Path:
    """Its entry among the user's worktrees. The name is fixed, so that it can be found when the worktree is gone."""
    return repo.common / "worktrees" / f"devspace-{hashlib.sha256(bytes(folder.path)).hexdigest()[:12]}"


def own_git_dir(repo: Repo, folder: WorkerFolder) -> Path:
    """Where its HEAD and index are. With a private clone, the user's entry only lists it and holds its branch."""
    return folder.clone_admin if folder.has_clone else admin_dir(repo, folder)


def attach(repo: Repo, folder: WorkerFolder, branch: str, start: str) -> None:
    """Make the folder a worktree that git knows, with no stale lock. Its files are not touched."""
    admin, link = admin_dir(repo, folder), folder.worktree / ".git"
    clear_locks(repo, folder, branch)
    folder.worktree.mkdir(exist_ok=True)
    if is_folder(link):
        link.rename(private_dir(folder.path / "kept/0") / f"replaced-git-{time.time_ns()}")
    made = repo.git.attempt("update-ref", f"refs/heads/{branch}", start, "")
    if not made.ok and not repo.git.resolve(f"refs/heads/{branch}"):
        require_free_name(repo, branch)
        raise GitError(f"git cannot make the branch {branch}: {made.err}")
    if (admin / "locked").exists() and _unfinished(folder).exists() and not (admin / "index").exists():
        unregister(repo, folder)
    with registry(repo):
        if not all((admin / name).exists() for name in ("HEAD", "commondir", "gitdir")):
            # git names the directory after the path, and takes only an empty one.
            seed = folder.path / admin.name
            remove_tree(seed)
            remove_tree(admin)
            repo.git.run(*NO_HOOKS, "worktree", "add", "--quiet", "--no-checkout", str(seed), branch)
            remove_tree(seed)
        _set(admin / "gitdir", f"{link}\n")
    # A worktree keeps its clone even if a later run is not confined.
    if folder.is_confined or folder.has_clone:
        clone.open_on(repo, folder, branch, admin)
    link_up(repo, folder, own_git_dir(repo, folder))


def holder_of_refs(repo: Repo, folder: WorkerFolder, branch: str) -> Git:
    """The repository that has the last word on a worker's branch and HEAD, in working order."""
    if not folder.has_clone:
        return repo.git
    clone.open_on(repo, folder, branch, admin_dir(repo, folder))
    return Git(folder.clone)


def link_up(repo: Repo, folder: WorkerFolder, directory: Path) -> None:
    """Give the worktree this git directory."""
    _set(folder.worktree / ".git", f"gitdir: {directory}\n")
    submodules.share_keys(repo.root, directory)


def _set(path: Path, text: str) -> None:
    if nofollow.read(path) != text:
        nofollow.write(path, text)


def clear_locks(repo: Repo, folder: WorkerFolder, branch: str) -> None:
    """Remove the lock files of a git that was killed. Only this worker's are touched."""
    admin = admin_dir(repo, folder)
    for lock in (*admin.glob("*.lock"), *admin.glob("reftable/*.lock")):
        if lock.is_file():
            lock.unlink()
    clone.tidy(folder)
    unlock_ref(repo, f"refs/heads/{branch}")


def unlock_ref(repo: Repo, ref: str) -> None:
    """For a ref that nobody else writes. A reftable has no such lock, only one for all refs that may be anyone's."""
    if (lock := repo.common / f"{ref}.lock").is_file():
        lock.unlink()


def unregister(repo: Repo, folder: WorkerFolder) -> None:
    """Not `git worktree prune`, which would also drop a worktree of the user's on a disk that is unplugged."""
    with registry(repo):
        (admin_dir(repo, folder) / "gitdir").unlink(missing_ok=True)
        remove_tree(admin_dir(repo, folder))
    clone.remove(folder)


def registry(repo: Repo) -> AbstractContextManager[None]:
    """`git worktree add` reads every other worktree's directory, and fails on one that is half written."""
    return locked(private_dir(repo.state_dir) / "worktrees.lock")
