"""A plain pid file, as shell scripts make it with `set -o noclobber; echo $$ > FILE`."""

import contextlib
import os
import time
from pathlib import Path

import psutil

from devspace.supervisor.system.errors import DevspaceError

_BEING_WRITTEN = 10


class PidFile:
    def __init__(self, path: str) -> None:
        self.path = Path(path).expanduser()

    def _read(self) -> tuple[int, os.stat_result] | None:
        """The pid is 0 if the file has none."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            with os.fdopen(descriptor, "rb") as file:
                first = [*(file.read(100) or b"").split(), b""][0]
                return int(first) if first.isdigit() and len(first) < 10 else 0, os.fstat(descriptor)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unusable(error) from None

    def owner(self) -> int | None:
        """The living process that the file names, or 0 while a script is still writing it."""
        found = self._read()
        return found[0] if found and _stands(*found) else None

    def take(self) -> bool:
        """Make the file, replacing a stale one. False if somebody has it."""
        try:
            if (found := self._read()) and not _stands(*found):
                self._remove(found[1])
            descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        except FileExistsError:
            return False
        except OSError as error:
            raise self._unusable(error) from None
        with os.fdopen(descriptor, "w") as file:
            file.write(f"{os.getpid()}\n")
        return True

    def hand_to(self, pid: int) -> None:
        """Name the command itself, which may outlive this process."""
        with contextlib.suppress(OSError, DevspaceError):
            if (found := self._read()) and found[0] == os.getpid():
                draft = self.path.with_name(f".{self.path.name}.{pid}")
                with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "w") as file:
                    file.write(f"{pid}\n")
                draft.replace(self.path)

    def give_back(self, pid: int) -> None:
        with contextlib.suppress(OSError, DevspaceError):
            if (found := self._read()) and found[0] == pid:
                self._remove(found[1])

    def _remove(self, seen: os.stat_result) -> None:
        with contextlib.suppress(FileNotFoundError):
            now = self.path.lstat()
            if (now.st_ino, now.st_mtime_ns) == (seen.st_ino, seen.st_mtime_ns):
                self.path.unlink()

    def _unusable(self, error: OSError) -> DevspaceError:
        hint = "Remove what is in its way, or change e2e.pid_file in the configuration."
        return DevspaceError(f"The pid file {self.path} cannot be used: {error.strerror}.", hint)


def _stands(pid: int, file: os.stat_result) -> bool:
    if not pid:
        return abs(time.time() - file.st_mtime) < _BEING_WRITTEN
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        return True
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return True
