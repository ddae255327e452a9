"""Submitted work that cannot land through no fault of its own, and when to try it again.

Nothing here is stored: a new supervisor tries everything again at once.
"""

import time
from dataclasses import dataclass

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import HeldUp
from devspace.supervisor.core.task import Task
from devspace.supervisor.gate.outcomes import Obstructed, Undecided
from devspace.supervisor.gate.target import KEEP_TRYING
from devspace.supervisor.gate.watch import Watch
from devspace.supervisor.workers.context import Context

LONGEST_PAUSE = 60.0


@dataclass
class _Retry:
    outcome: Undecided | Obstructed
    config: Config
    pause: float
    until: float
    since: float


class Retries:
    def __init__(self, ctx: Context, watch: Watch) -> None:
        self.ctx = ctx
        self.watch = watch
        self._waiting: dict[int, _Retry] = {}

    @property
    def retrying(self) -> bool:
        oldest = time.monotonic() - KEEP_TRYING
        return any(isinstance(retry.outcome, Obstructed) and retry.since > oldest for retry in self._waiting.values())

    def postpone(self, task: Task, outcome: Undecided | Obstructed, config: Config) -> None:
        now, pause = time.monotonic(), 1.0
        since = now
        if self.obstructed(task):
            pause, since = min(self._waiting[task.serial].pause * 2, LONGEST_PAUSE), self._waiting[task.serial].since
        self._waiting[task.serial] = _Retry(outcome, config, pause, now + pause, since)
        if isinstance(outcome, Undecided):
            task.check_output = outcome.output
        transitions.hold_up(self.ctx.store, task, outcome.reason)

    def forget(self, task: Task) -> None:
        self._waiting.pop(task.serial, None)

    def keep_only(self, at_the_gate: list[Task]) -> None:
        """Forget the tasks that have moved on, and show for each sprint what holds up the rest."""
        store = self.ctx.store
        held_up = [task for task in at_the_gate if isinstance(task.status, HeldUp)]
        self._waiting = {task.serial: self._waiting[task.serial] for task in held_up if task.serial in self._waiting}
        reasons = {f"gate {task.sprint}": task for task in held_up}
        for topic in store.notices():
            if topic.startswith("gate ") and topic not in reasons:
                store.set_notice(topic, "")
        for topic, task in reasons.items():
            store.set_notice(topic, task.reason, task.sprint)

    def obstructed(self, task: Task) -> bool:
        retry = self._waiting.get(task.serial)
        return retry is not None and isinstance(retry.outcome, Obstructed)

    def hung(self, task: Task) -> bool:
        retry = self._waiting.get(task.serial)
        return retry is not None and isinstance(retry.outcome, Undecided) and retry.outcome.hung

    def is_due(self, task: Task) -> bool:
        retry, config = self._waiting.get(task.serial), self.ctx.config(task.sprint)
        if retry is None or landing_settings(retry.config) != landing_settings(config):
            return True
        if isinstance(retry.outcome, Undecided):
            return self.watch.tip(self.ctx.store.sprints[task.sprint]) not in (None, retry.outcome.tip)
        if (left := retry.until - time.monotonic()) > 0:
            self.ctx.wake_in(left)
        return left <= 0


def landing_settings(config: Config) -> object:
    """All of the configuration that the outcome of a round depends on."""
    return config.gate, config.install, config.setup, config.cache, config.copy, config.sandbox
