"""A whole supervisor in the test's own process, which moves only when it is told to."""

import os
import time
from concurrent.futures import Future
from contextlib import closing

from devspace.supervisor.daemon.main import Supervisor
from devspace.supervisor.daemon.operations.base import Caller
from devspace.supervisor.daemon.operations.sprints import SprintOperations
from devspace.supervisor.daemon.operations.tasks import TaskOperations
from devspace.supervisor.daemon.operations.undo import UndoOperations
from devspace.supervisor.system.errors import DevspaceError
from tests.support.waiting import until


def without_rounds(ctx, operation):
    """Take an operation to its end, or to where it waits for the supervisor's steps."""
    with closing(operation):
        while True:
            before = set(ctx.jobs)
            try:
                operation.send(None)
            except StopIteration as end:
                return end.value
            if not (in_threads := {job for job in ctx.jobs - before if isinstance(job, Future)}):
                return None
            while in_threads & ctx.jobs:
                ctx.calls.get(timeout=30).run()


class Asked:
    """A group of operations as plain functions."""

    def __init__(self, operations):
        self.operations = operations

    def __getattr__(self, name):
        return lambda *args: without_rounds(self.operations.ctx, self.operations.perform(name, *args))


class InProcess(Supervisor):
    def __init__(self, project, ledger=None):
        super().__init__(project.repo)
        self.project, dispatch = project, self.dispatch
        parts = (self.ctx, dispatch.ledgers, dispatch.workers, self.gate, Caller(project.repo, {**os.environ}))
        self.tasks, self.sprints = Asked(TaskOperations(*parts)), Asked(SprintOperations(*parts))
        self.undo = Asked(UndoOperations(*parts))
        if ledger is not None:
            self.sprints.load(str(project.ledger(ledger)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.steps[-1].stop.set()
        self._wind_up()

    def ask(self, group, name, *args):
        """Take an operation of `self.tasks` or the like to its end, with rounds. Returns its answer, or its refusal."""
        operation, answers = group.operations.perform(name, *args), []

        def is_answered():
            try:
                operation.send(None)
            except StopIteration as end:
                answers.append(end.value)
            except DevspaceError as error:
                answers.append(error)
            return answers

        return self.until(is_answered)[0]

    def until(self, condition, rounds=True):
        """Without `rounds`, it only does what other threads ask of the store's."""

        def turn():
            if rounds:
                self._round()
            self._run_calls(until=time.monotonic() + 0.01)
            assert not self.trouble
            return condition()

        return until(turn, lambda: self.store.current(), timeout=30)
