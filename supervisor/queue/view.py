"""The queues as they stand, and who held them earlier. Cheap to poll: it writes nothing and scans no processes."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import msgspec

from devspace.supervisor.queue import log
from devspace.supervisor.queue.folder import Folder
from devspace.supervisor.queue.lock_queue import E2E, LockQueue, is_frozen, names_in_use
from devspace.supervisor.queue.log import Transition
from devspace.supervisor.queue.tickets import Entry
from devspace.supervisor.system.errors import DevspaceError


@dataclass(frozen=True)
class QueueView:
    name: str
    capacity: int
    holders: list[Entry]
    waiting: list[Entry]
    outside: list[Entry]
    """The runs that the first in the queue is waiting for."""


def read_queues() -> list[QueueView]:
    """The e2e queue, then every other that somebody is in. Raises DevspaceError for an unsafe lock folder."""
    with contextlib.closing(Folder(create=False)) as folder:
        views = [_view(folder, name) for name in (E2E, *sorted(names_in_use(folder) - {E2E}))]
    return [view for view in views if view.name == E2E or view.holders or view.waiting]


@contextlib.contextmanager
def reading(folder: Folder, name: str) -> Iterator[LockQueue]:
    """For a process that is not in this queue itself."""
    queue = LockQueue(folder, name)
    with contextlib.closing(queue.marks):
        queue.marks.refresh(create=False)
        yield queue


def _view(folder: Folder, name: str) -> QueueView:
    with reading(folder, name) as queue:
        standing = queue.look()
    waiting = [ticket for ticket in standing.waiting if ticket.arrival and not is_frozen(ticket, time.monotonic())]
    return QueueView(
        name,
        min((ticket.capacity for ticket in standing.holders or waiting[:1]), default=1),
        [ticket.who for ticket in standing.holders],
        [ticket.who for ticket in waiting],
        waiting[0].outside if waiting else [],
    )


@dataclass(frozen=True)
class Hold:
    who: Entry
    until: float | None
    """None while it lasts, and for a holder whose death nobody has noticed yet."""
    died: bool = False
    """Then `until` is when that was noticed."""
    outside: bool = False


@dataclass(frozen=True)
class Past:
    name: str
    holds: list[Hold]
    log_begins: float | None


def parse_moment(text: str, now: datetime) -> tuple[float, float]:
    """The minute or second that `text` names. A time without a date is the latest such time."""
    text = re.sub(r"(^|[ T])(\d:)", r"\g<1>0\2", text.strip())
    clock = re.search(r"\d\d:\d\d(:\d\d)?", text)
    with contextlib.suppress(ValueError, OverflowError):
        if clock:
            dated = clock.start() > 0
            start = datetime.fromisoformat(text if dated else f"{now:%Y-%m-%d} {text}")
            if not dated and start.timestamp() > now.timestamp():
                start -= timedelta(days=1)
            return start.timestamp(), start.timestamp() + (1 if clock[1] else 60)
    raise DevspaceError(f"{text[:40]!r} is not a time.", "Write it as 14:02, 14:02:30 or '2026-03-01 14:02'.")


def holds_between(start: float, end: float) -> list[Past]:
    """For the e2e lock, and every other that was held then."""
    pasts = []
    with contextlib.closing(Folder(create=False)) as folder:
        logged = {name.removesuffix(".log") for name in folder.names() if name.endswith(".log")}
        for name in (E2E, *sorted(logged - {E2E})):
            with reading(folder, name) as queue:
                past = _replay(queue)
            holds = [hold for hold in past.holds if hold.who.since < end and start <= (hold.until or end)]
            if holds or name == E2E:
                pasts.append(replace(past, holds=holds))
    return pasts


def _replay(queue: LockQueue) -> Past:
    living: dict[object, Hold] = {holder.label: Hold(holder.who, None) for holder in queue.look().holders}
    holds: dict[object, Hold] = {}
    unended: set[object] = set()
    first = None
    for when, record in log.read(queue):
        first = first or when
        with contextlib.suppress(KeyError, ValueError, TypeError, msgspec.ValidationError):
            event, key, who = record["event"], record["ticket"], msgspec.convert(record, Entry)
            if event == Transition.ACQUIRE:
                # A holder that died along with its files has no last line. A sole holder after it bounds it.
                while unended and record.get("capacity") == 1:
                    earlier = unended.pop()
                    holds[earlier] = replace(holds[earlier], until=who.since)
                holds[key] = Hold(who, None, died=True)
                unended.add(key)
            elif event in (Transition.RELEASE, Transition.TAKE_OVER):
                holds[key] = Hold(who, when, died=event == Transition.TAKE_OVER)
                unended.discard(key)
            elif event == Transition.OUTSIDE:
                holds[who.pid, round(who.since)] = Hold(who, when, outside=True)
    return Past(queue.name, sorted({**holds, **living}.values(), key=lambda hold: hold.who.since), first)
