"""Waits for a turn at a lock, runs a command, and gives the turn back."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType

from devspace.supervisor.config.schema import E2eSettings, LockSettings
from devspace.supervisor.queue import command, log
from devspace.supervisor.queue.folder import Folder
from devspace.supervisor.queue.hold import Hold
from devspace.supervisor.queue.lock_queue import E2E, HOLDS_VARIABLE, LockQueue, Standing, check_name
from devspace.supervisor.queue.log import Transition
from devspace.supervisor.queue.member import HEARTBEAT, Member
from devspace.supervisor.queue.outside import RunDetector, ancestors, detector_for
from devspace.supervisor.queue.relay import Relay
from devspace.supervisor.queue.tickets import Entry, Ticket, shown_command
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.folder import FOLDER_VARIABLE
from devspace.supervisor.system.text import duration

DEFAULT_TIMEOUT = 3600
REMINDER = 20
"""Seconds between lines to a waiter's terminal: some agents cancel a silent command."""
# The bell announces a release. Deaths and outside runs have nobody to ring it, so the first waiter keeps looking.
_FIRST_WAITER_PAUSE = 0.1
# Time for another process that is just joining or just starting to become one thing or the other.
_SETTLING = 0.3


@dataclass(frozen=True)
class TurnRequest:
    name: str
    argv: list[str]
    timeout: float
    """0 is no waiting at all."""
    lock: LockSettings
    e2e: E2eSettings


class _Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def take_turn(request: TurnRequest, tell: Callable[[str], None]) -> int:
    """Returns the command's exit status. It takes over this process's signals, and may replace the process."""
    check_name(request.name)
    if status := command.unrunnable(request.argv, tell):
        return status
    queue = LockQueue(Folder(create=True), request.name)
    queue.marks.refresh(create=True)
    if _is_nested(queue):
        command.become(request.argv, tell)
    detector = detector_for(queue, request.e2e) if request.name == E2E else None
    member = Member(queue, _this_process(request.argv), request.lock.capacity)
    hold = Hold(member, request.argv, request.lock.max_hold, detector.pid_file if detector else None, tell)
    try:
        try:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, _interrupt)
            _Wait(member, detector, request.timeout, tell).until_claimed()
            hold.take_signals()
        except _Interrupted as interrupt:
            member.log(Transition.LEAVE, why=signal.Signals(interrupt.number).name)
            return 128 + interrupt.number
        return hold.run()
    finally:
        hold.close()


def _interrupt(number: int, _frame: FrameType | None) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, command.PASSED_ON)
    raise _Interrupted(number)


def _this_process(argv: list[str]) -> Entry:
    cwd = ""
    with contextlib.suppress(FileNotFoundError):
        cwd = os.getcwd()  # noqa: PTH109
    task, worker = (os.environ.get(name, "") for name in ("DEVSPACE_TASK", FOLDER_VARIABLE))
    return Entry(os.getpid(), shown_command(argv), time.time(), cwd, task, worker)


def _is_nested(queue: LockQueue) -> bool:
    """Does this process run under a hold that still lasts? Task runners strip variables, so ancestry counts too."""
    standing = queue.look()
    if not standing.holders:
        return False
    tokens, above = os.environ.get(HOLDS_VARIABLE, "").split(), ancestors(os.getpid())
    return any(queue.token(holder.id) in tokens or standing.pids.get(holder.id) in above for holder in standing.holders)


class _Wait:
    def __init__(
        self, member: Member, detector: RunDetector | Relay | None, timeout: float, tell: Callable[[str], None]
    ) -> None:
        self._member = member
        self._name = member.queue.name
        self._detector = detector
        self._timeout = timeout
        self._tell = tell
        self._began = time.monotonic()
        self._told_at = -math.inf
        self._told_place = 0

    def until_claimed(self) -> None:
        member = self._member
        if not member.join():
            self._tell(f"{member.queue.folder.path / self._name}.log cannot be written, so this turn is not logged.")
        while True:
            member.beat()
            if member.dropped:
                self._tell(f"This process was frozen, lost its place for {self._name}, and is now last in the queue.")
                member.leave()
                member.join()
            standing = member.look()
            ahead, room = member.ahead(standing), member.has_room(standing.holders)
            next_up = room and not ahead
            self._note_outside(self._detector.runs(member.queue, standing) if next_up and self._detector else [])
            if next_up and not member.ticket.outside and self._claim(standing):
                if self._told_place:
                    self._tell(f"Got {self._name} after {duration(time.monotonic() - self._began)}.")
                return
            waited = time.monotonic() - self._began
            settling = room and not member.ticket.outside and waited < _SETTLING
            if not settling:
                self._report(standing, ahead, waited)
            # A waiter whose ticket was deleted may turn out to be behind this one, and rings no bell for that.
            pause = HEARTBEAT if any(waiter.arrival for waiter in ahead) else _FIRST_WAITER_PAUSE
            member.sleep(0.02 if settling else min(pause, self._timeout - waited))

    def _claim(self, standing: Standing) -> bool:
        if not self._member.claim(standing.holders):
            return False
        # A file that cannot be taken may be that of a script which is itself in the queue or holding.
        detector = self._detector
        if (
            detector
            and detector.pid_file
            and not detector.pid_file.take()
            and detector.runs(self._member.queue, standing)
        ):
            self._member.unclaim()
            return False
        return True

    def _note_outside(self, runs: list[Entry]) -> None:
        member = self._member
        for gone in member.ticket.outside:
            if all(run.pid != gone.pid for run in runs):
                log.write(member.queue, Transition.OUTSIDE, Ticket(member.ticket.id, gone))
        if member.ticket.outside != runs[:10]:
            member.ticket.outside = runs[:10]
            member.beat()

    def _report(self, standing: Standing, ahead: list[Ticket], waited: float) -> None:
        place, now = len(ahead) + 1, time.monotonic()
        if waited >= self._timeout:
            obstacle = self._obstacle(standing, ahead)
            self._note_outside([])
            if self._timeout:
                self._member.log(Transition.LEAVE, why="timed out")
                message = (
                    f"Gave up on {self._name} after {duration(waited)}, at place {place} in the queue: {obstacle}."
                )
                hint = "The command did not run. See `devspace queue`, or wait longer with --timeout SECONDS."
            else:
                self._member.log(Transition.REFUSE)
                message = f"The {self._name} lock is busy: {obstacle}."
                hint = "The command did not run. Leave out --no-wait to wait in the queue."
            raise DevspaceError(message, hint, Exit.LOCK_REFUSED)
        if now - self._told_at >= (REMINDER if place == self._told_place else 1):
            so_far = f" ({duration(waited)} so far)" if waited >= 1 else ""
            self._tell(
                f"Waiting for {self._name}, place {place} in the queue{so_far}: {self._obstacle(standing, ahead)}."
            )
            self._told_at, self._told_place = now, place

    def _obstacle(self, standing: Standing, ahead: list[Ticket]) -> str:
        parts = []
        if standing.holders:
            parts.append("held by " + ", ".join(describe(holder.who) for holder in standing.holders))
        if outside := ahead[0].outside if ahead else self._member.ticket.outside:
            parts.append("running outside the queue is " + ", ".join(map(describe, outside)))
        return "; ".join(parts) or (
            f"first in the queue is {describe(ahead[0].who)}" if ahead else "another process is just taking it"
        )


def describe(who: Entry) -> str:
    where = f"task {who.task}" if who.task else who.cwd
    facts = filter(None, (f"pid {who.pid}" if who.pid else "", where, f"for {duration(time.time() - who.since)}"))
    return f"`{who.command}` ({', '.join(facts)})"
