"""A hold's second process. It outlives a killed or frozen wrapper, and enforces the longest hold."""

import contextlib
import os
import select
import socket
import sys
import time
from dataclasses import replace

import psutil

from devspace.supervisor.queue import command, tickets
from devspace.supervisor.queue.log import Transition
from devspace.supervisor.queue.marks import Kind
from devspace.supervisor.queue.member import Member
from devspace.supervisor.queue.pid_file import PidFile
from devspace.supervisor.queue.relay import Relay
from devspace.supervisor.queue.tickets import Ticket
from devspace.supervisor.system.processes import REFUSALS, end, is_running

# The wrapper sends its ticket when the turn comes. After that, each message is one of these.
READY, OVERTIME, CLEANING_UP = b"r", b"o", b"c"
_PAUSE = 0.5
_COMMAND_STARTS_WITHIN = 0.02
_WRAPPER_ANSWERS_WITHIN = 2


def keep(
    member: Member, child: int, channel: socket.socket, longest: float | None, pid_file: PidFile | Relay | None
) -> None:
    os.setsid()
    watch = _Watch(child)
    with channel.makefile("rb") as stream:
        label, _, data = stream.readline(tickets.MAX_BYTES).partition(b" ")
    if not data or not (ticket := Ticket.decode(int(label), data)):
        return
    member.ticket = ticket
    member.follow_folder()
    member.queue.marks.add(Kind.HOLDING, ticket.id)
    send(channel, READY)
    why = _watch_over(member, watch, channel, longest)
    if pid_file:
        pid_file.give_back(child)
    member.release(why=why)
    member.leave()


def _watch_over(member: Member, watch: "_Watch", channel: socket.socket, longest: float | None) -> str:
    """Returns when it falls to the watchdog to release the lock, with the reason."""
    began, wrapper = time.monotonic(), [channel.fileno()]
    # The next waiter is first in the queue now. It is told a little late, to leave the processor to the command.
    watch.ends_within(_COMMAND_STARTS_WITHIN, [])
    member.queue.ring()
    while True:
        ended = watch.ends_within(_PAUSE, wrapper)
        if wrapper and select.select(wrapper, [], [], 0)[0] and not receive(channel, socket.MSG_PEEK):
            wrapper = []
            member.log(Transition.TAKE_OVER, why="its wrapper was killed", by=os.getpid())
            member.ticket.who = replace(member.ticket.who, pid=watch.pid)
        if ended:
            break
        if longest and time.monotonic() - began >= longest:
            send(channel, OVERTIME)
            end(lambda: [*watch.family(), *command.started_under(member.token)])
            # A command that may not be signalled still has the machine.
            while not watch.ends_within(_PAUSE, []):
                member.beat()
            return "it reached the longest hold"
        member.beat()
        with contextlib.suppress(OSError):
            member.look()
    # A wrapper that is alive and awake releases the lock itself, and kills this process.
    if select.select([channel], [], [], _WRAPPER_ANSWERS_WITHIN)[0]:
        while receive(channel):
            pass
    return "the command ended after its wrapper was killed or frozen"


def send(channel: socket.socket, message: bytes) -> None:
    # Not channel.send: Codex's sandbox refuses that system call, even on a socket pair.
    with contextlib.suppress(ConnectionError):
        os.write(channel.fileno(), message)


def receive(channel: socket.socket, flags: int = 0) -> bytes:
    """Empty if the other end is gone."""
    try:
        return channel.recv(1, flags)
    except OSError:
        return b""


class _Watch:
    """Sees the end of a process that is not a child of this one."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._descriptor = None
        if sys.platform == "linux":
            with contextlib.suppress(OSError, AttributeError):
                self._descriptor = os.pidfd_open(pid)
        self._process = psutil.Process(pid) if self._descriptor is None else None

    def ends_within(self, seconds: float, unless_readable: list[int]) -> bool:
        if self._descriptor is not None:
            return self._descriptor in select.select([self._descriptor, *unless_readable], [], [], seconds)[0]
        assert self._process
        deadline = time.monotonic() + seconds
        while is_running(self._process):
            if time.monotonic() > deadline or select.select(unless_readable, [], [], 0.02)[0]:
                return False
        return True

    def family(self) -> list[psutil.Process]:
        found = []
        with contextlib.suppress(*REFUSALS):
            if not self.ends_within(0, []):
                found.append(psutil.Process(self.pid))
                found += found[0].children(recursive=True)
        return found
