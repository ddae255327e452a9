"""Makes and repairs a worker's worktree."""

import hashlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder, write_whole
from devspace.supervisor.system.git import NO_HOOKS, Git, GitError
from devspace.supervisor.system.locks import locked
from devspace.supervisor.system.preflight import require_free_name
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.workspaces import copies, submodules
from devspace.supervisor.workspaces.folders import remove_tree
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
    index = admin_dir(repo, folder) / "index"
    if not has_index(index.parent):
        index.unlink(missing_ok=True)
    if anew:
        # The index of a worktree that was deleted by hand still holds its staged edits.
        if index.exists() and not git.run("ls-files", "--unmerged"):
            git.run(*PLAIN, "checkout-index", "--all", "--force", "--index")
        else:
            git.run(*PLAIN, "reset", "--hard", "--quiet", "--no-recurse-submodules")
        if earlier := copies.brought(worktree):
            copies.record(worktree, earlier - set(git.paths("ls-tree", "-rz", "--name-only", "HEAD")))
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
    """The worktree's own git directory. Its name is fixed, so that it can be found when the worktree is gone."""
    return repo.common / "worktrees" / f"devspace-{hashlib.sha256(bytes(folder.path)).hexdigest()[:12]}"


def attach(repo: Repo, folder: WorkerFolder, branch: str, start: str) -> None:
    """Make the folder a worktree that git knows, with no stale lock. Its files are not touched."""
    admin, link = admin_dir(repo, folder), folder.worktree / ".git"
    clear_locks(repo, folder, branch)
    folder.worktree.mkdir(exist_ok=True)
    if link.is_dir():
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
        for path, text in ((admin / "gitdir", f"{link}\n"), (link, f"gitdir: {admin}\n")):
            if not path.exists() or path.read_text() != text:
                write_whole(path, text, 0o666)
    submodules.share_keys(repo.root, admin)


def clear_locks(repo: Repo, folder: WorkerFolder, branch: str) -> None:
    """Remove the lock files of a git that was killed. Only this worker's are touched."""
    admin = admin_dir(repo, folder)
    for lock in (*admin.glob("*.lock"), *admin.glob("reftable/*.lock")):
        if lock.is_file():
            lock.unlink()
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


def registry(repo: Repo) -> AbstractContextManager[None]:
    """`git worktree add` reads every other worktree's directory, and fails on one that is half written."""
    return locked(private_dir(repo.state_dir) / "worktrees.lock")
