"""What happens to a task whose agent died, could not start, or met the provider's limit."""

import shutil
import time

from devspace.supervisor.agents import homes
from devspace.supervisor.core.task import Cause, State, Task
from devspace.supervisor.system.repo import Repo, nearest_existing
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.session import running_adapter, worker_of

RESTARTS = 5
_STEADY_AFTER = 600
_LONGEST_LIMIT_WAIT = 900
_LEAST_FREE_BYTES = 4 << 20


def disk_is_full(repo: Repo) -> bool:
    places = map(nearest_existing, (repo.common, repo.data_dir))
    return any(shutil.disk_usage(place).free < _LEAST_FREE_BYTES for place in places)


def restart(ctx: Context, task: Task, what: str) -> None:
    """Go on in the same worktree and conversation, after a growing pause, a bounded number of times."""
    worker = worker_of(task)
    if disk_is_full(ctx.repo):
        ctx.store.move(task, State.READY, f"{what}, on a full disk")
        return
    if worker.launched_at and time.time() - worker.launched_at > _STEADY_AFTER:
        worker.crashes = 0
    worker.crashes += 1
    if worker.crashes > RESTARTS:
        ctx.store.move(task, State.FAILED, f"{what}; gave up after {RESTARTS} restarts")
        return
    if not worker.heard_from and not worker.briefed:
        try_another_home(ctx, task)
    task.not_before = time.time() + 2 ** (worker.crashes - 2)
    ctx.store.move(task, State.READY, f"{what}; restart {worker.crashes} of {RESTARTS}")


def try_another_home(ctx: Context, task: Task) -> bool:
    """Only for a conversation that has not got anywhere yet: one that has can never move."""
    worker = worker_of(task)
    if not worker.home or not homes.untried(running_adapter(ctx, task), [*worker.bad_homes, worker.home]):
        return False
    worker.bad_homes.append(worker.home)
    worker.conversation, worker.briefed = "", False
    return True


def park(ctx: Context, task: Task, what: str, resets_at: float | None) -> None:
    worker = worker_of(task)
    now = time.time()
    if resets_at and resets_at > now:
        task.not_before = resets_at + 1
    else:
        task.not_before = now + min(10 * 2**worker.limits_met, _LONGEST_LIMIT_WAIT)
    worker.limits_met += 1
    until = time.strftime("%a %H:%M:%S", time.localtime(task.not_before))
    ctx.store.move(task, State.PAUSED, f"the provider's limit was reached; resumes {until}. {what}", Cause.LIMIT)
