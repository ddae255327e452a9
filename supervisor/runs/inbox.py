"""Notes from inside a worker to the supervisor.

They are files in the git directory, which even a sandboxed agent can write. They wait for a supervisor that is away.
"""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from devspace.supervisor.system import secrets
from devspace.supervisor.system.folder import Card, write_whole

RUN_VARIABLE = "DEVSPACE_RUN"


@dataclass(frozen=True)
class Note:
    serial: int
    kind: str
    """From the worker: "done", "blocked", or "outside" for a `done` that its scope refused.

    From its runner: "set-up" or "exit"."""
    run: int | None = None
    """None when a person wrote it from the worktree."""
    text: str = ""
    open_points: list[str] = field(default_factory=list)
    status: int | None = None
    """Negative for a signal."""
    step: str = ""
    no_change: str = ""
    outside_scope: list[str] = field(default_factory=list)


def inbox_dir(common: Path) -> Path:
    return common / "devspace/inbox"


def post(card: Card, note: Note) -> None:
    secrets.learn_folder(Path(card.checkout, card.subfolder))
    note = replace(note, text=secrets.mask(note.text), open_points=[*map(secrets.mask, note.open_points)])
    note = replace(note, no_change=secrets.mask(note.no_change))
    write_whole(inbox_dir(Path(card.common)) / f"{time.time_ns()}-{os.getpid()}.json", json.dumps(vars(note)))
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(card.socket)
        connection.sendall(b"wake\n")


def drain(inbox: Path) -> Iterator[Note]:
    """Oldest first. A note is deleted only once the caller has dealt with it."""
    for path in sorted(inbox.glob("*.json")):
        try:
            note = Note(**json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            pass
        else:
            yield note
        path.unlink(missing_ok=True)
