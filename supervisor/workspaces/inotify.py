"""Linux's word of what is written in some folders.

Not watchfiles: that cannot add a folder to a watch, takes a thread for each, and does not say when events were lost.
"""

import contextlib
import ctypes
import os
import struct
import weakref
from collections.abc import Container
from pathlib import Path

_MODIFY, _ATTRIB, _MOVE, _CREATE, _DELETE = 0x2, 0x4, 0xC0, 0x100, 0x200
_OVERFLOW, _ONLYDIR, _DONT_FOLLOW, _ISDIR = 0x4000, 0x1000000, 0x2000000, 0x40000000
_WANTED = _MODIFY | _ATTRIB | _MOVE | _CREATE | _DELETE | _ONLYDIR | _DONT_FOLLOW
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
        self._room = _allowance("max_user_watches") - sum(len(other._folders) for other in _open)
        if len(_open) >= _allowance("max_user_instances"):
            raise OSError("too many worktrees are watched")
        self._descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise OSError("inotify cannot be opened")
        weakref.finalize(self, os.close, self._descriptor)
        _open.add(self)

    def add(self, folder: str) -> None:
        """Without the folders inside it."""
        if len(self._folders) >= self._room:
            raise OSError("too many folders are watched")
        if (watch := _libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _WANTED)) >= 0:
            self._folders[watch] = folder
        elif os.access(folder, os.R_OK):
            raise OSError(f"{folder} cannot be watched")

    def written(self, ignored: Container[str]) -> set[str] | None:
        """The files that were made, changed or removed since the last call. None if a folder was, or word was lost."""
        files, whole = set(), True
        with contextlib.suppress(BlockingIOError):
            for _ in range(64):  # A program may write faster than this reads.
                events, start = os.read(self._descriptor, 1 << 16), 0
                while start < len(events):
                    watch, mask, _cookie, length = _HEADER.unpack_from(events, start)
                    start += _HEADER.size + length
                    name = os.fsdecode(events[start - length : start].rstrip(b"\0"))
                    if mask & _OVERFLOW:
                        whole = False
                    elif name and (path := f"{self._folders[watch]}/{name}") not in ignored:
                        whole &= not mask & _ISDIR
                        files.add(path)
        return files if whole else None
