"""An agent's pool of homes. Each has its own login and conversations, and serves one worker or job at a time.

The lock is the kernel's, on a file in the home itself: it holds across repositories and ends with its holder.
"""

import contextlib
import fcntl
import itertools
import json
import os
import re
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Finding
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.repo import data_home, private_dir, slug
from devspace.supervisor.system.text import duration

LOCK_NAME = ".devspace-home.lock"
_RECORD_SIZE = 4096
_REFRESH_TOKEN = re.compile(rb'"refresh_?token"\s*:\s*"([^"]+)"', re.IGNORECASE)


@dataclass
class Lease:
    """The use of one home. Whoever holds `descriptor` beats with `os.utime(descriptor)`."""

    home: Path | None
    """None is the user's own, which needs no lock."""
    descriptor: int | None

    def beat(self) -> None:
        if self.descriptor is not None:
            os.utime(self.descriptor)

    def hand_to(self, pid: int) -> None:
        """Name the process that was given a copy of the descriptor as the holder."""
        if self.descriptor is not None:
            _write(self.descriptor, json.loads(os.pread(self.descriptor, _RECORD_SIZE, 0)) | {"pid": pid})

    def close(self) -> None:
        """The home is free once every copy of the descriptor is closed."""
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None


@dataclass(frozen=True)
class Holder:
    worker: str
    job: str
    pid: int
    start: float
    heartbeat: float


def locate(adapter: Adapter, entry: str) -> Path:
    """A relative entry lies in the data directory, so that no login is ever kept in a checkout."""
    # Path.expanduser raises for an unknown ~user.
    return (data_home() / "homes" / slug(adapter.name) / os.path.expanduser(entry)).resolve()  # noqa: PTH111


def pool(adapter: Adapter) -> list[Path]:
    return list(dict.fromkeys(locate(adapter, entry) for entry in adapter.settings.homes))


def untried(adapter: Adapter, avoid: Collection[str]) -> list[Path]:
    return [home for home in pool(adapter) if str(home) not in avoid]


def acquire(adapter: Adapter, worker: str, job: str, required: str = "", avoid: Collection[str] = ()) -> Lease | None:
    """Never blocks: None if all are busy. `required` holds a conversation, and is used even if it has left the pool."""
    if required:
        if not Path(required).is_dir():
            hint = "Put it back, or start a new conversation."
            raise DevspaceError(f"{required}, the home that holds this conversation, is gone.", hint, Exit.FAILED)
        return _lock(Path(required), worker, job)
    if not adapter.settings.homes:
        return Lease(None, None)
    if not (homes := untried(adapter, avoid)):
        hint = f"To log in, run: devspace login {adapter.name}"
        raise DevspaceError(f"The agent {adapter.name!r} failed in each of its homes.", hint, Exit.FAILED)
    # Longest idle first. That spreads conversations over the homes, so that their follow-ups can run side by side.
    leases = (_lock(home, worker, job) for home in sorted(homes, key=_last_used))
    return next(filter(None, leases), None)


def holder(home: Path) -> Holder | None:
    with contextlib.suppress(FileNotFoundError, ValueError), (home / LOCK_NAME).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return Holder(**json.load(file), heartbeat=os.fstat(file.fileno()).st_mtime)
    return None


def diagnose(adapter: Adapter, environment: Mapping[str, str]) -> list[Finding]:
    """Who uses each home, and which logins are copies. Whether a home is logged in is for `Adapter.diagnose`."""
    homes = pool(adapter)
    findings = [Finding("ok", f"{adapter.name}: {home} is {_use(home)}") for home in homes]
    return findings + list(_copies(adapter, environment, homes)) if homes else []


def _lock(home: Path, worker: str, job: str) -> Lease | None:
    try:
        descriptor = os.open(private_dir(home) / LOCK_NAME, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise DevspaceError(f"{home} cannot be a home: {error.strerror}.", "Correct `homes` in the config.") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _write(descriptor, {"worker": worker[:150], "job": job[:150], "pid": os.getpid(), "start": time.time()})
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            return None
        raise
    return Lease(home, descriptor)


def _write(descriptor: int, record: Mapping[str, object]) -> None:
    # Padded and in place, so that a reader never finds the file empty.
    os.pwrite(descriptor, json.dumps(record).encode().ljust(_RECORD_SIZE), 0)


def _last_used(home: Path) -> int:
    try:
        return (home / LOCK_NAME).stat().st_mtime_ns
    except OSError:
        return 0


def _use(home: Path) -> str:
    if not (found := holder(home)):
        return "free"
    held, beat = (duration(time.time() - moment) for moment in (found.start, found.heartbeat))
    return f"used by {found.worker} ({found.job}), pid {found.pid}, for {held}; last heartbeat {beat} ago"


def _copies(adapter: Adapter, environment: Mapping[str, str], homes: list[Path]) -> Iterator[Finding]:
    logins: dict[Path, bytes] = {}
    for home in [None, *homes]:
        for path in adapter.credential_files(home, environment):
            with contextlib.suppress(OSError):
                logins[path.parent.resolve() / path.name] = path.read_bytes().strip()
    for (first, one), (second, other) in itertools.combinations(logins.items(), 2):
        fix = f"Delete {second}, then run: devspace login {adapter.name}"
        if set(_REFRESH_TOKEN.findall(one)) & set(_REFRESH_TOKEN.findall(other)):
            text = f"{second} is a copy of the login in {first}; when one is refreshed, the other is locked out"
            yield Finding("problem", f"{adapter.name}: {text}", fix)
        elif one == other and one not in (b"", b"{}"):
            yield Finding("warning", f"{adapter.name}: {second} is a copy of the credentials in {first}", fix)
