"""Linux's word of what is written in some folders.

Not watchfiles: that cannot add a folder to a watch, takes a thread for each, and does not say when events were lost.
"""

import contextlib
import ctypes
import os
import struct
import weakref
from collections.abc import Container, Iterator
from pathlib import Path

_MODIFY, _ATTRIB, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE, _MOVE_SELF = 0x2, 0x4, 0x40, 0x80, 0x100, 0x200, 0x800
_OVERFLOW, _GONE, _ONLYDIR, _DONT_FOLLOW, _ISDIR = 0x4000, 0x8000, 0x1000000, 0x2000000, 0x40000000
_WANTED = _MODIFY | _ATTRIB | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _MOVE_SELF | _ONLYDIR | _DONT_FOLLOW
_HEADER = struct.Struct("iIII")
_libc = ctypes.CDLL(None)
_open: "weakref.WeakSet[Inotify]" = weakref.WeakSet()


def _allowance(name: str) -> int:
    """Half of the user's, since their editor and their dev servers fail without any."""
    return int(Path("/proc/sys/fs/inotify", name).read_text()) // 2


class Inotify:
    """Raises OSError on another system, or past its allowance. The watches last as long as this does."""

    def __init__(self) -> None:
        self._folders: dict[int, str] = {}
        self._most = _allowance("max_user_watches")
        if len(_open) >= _allowance("max_user_instances"):
            raise OSError("too many worktrees are watched")
        self._descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise OSError("inotify cannot be opened")
        weakref.finalize(self, os.close, self._descriptor)
        _open.add(self)

    def add(self, folder: str) -> None:
        """Without the folders inside it."""
        if sum(len(one._folders) for one in _open) >= self._most:
            raise OSError("too many folders are watched")
        if (watch := _libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _WANTED)) >= 0:
            self._folders[watch] = folder
        elif os.access(folder, os.R_OK):
            raise OSError(f"{folder} cannot be watched")

    def written(self, ignored: Container[str]) -> tuple[set[str], set[str]]:
        """The files that were made, changed or removed since the last call, and the folders that were made.

        Raises OSError if that is not all: the kernel has dropped events, a folder has moved, or none is left.
        """
        files: set[str] = set()
        folders: set[str] = set()
        for watch, mask, name in self._events():
            if mask & _GONE:
                self._folders.pop(watch, None)
            if mask & (_OVERFLOW | _MOVE_SELF) or not self._folders:
                raise OSError("not every change was told")
            if name and (path := f"{self._folders[watch]}/{name}") not in ignored:
                if not mask & _ISDIR:
                    files.add(path)
                elif mask & (_CREATE | _MOVED_TO):
                    folders.add(path)
        return files, folders

    def _events(self) -> Iterator[tuple[int, int, str]]:
        with contextlib.suppress(BlockingIOError):
            for _ in range(64):  # A program may write faster than this reads.
                events, start = os.read(self._descriptor, 1 << 16), 0
                while start < len(events):
                    watch, mask, _cookie, length = _HEADER.unpack_from(events, start)
                    start += _HEADER.size + length
                    yield watch, mask, os.fsdecode(events[start - length : start].rstrip(b"\0"))
