"""Locks on files, which the kernel frees when their holder dies. One makes a repository's supervisor the only one."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from devspace.supervisor.system.repo import Repo, private_dir


@contextlib.contextmanager
def locked(path: Path, kind: int = fcntl.LOCK_EX, wait: Callable[[], object] | None = None) -> Iterator[None]:
    """A folder, or a file that is made if need be. `wait` is called over and over while another has it."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while wait and not _take(descriptor, kind):
            wait()
            time.sleep(0.05)
        fcntl.flock(descriptor, kind)
        yield
    finally:
        os.close(descriptor)


def still_held(path: Path) -> bool:
    """Removes a file that nobody has locked."""
    with contextlib.suppress(FileNotFoundError), path.open() as file:
        if not _take(file.fileno()):
            return True
        path.unlink()
    return False


def _take(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def become_supervisor(repo: Repo) -> bool:
    """Take the lock for the life of this process."""
    descriptor = os.open(private_dir(repo.state_dir) / "supervisor.lock", os.O_RDWR | os.O_CREAT, 0o600)
    # A reader holds the lock for an instant, so one refusal proves nothing.
    for _ in range(10):
        if _take(descriptor):
            # Fixed width and in place, which works on a full disk.
            os.pwrite(descriptor, f"{os.getpid():<12}".encode(), 0)
            return True
        time.sleep(0.01)
    os.close(descriptor)
    return False


def supervisor_pid(repo: Repo) -> int | None:
    with contextlib.suppress(FileNotFoundError), (repo.state_dir / "supervisor.lock").open() as file:
        if not _take(file.fileno(), fcntl.LOCK_SH):
            return int(file.read() or 0) or None
    return None
