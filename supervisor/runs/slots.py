"""The room that a run needs on this machine: a slot and a home. Each is a locked file, so a crash frees it."""

import fcntl
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.agents import homes
from devspace.supervisor.agents.adapter import Adapter
from devspace.supervisor.system.locks import locked, still_held
from devspace.supervisor.system.repo import data_home, private_dir


@dataclass(frozen=True)
class Slot:
    path: Path
    descriptor: int

    def release(self) -> None:
        """Frees the slot even where another process was given the descriptor."""
        self.path.unlink(missing_ok=True)
        os.close(self.descriptor)


def take_home(
    adapter: Adapter, name: str, title: str, bound_to: str | None, avoid: Collection[str]
) -> homes.Lease | None:
    """None if all are busy. A conversation only ever goes back to the home that it is `bound_to`; "" is the user's."""
    if bound_to == "":
        return homes.Lease(None, None)
    return homes.acquire(adapter, name, title, bound_to or "", avoid)


def take_slot(limit: int | None, pool: str = "workers", name: str = "") -> Slot | None:
    """None when `limit` slots are taken. Taking a `name` that is held already joins that slot."""
    folder = private_dir(data_home() / "slots" / pool)
    path = folder / (name or os.urandom(8).hex())
    with locked(folder):
        taken = sum(still_held(other) for other in folder.iterdir() if other != path)
        if limit is not None and taken >= limit:
            return None
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        return Slot(path, descriptor)
