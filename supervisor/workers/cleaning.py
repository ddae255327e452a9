"""`clean`: deletes what is kept for tasks that have ended. Whatever git can hold is saved under a ref first."""

from devspace.supervisor.core.status import ENDED, State
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Task
from devspace.supervisor.runs import cleanup as jobs
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import plural
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workers.lifecycle import Workers
from devspace.supervisor.workspaces import caches, kept, left_out
from devspace.supervisor.workspaces.folders import clear_away, set_aside_note


def listing(repo: Repo, store: Store) -> list[str]:
    """What would be deleted. It needs no supervisor, so looking starts nothing."""
    size = caches.size(repo)
    warm = [f"The installs and `cache` folders that keep workspaces warm ({size:,} bytes)"] if size else []
    return _describe(_ended(store)) + jobs.leftovers(repo) + warm


class Cleaning:
    """Called after each round until it answers."""

    def __init__(self, ctx: Context, workers: Workers) -> None:
        self.ctx = ctx
        self.workers = workers
        self.serials = [task.serial for task in _ended(ctx.store)]
        self.error: Exception | None = None
        self._begun_last_step = False

    def __call__(self) -> str | None:
        if self.error:
            raise DevspaceError(f"Cleaning stopped: {self.error}", status=Exit.FAILED)
        self._delete_folders()
        # Last, since a landed task's worktree hands its packages on as it goes.
        if not self.serials and not self._begun_last_step:
            self._begun_last_step = True
            self.ctx.background(self, self._delete_the_rest, self._name_set_aside, self._failed)
        return None if self.ctx.busy(self) or self.serials else "Deleted."

    def _delete_the_rest(self) -> str:
        jobs.discard(self.ctx.repo)
        caches.free(self.ctx.repo)
        return set_aside_note(self.ctx.repo)

    def _name_set_aside(self, note: str) -> None:
        self.ctx.store.set_notice("set aside", note)

    def _failed(self, error: Exception) -> None:
        self.error = error

    def _delete_folders(self) -> None:
        for serial in list(self.serials):
            task = self.ctx.store.tasks[serial]
            worker, folder = task.begun, task.begun.files
            if serial in self.workers.troubles:
                raise DevspaceError(self.workers.troubles[serial][1], status=Exit.FAILED)
            if self.ctx.busy(job_key(task)) or (worker.run.live and _has_ended(task)):
                continue
            if not _has_ended(task) or not folder.path.exists():
                self.serials.remove(serial)
            elif worker.workspace:
                self.workers.retire(task)
            elif not any(
                other.workspace and other.begun.folder == worker.folder for other in self.ctx.store.tasks.values()
            ):
                worker.conversation.forget()
                self.ctx.store.save(task)
                self._remove(task)
            else:
                self.serials.remove(serial)

    def _remove(self, task: Task) -> None:
        folder = task.begun.files.path
        self.ctx.background(job_key(task), lambda: clear_away(folder), lambda _: None, self._failed)


def _ended(store: Store) -> list[Task]:
    tasks = [task for task in store.tasks.values() if task.worker]
    in_use = {task.begun.folder for task in tasks if not _has_ended(task)}
    return [task for task in tasks if task.begun.folder not in in_use and task.begun.files.path.exists()]


def _has_ended(task: Task) -> bool:
    return task.state in ENDED or task.dropped


def _describe(tasks: list[Task]) -> list[str]:
    lines = []
    landed = 0
    for task in tasks:
        folder = task.begun.files
        ignored = [f"{name} ({size:,} bytes)" for name, size in kept.kept_files(folder)]
        ignored += left_out.at_risk(folder)
        if task.state is State.LANDED and not ignored:
            landed += 1
            continue
        what = "its worktree (commits and edits are saved under a ref)" if folder.worktree.is_dir() else "its folder"
        lines.append(
            f"{task.key} ({task.state}): {what}"
            + (f", and these files, which git does not hold: {', '.join(ignored)}" if ignored else "")
        )
    return lines + ([f"The instructions and settings of {plural(landed, 'landed task')}"] if landed else [])
