"""Finds and ends every process that belongs to a worker, a job or a check."""

import contextlib
import os
import time
from collections import defaultdict

import psutil

from devspace.supervisor.system.folder import FOLDER_VARIABLE


def owned_by(owner: str) -> list[psutil.Process]:
    """Processes whose FOLDER_VARIABLE is `owner`, with their descendants, which may have cleared it."""
    found, children = [], defaultdict(list)
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError), process.oneshot():
            if process.pid == os.getpid() or process.status() == psutil.STATUS_ZOMBIE:
                continue
            children[process.ppid()].append(process)
            if process.environ().get(FOLDER_VARIABLE) == owner:
                found.append(process)
    seen = {process.pid for process in found}
    for process in found:
        new = [child for child in children[process.pid] if child.pid not in seen]
        seen.update(child.pid for child in new)
        found.extend(new)
    return found


def end_all(owner: str, grace: float = 5) -> None:
    """Ask them to end, then insist. Looks again until none is left, as they may fork meanwhile."""
    deadline = time.monotonic() + grace
    while (found := owned_by(owner)) and time.monotonic() < deadline + 10:
        insist = time.monotonic() >= deadline
        for process in found:
            with contextlib.suppress(psutil.Error):
                if insist:
                    process.kill()
                else:
                    process.terminate()
                    process.resume()
        _await_exit(found, time.monotonic() + 1 if insist else deadline)
        for process in filter(_alive, found):
            with contextlib.suppress(psutil.Error):
                process.kill()


def _await_exit(processes: list[psutil.Process], deadline: float) -> None:
    # Not psutil.wait_procs: it would reap our own children and take their exit status.
    while any(map(_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
