"""One reading of the store, put in the order in which the screen shows it."""

import sqlite3
import time
from collections import Counter, defaultdict
from pathlib import Path

from msgspec import Struct

from devspace.supervisor.api.config import Config
from devspace.supervisor.api.overview import Decoded, Overview, read_overview, reading
from devspace.supervisor.api.repository import Repo
from devspace.supervisor.api.spend import Explanation, Scope, explain, series
from devspace.supervisor.api.tasks import Cause, RunningJob, Sprint, State, Task, read_note, riskiest_first

Item = Task | RunningJob | Path
"""A row: a task, a job or planner run, or a ledger that is not loaded yet."""

DiffSize = tuple[int, int]
"""Lines added and removed."""

OVER = (State.LANDED, State.KILLED)
SPARK_POINTS = 24

_ORDER = [
    State.WAITING,
    State.HELD,
    State.FAILED,
    State.RUNNING,
    State.LANDING,
    State.PAUSED,
    State.READY,
    State.BLOCKED,
    State.LANDED,
    State.KILLED,
]
_RANK = {state: rank for rank, state in enumerate(_ORDER)}
_decoded: Decoded = {}
"""The finished tasks of the last reading: decoding 10,000 again would keep a change from the screen for 0.25 s."""


class SprintSpend(Struct, frozen=True):
    explanation: Explanation
    series: list[float]


class Board(Struct, frozen=True):
    overview: Overview
    config: Config
    items: list[Item]
    states: dict[str, Counter[State]]
    """How many of each sprint's tasks are in each state. Here and below, spawned tasks count together, as adhoc."""
    needing: int
    """How many tasks need a person."""
    at_work: Counter[str]
    """How many of each sprint's tasks take up a worker."""
    flagged: Counter[str]
    unfunded: Task | None
    """The first task that its sprint's cap keeps from starting."""
    spend: dict[str, SprintSpend]
    stopped: bool
    """A person stopped the supervisor, and nothing has started it since."""

    def sprint_of(self, item: Item | None) -> Sprint | None:
        return self.overview.sprints.get(item.sprint) if isinstance(item, Task) else None

    def own_states(self, sprint: Sprint) -> Counter[State]:
        """Of the tasks that are shipped with it."""
        if not sprint.is_spawned:
            return self.states[sprint.name]
        return Counter(task.state for task in self.overview.tasks if task.sprint == sprint.name)

    def check(self, sprint: Sprint | None) -> str | None:
        """A sprint keeps its check whatever branch is checked out."""
        return (sprint.check if sprint else None) or self.config.gate.check

    def workers(self, sprint: Sprint) -> int:
        return sprint.workers or self.config.workers


def identity(item: Item) -> int | str | Path:
    if isinstance(item, RunningJob):
        return item.name
    return item.serial if isinstance(item, Task) else item


def needs_person(task: Task) -> bool:
    """A sprint's cap holds all its ready tasks. That is one thing to decide, not one for each."""
    return task.needs_person and task.state != State.READY


def is_flagged(task: Task) -> bool:
    """The flags of work that has gone back to its worker, or been given up, are about an earlier submission."""
    return any(found.flag for found in task.evidence) and (task.at_gate or task.state == State.LANDED)


def _place(task: Task) -> tuple[object, ...]:
    """Flagged work that has landed comes before what has not begun, and so first once the sprint is over."""
    state, needing = task.state, needs_person(task)
    is_landed = state is State.LANDED
    rank = _RANK[State.PAUSED] + 0.5 if is_landed and is_flagged(task) else _RANK[state]
    # Rows at work keep their places.
    return not needing, rank, riskiest_first(task) if needing or is_landed else ()


def is_live(task: Task) -> bool:
    """Whether it goes on working, or holds an agent, on this machine."""
    return task.state in (State.RUNNING, State.WAITING, State.LANDING) and task.cause != Cause.REMOTE


def ledger_files(repo: Repo) -> list[Path]:
    found = (repo.project / "sprints").glob("*.md")
    return sorted(path for path in found if path.stem.casefold() != "readme" and not path.name.startswith("."))


def read_board(repo: Repo, config: Config) -> Board:
    overview = read_overview(repo, decoded=_decoded)
    # Spawned tasks that were shipped pile up, and ask nothing more of anyone unless they were reverted.
    shipped = {name for name, sprint in overview.sprints.items() if sprint.is_history}
    in_need = [task for task in overview.tasks if needs_person(task)]
    shipped -= {task.sprint for task in in_need}
    tasks = sorted(overview.tasks, key=lambda task: (task.sprint in shipped, *_place(task)))
    states: dict[str, Counter[State]] = defaultdict(Counter)
    began: dict[str, float] = {}
    for task in tasks:
        states[group := task.group][task.state] += 1
        if task.serial in overview.spend:
            began[group] = min(began.get(group, task.started_at), task.started_at)
    with reading(repo) as db:
        spend = {name: _sprint_spend(db, name, began.get(name, 0)) for name in states}
        stopped = was_stopped(db)
    ledgers = [path for path in ledger_files(repo) if path.stem not in states]
    # A ledger that waits to be started matters more than tasks that are over.
    over = len(tasks) - sum(task.sprint in shipped or (task.state in OVER and not is_flagged(task)) for task in tasks)
    needing = len(in_need)
    items: list[Item] = [*tasks[:needing], *overview.jobs, *tasks[needing:over], *ledgers, *tasks[over:]]
    at_work = Counter(task.group for task in tasks if task.at_work)
    unfunded = next((task for task in tasks if task.cause == Cause.CAP and task.state == State.READY), None)
    flagged = Counter(task.group for task in tasks if is_flagged(task) and task.sprint not in shipped)
    return Board(overview, config, items, dict(states), needing, at_work, flagged, unfunded, spend, stopped)


def was_stopped(db: sqlite3.Connection) -> bool:
    return bool(read_note(db, "stopped"))


def _sprint_spend(db: sqlite3.Connection, sprint: str, began: float) -> SprintSpend:
    """The sparkline covers the sprint so far, or its last hour."""
    scope = Scope(sprint=sprint)
    span = min(max(time.time() - began, SPARK_POINTS), 3600)
    return SprintSpend(explain(db, scope), series(db, scope, SPARK_POINTS, span / SPARK_POINTS))
