"""This process's own ticket, from joining to leaving."""

import contextlib
import os
import select
import time
from dataclasses import replace

from devspace.supervisor.queue import log
from devspace.supervisor.queue.lock_queue import FROZEN_AFTER, LockQueue, Standing, is_frozen
from devspace.supervisor.queue.log import Transition
from devspace.supervisor.queue.marks import ID_BITS, Kind
from devspace.supervisor.queue.tickets import Entry, Ticket
from devspace.supervisor.system.errors import DevspaceError

HEARTBEAT = 1.0
"""The longest that a member sleeps."""


class Member:
    def __init__(self, queue: LockQueue, who: Entry, capacity: int) -> None:
        self.queue = queue
        self.ticket = Ticket(0, who, capacity=capacity)
        self._bell: int | None = None
        self._last_look = time.monotonic()
        self._judge_from = 0.0
        self._nameless_since: dict[int, float] = {}

    @property
    def token(self) -> str:
        return self.queue.token(self.ticket.id)

    def log(self, event: Transition, **details: object) -> bool:
        return log.write(self.queue, event, self.ticket, **details)

    def join(self) -> bool:
        """Go to the back of the queue. False if that could not be logged."""
        self.ticket = replace(self.ticket, id=int.from_bytes(os.urandom(ID_BITS // 8)), outside=[])
        self.follow_folder()
        # The mark comes before the time is read, and until the ticket is written everyone takes it to be ahead
        # of them. So nobody can turn up later with an earlier arrival.
        self.queue.marks.add(Kind.JOINED, self.ticket.id)
        self.ticket.arrival = time.monotonic_ns()
        try:
            self._publish()
        except FileNotFoundError:
            pass
        except OSError as error:
            raise self.queue.folder.unusable(error) from None
        logged = self.log(Transition.JOIN, arrival=self.ticket.arrival)
        self.queue.ring()
        return logged

    @property
    def _bell_file(self) -> str:
        return self.queue.file(self.ticket.id, f"bell-{self.ticket.arrival:020}")

    def beat(self) -> None:
        """Renew the heartbeat, and put back whatever has been deleted."""
        self.follow_folder()
        with contextlib.suppress(OSError):
            self._publish()

    def follow_folder(self) -> None:
        # The marks keep others out, so a full disk or a spoiled folder is no reason to stop a test.
        with contextlib.suppress(OSError, DevspaceError):
            self.queue.folder.refresh()
        with contextlib.suppress(OSError):
            self.queue.marks.refresh(create=True)

    def _publish(self) -> None:
        folder = self.queue.folder
        if not self.ticket.holding and not folder.find(self._bell_file):
            self._close_bell()
            self._bell = folder.create_pipe(self._bell_file)
        self.ticket.heartbeat = time.monotonic()
        data = self.ticket.encode()
        descriptor = folder.open_or_create(self.queue.file(self.ticket.id, "ticket"), os.O_WRONLY)
        try:
            # In place and never shorter: the command holds a lock on this very file.
            os.write(descriptor, data.ljust(os.fstat(descriptor).st_size))
        finally:
            os.close(descriptor)

    def _close_bell(self) -> None:
        if self._bell is not None:
            os.close(self._bell)
            self._bell = None

    def sleep(self, seconds: float) -> None:
        """Until the bell rings."""
        if select.select([] if self._bell is None else [self._bell], [], [], max(0, seconds))[0]:
            assert self._bell is not None
            with contextlib.suppress(BlockingIOError):
                os.read(self._bell, 65_536)

    def look(self) -> Standing:
        """The others, once the dead and the frozen among them have been cleared away."""
        standing = self.queue.look(self.ticket.id)
        for ticket, kinds in standing.dead.items():
            self._bury(ticket, kinds)
        now = time.monotonic()
        if now - self._last_look > 3 * HEARTBEAT:
            # This process stood still, and perhaps the whole machine did. The others get time to show life.
            self._judge_from = now + 3 * HEARTBEAT
            self._nameless_since.clear()
        self._last_look = now
        nameless = (waiter.id for waiter in standing.waiting if not waiter.arrival)
        self._nameless_since = {ticket: self._nameless_since.get(ticket, now) for ticket in nameless}
        for waiter in list(standing.waiting):
            frozen = is_frozen(waiter, now) or now - self._nameless_since.get(waiter.id, now) > FROZEN_AFTER
            if frozen and now >= self._judge_from:
                if self.queue.flag(waiter.id, "dropped"):
                    log.write(self.queue, Transition.EVICT, waiter, why="its heartbeat stopped")
                    self.queue.ring()
                if self.queue.flagged(waiter.id, "dropped"):
                    standing.waiting.remove(waiter)
        return standing

    def _bury(self, ticket: int, kinds: list[str]) -> None:
        found = self.queue.read(ticket)
        # Of all who notice, the one that removes the ticket reports it.
        removed = self.queue.folder.remove(self.queue.file(ticket, "ticket"))
        if found and removed and {"dropped", "released"}.isdisjoint(kinds):
            event = Transition.TAKE_OVER if found.holding else Transition.EVICT
            log.write(self.queue, event, found, why="it died", by=self.ticket.who.pid)
        if not self.queue.flagged(ticket, "ticket"):
            for kind in kinds:
                self.queue.folder.remove(self.queue.file(ticket, kind))

    def ahead(self, standing: Standing) -> list[Ticket]:
        mine = (self.ticket.arrival, self.ticket.id)
        return [waiter for waiter in standing.waiting if (waiter.arrival, waiter.id) < mine]

    def has_room(self, holders: list[Ticket]) -> bool:
        """Where repositories disagree about a capacity, the smallest among those concerned counts."""
        return len(holders) < min(ticket.capacity for ticket in (self.ticket, *holders))

    @property
    def dropped(self) -> bool:
        return self.queue.flagged(self.ticket.id, "dropped")

    def claim(self, holders: list[Ticket]) -> bool:
        """Become a holder, if the only others are still `holders`."""
        # Mark, then look: of two that claim at once, at least one sees the other.
        self.queue.marks.add(Kind.HOLDING, self.ticket.id)
        rivals = self.queue.marks.others(Kind.HOLDING).keys() - {holder.id for holder in holders}
        if not self.dropped and all(self.queue.flagged(rival, "released") for rival in rivals):
            return True
        self.unclaim()
        return False

    def unclaim(self) -> None:
        self.queue.marks.remove(Kind.HOLDING, self.ticket.id)

    def begin_hold(self) -> None:
        waited = round(time.time() - self.ticket.who.since, 3)
        self.ticket = replace(self.ticket, who=replace(self.ticket.who, since=time.time()), holding=True, outside=[])
        self.log(Transition.ACQUIRE, capacity=self.ticket.capacity, waited=waited)
        self._close_bell()
        with contextlib.suppress(OSError):
            self._publish()

    def release(self, **details: object) -> None:
        """Let the next one in. Whichever of a hold's processes sees its end first does this."""
        self.follow_folder()
        if not self.queue.flagged(self.ticket.id, "released"):
            self.log(Transition.RELEASE, **details)
            self.queue.flag(self.ticket.id, "released")
            self.queue.ring()

    def leave(self) -> None:
        """Take the ticket away. Only its own: every name and mark here carries its number."""
        queue, ticket = self.queue, self.ticket.id
        self._close_bell()
        queue.folder.remove(self._bell_file)
        queue.folder.remove(queue.file(ticket, "ticket"))
        for kind in Kind:
            queue.marks.remove(kind, ticket)
        if not any(ticket in queue.marks.others(kind) for kind in Kind):
            queue.folder.remove(queue.file(ticket, "released"))
        queue.folder.remove(queue.file(ticket, "dropped"))
        queue.ring()
