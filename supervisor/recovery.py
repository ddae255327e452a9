"""Opens the store for a new supervisor, setting a damaged one aside."""

import contextlib
import shutil
import sqlite3
import time

from devspace.supervisor.processes import end_all
from devspace.supervisor.repo import Repo, private_dir
from devspace.supervisor.store import Store, connect, is_damage, store_file
from devspace.supervisor.tmux import Tmux
from devspace.supervisor.workers import snapshots
from devspace.supervisor.workers.folder import WorkerFolder
from devspace.supervisor.workers.inbox import inbox_dir


def open_store(repo: Repo) -> Store:
    damage = _find_damage(repo)
    if damage:
        aside = private_dir(repo.state_dir / f"damaged-{time.strftime('%Y%m%d-%H%M%S')}")
        for file in repo.state_dir.glob(f"{store_file(repo).name}*"):
            file.replace(aside / file.name)
    store = Store(connect(repo))
    if not store.tasks:
        saved = _secure_unknown_workers(repo)
        for ref in saved:
            store.log("saved", f"work that the store did not know of is in {ref}")
    rebuilt = "Each sprint is rebuilt from git and its ledger when it is next run; recorded spend is not."
    store.set_notice("store", damage and f"The store was damaged ({damage}) and is now in {aside}. {rebuilt}")
    private_dir(inbox_dir(repo.common))
    return store


def _find_damage(repo: Repo) -> str:
    try:
        with contextlib.closing(connect(repo, create=False)) as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            store = Store(db)
            store.notices()
            store.gate_status()
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        return str(error)
    return "" if verdict == "ok" else "it fails SQLite's own check"


def _secure_unknown_workers(repo: Repo) -> list[str]:
    """End workers that an empty store cannot cap. Their worktrees stay, and their tasks carry on in them."""
    saved = []
    for path in sorted(repo.data_dir.glob("workers/*/*")):
        folder = WorkerFolder(path)
        if folder.worktree.is_dir() and folder.card_file.exists():
            end_all(str(path))
            card = folder.card()
            saved.append(snapshots.save(repo, folder, card.branch, card.task))
    Tmux(repo.tmux_socket).close()
    shutil.rmtree(inbox_dir(repo.common), ignore_errors=True)
    return [ref for ref in saved if ref]
