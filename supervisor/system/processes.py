"""Tells which processes belong to a worker, a job or a check, and ends them. Run as a module, it ends its own."""

import contextlib
import os
import time
from collections import defaultdict
from pathlib import Path

import psutil

from devspace.supervisor.system.folder import FOLDER_VARIABLE, WorkerFolder
from devspace.supervisor.system.repo import Repo


def owned_by(owner: str) -> list[psutil.Process]:
    """Processes whose FOLDER_VARIABLE is `owner`, with their descendants, which may have cleared it."""
    found, children = [], defaultdict(list)
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError), process.oneshot():
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            children[process.ppid()].append(process)
            if process.environ().get(FOLDER_VARIABLE) == owner:
                found.append(process)
    seen = {process.pid for process in found}
    for process in found:
        new = [child for child in children[process.pid] if child.pid not in seen]
        seen.update(child.pid for child in new)
        found.extend(new)
    return [process for process in found if process.pid != os.getpid()]


def environments_of(parent: int) -> list[dict[str, str]]:
    """Those of its children, as far as they can be read."""
    with contextlib.suppress(psutil.Error, OSError, SystemError):
        return [child.environ() for child in psutil.Process(parent).children()]
    return []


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
        for process in filter(is_running, found):
            with contextlib.suppress(psutil.Error):
                process.kill()


def _await_exit(processes: list[psutil.Process], deadline: float) -> None:
    # Not psutil.wait_procs: it would reap our own children and take their exit status.
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)


def is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def started_by_worker(repo: Repo, pid: int) -> bool:
    """Whether the process, or any above it, belongs to a worker, job, check or tmux server of this repository."""
    try:
        process = psutil.Process(pid)
        family = [process, *process.parents()]
    except (psutil.Error, ValueError):
        return True
    return any(_belongs(repo, owner) for owner in set(map(_owner, family)) if owner)


def _belongs(repo: Repo, owner: str) -> bool:
    # A worker keeps its folder when the repository is moved, which changes the id.
    folder = WorkerFolder(Path(owner))
    return f"-{repo.id}/" in owner or (folder.card_file.exists() and folder.card().common == str(repo.common))


def _owner(process: psutil.Process) -> str:
    try:
        return process.environ().get(FOLDER_VARIABLE, "")
    except (psutil.Error, OSError):
        return ""


if __name__ == "__main__":
    end_all(os.environ[FOLDER_VARIABLE])
