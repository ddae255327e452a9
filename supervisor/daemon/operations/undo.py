"""Taking work back: one landed task, or a whole sprint."""

import shlex

from devspace.supervisor.core.actions import Action
from devspace.supervisor.core.dependents import dependents_text
from devspace.supervisor.daemon.operations.base import Operations
from devspace.supervisor.gate.history import record_revert
from devspace.supervisor.gate.reverting import Reversal
from devspace.supervisor.gate.target import Obstacle
from devspace.supervisor.gate.tidying import put_away
from devspace.supervisor.sprints.abandoning import Abandonment
from devspace.supervisor.sprints.cutting import bring_back_target
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import short
from devspace.supervisor.workers import cleaning


class UndoOperations(Operations):
    async def revert(self, task: str) -> str:
        name = self._task(task, Action.REVERT).sprint
        self.ctx.environments.setdefault(name, self.caller.environment)
        shipped_as = self._sprint(name).shipped_as
        await bring_back_target(self.ctx, name)
        await self.ledgers.audit(self._sprint(name))
        found, sprint = self._task(task, Action.REVERT), self._sprint(name)
        serial, reversal = found.serial, Reversal(found.group, found.id, found.spec.edition, found.landed_as)
        try:
            undone = await self.gate.take_turn(sprint, lambda landers: reversal.land(landers(sprint.target)))
        except DevspaceError as error:
            self.store.log("gate", error.message, found)
            if shipped_as and put_away(self.store, self._sprint(name), shipped_as):
                await self._tidied(name)
            # It may well be what depends on it that fails without it.
            hint = "\n".join(filter(None, (error.hint, dependents_text(self.store.current(name), found))))
            raise DevspaceError(error.message, hint, error.status) from None
        found = self.store.tasks[serial]
        if found.landed_as:
            record_revert(self.store, found, undone.revert, ticking=self.ctx.busy(("ledger", name)))
        await self.ledgers.until_ticked(name)
        said = [
            f"Reverted {found.id} on {sprint.target} as {short(undone.revert.commit)}",
            *undone.notes,
            dependents_text(self.store.current(name), found),
            f"It now waits for you. To do it again, run: devspace retry {found.key}",
        ]
        return "\n".join(filter(None, said))

    async def abandon(self, sprint: str) -> str:
        found = self.store.find_sprint(sprint)
        name, gate = found.name, self.ctx.config(found.name).gate
        self.ctx.environments.setdefault(name, self.caller.environment)
        abandonment = Abandonment(self.ctx, self.gate, self.workers, name)
        taken_out = await abandonment.carry_out()
        said = [f"Abandoned {name}.", *taken_out, *await self._tidied(name)]
        await cleaning.clean_sprint(self.ctx, self.workers, name, kept_files_too=False)
        if saved := [task for task in abandonment.tasks if task.saved_ref and not task.landed_as]:
            said += [f"The work of {task.id} is in {task.saved_ref}" for task in saved]
            said.append("To have a task's work as a branch, run: devspace restore ID")
        remote = gate.remote or "origin"
        try:
            said += await abandonment.clear_remote()
        except Obstacle as obstacle:
            said.append(f"Its copy on {remote} stays, and a new run would continue from that. {obstacle.message}")
            again = f"To delete it there, run this again: devspace abandon {shlex.quote(name)}"
            raise Obstacle("\n".join(said), f"{obstacle.hint}\n{again}".lstrip()) from None
        pushed = f"refs/remotes/{remote}/{found.target}"
        remote_tip = await self.ctx.in_thread(lambda: self.ctx.repo.git.resolve(pushed))
        if remote_tip and found.owns_target(gate.target):
            also = ", which also closes its pull request," if abandonment.sprint.left_pull_request else ","
            said.append(f"The remote keeps its copy. To delete that{also} run: git push {remote} -d {found.target}")
        return "\n".join(said)

    async def delete_kept_files(self, sprint: str) -> str:
        await cleaning.clean_sprint(self.ctx, self.workers, self.store.find_sprint(sprint).name, kept_files_too=True)
        return "Deleted."
