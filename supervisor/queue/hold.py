"""Runs the command while the lock is held.

Three processes carry a hold, and any one of them keeps others out:

- the wrapper, which the user started: the command's parent, which passes on signals and the exit status;
- the watchdog, in a session of its own;
- the command, through a lock on its ticket. Its children do not inherit that, so a server left behind holds nothing.

The other two are forked before the wait, as forking is the slowest part of a hand-over.
"""

import contextlib
import fcntl
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path

from devspace.supervisor.queue import command
from devspace.supervisor.queue.lock_queue import HOLDS_VARIABLE
from devspace.supervisor.queue.member import Member
from devspace.supervisor.queue.pid_file import PidFile
from devspace.supervisor.queue.relay import Relay
from devspace.supervisor.queue.watchdog import CLEANING_UP, OVERTIME, keep, receive, send
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.processes import end

_AWAITED = command.PASSED_ON | {signal.SIGCHLD}
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_CLEAN_UP_AFTER_CTRL_C = 5
# Ending three processes is work, which can wait until the next holder is under way.
_NEXT_STARTS_WITHIN = 0.01
# Clear of the descriptors that shell scripts pick for themselves.
_TICKET_DESCRIPTOR = 117


class Hold:
    def __init__(
        self,
        member: Member,
        argv: list[str],
        longest: float | None,
        pid_file: PidFile | Relay | None,
        tell: Callable[[str], None],
    ) -> None:
        self._member = member
        self._longest = longest
        self._pid_file = pid_file
        self._received: set[int] = set()
        self._typed_interrupt = False
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        # Without a handler, macOS discards it even when it is awaited.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._child, self._to_child = _fork(lambda channel: _be_command(member, channel, argv, mask, tell))
        self._watchdog, self._to_watchdog = _fork(self._be_watchdog)
        self._unreaped = {self._child, self._watchdog}
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _be_watchdog(self, channel: socket.socket) -> None:
        self._to_child.close()
        keep(self._member, self._child, channel, self._longest, self._pid_file)

    def take_signals(self) -> None:
        """From here on they are the command's."""
        signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)

    def run(self) -> int:
        member = self._member
        member.begin_hold()
        if self._pid_file:
            self._pid_file.hand_to(self._child)
        send(self._to_watchdog, b"%d %b\n" % (member.ticket.id, member.ticket.encode()))
        # The command starts only once the watchdog has its mark. Were the wrapper killed sooner, it would never start.
        receive(self._to_watchdog)
        send(self._to_child, b"%d" % member.ticket.id)

        code = self._await_command()
        if receive(self._to_watchdog, socket.MSG_DONTWAIT) == OVERTIME:
            receive(self._to_watchdog)
            raise DevspaceError(
                f"The command was ended: it held {member.queue.name} for {self._longest:g} s, the longest allowed.",
                "To allow more, use --max-hold SECONDS, or max_hold in the configuration.",
                Exit.LOCK_REFUSED,
            )
        if code < 0 or code - 128 in self._received:
            # It was cut short, so what remains in its process group is still the test, and not a server.
            send(self._to_watchdog, CLEANING_UP)
            patience = _CLEAN_UP_AFTER_CTRL_C if self._typed_interrupt else 0
            end(lambda: command.started_under(member.token, os.getpgrp()), patience=patience)
        status = 128 - code if code < 0 else code
        if self._pid_file:
            self._pid_file.give_back(self._child)
        member.release(status=status)
        time.sleep(_NEXT_STARTS_WITHIN)
        if self._typed_interrupt and code == -signal.SIGINT:
            # A shell leaves a loop on Ctrl-C only if its child died of it.
            self.close()
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
            signal.raise_signal(signal.SIGINT)
        return status

    def close(self) -> None:
        self.take_signals()
        while self._unreaped:
            pid = self._unreaped.pop()
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        self._member.leave()

    def _await_command(self) -> int:
        while True:
            ended, status = os.waitpid(self._child, os.WNOHANG)
            if ended:
                self._unreaped.remove(ended)
                return os.waitstatus_to_exitcode(status)
            number, typed = _next_signal()
            if number != signal.SIGCHLD:
                self._received.add(number)
                self._typed_interrupt |= typed and number == signal.SIGINT
                # The terminal has sent it to the command too, and runners take a second Ctrl-C as "skip the clean-up".
                if not typed:
                    with contextlib.suppress(PermissionError):
                        os.kill(self._child, number)


def _fork(work: Callable[[socket.socket], None]) -> tuple[int, socket.socket]:
    ours, theirs = socket.socketpair()
    if pid := os.fork():
        theirs.close()
        return pid, ours
    try:
        ours.close()
        work(theirs)
    finally:
        os._exit(1)


def _be_command(
    member: Member, channel: socket.socket, argv: list[str], mask: set[int], tell: Callable[[str], None]
) -> None:
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not (number := channel.recv(20)):
        return
    queue, ticket = member.queue, int(number)
    with contextlib.suppress(OSError, DevspaceError):
        queue.folder.refresh()
        opened = queue.folder.open(queue.file(ticket, "ticket"), os.O_RDONLY)
        try:
            inherited = fcntl.fcntl(opened, fcntl.F_DUPFD, _TICKET_DESCRIPTOR)
        finally:
            os.close(opened)
        fcntl.lockf(inherited, fcntl.LOCK_SH | fcntl.LOCK_NB)
    os.environ[HOLDS_VARIABLE] = f"{os.environ.get(HOLDS_VARIABLE, '')} {queue.token(ticket)}".lstrip()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    command.become(argv, tell)


def _next_signal() -> tuple[int, bool]:
    """The signal, and whether it came from the keyboard."""
    if sys.platform == "linux":
        info = signal.sigwaitinfo(_AWAITED)
        return info.si_signo, info.si_signo in _FROM_KEYBOARD and info.si_code > 0
    number = signal.sigwait(_AWAITED)
    with contextlib.suppress(OSError), Path("/dev/tty").open("rb") as terminal:
        return number, number in _FROM_KEYBOARD and os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return number, False
