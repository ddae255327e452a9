"""Reads a worker's hooks and logs in threads of their own. The store's thread only records what they found."""

import threading
from dataclasses import dataclass
from weakref import WeakValueDictionary

from devspace.supervisor.agents.adapter import Json, Verdict
from devspace.supervisor.core import messages
from devspace.supervisor.core.task import Task
from devspace.supervisor.runs.agent import Agent, Reading
from devspace.supervisor.runs.server import Request
from devspace.supervisor.workers.agents import agent_of
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.listener import Listener


@dataclass(frozen=True)
class Followed:
    """A live run, with a copy of its adapter's notes that a thread may change."""

    serial: int
    run: int
    agent: Agent
    stored_memory: Json


class Hooks:
    def __init__(self, ctx: Context, listener: Listener) -> None:
        self.ctx = ctx
        self.listener = listener
        self._turns: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
        self._making_turn = threading.Lock()

    def answer(self, request: Request, serial: int, run: int, name: str) -> None:
        """In the connection's thread. `name` stays the same if the hook has to ask again."""
        with self._turn(serial):
            # An agent that belongs to no live run has no cap, so it is never let through.
            if not (followed := self.ctx.call(lambda: self.followed(serial, run))):
                request.hold()
                return
            reading = followed.agent.read_hook(request)
            verdict = self.ctx.call(lambda: self._judge(followed, reading, name))
        if verdict is None:
            request.hold()
        elif not followed.agent.answer(request, reading, verdict):
            self.ctx.post(lambda: messages.release(self.ctx.store, self.ctx.store.tasks[serial], name))

    def read_logs(self, followed: Followed) -> bool:
        """In a background thread. False if a hook got there first."""
        with self._turn(followed.serial):
            reading = followed.agent.read_logs()
            unchanged = not reading.logged and followed.agent.session.memory == followed.stored_memory
            return unchanged or self.ctx.call(lambda: self._record(followed, reading))

    def read_last_logs(self, serial: int, run: int) -> None:
        """In a background thread, once the run's processes have ended."""
        while (followed := self.ctx.call(lambda: self.followed(serial, run))) and not self.read_logs(followed):
            pass

    def followed(self, serial: int, run: int) -> Followed | None:
        if not (task := live_task(self.ctx, serial, run)):
            return None
        return Followed(serial, run, agent_of(self.ctx, task), task.begun.conversation.memory)

    def _turn(self, serial: int) -> threading.Lock:
        """One reader at a time, since each goes on from where the last one stopped."""
        with self._making_turn:
            return self._turns.setdefault(serial, threading.Lock())

    def _judge(self, followed: Followed, reading: Reading, name: str) -> Verdict | None:
        # `devspace done` ran before the hook that follows it, and must be seen first.
        if (task := live_task(self.ctx, followed.serial, followed.run)) and self.listener.has_notes(task):
            self.listener.read_inbox()
        if not (task := live_task(self.ctx, followed.serial, followed.run)):
            return None
        return self.listener.hear(task, reading, followed.agent.session.memory, name)

    def _record(self, followed: Followed, reading: Reading) -> bool:
        task = live_task(self.ctx, followed.serial, followed.run)
        if not task or task.begun.conversation.memory is not followed.stored_memory:
            return False
        self.listener.hear(task, reading, followed.agent.session.memory)
        return True


def live_task(ctx: Context, serial: int, run: int) -> Task | None:
    task = ctx.store.tasks.get(serial)
    return task if task and task.is_live and task.begun.run.number == run else None
