"""How another machine's claim shows in this machine's tasks."""

import time

from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Cause, State, Task
from devspace.supervisor.machines.claims import Claim, Standing
from devspace.supervisor.system.text import one_line


def mirror(store: Store, task: Task, claim: Claim) -> None:
    """The workers step ends any agent that the task has here, and keeps its worktree."""
    where, why = claim.machine, f": {claim.reason}" if claim.reason else ""
    state, reason = {
        Standing.RUNNING: (State.RUNNING, f"running on {where}"),
        Standing.PAUSED: (State.RUNNING, f"paused on {where}; free to take when its lease runs out"),
        Standing.WAITING: (State.WAITING, f"needs a person on {where}{why}"),
        Standing.FAILED: (State.FAILED, f"failed on {where}{why}"),
        Standing.KILLED: (State.KILLED, f"killed on {where}"),
    }[claim.standing]
    if (task.cause, task.state, task.reason) == (Cause.ELSEWHERE, state, one_line(reason, 500)):
        return
    if task.cause is not Cause.ELSEWHERE and task.worker and task.worker.base:
        text = f"{where} has taken this task over. The work done here is kept on {task.worker.branch}"
        store.log("claim", text, task)
    task.machine, task.wanted, task.started_at = where, False, task.started_at or time.time()
    task.submitted = task.reviewed = task.approval = ""
    store.move(task, state, reason, Cause.ELSEWHERE)


def set_free(store: Store, task: Task, why: str) -> None:
    task.machine = task.approval = ""
    if task.worker and task.worker.base:
        task.worker.merge_target = True
    if task.external:
        reason = f"{why}. It may have acted already: see for yourself, then run: devspace approve {task.key}"
        store.move(task, State.HELD, reason, Cause.APPROVAL)
    else:
        task.started_at = task.started_at if task.worker else 0
        store.move(task, State.READY, why)
