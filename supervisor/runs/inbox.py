"""Notes from inside a worker to the supervisor.

They are files, so they wait for a supervisor that is away. They go in the git directory, which a CLI's own sandbox
lets it write, or else in a confined worker's own inbox.
"""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from devspace.supervisor.system import secrets
from devspace.supervisor.system.folder import (
    SOCKET_INSIDE,
    Assignment,
    own_sandbox,
    write_whole,
)

RUN_VARIABLE = "DEVSPACE_RUN"
_FROM_WORKER = ("done", "blocked", "outside")
_LARGEST = 64 << 20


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


def post(assignment: Assignment, note: Note) -> None:
    secrets.learn_folder(Path(assignment.checkout, assignment.subfolder))
    note = replace(note, text=secrets.mask(note.text), open_points=[*map(secrets.mask, note.open_points)])
    note = replace(note, no_change=secrets.mask(note.no_change))
    own = own_sandbox()
    inbox, listener = (own.inbox, SOCKET_INSIDE) if own else (inbox_dir(Path(assignment.common)), assignment.socket)
    write_whole(inbox / f"{time.time_ns()}-{os.getpid()}.json", json.dumps(vars(note)))
    # A CLI's own sandbox may refuse any socket. The note is then found in the next round.
    with contextlib.suppress(OSError):
        tell(listener, "wake")


def tell(listener: Path | str, word: str) -> bool:
    """Send one word to the supervisor's or a job's socket, without waiting. Whether its process lives."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        try:
            connection.connect(str(listener))
            connection.send(f"{word}\n".encode())
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return True


def drain(inbox: Path, confined: Mapping[Path, tuple[int, int]] | None = None) -> Iterator[Note]:
    """Oldest first. A note is deleted only once the caller has dealt with it.

    `confined` has workers' own inboxes, each with the serial and the run that its notes are from, whatever they claim.
    """
    # The shared one first: a runner's "exit" must not be seen without the "done" that came before it.
    paths = [path for folder in (inbox, *(confined or ())) for path in folder.glob("*.json")]
    for path in sorted(paths, key=lambda path: path.name):
        note = _read(path)
        if note and confined and path.parent in confined:
            serial, run = confined[path.parent]
            note = replace(note, serial=serial, run=note.run or run) if note.kind in _FROM_WORKER else None
        if note:
            yield note
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            path.unlink()


def _read(path: Path) -> Note | None:
    import msgspec

    try:
        is_plain = path.is_file() and not path.is_symlink() and path.stat().st_size < _LARGEST
        return msgspec.convert(json.loads(path.read_bytes()), Note) if is_plain else None
    except (ValueError, RecursionError, PermissionError, msgspec.ValidationError):
        return None
