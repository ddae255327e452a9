"""Clears up the user's checkout after a confined job, also one whose command was killed.

Run by path as `python -I -S sweeper.py LOCK PLAN`. It acts when its standard input ends, which is held open until the
job's last process has gone. LOCK is the descriptor of the job's shared lock on the checkout.
"""

import contextlib
import fcntl
import json
import os
import sys
from pathlib import Path


def sweep(lock: int, folders: list[str], files: dict[str, str], links: dict[str, str]) -> None:
    # Removing a stand-in undoes every mount on it, so that is left to the last job.
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for folder in folders:
            with contextlib.suppress(OSError):
                Path(folder).rmdir()
        for file, text in files.items():
            with contextlib.suppress(OSError):
                if Path(file).read_bytes() == text.encode():
                    Path(file).unlink()
    for link, target in links.items():
        restore(Path(link), Path(target))


def restore(link: Path, target: Path) -> None:
    """No mount can cover a link itself. What has taken its place is kept beside it."""
    if not link.is_symlink() or link.readlink() != target:
        with contextlib.suppress(FileNotFoundError):
            link.rename(link.with_name(f"{link.name}.from-job-{os.urandom(2).hex()}"))
        link.symlink_to(target)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    sweep(int(sys.argv[1]), **json.loads(sys.argv[2]))
