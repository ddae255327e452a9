"""One queue, as anybody can read it: the kernel's marks, explained by the files in the lock folder.

NAME.TICKET.ticket       who it is, when it arrived, and its heartbeat
NAME.TICKET.bell-ARRIVAL a pipe that wakes a waiter
NAME.TICKET.dropped      the waiter froze and has lost its place
NAME.TICKET.released     the hold is over, though its processes may linger

A missing file never lets anyone in: a mark without a ticket counts as a sole holder, or as first in the queue.
"""

import contextlib
import os
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

from devspace.supervisor.queue import tickets
from devspace.supervisor.queue.folder import Folder
from devspace.supervisor.queue.marks import Kind, Marks, first_lock
from devspace.supervisor.queue.tickets import Entry, Ticket
from devspace.supervisor.system.errors import DevspaceError

E2E = "e2e"
HOLDS_VARIABLE = "DEVSPACE_HOLDS"
"""The tickets under which a command runs. It proves nothing once they have stopped holding."""
FROZEN_AFTER = 10.0
"""Seconds without a heartbeat after which a waiter is dropped."""

_NAME = re.compile(r"\w[\w.:@+-]{0,49}")
_FILE = re.compile(r"(.+)\.([0-9a-f]{8})\.(ticket|dropped|released|bell-\d{20})")


@dataclass
class Standing:
    """Everyone in a queue but this process."""

    holders: list[Ticket] = field(default_factory=list)
    waiting: list[Ticket] = field(default_factory=list)
    """In order of arrival."""
    dropped: set[int] = field(default_factory=set)
    dead: dict[int, list[str]] = field(default_factory=dict)
    """The files that each has left behind."""
    pids: dict[int, int] = field(default_factory=dict)
    """Each ticket's `devspace` process, if it lives and can be seen from here."""


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        hint = "Use up to 50 letters, digits and . _ - : @ +, starting with a letter or digit."
        raise DevspaceError(f"{name[:60]!r} cannot be the name of a lock.", hint)


def names_in_use(folder: Folder) -> set[str]:
    return {found[1] for found in map(_FILE.fullmatch, folder.names()) if found and _NAME.fullmatch(found[1])}


def is_frozen(waiter: Ticket, now: float) -> bool:
    return bool(waiter.arrival) and now - waiter.heartbeat > FROZEN_AFTER


class LockQueue:
    def __init__(self, folder: Folder, name: str) -> None:
        self.folder = folder
        self.name = name
        self.marks = Marks(folder, name)

    def file(self, ticket: int, kind: str) -> str:
        return f"{self.name}.{ticket:08x}.{kind}"

    def token(self, ticket: int) -> str:
        """A hold's word in HOLDS_VARIABLE."""
        return f"{self.name}/{ticket:08x}"

    def _files(self) -> dict[int, list[str]]:
        kinds = defaultdict(list)
        for found in map(_FILE.fullmatch, self.folder.names()):
            if found and found[1] == self.name:
                kinds[int(found[2], 16)].append(found[3])
        return kinds

    def read(self, ticket: int) -> Ticket | None:
        return Ticket.decode(ticket, self.folder.read(self.file(ticket, "ticket"), tickets.MAX_BYTES))

    def look(self, mine: int | None = None) -> Standing:
        # Files first. A mark is set before its files are made, so files without one are those of the dead.
        files = self._files()
        joined = self.marks.others(Kind.JOINED)
        holding = self.marks.others(Kind.HOLDING)
        standing = Standing(pids={ticket: pid for ticket, pid in joined.items() if pid})
        for ticket in {*files, *joined, *holding} - {mine}:
            assert ticket is not None
            kinds = files.get(ticket, [])
            marked = ticket in joined or ticket in holding
            if not marked and ("released" in kinds or not self._command_runs(ticket)):
                standing.dead[ticket] = kinds
            elif "released" in kinds:
                continue
            elif ticket in holding or not marked:
                standing.holders.append(self._describe(ticket, joined.get(ticket, 0), holding.get(ticket, 0)))
            elif "dropped" in kinds:
                standing.dropped.add(ticket)
            else:
                standing.waiting.append(self._describe(ticket, joined[ticket]))
        for group in (standing.holders, standing.waiting):
            group.sort(key=lambda ticket: (ticket.arrival, ticket.id))
        return standing

    def _describe(self, ticket: int, pid: int, any_pid: int = 0) -> Ticket:
        found = self.read(ticket) or Ticket(ticket, Entry(any_pid, "(unknown command)", time.time()))
        # The pid that it wrote down may be one of its sandbox's.
        if pid and pid != found.who.pid:
            found.who = replace(found.who, pid=pid)
        return found

    def _command_runs(self, ticket: int) -> bool:
        """The command itself locks its ticket, in case every devspace process around it is killed."""
        try:
            descriptor = self.folder.open(self.file(ticket, "ticket"), os.O_RDONLY)
        except OSError:
            return False
        try:
            return first_lock(descriptor) is not None
        finally:
            os.close(descriptor)

    def ring(self) -> None:
        """Wake the first living waiter."""
        files = self._files()
        bells = [(kind, ticket) for ticket, kinds in files.items() for kind in kinds if kind.startswith("bell")]
        for kind, ticket in sorted(bells):
            if "dropped" in files[ticket]:
                continue
            try:
                descriptor = self.folder.open(self.file(ticket, kind), os.O_WRONLY, pipe=True)
            except OSError:
                continue
            with contextlib.suppress(OSError):
                os.write(descriptor, b".")
            os.close(descriptor)
            return

    def flag(self, ticket: int, kind: str) -> bool:
        """True for the one caller that sets it."""
        try:
            os.close(self.folder.create(self.file(ticket, kind), os.O_WRONLY))
        except OSError:
            return False
        return True

    def flagged(self, ticket: int, kind: str) -> bool:
        return self.folder.find(self.file(ticket, kind)) is not None
