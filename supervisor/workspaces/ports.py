"""Gives each worker TCP ports of its own, across all of the user's repositories."""

import contextlib
import random
import socket
from itertools import chain
from pathlib import Path

from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.repo import data_home, private_dir

RANGE_SIZE = 10
# Below the ports that Linux and macOS hand to outgoing connections.
_FIRST_PORTS = range(20000, 32000, RANGE_SIZE)


def free_range(holder: Path | None = None) -> int:
    """The first port of a range that nothing uses. It stays reserved while the `holder` folder exists."""
    start = random.randrange(len(_FIRST_PORTS))
    for first in chain(_FIRST_PORTS[start:], _FIRST_PORTS[:start]):
        mark = _mark(first)
        if mark.exists() or not all(_is_free(first + n) for n in range(RANGE_SIZE)):
            continue
        if holder is None:
            return first
        if mark.is_symlink():
            mark.unlink(missing_ok=True)
        with contextlib.suppress(FileExistsError):
            mark.symlink_to(holder)
            return first
    raise DevspaceError("No range of ports is free.", "Run: devspace clean", Exit.FAILED)


def range_of(holder: Path) -> int:
    """The range that is reserved for a folder, reserving one if there is none."""
    for mark in _mark(0).parent.iterdir():
        with contextlib.suppress(OSError):
            if mark.readlink() == holder:
                return int(mark.name)
    return free_range(holder)


def release_range(first: int) -> None:
    _mark(first).unlink(missing_ok=True)


def _mark(first: int) -> Path:
    return private_dir(data_home() / "ports") / str(first)


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True
