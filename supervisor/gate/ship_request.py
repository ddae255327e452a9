"""A person's request to ship, from when it is made until it is answered. For the main thread."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint, State
from devspace.supervisor.gate.checks import Interrupted
from devspace.supervisor.gate.wording import sentence
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.text import plural

_TICKING = 5


@dataclass(frozen=True)
class ShipRequest:
    store: Store
    sprint: str
    pull_request: bool
    done: Callable[[str | DevspaceError], None]

    def objection(self, sprint: Sprint) -> DevspaceError | None:
        if sprint.source is None:
            message = f"{sprint.name} was started from a detached HEAD, so there is no branch to ship it to."
            return DevspaceError(message, f"Its work is on {sprint.target}. To take it, run: git merge {sprint.target}")
        if self.pull_request and sprint.source == sprint.target:
            message = f"{sprint.name} lands straight on {sprint.target}, so there is no branch for a pull request."
            return DevspaceError(message, "Ship without --pr to commit the ticked ledger.")
        return None

    def is_due(self) -> bool:
        """Nothing of the sprint is in line, and what has just landed has had time to be ticked."""
        tasks = self.store.current(self.sprint)
        unticked = (task for task in tasks if task.state is State.LANDED and not task.spec.done)
        ticking = self.store.sprints[self.sprint].ledger and any(time.time() - t.since < _TICKING for t in unticked)
        return not ticking and not any(task.state is State.LANDING for task in tasks)

    def succeed(self, text: str) -> None:
        unlanded = sum(task.state is not State.LANDED for task in self.store.current(self.sprint))
        self.store.log("ship", text, sprint=self.sprint)
        self.done(text + f"\nNot landed, and so left out: {plural(unlanded, 'task')}." * bool(unlanded))

    def fail(self, error: Exception) -> str:
        """Returns what the person was told."""
        if not isinstance(error, DevspaceError):
            why = "the supervisor was stopped" if isinstance(error, Interrupted) else sentence(error)
            error = DevspaceError(f"Shipping did not finish: {why}", status=Exit.FAILED)
        self.store.log("ship", error.message, sprint=self.sprint)
        self.done(error)
        return error.message
