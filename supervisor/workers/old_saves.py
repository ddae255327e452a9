"""Saved refs that `clean` offers to delete. Each may be the only copy of some work, so a person names them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from devspace.supervisor.core.status import Killed, Landed
from devspace.supervisor.core.store import Store
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import NO_HOOKS
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workspaces.snapshots import SAVED

_DAY = 24 * 3600


@dataclass(frozen=True)
class Save:
    ref: str
    commit: str
    days: int

    def __str__(self) -> str:
        return f"{self.ref} ({self.days} days old)"


def old_saves(repo: Repo, store: Store, days: float) -> list[Save]:
    """Not those of a task that may yet go on from them."""
    unfinished = (
        task for task in store.tasks.in_memory() if not (task.dropped or isinstance(task.status, Landed | Killed))
    )
    spared = {task.saved_ref.rpartition("/")[0] for task in unfinished}
    rows = repo.git.run("for-each-ref", "--format=%(refname) %(objectname) %(committerdate:unix)", f"{SAVED}/")
    saves = []
    for ref, commit, saved_at in (row.split(" ") for row in rows.split("\n") if row):
        age = (time.time() - int(saved_at or time.time())) / _DAY
        if age >= days and ref.rpartition("/")[0] not in spared:
            saves.append(Save(ref, commit, int(age)))
    return saves


async def delete_saves(ctx: Context, saves: Mapping[str, str]) -> None:
    """Each ref, if it is still at the commit that the person was shown. The log keeps those."""
    if others := [ref for ref in saves if not ref.startswith(f"{SAVED}/")]:
        raise DevspaceError(f"{others[0]} is not a saved ref.")
    commands = "".join(f"delete {ref}\0{commit}\0" for ref, commit in saves.items())
    await ctx.in_thread(lambda: ctx.repo.git.run(*NO_HOOKS, "update-ref", "-z", "--stdin", stdin=commands))
    with ctx.store.transaction():
        for ref, commit in saves.items():
            ctx.store.log("clean", f"deleted {ref}, which was at {commit}")
        for task in [task for task in ctx.store.tasks.values() if task.saved_ref in saves]:
            task.saved_ref = ""
            ctx.store.save(task)
