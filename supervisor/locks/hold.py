"""Runs the command while the lock is held.

Three processes carry a hold, and any one of them keeps others out:

- the wrapper, which the user started: the command's parent, which passes on signals and the exit status;
- the keeper, in a session of its own: it outlives a killed or frozen wrapper, and enforces the longest hold;
- the command, through a lock on its ticket. Its children do not inherit that, so a server left behind holds nothing.
"""

import contextlib
import fcntl
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import replace

import psutil

from devspace.supervisor.errors import DevspaceError, Exit
from devspace.supervisor.locks import command
from devspace.supervisor.locks.line import HOLDS_VARIABLE
from devspace.supervisor.locks.marks import Kind
from devspace.supervisor.locks.member import Member
from devspace.supervisor.locks.pid_file import PidFile
from devspace.supervisor.text import duration

_AWAITED = command.PASSED_ON | {signal.SIGCHLD}
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_KEEPER_PAUSE = 0.5
_WRAPPER_ANSWERS_WITHIN = 2
# Clear of the descriptors that shell scripts pick for themselves.
_TICKET_DESCRIPTOR = 117
_READY, _OVERTIME, _CLEANING_UP = b"r", b"o", b"c"


class Hold:
    def __init__(
        self,
        member: Member,
        argv: list[str],
        longest: float | None,
        pid_file: PidFile | None,
        tell: Callable[[str], None],
    ) -> None:
        self._member = member
        self._argv = argv
        self._longest = longest
        self._pid_file = pid_file
        self._tell = tell
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        self._received: set[int] = set()
        self._typed_interrupt = False

    @property
    def _token(self) -> str:
        return self._member.line.token(self._member.ticket.id)

    def take_signals(self) -> None:
        """From here on they are the command's."""
        signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        # Without a handler, macOS discards it even when it is awaited.
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> int:
        self._member.begin_hold()
        held_back, go = os.pipe()
        child = _fork(lambda: self._be_command(held_back, go))
        os.close(held_back)
        if self._pid_file:
            self._pid_file.hand_to(child)
        channel, keepers_end = socket.socketpair()
        keeper = _fork(lambda: self._keep(child, keepers_end, closing=(go, channel.fileno())))
        keepers_end.close()
        # The command starts only once the keeper has its mark. Were the wrapper killed sooner, it would never start.
        channel.recv(1)
        with contextlib.suppress(BrokenPipeError):
            os.write(go, b".")
        os.close(go)
        self._member.line.ring()

        code = self._await(child)
        channel.setblocking(False)
        overtime = False
        with contextlib.suppress(OSError):
            overtime = channel.recv(1) == _OVERTIME
        status = 128 - code if code < 0 else code
        if overtime:
            os.waitpid(keeper, 0)
            assert self._longest
            raise DevspaceError(
                f"The command was ended: it held {self._member.line.name} for the longest allowed, "
                f"{duration(self._longest)}.",
                "To allow more, use --max-hold SECONDS, or max_hold in the configuration.",
                Exit.LOCK_REFUSED,
            )
        if code < 0 or code - 128 in self._received:
            # It was cut short, so what it had started in the foreground is still the test, and not a server.
            with contextlib.suppress(OSError):
                channel.send(_CLEANING_UP)
            patience = 2 if signal.SIGINT in self._received else 0
            command.end(lambda: command.started_under(self._token, os.getpgrp()), patience)
        self._release(child, status=status)
        os.kill(keeper, signal.SIGKILL)
        os.waitpid(keeper, 0)
        if self._typed_interrupt and code == -signal.SIGINT:
            self._die_of_interrupt()
        return status

    def _release(self, child: int, **details: object) -> None:
        if self._pid_file:
            self._pid_file.give_back(child)
        self._member.release(**details)

    def _die_of_interrupt(self) -> None:
        """A shell leaves a loop on Ctrl-C only if its child died of it."""
        self._member.leave()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        signal.raise_signal(signal.SIGINT)

    def _await(self, child: int) -> int:
        while True:
            number, typed = _next_signal()
            if number != signal.SIGCHLD:
                self._received.add(number)
                self._typed_interrupt |= typed and number == signal.SIGINT
                # The terminal has sent it to the command too, and runners take a second Ctrl-C as "skip the clean-up".
                if not typed:
                    with contextlib.suppress(PermissionError):
                        os.kill(child, number)
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)

    def _be_command(self, held_back: int, go: int) -> None:
        os.close(go)
        line = self._member.line
        with contextlib.suppress(OSError):
            opened = line.folder.open(line.file(self._member.ticket.id, "ticket"), os.O_RDONLY)
            try:
                inherited = fcntl.fcntl(opened, fcntl.F_DUPFD, _TICKET_DESCRIPTOR)
            finally:
                os.close(opened)
            fcntl.lockf(inherited, fcntl.LOCK_SH | fcntl.LOCK_NB)
        os.environ[HOLDS_VARIABLE] = f"{os.environ.get(HOLDS_VARIABLE, '')} {self._token}".lstrip()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        if os.read(held_back, 1):
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
            command.become(self._argv, self._tell)

    def _keep(self, child: int, channel: socket.socket, closing: tuple[int, ...]) -> None:
        member = self._member
        for descriptor in closing:
            os.close(descriptor)
        os.setsid()
        member.line.marks.start_afresh()
        member.line.marks.add(Kind.HOLDING, member.ticket.id)
        watch = _Watch(child)
        with contextlib.suppress(OSError):
            channel.send(_READY)
        began, wrapper = time.monotonic(), [channel]
        while not watch.ends_within(_KEEPER_PAUSE, wrapper):
            if wrapper and select.select(wrapper, [], [], 0)[0] and not _peek(channel):
                wrapper = []
                member.ticket.who = replace(member.ticket.who, pid=child)
            if self._longest and time.monotonic() - began >= self._longest:
                with contextlib.suppress(OSError):
                    channel.send(_OVERTIME)
                command.end(lambda: [*watch.family(), *command.started_under(self._token)])
                # One that may not be signalled still has the machine.
                while not watch.ends_within(_KEEPER_PAUSE, []):
                    member.beat()
                self._release(child, why="it reached the longest hold")
                break
            member.beat()
            with contextlib.suppress(OSError):
                member.look()
        else:
            # A wrapper that is alive and awake releases the lock itself, and kills this process.
            if select.select([channel], [], [], _WRAPPER_ANSWERS_WITHIN)[0] and _peek(channel):
                with contextlib.suppress(OSError):
                    while channel.recv(1):
                        pass
            self._release(child, why="the command ended after its wrapper was killed or frozen")
        member.leave()


class _Watch:
    """Sees the end of a process that is not a child of this one."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._descriptor = None
        if sys.platform == "linux":
            with contextlib.suppress(OSError, AttributeError):
                self._descriptor = os.pidfd_open(pid)
        self._process = None if self._descriptor else psutil.Process(pid)

    def ends_within(self, seconds: float, unless_readable: list[socket.socket]) -> bool:
        if self._descriptor is not None:
            return self._descriptor in select.select([self._descriptor, *unless_readable], [], [], seconds)[0]
        assert self._process
        deadline = time.monotonic() + seconds
        while command.is_running(self._process):
            if time.monotonic() > deadline or select.select(unless_readable, [], [], 0.02)[0]:
                return False
        return True

    def family(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            if not self.ends_within(0, []):
                process = psutil.Process(self._pid)
                return [process, *process.children(recursive=True)]
        return []


def _fork(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
    finally:
        os._exit(1)


def _peek(channel: socket.socket) -> bytes:
    try:
        return channel.recv(1, socket.MSG_PEEK)
    except OSError:
        return b""


def _next_signal() -> tuple[int, bool]:
    """The signal, and whether it came from the keyboard."""
    if sys.platform == "linux":
        info = signal.sigwaitinfo(_AWAITED)
        return info.si_signo, info.si_signo in _FROM_KEYBOARD and info.si_code > 0
    number = signal.sigwait(_AWAITED)
    with contextlib.suppress(OSError), open("/dev/tty", "rb") as terminal:  # noqa: PTH123
        return number, number in _FROM_KEYBOARD and os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return number, False
