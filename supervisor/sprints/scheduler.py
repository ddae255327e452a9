"""Which ready tasks start now. A pure function: it reads nothing and changes nothing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from devspace.supervisor.core.status import State
from devspace.supervisor.core.task import Task
from devspace.supervisor.ledger.scopes import overlap


@dataclass(frozen=True)
class Room:
    sprints: Mapping[str, int]
    """Free slots, by `Task.group`. A sprint that is left out is paused."""
    total: int | None = None
    """Free slots for all sprints together. None is no limit."""
    heavy: bool = True
    """A heavy task may start."""


@dataclass(frozen=True)
class Choice:
    start: list[Task] = field(default_factory=list)
    why_not: dict[int, str] = field(default_factory=dict)
    """By serial, for every ready task that does not start."""
    no_room: dict[str, str] = field(default_factory=dict)
    """By sprint, the reason that any more of its tasks would be given, unless a person wanted them."""


def urgency(chains: Mapping[int, int], task: Task) -> tuple[int, ...]:
    """Least first. `chains` gives, by serial, the length of the longest chain that starts with a task."""
    chain = chains.get(task.serial, 1)
    return not _begun(task), not task.wanted, -task.spec.priority, task.spec.heavy, -chain, task.position


def choose(ready: Sequence[Task], under_way: Sequence[Task], chains: Mapping[int, int], room: Room) -> Choice:
    choice = Choice()
    free, heavy_may_start = dict(room.sprints), room.heavy
    running = [task for task in under_way if task.state == State.RUNNING and task.spec.footprint]
    unlanded = [task for task in (*under_way, *filter(_begun, ready)) if task.spec.footprint]

    def lack_of_room(task: Task) -> str:
        if not task.wanted and task.group not in free:
            return "the sprint is paused"
        if not task.wanted and free[task.group] <= 0:
            return "waiting for a free worker"
        if room.total is not None and len(choice.start) >= room.total:
            return "waiting for a free worker: the repository or the machine is at its limit"
        return ""

    def obstacle(task: Task) -> str:
        if task.spec.heavy and not heavy_may_start:
            return "waiting for another heavy task"
        # Unlanded work keeps its files within its sprint. Two begun tasks must not wait for each other for ever.
        holders = [] if _begun(task) else [other for other in unlanded if other.sprint == task.sprint]
        return _shared_files(task, (*running, *holders))

    for task in sorted(ready, key=partial(urgency, chains)):
        if (full := lack_of_room(task)) and not task.wanted:
            choice.no_room[task.sprint] = full
        if reason := full or obstacle(task):
            choice.why_not[task.serial] = reason
            continue
        choice.start.append(task)
        if task.spec.footprint:
            running.append(task)
        if task.group in free:
            free[task.group] -= 1
        heavy_may_start = heavy_may_start and not task.spec.heavy
    return choice


def _begun(task: Task) -> bool:
    return task.workspace is not None


def _shared_files(task: Task, others: Iterable[Task]) -> str:
    for other in others:
        if overlap(task.spec.footprint, other.spec.footprint):
            return f"shares files with {other.id if other.group == task.group else other.key}"
    return ""
