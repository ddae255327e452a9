"""`clean`: deletes what is kept for tasks that have ended. Whatever git can hold is saved under a ref first."""

import shutil

from devspace.supervisor.core.task import ENDED, State, Task
from devspace.supervisor.runs import cleanup as jobs
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.text import plural
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workers.lifecycle import Workers
from devspace.supervisor.workers.session import folder_of, worker_of
from devspace.supervisor.workspaces import snapshots


class Cleaning:
    """Called after each round until it answers."""

    def __init__(self, ctx: Context, workers: Workers, delete: bool) -> None:
        self.ctx = ctx
        self.workers = workers
        self.delete = delete
        self.lines: list[str] | None = None
        self.serials: list[int] = []
        self.error: Exception | None = None

    def __call__(self) -> str | None:
        if self.error:
            raise DevspaceError(f"Cleaning stopped: {self.error}", status=Exit.FAILED)
        if self.lines is None:
            self._begin()
        elif self.delete:
            self._delete_folders()
        if self.ctx.busy(self) or (self.delete and self.serials):
            return None
        return "\n".join(self.lines or [])

    def _begin(self) -> None:
        if self.ctx.busy(self):
            return
        tasks = [task for task in self.ctx.store.tasks.values() if task.worker]
        in_use = {worker_of(task).folder for task in tasks if not _has_ended(task)}
        ended = [task for task in tasks if worker_of(task).folder not in in_use and folder_of(task).path.exists()]
        self.serials = [task.serial for task in ended]

        def list_and_clear_jobs() -> list[str]:
            lines = _describe(ended) + jobs.leftovers(self.ctx.repo)
            if self.delete:
                jobs.discard(self.ctx.repo)
            return lines

        self.ctx.background(self, list_and_clear_jobs, self._listed, self._failed)

    def _listed(self, lines: list[str]) -> None:
        self.lines = lines

    def _failed(self, error: Exception) -> None:
        self.error = error

    def _delete_folders(self) -> None:
        for serial in list(self.serials):
            task = self.ctx.store.tasks[serial]
            worker, folder = worker_of(task), folder_of(task)
            if serial in self.workers.troubles:
                raise DevspaceError(self.workers.troubles[serial][1], status=Exit.FAILED)
            if self.ctx.busy(job_key(task)) or (worker.live and _has_ended(task)):
                continue
            if not _has_ended(task) or not folder.path.exists():
                self.serials.remove(serial)
            elif worker.base:
                self.workers.retire(task)
            elif not any(
                other.worker and other.worker.base and other.worker.folder == worker.folder
                for other in self.ctx.store.tasks.values()
            ):
                worker.conversation, worker.briefed = "", False
                self.ctx.store.save(task)
                self._remove(task)
            else:
                self.serials.remove(serial)

    def _remove(self, task: Task) -> None:
        folder = folder_of(task)

        def remove() -> None:
            snapshots.discard_kept(folder)
            shutil.rmtree(folder.path)

        self.ctx.background(job_key(task), remove, lambda _: None, self._failed)


def _has_ended(task: Task) -> bool:
    return task.state in ENDED or task.dropped


def _describe(tasks: list[Task]) -> list[str]:
    lines = []
    landed = 0
    for task in tasks:
        folder = folder_of(task)
        ignored = [f"{name} ({size:,} bytes)" for name, size in snapshots.kept_files(folder)]
        if folder.worktree.is_dir():
            listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
            ignored += Git(folder.worktree).paths(*listing)
        if task.state is State.LANDED and not ignored:
            landed += 1
            continue
        what = "its worktree (commits and edits are saved under a ref)" if folder.worktree.is_dir() else "its folder"
        lines.append(
            f"{task.key} ({task.state}): {what}"
            + (f", and these ignored files: {', '.join(ignored)}" if ignored else "")
        )
    return lines + ([f"The instructions and settings of {plural(landed, 'landed task')}"] if landed else [])
