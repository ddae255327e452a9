"""`clean`: deletes what is kept for tasks and jobs that have ended. Whatever git can hold is saved under a ref first.

A thread in which a job runs or waits is spared.
"""

import os
from collections.abc import Iterator

from devspace.supervisor.core.status import ENDED, State
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Task
from devspace.supervisor.runs import threads
from devspace.supervisor.runs.threads import Thread, Ticket
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import plural
from devspace.supervisor.workers.context import Context, next_round
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workers.lifecycle import Workers
from devspace.supervisor.workspaces import caches, kept, left_out, snapshots
from devspace.supervisor.workspaces.folders import remove_tree, set_aside_note
from devspace.supervisor.workspaces.trash import empty_trash, put_in_trash
from devspace.supervisor.workspaces.worktree import admin_dir

_FOLDERS_A_ROUND = 100
"""Between rounds, the supervisor answers the hooks of agents that are at work."""


def listing(repo: Repo, store: Store) -> list[str]:
    """What would be deleted. It needs no supervisor, so looking starts nothing."""
    size = caches.size(repo)
    warm = [f"The installs and `cache` folders that speed up new workspaces ({size:,} bytes)"] if size else []
    return _describe(_ended(store)) + job_leftovers(repo) + warm


def kept_files(store: Store, sprint: str) -> list[str]:
    """What is kept for a sprint's ended tasks, which git does not hold."""
    folders = {task.begun.files for task in _ended(store) if task.sprint == sprint}
    return sorted(f"{folder.path / 'kept'}: {', '.join(names)}" for folder in folders if (names := _kept(folder)))


async def clean(ctx: Context, workers: Workers) -> None:
    def delete_the_rest() -> str:
        discard_jobs(ctx.repo)
        caches.free(ctx.repo)
        return set_aside_note(ctx.repo)

    await _delete_folders(ctx, workers, _ended(ctx.store))
    # Last, since a landed task's worktree hands its packages on as it goes.
    ctx.store.set_notice("set aside", await ctx.in_thread(delete_the_rest))


async def clean_sprint(ctx: Context, workers: Workers, sprint: str, kept_files_too: bool) -> None:
    tasks = [task for task in _ended(ctx.store) if task.sprint == sprint and not task.workspace]
    await _delete_folders(
        ctx, workers, [task for task in tasks if kept_files_too or not kept.has_any(task.begun.files)]
    )


async def _delete_folders(ctx: Context, workers: Workers, tasks: list[Task]) -> None:
    def is_done_with(task: Task) -> bool:
        worker = task.begun
        if task.serial in workers.troubles:
            raise DevspaceError(workers.troubles[task.serial][1], status=Exit.FAILED)
        if ctx.busy(job_key(task)) or (worker.run.live and _has_ended(task)):
            return False
        if not _has_ended(task) or not os.access(worker.folder, os.F_OK):
            return True
        if worker.workspace:
            workers.retire(task)
            return False
        if not any(other.workspace and other.begun.folder == worker.folder for other in ctx.store.tasks.active()):
            worker.conversation.forget()
            ctx.store.save(task)
            put_in_trash(worker.files.path, ctx.repo.data_dir)
        return True

    serials = [task.serial for task in tasks]
    while serials:
        turn, later = serials[:_FOLDERS_A_ROUND], serials[_FOLDERS_A_ROUND:]
        waiting = [serial for serial in turn if not is_done_with(ctx.store.tasks[serial])]
        serials = waiting + later
        if len(waiting) < len(turn):
            ctx.post()
        await next_round()
    await ctx.in_thread(lambda: empty_trash(ctx.repo.data_dir))


def _ended(store: Store) -> list[Task]:
    tasks = [task for task in store.tasks.values() if task.worker]
    in_use = {task.begun.folder for task in tasks if not _has_ended(task)}
    return [task for task in tasks if task.begun.folder not in in_use and os.access(task.begun.folder, os.F_OK)]


def _has_ended(task: Task) -> bool:
    return task.state in ENDED or task.dropped


def _kept(folder: WorkerFolder) -> list[str]:
    return [f"{name} ({size:,} bytes)" for name, size in kept.kept_files(folder)]


def _describe(tasks: list[Task]) -> list[str]:
    lines = []
    landed = 0
    for task in tasks:
        folder = task.begun.files
        ignored = _kept(folder) + left_out.at_risk(folder)
        if task.state is State.LANDED and not ignored:
            landed += 1
            continue
        what = "its worktree (commits and edits are saved under a ref)" if folder.worktree.is_dir() else "its folder"
        lines.append(
            f"{task.key} ({task.state}): {what}"
            + (f", and these files, which git cannot save: {', '.join(ignored)}" if ignored else "")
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
