"""Opens the store for a new supervisor, setting aside one that is damaged or came with a copy of the repository."""

import contextlib
import os
import shutil
import sqlite3
import time
from pathlib import Path

from devspace.supervisor.core.records import read_note
from devspace.supervisor.core.store import Store, connect, is_damage, store_file
from devspace.supervisor.runs.inbox import inbox_dir
from devspace.supervisor.spend.backup import backup_file, restore
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.system.tmux import Tmux
from devspace.supervisor.workspaces import snapshots
from devspace.supervisor.workspaces.worktree import admin_dir


def open_store(repo: Repo) -> Store:
    backup = backup_file(repo.common)
    if damage := _find_damage(repo):
        aside = _set_aside(repo, "damaged")
    elif _is_a_copy(repo):
        for link in repo.common.glob("worktrees/devspace-*/gitdir"):
            if not Path(link.read_text()).is_relative_to(repo.data_dir):
                shutil.rmtree(link.parent)
        with contextlib.suppress(FileNotFoundError):
            backup.replace(_set_aside(repo, "copied") / backup.name)
    store = Store(connect(repo))
    # SQLite's own 2 MB would fill up with what has finished. The system caches the file anyway.
    store.db.execute("PRAGMA cache_size = -256")
    restore(store.db, again=not backup.exists())
    _follow_checkouts(repo, store)
    store.set_note("common", str(repo.common))
    if not store.tasks:
        for place in _secure_unknown_workers(repo):
            store.log("saved", f"work that the store did not know of is in {place}")
    rebuilt = "Each sprint is rebuilt from git and its ledger when it is next run. Its spend still counts."
    store.set_notice("store", damage and f"The store was damaged ({damage}) and is now in {aside}. {rebuilt}")
    private_dir(inbox_dir(repo.common))
    return store


def _now() -> str:
    return time.strftime("%Y%m%d-%H%M%S")


def _set_aside(repo: Repo, why: str) -> Path:
    aside = private_dir(repo.state_dir / f"{why}-{_now()}")
    for file in repo.state_dir.glob(f"{store_file(repo).name}*"):
        file.replace(aside / file.name)
    return aside


def _is_a_copy(repo: Repo) -> bool:
    """Then the store names the original's ledgers and workers, which are not ours to touch."""
    with contextlib.closing(connect(repo, create=False)) as db:
        original = store_file(Repo(repo.root, Path(read_note(db, "common", repo.common))))
    return os.access(original, os.R_OK) and not original.samefile(store_file(repo))


def _follow_checkouts(repo: Repo, store: Store) -> None:
    """A sprint whose checkout was moved or removed would otherwise run on the default configuration."""
    gone = {checkout for checkout, _ in store.sprints.projects() if not os.access(checkout, os.R_OK)}
    for sprint in store.sprints.values() if gone else ():
        if (checkout := Path(sprint.checkout)) in gone:
            if sprint.ledger and Path(sprint.ledger).is_relative_to(checkout):
                sprint.ledger = str(repo.root / Path(sprint.ledger).relative_to(checkout))
            sprint.checkout = str(repo.root)
            store.save_sprint(sprint)


def _find_damage(repo: Repo) -> str:
    try:
        with contextlib.closing(connect(repo, create=False)) as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            store = Store(db)
            store.sprints.require_readable()
            store.tasks.require_readable()
            store.notices()
            store.gate_status()
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        return str(error)
    return "" if verdict == "ok" else "it fails SQLite's own check"


def _secure_unknown_workers(repo: Repo) -> list[str]:
    """End workers that an empty store cannot cap. Their tasks carry on in their worktrees. Returns the saves."""
    saved = []
    for path in sorted(repo.data_dir.glob("workers/*/*")):
        folder = WorkerFolder(path)
        if folder.worktree.is_dir() and folder.assignment_file.exists():
            end_all(str(path))
            assignment = folder.assignment()
            if repo.git.resolve(f"refs/heads/{assignment.branch}") or admin_dir(repo, folder).exists():
                saved.append(snapshots.save(repo, folder, assignment.branch, assignment.task))
            else:
                # Left by an earlier repository at this path. Taken as edits, its files would undo newer commits.
                aside = private_dir(repo.data_dir / f"orphaned-{_now()}" / path.parent.name) / path.name
                if (link := folder.worktree / ".git").is_file():
                    link.unlink()
                saved.append(str(path.rename(aside)))
    Tmux(repo.tmux_socket).close()
    shutil.rmtree(inbox_dir(repo.common), ignore_errors=True)
    return [ref for ref in saved if ref]
