"""The gate and the step that follows pull requests, on a clock that only the test moves. The test is the worker."""

import time

import tests.support.github.threads  # noqa: F401
from devspace.supervisor.core.status import State
from devspace.supervisor.github import following
from devspace.supervisor.github.following import PullRequests
from devspace.supervisor.sprints.report import as_markdown, build_report
from tests.supervisor.gate.rig import Rig


class Clock:
    def __init__(self):
        self.passed, self._began = 0, time.time()

    def monotonic(self):
        return self.passed

    def time(self):
        return self._began + self.passed


class Following(Rig):
    def __init__(self, project, clock, **settings):
        self.clock = clock
        super().__init__(project, ledger=None, **settings)

    def start(self):
        super().start()
        self.step = PullRequests(self.ctx, self.gate, lambda name: as_markdown(build_report(self.project.repo, name)))
        self.steps.append(self.step)
        self.sprint = self.store.sprints.get("s")

    def restart(self):
        self.close()
        self.start()

    @property
    def record(self):
        return self.sprint.pull_request

    def rest(self):
        self.turn(0)
        self.until(lambda: not (self.ctx.jobs or self.gate.busy or self.ctx.calls.qsize()))

    def ship(self, pull_request=False):
        said = super().ship(pull_request)
        self.rest()
        return said

    def look(self, after=following.LATEST):
        self.clock.passed += after
        self.rest()

    def land(self, task, changes, parent=None, summary="", **spec):
        task = self.submit(task, changes, parent, **spec)
        task.summary = summary
        self.rest()
        assert task.state is State.LANDED, task.reason
        return task

    def follow_ups(self):
        return [task for task in self.store.tasks.values() if task.follows]

    def new_work(self):
        """The one follow-up that a look starts."""
        before = len(self.follow_ups())
        self.look()
        [task] = self.follow_ups()[before:]
        return task

    def no_new_work(self):
        before = len(self.follow_ups())
        self.look()
        return len(self.follow_ups()) == before
