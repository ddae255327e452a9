"""What a person's approval covers, and who counts as a person."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import psutil

from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.system.folder import FOLDER_VARIABLE, WorkerFolder
from devspace.supervisor.system.repo import Repo


def approval_for(task: Task, sprint: Sprint) -> str:
    """A digest of all that the ledger tells the task's worker."""
    text = json.dumps([vars(replace(task.spec, done=False, external=True)), sprint.context])
    return hashlib.sha256(text.encode()).hexdigest()


def needs_approval(task: Task, sprint: Sprint) -> bool:
    return task.external and task.approval != approval_for(task, sprint)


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
