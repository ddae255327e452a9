"""Deletes a sprint's branch once its work has gone elsewhere. A task that starts later has it cut again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from devspace.supervisor.core.status import Killed, Landed, Reverted, State
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.gate.gate import Gate
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.gate.shipped import ShippedRef
from devspace.supervisor.gate.squashes import is_shipped
from devspace.supervisor.gate.target import Branch, Obstacle
from devspace.supervisor.gate.unwatched import tip_note
from devspace.supervisor.system.git import NO_HOOKS
from devspace.supervisor.system.text import sentence
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.lifecycle import Workers
from devspace.supervisor.workspaces import snapshots

_AT_REST = Landed | Killed | Reverted


def put_away(store: Store, sprint: Sprint, shipped_as: str = "") -> bool:
    """Mark a sprint as shipped, and have its branch deleted. False, with nothing done, while a task still needs that.

    `shipped_as` is the commit of the source that holds its work, here or on a remote. Leave it out for work that was
    turned down. Commits that it lacks are saved under a ref first. Only the store changes: `Tidying` does the rest.
    """
    if needing_branch(store, sprint):
        return False
    sprint.shipped_as, sprint.to_tidy = shipped_as, True
    store.save_sprint(sprint)
    return True


def put_away_if_unused(store: Store, task: Task) -> bool:
    """A spawned task that was killed before anything landed leaves no branch. A retry cuts it again."""
    sprint = store.sprints[task.sprint]
    is_alone = isinstance(task.status, Killed) and sprint.name == task.key
    is_unused = not (sprint.to_cut or sprint.shipped_as) and store.note(tip_note(sprint), "") in ("", sprint.base)
    return is_alone and is_unused and put_away(store, sprint)


def needing_branch(store: Store, sprint: Sprint) -> list[Task]:
    """One that has left the ledger with its worktree may be put back."""
    # By its state, since another machine may have killed it.
    tasks = (task for task in store.tasks.in_memory() if task.sprint == sprint.name and task.state is not State.KILLED)
    return [task for task in tasks if not isinstance(task.status, _AT_REST) and (task.workspace or not task.dropped)]


def branch_job(sprint: Sprint) -> tuple[str, str]:
    """Making a sprint's branch and deleting it take turns."""
    return "branch", sprint.name


@dataclass(frozen=True)
class _Deleted:
    tip: str = ""
    said: str = ""


class Tidying:
    def __init__(self, ctx: Context, gate: Gate, workers: Workers) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.gate = gate
        self.workers = workers

    def reconcile(self) -> None:
        for sprint in self.store.open_sprints():
            if sprint.to_tidy and not self._must_wait(sprint):
                self._tidy(sprint)

    def _must_wait(self, sprint: Sprint) -> bool:
        tasks = (task for task in self.store.tasks.active() if task.sprint == sprint.name)
        leaving = (task for task in tasks if task.workspace and isinstance(task.status, _AT_REST))
        is_in_use = self.ctx.busy(branch_job(sprint)) or self.gate.is_using(sprint)
        return is_in_use or any(task.serial not in self.workers.troubles for task in leaving)

    def _tidy(self, sprint: Sprint) -> None:
        settings = self.ctx.config(sprint.name).gate
        if not sprint.owns_target(settings.target) or needing_branch(self.store, sprint):
            sprint.to_tidy = False
            self.store.save_sprint(sprint)
            return
        # First, so that no task starts from it and nobody is told that it went missing.
        sprint.to_cut = True
        self.store.save_sprint(sprint)
        holder = sprint.shipped_as or f"refs/heads/{sprint.source}"
        clear_remote = self._remote_step(sprint, settings.remote)
        delete = partial(_delete, Branch(self.ctx.repo, sprint.target), sprint.name, holder, clear_remote)
        done, failed = partial(self._deleted, sprint.name), partial(self._kept, sprint.name)
        self.ctx.background(branch_job(sprint), delete, done, failed)

    def _remote_step(self, sprint: Sprint, name: str | None) -> Callable[[str], str] | None:
        """Clears the remote's branch, given the local one's tip, and returns what to add to the log."""
        # A pull request's branch is GitHub's to delete.
        if not name or sprint.has_pull_request:
            return None
        remote = self.gate.sharing.remote(sprint.name, name)
        if sprint.is_spawned and sprint.name != sprint.group:
            return partial(_delete_copy, remote, sprint.target)
        if sprint.ledger and sprint.source and sprint.shipped_as:
            return partial(_retire_copy, remote, sprint.target, sprint.source, sprint.shipped_as)
        return None

    def _deleted(self, name: str, deleted: _Deleted) -> None:
        store, sprint = self.store, self.store.sprints[name]
        sprint.to_tidy, note = False, tip_note(sprint)
        with store.transaction():
            if deleted.tip:
                store.log("tidy", deleted.said, sprint=name)
            if tip := deleted.tip or store.note(note, ""):
                store.set_note(f"deleted {note}", tip)
            store.set_note(note, "")
            store.save_sprint(sprint)

    def _kept(self, name: str, error: Exception) -> None:
        sprint = self.store.sprints[name]
        sprint.to_tidy = sprint.to_cut = False
        self.store.log("tidy", f"The branch {sprint.target} stays. {sentence(error)}", sprint=name)
        self.store.save_sprint(sprint)


def _delete(branch: Branch, sprint: str, holder: str, clear_remote: Callable[[str], str] | None) -> _Deleted:
    git, (tip, checkout) = branch.repo.git, branch.read()
    if not tip:
        return _Deleted()
    saved = "" if git.is_ancestor(tip, holder) else snapshots.save_branch(branch.repo, branch.name, tip, sprint)
    if checkout:
        hint = f"Switch that checkout to another branch, then run: git branch -D {branch.name}"
        raise Obstacle(f"It is checked out in {checkout}.", hint)
    branch.require_room(None, (), tip)
    git.run(*NO_HOOKS, "-c", "core.packedRefsTimeout=30000", "update-ref", "-d", branch.ref, tip)
    said = f"Deleted the branch {branch.name}, at {tip}.{saved and f' Its commits are saved in {saved}.'}"
    return _Deleted(tip, said + (clear_remote(tip) if clear_remote else ""))


def _delete_copy(remote: Remote, branch: str, tip: str) -> str:
    try:
        if remote.repo.git.resolve(remote.tracking(branch)):
            remote.delete(branch, tip)
    except Obstacle as obstacle:
        return _stays(remote, obstacle.message)
    return ""


def _retire_copy(remote: Remote, branch: str, source: str, shipment: str, _local_tip: str) -> str:
    """Other machines learn from a ledger's branch what has landed, so it is renamed instead."""
    git = remote.repo.git
    if not (tip := git.resolve(remote.tracking(branch))):
        return ""
    if not (is_shipped(git, tip, shipment) and git.is_ancestor(shipment, remote.tracking(source))):
        return _stays(remote, f"It has commits that {remote.name}/{source} lacks.")
    try:
        # Whoever opened it, deleting the branch would close it.
        if remote.has_pull_request(tip):
            return _stays(remote, "It has a pull request.")
        remote.retire(ShippedRef(branch, tip, shipment, source))
    except Obstacle as obstacle:
        return _stays(remote, obstacle.message)
    return ""


def _stays(remote: Remote, why: str) -> str:
    return f" The copy on {remote.name} stays. {why}"
