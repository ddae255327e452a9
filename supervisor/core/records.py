"""Records as the JSON that the store keeps."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from devspace.supervisor.system.errors import DevspaceError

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
