"""The kernel lock that makes a repository's supervisor the only one, and tells others that it lives."""

import fcntl
import os
import time

from devspace.supervisor.system.repo import Repo, private_dir


def become_supervisor(repo: Repo) -> bool:
    """Take the lock for the life of this process."""
    descriptor = os.open(private_dir(repo.state_dir) / "supervisor.lock", os.O_RDWR | os.O_CREAT, 0o600)
    # A reader holds the lock for an instant, so one refusal proves nothing.
    for _ in range(10):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
        else:
            # Fixed width and in place, which works on a full disk.
            os.pwrite(descriptor, f"{os.getpid():<12}".encode(), 0)
            return True
    os.close(descriptor)
    return False


def supervisor_pid(repo: Repo) -> int | None:
    try:
        with (repo.state_dir / "supervisor.lock").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
    except FileNotFoundError:
        pass
    return None
