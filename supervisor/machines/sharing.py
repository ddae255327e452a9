"""The step that lets several clones run one sprint, with the git remote as their only coordinator."""

import hashlib
import os
import socket

from devspace.supervisor.core.task import Task
from devspace.supervisor.gate.history import history_of
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.gate.shared import Claim
from devspace.supervisor.machines.claims import SprintRefs
from devspace.supervisor.machines.shared_sprint import SharedSprint
from devspace.supervisor.system.folder import write_whole
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.workers.context import Context


class Sharing:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self._remotes: dict[str, Remote] = {}
        self._alone: set[str] = set()
        """Sprints that are known to show nothing of other machines."""
        self._shared: dict[str, SharedSprint] = {}

    def reconcile(self) -> None:
        names = [sprint.name for sprint in self.ctx.store.open_sprints()]
        self._alone.intersection_update(names)
        for name in names:
            if shared := self._sprint(name):
                shared.reconcile()

    def claim(self, task: Task) -> bool:
        """Whether the task may start here now. If not, it is being claimed: ask again."""
        shared = self._sprint(task.sprint)
        return shared is None or shared.claim(task)

    def claiming(self, task: Task) -> bool:
        shared = self._shared.get(task.sprint)
        return shared is not None and shared.claiming(task)

    def starting_point(self, task: Task) -> str | None:
        """What to cut a new worktree from, where that is not the local target."""
        shared = self._shared.get(task.sprint)
        return shared.starting_point(task) if shared else None

    def pending(self, sprint: str) -> bool:
        """There is something to fetch, release or sweep, and hope of doing so."""
        shared = self._sprint(sprint)
        return shared is not None and shared.pending()

    def cut_off(self, sprint: str) -> str:
        """Why nothing can be claimed: several tries in a row have failed, or the target is withdrawn. Otherwise ""."""
        shared = self._shared.get(sprint)
        return (shared.connection.cut_off or shared.withdrawn) if shared else ""

    def give_way(self, task: Task, claim: Claim) -> None:
        if shared := self._sprint(task.sprint):
            shared.give_way(task, claim)

    @property
    def retrying(self) -> bool:
        return any(shared.connection.retrying for shared in self._shared.values())

    def remote(self, sprint: str, name: str) -> Remote:
        if name not in self._remotes:
            self._remotes[name] = Remote(self.ctx.repo, name, self.ctx.stopping)
        self._remotes[name].environment = self.ctx.environment(sprint)
        if (known := self.ctx.store.sprints.get(sprint)) and known.source:
            self._remotes[name].sources[known.target] = known.source
        return self._remotes[name]

    def shared_target(self, sprint: str) -> SprintRefs | None:
        shared = self._sprint(sprint)
        return shared.refs if shared else None

    def _sprint(self, name: str) -> SharedSprint | None:
        """None unless the sprint is shared. One with no ledger never is: its tasks exist on this machine alone."""
        ctx, sprint, shared = self.ctx, self.ctx.store.sprints[name], self._shared.get(name)
        remote = ctx.config(name).gate.remote if sprint.ledger else None
        if shared and (shared.refs.remote.name, shared.refs.target) == (remote, sprint.target):
            return shared
        if remote is None:
            if shared or name not in self._alone:
                SharedSprint.leave(ctx.store, name)
                self._shared.pop(name, None)
                self._alone.add(name)
            return None
        owner = owner_of(ctx.repo)
        machine = f"{socket.gethostname().partition('.')[0]}:{ctx.repo.root.name}#{owner[:4]}"
        refs = SprintRefs(self.remote(name, remote), name, sprint.target, owner)
        self._shared[name] = SharedSprint(ctx, refs, history_of(ctx.repo.git, name), machine)
        return self._shared[name]


def owner_of(repo: Repo) -> str:
    """This clone's name on the remote. It outlives the store, and differs in a copy of the folder."""
    path = private_dir(repo.state_dir) / "machine"
    if not path.exists():
        write_whole(path, os.urandom(16).hex())
    return hashlib.sha256(path.read_bytes() + bytes(repo.common)).hexdigest()[:16]
