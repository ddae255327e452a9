"""Who waits and who holds, as the kernel knows it.

A mark is a one-byte POSIX read lock, whose offset spells the queue and the ticket. The kernel drops it when its
process dies, shows it across pid and network namespaces, and never makes anyone wait for it. Each is set in three
places: on a file in the lock folder, which containers can share, and on the folder's parent and on `/`, which
outlast the folder's deletion.

A process loses its marks on a file when it closes any descriptor of that file, so it keeps one `Marks` a queue.
"""

import contextlib
import fcntl
import hashlib
import os
import struct
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

from devspace.supervisor.queue.folder import Folder

ID_BITS = 32


class Kind(StrEnum):
    JOINED = "joined"
    HOLDING = "holding"


class Marks:
    def __init__(self, folder: Folder, name: str) -> None:
        self._folder = folder
        self._name = name
        self._file: int | None = None
        self._mine: set[tuple[Kind, int]] = set()
        self._above: list[tuple[int, dict[Kind, int]]] = []
        for directory in {folder.path.parent, Path("/")}:
            with contextlib.suppress(OSError):
                below = str(folder.path.relative_to(directory))
                # Each user has a default folder, yet they have one machine between them.
                labels = {Kind.JOINED: below, Kind.HOLDING: "/default" if folder.is_default else below}
                bases = {kind: _base(kind, label, name) for kind, label in labels.items()}
                self._above.append((os.open(directory, os.O_RDONLY | os.O_DIRECTORY), bases))
        self._file_bases = {kind: _base(kind, "", name) for kind in Kind}

    def refresh(self, create: bool) -> None:
        """Follow the lock file to the one that is there now, and set this process's marks on it."""
        name = f"{self._name}.lock"
        found = self._folder.find(name)
        if self._file is None or not found or not os.path.samestat(found, os.fstat(self._file)):
            if self._file is not None:
                os.close(self._file)
                self._file = None
            # Without the file, or with something planted in its place, the other two places still serve.
            with contextlib.suppress(OSError):
                self._file = (self._folder.open_or_create if create else self._folder.open)(name, os.O_RDONLY)
        for kind, ticket in list(self._mine):
            self.add(kind, ticket)

    def _places(self, kind: Kind) -> Iterator[tuple[int, int]]:
        for descriptor, bases in self._above:
            yield descriptor, bases[kind]
        if self._file is not None:
            yield self._file, self._file_bases[kind]

    def add(self, kind: Kind, ticket: int) -> None:
        self._mine.add((kind, ticket))
        for descriptor, base in self._places(kind):
            fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, base + ticket)

    def remove(self, kind: Kind, ticket: int) -> None:
        self._mine.discard((kind, ticket))
        for descriptor, base in self._places(kind):
            fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, base + ticket)

    def others(self, kind: Kind) -> dict[int, int]:
        """Other processes' marks, as ticket: pid. The pid is 0 for a process that cannot be seen from here."""
        found = {}
        for descriptor, base in self._places(kind):
            spans = [(base, base + (1 << ID_BITS))]
            while spans:
                low, high = spans.pop()
                if low < high and (lock := first_lock(descriptor, low, high - low)):
                    start, length, pid = lock
                    start = max(start, low)
                    found[start - base] = max(pid, 0)
                    # A wider lock is some other program's. It may hide marks, so it counts as one.
                    if length == 1:
                        spans += [(low, start), (start + 1, high)]
        return found

    def close(self) -> None:
        for descriptor, _ in self._places(Kind.JOINED):
            os.close(descriptor)


def _base(kind: Kind, folder: str, name: str) -> int:
    digest = hashlib.sha256(os.fsencode(f"{kind}\0{folder}\0{name}")).digest()
    return int.from_bytes(digest[:4]) >> 2 << ID_BITS


def first_lock(descriptor: int, start: int = 0, length: int = 0) -> tuple[int, int, int] | None:
    """The start, length and pid of some other process's lock in that range."""
    if sys.platform == "linux":
        asked = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)
        kind, _, start, length, pid = struct.unpack("hhqqi4x", fcntl.fcntl(descriptor, fcntl.F_GETLK, asked))
    else:
        asked = struct.pack("qqihh", start, length, 0, fcntl.F_WRLCK, os.SEEK_SET)
        start, length, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(descriptor, fcntl.F_GETLK, asked))
    return None if kind == fcntl.F_UNLCK else (start, length, pid)
