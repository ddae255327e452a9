"""Changes a file that a person may be saving at the same moment.

The change is written in place, never by replacing the file. An editor that saves by renaming then simply wins, and
the change is made again later. One that writes in place is held off, on Linux, by a kernel lease for the instant
between comparing the file and writing to it. Elsewhere only that comparison guards it.
"""

import codecs
import contextlib
import fcntl
import os
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import TextFile

_LEASE_TRIES = 25


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    text: str


def apply_edits(path: Path, seen: TextFile, edits: Sequence[Edit]) -> bool:
    """Edits are in order, and count characters of `seen.text`. False, with nothing written, if the file has changed."""
    data, changed = _splice(seen, edits)
    try:
        with path.open("r+b", buffering=0) as file, contextlib.ExitStack() as lease:
            _hold_off_others(file.fileno(), lease)
            if file.readall() != seen.data:
                return False
            _overwrite(file.fileno(), seen.data, data, changed)
            return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
    except OSError as error:
        hint = "devspace keeps ids and ticks in it. Make it writable."
        raise DevspaceError(f"{path} cannot be written: {error.strerror}.", hint) from None


def _splice(seen: TextFile, edits: Sequence[Edit]) -> tuple[bytes, slice]:
    """The new contents, and the part of them that holds the edits. Other bytes are copied, not encoded again."""
    codec = seen.encoding
    if codec == "utf_16":
        codec = "utf_16_be" if seen.data.startswith(codecs.BOM_UTF16_BE) else "utf_16_le"

    def size(text: str) -> int:
        return len(text.encode(codec))

    byte = len(seen.data) - size(seen.text)
    pieces, character = [seen.data[:byte]], 0
    for edit in edits:
        kept = size(seen.text[character : edit.start])
        pieces += [seen.data[byte : byte + kept], edit.text.encode(codec)]
        byte += kept + size(seen.text[edit.start : edit.end])
        character = edit.end
    return b"".join([*pieces, seen.data[byte:]]), slice(len(pieces[0]) + len(pieces[1]), sum(map(len, pieces)))


def _overwrite(descriptor: int, old: bytes, new: bytes, changed: slice) -> None:
    if len(new) == len(old):
        os.pwrite(descriptor, new[changed], changed.start)
        return
    # Grow the file first, so that a full disk is met before any of the person's text is overwritten.
    try:
        written = len(old)
        while written < len(new):
            written += os.pwrite(descriptor, new[written:], written)
    except OSError:
        os.ftruncate(descriptor, len(old))
        raise
    os.pwrite(descriptor, new[changed.start : len(old)], changed.start)
    if len(new) < len(old):
        os.ftruncate(descriptor, len(new))


def _hold_off_others(descriptor: int, until: contextlib.ExitStack) -> None:
    if sys.platform != "linux":
        return
    # The kernel signals the holder when someone waits. The default, SIGIO, would end this process.
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
    for _ in range(_LEASE_TRIES):
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except BlockingIOError:
            time.sleep(0.002)  # It is open elsewhere: a save under way, or a pager that may stay for hours.
        except OSError:
            return  # The file is someone else's, or its file system has no leases.
        else:
            until.callback(fcntl.fcntl, descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            return
