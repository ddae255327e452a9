"""NAME.log: a line of JSON for each transition. The queue never depends on it."""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from typing import Any

from devspace.supervisor.queue.lock_queue import LockQueue
from devspace.supervisor.queue.tickets import Ticket

MAX_BYTES = 1_000_000
_KEPT_BYTES = 700_000


class Transition(StrEnum):
    JOIN = "join"
    LEAVE = "leave"
    EVICT = "evict"
    ACQUIRE = "acquire"
    REFUSE = "refuse"
    TAKE_OVER = "take over"
    RELEASE = "release"
    OUTSIDE = "outside"


def write(queue: LockQueue, event: Transition, ticket: Ticket, **details: object) -> bool:
    now = datetime.now().astimezone().isoformat(timespec="microseconds")
    record = {"time": now, "event": event, "ticket": ticket.label, **details, **vars(ticket.who)}
    data = f"{json.dumps(record)}\n".encode()
    try:
        descriptor = queue.folder.open_or_create(f"{queue.name}.log", os.O_RDWR | os.O_APPEND)
        try:
            _lock_briefly(descriptor)
            size = os.fstat(descriptor).st_size
            if size + len(data) > MAX_BYTES:
                # In place: in a shared folder, only its owner could rename it.
                data = os.pread(descriptor, _KEPT_BYTES, max(0, size - _KEPT_BYTES)).partition(b"\n")[2] + data
                os.ftruncate(descriptor, 0)
            os.write(descriptor, data)
        finally:
            os.close(descriptor)
    except OSError:
        return False
    return True


def _lock_briefly(descriptor: int) -> None:
    """Keeps lines from being lost to a trim, without letting a frozen writer stop the queue."""
    for _ in range(20):
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.001)


def read(queue: LockQueue, containing: str = "") -> Iterator[tuple[float, dict[str, Any]]]:
    """Each record with its time, oldest first. Damaged lines are passed over."""
    for text in queue.folder.read(f"{queue.name}.log", 2 * MAX_BYTES).decode(errors="replace").split("\n"):
        if containing in text:
            with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
                record = json.loads(text)
                yield datetime.fromisoformat(record["time"]).timestamp(), record


def end_of_hold(queue: LockQueue, label: str) -> float:
    """0 if the log does not say."""
    ends = (Transition.RELEASE, Transition.TAKE_OVER)
    return max((when for when, record in read(queue, f'"ticket": "{label}"') if record.get("event") in ends), default=0)
