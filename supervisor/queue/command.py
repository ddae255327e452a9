"""The user's command as a process: starting it as a shell would, and finding what remains of it."""

import contextlib
import errno
import os
import shutil
import signal
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import psutil

from devspace.supervisor.queue.lock_queue import HOLDS_VARIABLE
from devspace.supervisor.system.processes import environment_of, visible_pids

PASSED_ON = frozenset({signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2})
_CANNOT_RUN, _NOT_FOUND = 126, 127


def unrunnable(argv: list[str], tell: Callable[[str], None]) -> int:
    """A shell's status for a command that cannot start, or 0. Better said now than after an hour in line."""
    if shutil.which(argv[0]):
        return 0
    if "/" in argv[0] and Path(argv[0]).exists():
        tell(f"{argv[0]} is not an executable file.")
        return _CANNOT_RUN
    hint = " For a shell line, use: -- sh -c 'LINE'" if " " in argv[0] or "=" in argv[0] else ""
    tell(f"{argv[0]}: command not found.{hint}")
    return _NOT_FOUND


def become(argv: list[str], tell: Callable[[str], None]) -> NoReturn:
    # Python ignores these two, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        if error.errno == errno.ENOEXEC:
            os.execv("/bin/sh", ["sh", shutil.which(argv[0]) or argv[0], *argv[1:]])
        tell(f"{argv[0]} cannot be run: {error.strerror}.")
        os._exit(_NOT_FOUND if error.errno == errno.ENOENT else _CANNOT_RUN)


def started_under(token: str, group: int | None = None) -> list[psutil.Process]:
    """The processes of a hold, or only those of them that are in a process group."""
    found = []
    for pid in visible_pids():
        with contextlib.suppress(psutil.Error, OSError):
            if group is None or os.getpgid(pid) == group:
                process = psutil.Process(pid)
                if token in environment_of(process).get(HOLDS_VARIABLE, "").split():
                    found.append(process)
    return found
