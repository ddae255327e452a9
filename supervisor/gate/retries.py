"""Submitted work that cannot land through no fault of its own, and when to try it again.

Nothing here is stored: a new supervisor tries everything again at once.
"""

import time
from dataclasses import dataclass

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.task import Cause, State, Task
from devspace.supervisor.gate.merge_queue import Obstructed, Undecided
from devspace.supervisor.gate.target import KEEP_TRYING, Branch
from devspace.supervisor.workers.context import Context

LONGEST_PAUSE = 60.0


@dataclass
class _Place:
    outcome: Undecided | Obstructed
    config: Config
    pause: float
    until: float
    since: float


class Parking:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self._places: dict[int, _Place] = {}
        self._tips: dict[str, tuple[object, str]] = {}

    @property
    def retrying(self) -> bool:
        oldest = time.monotonic() - KEEP_TRYING
        return any(isinstance(place.outcome, Obstructed) and place.since > oldest for place in self._places.values())

    def park(self, task: Task, outcome: Undecided | Obstructed, config: Config) -> None:
        now, pause = time.monotonic(), 1.0
        since = now
        if self.obstructed(task):
            pause, since = min(self._places[task.serial].pause * 2, LONGEST_PAUSE), self._places[task.serial].since
        self._places[task.serial] = _Place(outcome, config, pause, now + pause, since)
        if isinstance(outcome, Undecided):
            task.check_output = outcome.output
        self.ctx.store.move(task, State.WAITING, outcome.reason, Cause.GATE)

    def forget(self, task: Task) -> None:
        self._places.pop(task.serial, None)

    def keep_only(self, at_the_gate: list[Task]) -> None:
        """Forget the tasks that have moved on, and show for each sprint what holds up the rest."""
        store = self.ctx.store
        parked = [task for task in at_the_gate if task.cause is Cause.GATE]
        self._places = {task.serial: self._places[task.serial] for task in parked if task.serial in self._places}
        reasons = {f"gate {task.sprint}": task for task in parked}
        for topic in store.notices():
            if topic.startswith("gate ") and topic not in reasons:
                store.set_notice(topic, "")
        for topic, task in reasons.items():
            store.set_notice(topic, task.reason, task.sprint)

    def obstructed(self, task: Task) -> bool:
        place = self._places.get(task.serial)
        return place is not None and isinstance(place.outcome, Obstructed)

    def hung(self, task: Task) -> bool:
        place = self._places.get(task.serial)
        return place is not None and isinstance(place.outcome, Undecided) and place.outcome.hung

    def is_due(self, task: Task) -> bool:
        place, config = self._places.get(task.serial), self.ctx.config(task.sprint)
        if place is None or landing_settings(place.config) != landing_settings(config):
            return True
        if isinstance(place.outcome, Undecided):
            return self._tip(self.ctx.store.sprints[task.sprint].target) != place.outcome.tip
        if (left := place.until - time.monotonic()) > 0:
            self.ctx.wake_in(left)
        return left <= 0

    def _tip(self, name: str) -> str:
        branch = Branch(self.ctx.repo, name)
        stamp = branch.stamp()
        if name not in self._tips or self._tips[name][0] != stamp:
            self._tips[name] = (stamp, branch.read()[0])
        return self._tips[name][1]


def landing_settings(config: Config) -> object:
    """All of the configuration that the outcome of a round depends on."""
    return config.gate, config.setup, config.copy
