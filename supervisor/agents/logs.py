"""Reads what a CLI's JSON-lines log has gained since the last look."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from time import time
from typing import Any

import msgspec

Json = dict[str, Any]

MOST_TOKENS = 10**10
_LATEST = 2**33
_LINE_BREAK = ord("\n")


def new_records(path: Path | str, offsets: Json, wanted: tuple[bytes, ...] = ()) -> Iterator[Json]:
    """The objects in `new_lines`, passing over a damaged one. With `wanted`, only lines that contain one of those."""
    for line in new_lines(path, offsets):
        if (not wanted or any(map(line.__contains__, wanted))) and (record := parse(line)):
            yield record


def new_lines(path: Path | str, offsets: Json) -> Iterator[bytes]:
    """Holds one line in memory. With nothing new, this costs one `stat`.

    `offsets` belongs in `Session.memory`, and moves as lines are taken. A half-written line waits for its end.
    A file that was replaced or cut short is read again from its start, so what is made of a line must be idempotent.
    """
    key = str(path)
    try:
        found = os.stat(key)  # noqa: PTH116
        inode, offset = offsets.get(key, (found.st_ino, 0))
        if inode != found.st_ino or offset > found.st_size:
            offset = 0
        if offset == found.st_size:
            return
        file = open(key, "rb", buffering=1 << 18)  # noqa: PTH123, SIM115
    except OSError:
        return
    place = offsets[key] = [found.st_ino, offset]
    with file:
        file.seek(offset)
        for line in file:
            if line[-1] != _LINE_BREAK:
                return
            place[1] += len(line)
            yield line


def parse(line: str | bytes) -> Json:
    """Empty for anything but a JSON object."""
    try:
        return as_object(msgspec.json.decode(line))
    except (msgspec.DecodeError, ValueError, RecursionError):
        # msgspec refuses half of a surrogate pair, which a CLI writes when it cuts text short. The line still counts.
        with contextlib.suppress(ValueError, RecursionError):
            return as_object(json.loads(line))
    return {}


def read_json(path: Path) -> Json:
    with contextlib.suppress(OSError):
        return parse(path.read_bytes())
    return {}


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def token_count(usage: Mapping[str, object], name: str) -> int:
    """Zero for a count that is missing or makes no sense."""
    value = usage.get(name)
    return value if type(value) is int and 0 < value < MOST_TOKENS else 0


def timestamp(value: object) -> float:
    """From ISO 8601. Now, if the record does not say."""
    try:
        moment = datetime.fromisoformat(as_text(value)).timestamp()
    except (ValueError, OverflowError):
        return time()
    return moment if 0 < moment < _LATEST else time()
