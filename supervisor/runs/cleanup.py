"""What ended jobs leave behind, for `devspace clean`. A thread in which a job runs or waits is spared."""

from collections.abc import Iterator

from devspace.supervisor.runs import threads
from devspace.supervisor.runs.threads import Thread, Ticket
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import plural
from devspace.supervisor.workspaces import left_out, snapshots
from devspace.supervisor.workspaces.folders import remove_tree
from devspace.supervisor.workspaces.worktree import admin_dir


def leftovers(repo: Repo) -> list[str]:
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


def discard(repo: Repo) -> None:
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
