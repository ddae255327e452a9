"""Taking work back: one landed task, or a whole sprint."""

from devspace.supervisor.core.actions import Action
from devspace.supervisor.core.dependents import dependents_text
from devspace.supervisor.daemon.operations.base import Operations
from devspace.supervisor.gate.history import record_revert
from devspace.supervisor.gate.reverting import Reversal
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import short


class UndoOperations(Operations):
    async def revert(self, task: str) -> str:
        name = self._task(task, Action.REVERT).sprint
        self.ctx.environments.setdefault(name, self.caller.environment)
        await self.ledgers.audit(self._sprint(name))
        found, sprint = self._task(task, Action.REVERT), self._sprint(name)
        serial, reversal = found.serial, Reversal.of(self.store, found)
        try:
            undone = await self.gate.take_turn(sprint, lambda lander: reversal.land(lander(sprint.target)))
        except DevspaceError as error:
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
