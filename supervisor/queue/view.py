"""The queues as they stand, for showing. Cheap enough to poll: it writes nothing and scans no processes."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

from devspace.supervisor.queue.folder import Folder
from devspace.supervisor.queue.line import E2E, Line, is_frozen, names_in_use
from devspace.supervisor.queue.tickets import Entry


@dataclass(frozen=True)
class QueueView:
    name: str
    capacity: int
    holders: list[Entry]
    waiting: list[Entry]
    outside: list[Entry]
    """The runs that the first in line is waiting for."""


def read_queues() -> list[QueueView]:
    """The e2e queue, then every other that somebody is in. Raises DevspaceError for an unsafe lock folder."""
    with contextlib.closing(Folder(create=False)) as folder:
        views = [_view(folder, name) for name in (E2E, *sorted(names_in_use(folder) - {E2E}))]
    return [view for view in views if view.name == E2E or view.holders or view.waiting]


@contextlib.contextmanager
def reading(folder: Folder, name: str) -> Iterator[Line]:
    """For a process that is not in this queue itself."""
    line = Line(folder, name)
    with contextlib.closing(line.marks):
        line.marks.refresh(create=False)
        yield line


def _view(folder: Folder, name: str) -> QueueView:
    with reading(folder, name) as line:
        standing = line.look()
    waiting = [ticket for ticket in standing.waiting if ticket.arrival and not is_frozen(ticket, time.monotonic())]
    return QueueView(
        name,
        min((ticket.capacity for ticket in standing.holders or waiting[:1]), default=1),
        [ticket.who for ticket in standing.holders],
        [ticket.who for ticket in waiting],
        waiting[0].outside if waiting else [],
    )
