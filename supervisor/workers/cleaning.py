"""`clean`: deletes what is kept for tasks and jobs that have ended. Whatever git can hold is saved under a ref first.

A thread in which a job runs or waits is spared.
"""

from collections.abc import Iterator

from devspace.supervisor.core.status import ENDED, State
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Task
from devspace.supervisor.runs import threads
from devspace.supervisor.runs.threads import Thread, Ticket
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import plural
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workers.lifecycle import Workers
from devspace.supervisor.workspaces import caches, kept, left_out, snapshots
from devspace.supervisor.workspaces.folders import clear_away, remove_tree, set_aside_note
from devspace.supervisor.workspaces.worktree import admin_dir


def listing(repo: Repo, store: Store) -> list[str]:
    """What would be deleted. It needs no supervisor, so looking starts nothing."""
    size = caches.size(repo)
    warm = [f"The installs and `cache` folders that keep workspaces warm ({size:,} bytes)"] if size else []
    return _describe(_ended(store)) + job_leftovers(repo) + warm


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
        discard_jobs(self.ctx.repo)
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


def job_leftovers(repo: Repo) -> list[str]:
    sentences, without_work = [], 0
    for thread in _idle_threads(repo):
        if _has_work(repo, thread):
            folder = threads.folder_of(repo, thread.name)
            tree, lost = folder.worktree, ", ".join(left_out.at_risk(folder))
            sentences.append(
                f"Job thread {thread.name}: its conversation, the branch {threads.branch_of(thread.name)} and {tree}. "
                f"Its work is first saved under {snapshots.SAVED}/jobs/{lost and f', but not: {lost}'}."
            )
        else:
            without_work += 1
    if without_work:
        sentences.append(f"The conversations of {plural(without_work, 'job thread')} with no worktree.")
    return sentences


def discard_jobs(repo: Repo) -> None:
    for thread in _idle_threads(repo):
        folder = threads.folder_of(repo, thread.name)
        if thread.running:
            end_all(str(folder.path))
        if _has_work(repo, thread):
            snapshots.retire(repo, folder, threads.branch_of(thread.name), f"jobs/{folder.path.name}", landed=False)
        remove_tree(folder.path)
        threads.record_file(repo, thread.name).unlink(missing_ok=True)


def _idle_threads(repo: Repo) -> Iterator[Thread]:
    """No job can begin in a thread while the caller has it."""
    for thread in threads.all_threads(repo):
        with Ticket(repo, thread.name) as ticket:
            if ticket.is_first():
                yield thread


def _has_work(repo: Repo, thread: Thread) -> bool:
    folder = threads.folder_of(repo, thread.name)
    return folder.worktree.exists() or admin_dir(repo, folder).exists()
