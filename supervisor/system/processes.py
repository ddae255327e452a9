"""Tells which processes belong to a worker, a job or a check, and ends them. Run as a module, it ends its own."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import psutil

from devspace.supervisor.system.folder import FOLDER_VARIABLE, WorkerFolder
from devspace.supervisor.system.repo import Repo

REFUSALS = (psutil.Error, OSError, SystemError)
"""What asking about a process may raise. The last is psutil's, on macOS, for one whose arguments cannot be read."""
_LONGEST_EXEC = 1.0


def visible_pids() -> list[int]:
    """Empty in a sandbox that refuses the list, as Codex's does on macOS."""
    try:
        return psutil.pids()
    except REFUSALS:
        return []


def environment_of(process: psutil.Process) -> dict[str, str]:
    """Empty if it is hidden, as macOS hides that of its own programs, such as /bin/sh."""
    deadline, program = time.monotonic() + _LONGEST_EXEC, None
    try:
        # Linux shows none during an exec either, so an empty one counts only between two sights of the same program.
        while not (environment := process.environ()) and time.monotonic() < deadline:
            earlier, program = program, _loaded_program(process.pid)
            if program is None:
                time.sleep(0.001)
            elif program == earlier:
                break
    except REFUSALS:
        return {}
    return environment


def _loaded_program(pid: int) -> list[bytes] | None:
    """Where its code and stack lie, which each exec sets last. None until then, and empty if there is no telling."""
    if not Path(f"/proc/{pid}/exe").exists():
        return []
    start_code, end_code, start_stack = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[23:26]
    return None if start_code == b"0" else [start_code, end_code, start_stack]


def owned_by(owner: str) -> list[psutil.Process]:
    """Processes whose FOLDER_VARIABLE is `owner`, with their descendants, which may have cleared it."""
    suspects = _processes(pid for pid in visible_pids() if not _is_stranger(pid, owner))
    found = [process for process in suspects if _is_marked(process, owner)]
    children = defaultdict(list)
    # Reading parents is most of the cost, and usually nothing is left to have children.
    for process in _processes(visible_pids() if found else ()):
        with contextlib.suppress(*REFUSALS):
            children[process.ppid()].append(process)
    seen = {process.pid for process in found}
    for process in found:
        new = [child for child in children[process.pid] if child.pid not in seen]
        seen.update(child.pid for child in new)
        found.extend(new)
    return [process for process in found if process.pid != os.getpid()]


def _processes(pids: Iterable[int]) -> Iterator[psutil.Process]:
    for pid in pids:
        with contextlib.suppress(*REFUSALS):
            yield psutil.Process(pid)


def _is_stranger(pid: int, folder: str) -> bool:
    """Whether it has an environment that nowhere names the folder. On Linux, a fraction of psutil's time."""
    try:
        with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:  # noqa: PTH123
            block = file.read()
    except OSError:
        return False
    return block.partition(b"\0")[0].find(b"=") > 0 and os.fsencode(folder) not in block


def _is_marked(process: psutil.Process, folder: str) -> bool:
    if environment := environment_of(process):
        return environment.get(FOLDER_VARIABLE) == folder
    # With no environment to tell by. A person's shell or editor in the folder has a parent or a terminal.
    with contextlib.suppress(*REFUSALS):
        return Path(process.cwd()).is_relative_to(folder) and process.ppid() == 1 and not process.terminal()
    return False


def environments_of(parent: int) -> list[dict[str, str]]:
    """Those of its children, as far as they can be read."""
    with contextlib.suppress(*REFUSALS):
        return [environment_of(child) for child in psutil.Process(parent).children()]
    return []


def end_all(owner: str, grace: float = 5) -> None:
    end(lambda: owned_by(owner), grace)


def end(find: Callable[[], list[psutil.Process]], grace: float = 5, patience: float = 0) -> None:
    """Give them `patience` seconds to end by themselves, then ask, then insist. Looks again, as they may fork."""
    ask_at = time.monotonic() + patience
    deadline = ask_at + grace
    while (found := list(filter(is_running, find()))) and time.monotonic() < deadline + 10:
        if time.monotonic() < ask_at:
            _await_exit(found, ask_at)
            continue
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
        family = [psutil.Process(pid)]
        # With /proc mounted hidepid=1, the line ends where another user's processes begin.
        with contextlib.suppress(psutil.AccessDenied):
            while parent := family[-1].parent():
                family.append(parent)
    except (*REFUSALS, ValueError):
        return True
    owners = {environment_of(process).get(FOLDER_VARIABLE) for process in family}
    return any(_belongs(repo, owner) for owner in owners if owner)


def _belongs(repo: Repo, owner: str) -> bool:
    # A worker keeps its folder when the repository is moved, which changes the id.
    folder = WorkerFolder(Path(owner))
    return f"-{repo.id}/" in owner or (
        folder.assignment_file.exists() and folder.assignment().common == str(repo.common)
    )


if __name__ == "__main__":
    end_all(os.environ[FOLDER_VARIABLE])
