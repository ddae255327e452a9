"""Ends a job's processes if the job breaks off, or if the process that runs it is killed outright."""

import contextlib
import subprocess
import sys
from collections.abc import Iterable, Iterator

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.processes import end_all

# A shell costs next to nothing while it waits. Its input ends without a line only if our process has died.
_WAIT_THEN_RUN = 'read -r line || exec "$@"'


@contextlib.contextmanager
def kept(folder: WorkerFolder, locks: Iterable[int | None]) -> Iterator[None]:
    """The keeper shares `locks`, so that nobody takes over a home or thread in which an agent still runs."""
    argv = ["/bin/sh", "-c", _WAIT_THEN_RUN, "keeper", sys.executable, "-E", "-P", "-m", __name__, str(folder.path)]
    keeper = subprocess.Popen(
        argv,
        cwd="/",
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock for lock in locks if lock is not None],
        start_new_session=True,
    )
    try:
        yield
    except BaseException:
        end_all(str(folder.path))
        raise
    finally:
        keeper.communicate(b"\n")


if __name__ == "__main__":
    end_all(sys.argv[1])
