"""Records as the JSON that the store keeps."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec

from devspace.supervisor.system.errors import DevspaceError

K = TypeVar("K")
T = TypeVar("T")
UPGRADE = "Upgrade devspace. The store has not been changed."


@contextmanager
def reading_records() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, msgspec.ValidationError) as error:
        if "unknown field" in str(error):
            raise DevspaceError("The store has records from a newer devspace.", UPGRADE) from None
        raise sqlite3.DatabaseError("a record cannot be read") from None


def encode(record: object) -> str:
    # Not msgspec.json, which refuses the lone surrogates that stand for a file name that is not UTF-8.
    return json.dumps(msgspec.to_builtins(record))


def decode(text: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        # Several times as slow, but it takes those surrogates.
        with reading_records():
            return msgspec.convert(json.loads(text), kind)


@reading_records()
def read_note(db: sqlite3.Connection, name: str, default: Any = None) -> Any:
    row = db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else default


@reading_records()
def read_record(db: sqlite3.Connection, kind: type[T]) -> T | None:
    stored = read_note(db, kind.__name__)
    return None if stored is None else msgspec.convert(stored, kind)


class Table(Mapping[K, T]):
    """A table's records. Some are held in memory, and the rest are read when they are asked for."""

    def __init__(self, db: sqlite3.Connection, name: str, key: str, kind: type[T]) -> None:
        self.db = db
        self._name, self._key, self._kind = name, key, kind
        self.held: dict[K, T] = {}
        self.lent: WeakValueDictionary[K, T] = WeakValueDictionary()
        """Others that are still in someone's hands. Saving a second copy would undo their changes."""

    def __getitem__(self, key: K) -> T:
        if record := self.held.get(key) or self.lent.get(key):
            return record
        if not (row := self.db.execute(f"SELECT record FROM {self._name} WHERE {self._key} = ?", (key,)).fetchone()):
            raise KeyError(key)
        record = self.lent[key] = decode(row[0], self._kind)
        return record

    def __iter__(self) -> Iterator[K]:
        return iter([key for (key,) in self.db.execute(f"SELECT {self._key} FROM {self._name} ORDER BY rowid")])

    def __len__(self) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM {self._name}").fetchone()[0])

    def require_readable(self) -> None:
        for (record,) in self.db.execute(f"SELECT record FROM {self._name}"):
            decode(record, self._kind)
