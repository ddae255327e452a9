"""The store's tasks, grouped so that a round costs the same however many of them wait or have finished.

| Group | Which | Kept | Looked at |
|---|---|---|---|
| Active | all others | in memory | in every round |
| Waiting | never begun, and not asked for | in memory | when something that they wait for changes |
| Finished | landed, killed or dropped, with no worktree left | on disk | when someone asks |
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, TypeVar

from devspace.supervisor.core.records import Table, decode, encode
from devspace.supervisor.core.status import ENDED, NOT_BEGUN, Killed, Landed, State
from devspace.supervisor.core.task import AD_HOC, Task, listed_as

K = TypeVar("K")
Decoded = dict[int, Task]
"""By the hash of its record."""


class Standing(NamedTuple):
    """Of a task whose record need not be read."""

    serial: int
    sprint: str
    state: State


class _Place(NamedTuple):
    """What a task's place in the order of starting depends on, and that of others."""

    depends: tuple[str, ...]
    priority: int
    heavy: bool
    position: int
    dropped: bool


class TaskTable(Table[int, Task]):
    """By serial. A task is regrouped when it is written. Going through all of it reads every finished task."""

    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db, "tasks", "serial", Task)
        self.edition: object = object()
        """Is replaced when the graph or the order of tasks changes."""
        self._as_written: dict[int, tuple[_Place, State]] = {}
        """Of those that are held: the active and the waiting."""
        self._active: dict[int, Task] = {}
        self._waiting: dict[str, dict[int, Task]] = {}
        self._ready: dict[str, dict[int, Task]] = {}
        """Those of the waiting that only need room."""
        self._sorted_in: dict[str, object] = {}
        self._needed_by: dict[tuple[str, str], dict[int, Task]] = {}
        self._stirred: set[int] = set()
        for (record,) in db.execute("SELECT record FROM tasks WHERE NOT finished"):
            self.hold(decode(record, Task))

    def write(self, task: Task) -> None:
        write_task(self.db, task)
        self.hold(task)

    def hold(self, task: Task) -> None:
        """Put it in its group. Only memory changes."""
        serial, spec, group, state = task.serial, task.spec, task.group, task.state
        place = _Place(spec.depends, spec.priority, spec.heavy, task.position, task.dropped)
        finished = _is_finished(task)
        waiting = state in NOT_BEGUN and not (finished or task.worker or task.wanted or task.not_before)
        old_place, old_state = self._as_written.pop(serial, (None, state))
        if place != old_place or (state != old_state and ENDED & {state, old_state}):
            self._stirred.update(self._needed_by.get((group, spec.id), ()))
        if place != old_place or finished:
            for name in old_place.depends if old_place else ():
                _keep_in(self._needed_by, (group, name), task, False)
            for name in () if finished else spec.depends:
                _keep_in(self._needed_by, (group, name), task, True)
        if place != old_place and not finished:
            self.edition = object()
        is_ready = waiting and state is State.READY
        if is_ready and serial not in self._ready.get(task.sprint, ()):
            self._sorted_in.pop(task.sprint, None)
        _keep_in(self._waiting, task.sprint, task, waiting)
        _keep_in(self._ready, task.sprint, task, is_ready)
        if waiting:
            self._stirred.add(serial)
        if waiting or finished:
            self._active.pop(serial, None)
        else:
            self._active[serial] = task
        if finished:
            self.held.pop(serial, None)
            self.lent[serial] = task
        else:
            self.held[serial], self._as_written[serial] = task, (place, state)

    # From memory

    def active(self) -> list[Task]:
        """Oldest first. Among them is every task that has a worktree or a process, or is at the gate."""
        return [self._active[serial] for serial in sorted(self._active)]

    def in_memory(self) -> list[Task]:
        """The active and the waiting, oldest first."""
        return [self.held[serial] for serial in sorted(self.held)]

    def unfinished_sprints(self) -> list[str]:
        """Those of the active and the waiting. A name may be repeated."""
        return [*self._waiting, *(task.sprint for task in self._active.values())]

    def waiting(self, sprint: str) -> Collection[Task]:
        return self._waiting.get(sprint, {}).values()

    def lines(self, order: Callable[[Task], tuple[int, ...]]) -> dict[str, Collection[Task]]:
        """Each sprint's waiting tasks that are ready. `order` may change only with `edition`. Writing changes these."""
        for sprint, line in self._ready.items():
            if self._sorted_in.get(sprint) is not self.edition:
                self._ready[sprint] = {task.serial: task for task in sorted(line.values(), key=order)}
        self._sorted_in = dict.fromkeys(self._ready, self.edition)
        return {sprint: line.values() for sprint, line in self._ready.items()}

    def stir(self, group: str) -> None:
        """A sprint's record has changed, which bears on what its tasks and their neighbours wait for."""
        for sprint, tasks in self._waiting.items():
            if listed_as(sprint)[0] == group:
                self._stirred.update(tasks)

    def take_stirred(self) -> list[Task]:
        """The waiting tasks that have changed since the last call, or whose sprint or dependencies have."""
        stirred, self._stirred = self._stirred, set()
        return [self[serial] for serial in stirred if serial in self.held and serial not in self._active]

    # From the database

    def hold_finished(self, decoded: Decoded) -> None:
        """For a reader that shows them all, and changes none. It may pass the same `decoded` to each reading."""
        earlier = decoded.copy()
        decoded.clear()
        for (record,) in self.db.execute("SELECT record FROM tasks WHERE finished"):
            key = hash(record)
            task = decoded[key] = earlier.get(key) or decode(record, Task)
            self.held[task.serial] = task

    def states(self) -> dict[int, State]:
        return {serial: State(state) for serial, state in self.db.execute("SELECT serial, state FROM tasks")}

    def names(self) -> list[tuple[str, str]]:
        """The group and the id of each task that is still in its ledger, oldest first."""
        rows = self.db.execute("SELECT serial, sprint, id FROM tasks WHERE NOT dropped")
        return [(listed_as(sprint)[0], name) for _, sprint, name in sorted(rows)]

    def of_sprint(self, sprint: str) -> list[Task]:
        """Oldest first, with those that have left its ledger."""
        return self._where("sprint = ?", sprint)

    def in_state(self, sprint: str, state: State) -> list[Task]:
        return self._where("sprint = ? AND state = ? AND NOT dropped", sprint, state)

    def with_landings(self, sprint: str) -> Iterator[Task]:
        """Oldest first, and read one at a time: each holds its worker's summary."""
        landed = self._each("sprint = ? AND state = ? AND NOT dropped", sprint, State.LANDED)
        return (task for task in landed if task.landed_as)

    def starting_with(self, sprint: str, text: str) -> list[Task]:
        """By their ids."""
        return self._where("sprint = ? AND NOT dropped AND instr(id, ?) = 1", sprint, text)

    def called(self, name: str) -> list[Task]:
        """By ID or SPRINT/ID, in either case. Oldest first."""
        wanted = name.casefold()
        rows = self.db.execute("SELECT serial, sprint, id FROM tasks").fetchall()
        keys = ((serial, listed_as(sprint)[0].casefold(), own.casefold()) for serial, sprint, own in sorted(rows))
        return [self[serial] for serial, group, own in keys if wanted in (own, f"{group}/{own}")]

    def standings(self, group: str, ids: Collection[str]) -> dict[str, Standing]:
        """By id, of those that are still in their ledgers."""
        query = """SELECT tasks.id, serial, sprint, state FROM json_each(?) CROSS JOIN tasks
            WHERE tasks.id = json_each.value AND NOT dropped"""
        rows = self.db.execute(query, (json.dumps([*ids]),)) if ids else ()
        return {
            name: Standing(serial, sprint, State(state))
            for name, serial, sprint, state in rows
            if listed_as(sprint)[0] == group
        }

    def named(self, group: str, ids: Collection[str]) -> Iterator[Task]:
        """The same tasks' records, read only when they are asked for."""
        for standing in self.standings(group, ids).values():
            yield self[standing.serial]

    def ids_beside_ledgers(self) -> list[str]:
        """Of the tasks that were spawned, alone or into a sprint."""
        rows = self.db.execute("SELECT serial, sprint, id FROM tasks WHERE id GLOB 'A-*'").fetchall()
        return [name for serial, sprint, name in rows if listed_as(sprint)[0] == AD_HOC or not self[serial].in_ledger]

    def wrongly_ticked(self, sprint: str, but: Collection[str]) -> list[Task]:
        """Those whose box in the ledger is to change, but for the given ids."""
        rows = self.db.execute("SELECT serial, id FROM tasks WHERE sprint = ? AND wrongly_ticked", (sprint,)).fetchall()
        return [self[serial] for serial, name in rows if name not in but]

    def has_landings(self, sprint: str) -> bool:
        query = "SELECT 1 FROM tasks WHERE sprint = ? AND state = ? AND has_landing"
        return self.db.execute(query, (sprint, State.LANDED)).fetchone() is not None

    def counts(self, sprint: str) -> Counter[State]:
        query = "SELECT state, count(*) FROM tasks WHERE sprint = ? AND NOT dropped GROUP BY state ORDER BY min(serial)"
        return Counter({State(state): count for state, count in self.db.execute(query, (sprint,))})

    def agents(self, sprint: str, default: str) -> set[str]:
        """Those that its tasks name, or have been run by."""
        query = "SELECT DISTINCT agent, run_by FROM tasks WHERE sprint = ? AND NOT dropped"
        pairs = self.db.execute(query, (sprint,)).fetchall()
        return {agent or default for agent, _ in pairs} | {run_by for _, run_by in pairs if run_by is not None}

    def has_text_from_github(self, sprint: str) -> bool:
        query = "SELECT 1 FROM tasks WHERE sprint = ? AND from_github AND NOT dropped"
        return self.db.execute(query, (sprint,)).fetchone() is not None

    def _where(self, condition: str, *values: object) -> list[Task]:
        return [*self._each(condition, *values)]

    def _each(self, condition: str, *values: object) -> Iterator[Task]:
        rows = self.db.execute(f"SELECT serial FROM tasks WHERE {condition}", values).fetchall()
        return (self[serial] for (serial,) in sorted(rows))


def in_ledger_order(tasks: Iterable[Task]) -> list[Task]:
    """Without those that have left their ledgers."""
    return sorted((task for task in tasks if not task.dropped), key=lambda one: (one.group, one.position, one.serial))


def write_task(db: sqlite3.Connection, task: Task) -> None:
    row = (
        *(task.serial, task.sprint, task.id, task.state, task.dropped, _is_finished(task), bool(task.landed_as)),
        *(task.is_wrongly_ticked, task.from_github, task.spec.agent, task.worker and task.worker.conversation.agent),
        encode(task),
    )
    db.execute(f"REPLACE INTO tasks VALUES ({', '.join('?' * len(row))})", row)


def _is_finished(task: Task) -> bool:
    if task.worker and (task.worker.workspace or task.worker.run.live or task.worker.start_over):
        return False
    return isinstance(task.status, Landed | Killed) or (task.dropped and not (task.at_work or task.at_gate))


def _keep_in(groups: dict[K, dict[int, Task]], key: K, task: Task, belongs: bool) -> None:
    """No group is left empty."""
    if belongs:
        groups.setdefault(key, {})[task.serial] = task
    elif key in groups:
        groups[key].pop(task.serial, None)
        if not groups[key]:
            del groups[key]
