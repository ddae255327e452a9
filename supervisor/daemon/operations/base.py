"""What all of a person's operations share. `client.Client` describes each one."""

from collections.abc import Awaitable
from dataclasses import dataclass

from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.actions import Action, available_actions
from devspace.supervisor.core.status import HeldUp, State
from devspace.supervisor.core.store import read_log
from devspace.supervisor.core.task import Sprint, Task, listed_as
from devspace.supervisor.gate.gate import Gate
from devspace.supervisor.spend import caps
from devspace.supervisor.sprints.ledgers import Ledgers
from devspace.supervisor.system import secrets
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import printable
from devspace.supervisor.workers.context import Context, until
from devspace.supervisor.workers.lifecycle import Workers

LONGEST_TEXT = 64_000


@dataclass(frozen=True)
class Caller:
    repo: Repo
    environment: dict[str, str]


class Operations:
    """A subclass's public methods can be called over the socket. One that waits, or does anything slow, is async."""

    def __init__(self, ctx: Context, ledgers: Ledgers, workers: Workers, gate: Gate, caller: Caller) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.ledgers = ledgers
        self.workers = workers
        self.gate = gate
        self.caller = caller
        secrets.learn(caller.environment)

    async def perform(self, name: str, *args: object, **kwargs: object) -> str:
        self.ctx.refresh_configs()
        # These two always work, whatever state a ledger is in.
        if name not in ("stop", "kill"):
            self.ctx.require_not_stopped()
            await self.ledgers.refresh()
        result: str | Awaitable[str] = getattr(self, name)(*args, **kwargs)
        return result if isinstance(result, str) else await result

    def _sprint(self, name: str) -> Sprint:
        """A sprint, or a spawned task's own."""
        if (sprint := self.store.find_sprint(name)).abandoned:
            raise DevspaceError(f"{name} was abandoned.", "To start it again, run its ledger, or spawn it again.")
        return sprint

    def _task(self, name: str, action: Action | None = None) -> Task:
        """Raises if the task does not allow `action`."""
        task = self.store.find(name)
        if action:
            available_actions(task).require(action)
        return task

    def _wake(self, task: Task) -> None:
        """Let a task that a person acted on move, and with it the sprint, unless they had paused that."""
        sprint = self.store.sprints[task.sprint]
        task.wanted = task.wanted or (sprint.paused and task.state is not State.BLOCKED) or sprint.is_spawned
        sprint.active, sprint.settled = not sprint.paused, False
        self.ctx.environments.setdefault(sprint.name, self.caller.environment)
        self.store.save(task)
        self.store.save_sprint(sprint)

    def _carry_on(self, task: Task) -> None:
        if isinstance(task.status, HeldUp):
            self.gate.try_again(task)
        else:
            transitions.resume(self.store, task, messages.has_waking(self.store, task))

    async def _tidied(self, name: str) -> list[str]:
        """Waits for `put_away` to take effect, and returns what became of the branch."""
        before = max((entry.number for entry in read_log(self.store.db, last=1)), default=0)
        self.ctx.post()
        await until(lambda: not self.store.sprints[name].to_tidy)
        own = (entry for entry in read_log(self.store.db, before) if (entry.sprint, entry.task) == listed_as(name))
        return [entry.text for entry in own if entry.kind == "tidy"]

    def _at_cap(self, task: Task) -> bool:
        return bool(caps.over_cap(self.store, task, self.ctx.config(task.sprint)))


def checked(text: str, what: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise DevspaceError(f"The {what} is over {LONGEST_TEXT:,} characters.", "Put it in a file, and name the file.")
    if not (clean := printable(text).strip()):
        raise DevspaceError(f"The {what} is empty.", "Say what the worker should do.")
    return clean
