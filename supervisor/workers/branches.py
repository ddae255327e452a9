"""The step that shows a confined worker's commits in the user's repository, and the target's in its private clone."""

import time

from devspace.supervisor.core.status import State
from devspace.supervisor.core.task import Task
from devspace.supervisor.workers.context import Context, log
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workspaces import transfer

_RETRY_AFTER = 5


class Branches:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self._seen: dict[int, object] = {}
        self._resting: dict[int, float] = {}

    def reconcile(self) -> None:
        tasks = {task.serial: task for task in self.ctx.store.tasks.active()}
        self._seen = {serial: stamps for serial, stamps in self._seen.items() if serial in tasks}
        self._resting = {serial: until for serial, until in self._resting.items() if serial in tasks}
        for task in tasks.values():
            is_open = task.workspace and task.workspace.base and task.state not in (State.LANDED, State.KILLED)
            if is_open and not self.ctx.busy(job_key(task)) and task.begun.files.has_clone:
                self._follow(task)

    def _follow(self, task: Task) -> None:
        serial, folder, branch = task.serial, task.begun.files, task.begun.branch
        repo, target = self.ctx.repo_of(task.sprint), self.ctx.store.sprints[task.sprint].target
        stamps = transfer.stamps(repo, folder, branch, target)
        if stamps == self._seen.get(serial) or time.monotonic() < self._resting.get(serial, 0):
            return
        self._seen[serial] = stamps

        def failed(error: Exception) -> None:
            # Most likely the worker's own git holds a lock. Submitting and saving do not rely on this step.
            log.info("Could not follow %s: %s", branch, error)
            self._seen.pop(serial, None)
            self._resting[serial] = time.monotonic() + _RETRY_AFTER

        self.ctx.background(job_key(task), lambda: transfer.exchange(repo, folder, branch), lambda _: None, failed)
