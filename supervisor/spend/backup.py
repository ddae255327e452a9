"""A second copy of all usage, outside the store's folder, so that caps survive the loss of the store.

Each line is a row of `usage`, and a later line for an id replaces an earlier one. Ids are the store's own, so a
response that is both restored and read again from a log still counts once. A line that is a string is the id of a
task that `watch` took, whose usage its daily cap counts.
"""

import contextlib
import functools
import itertools
import os
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from devspace.supervisor.core.issue import Taken
from devspace.supervisor.core.records import read_record
from devspace.supervisor.core.schema import AMOUNTS

Row = Sequence[Any]

_WIDTH = 9 + len(AMOUNTS)
_VALUES = f"({', '.join('?' * _WIDTH)})"
_RESTORED = "spend restored"
_ENCODER = msgspec.json.Encoder()


def insertion(rows: int) -> str:
    return f"INSERT INTO usage VALUES {', '.join([_VALUES] * rows)}"


def backup_file(common: Path) -> Path:
    return common / "devspace-spend.jsonl"


def back_up(db: sqlite3.Connection, rows: Iterable[Row | str]) -> None:
    if not (file := _file_of(db)):
        return
    # On a full disk, the store may still have room in its own pages.
    with contextlib.suppress(OSError):
        descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            rows = iter(rows)
            # Whole lines in one write, since a job may be appending too.
            while lines := _ENCODER.encode_lines(list(itertools.islice(rows, 500))):
                # The break comes first, so that a line that was cut short does not spoil the next.
                os.write(descriptor, b"\n" + lines[:-1])
        finally:
            os.close(descriptor)


def restore(db: sqlite3.Connection, again: bool = False) -> None:
    """Give the store and its backup what only the other has. Done once for each store, unless asked `again`."""
    if not again and db.execute("SELECT 1 FROM notes WHERE name = ?", (_RESTORED,)).fetchone():
        return
    if file := _file_of(db):
        backed_up = _load(db, file)
        back_up(db, (row for row in db.execute("SELECT * FROM usage") if row[0] not in backed_up))
        back_up(db, (task for task in (read_record(db, Taken) or Taken()).watched if task not in backed_up))
        db.execute("REPLACE INTO notes VALUES (?, 'true')", (_RESTORED,))


def show_if_lost(db: sqlite3.Connection, common: Path) -> None:
    """For a reader that found no store, and was given an empty one in memory."""
    if not _file_of(db):
        _load(db, backup_file(common))


def _load(db: sqlite3.Connection, file: Path) -> set[str]:
    """Add the rows that the store lacks. Returns the ids in the file."""
    rows, watched = {}, set()
    with contextlib.suppress(FileNotFoundError), file.open("rb") as lines:
        for line in lines:
            with contextlib.suppress(ValueError, msgspec.DecodeError):
                if isinstance(row := msgspec.json.decode(line), list) and len(row) == _WIDTH:
                    rows[str(row[0])] = row
                elif isinstance(row, str):
                    watched.add(row)
    db.execute("SAVEPOINT loading")
    try:
        db.executemany(f"{insertion(1)} ON CONFLICT (id) DO NOTHING", rows.values())
        if watched:
            taken = read_record(db, Taken) or Taken()
            taken.watched += sorted(watched.difference(taken.watched))
            db.execute("REPLACE INTO notes VALUES (?, ?)", (Taken.__name__, msgspec.json.encode(taken).decode()))
    finally:
        db.execute("RELEASE loading")
    return {*rows, *watched}


def _file_of(db: sqlite3.Connection) -> Path | None:
    """None for a store in memory."""
    _, _, store = db.execute("PRAGMA database_list").fetchone()
    return _beside(store) if store else None


@functools.cache
def _beside(store: str) -> Path:
    return backup_file(Path(store).parents[1])
