"""The repository's state and event log, in SQLite. The supervisor writes; anyone may read."""

import fcntl
import json
import os
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from devspace.supervisor.core.migration import BEFORE_FORMAT_2, to_format_2
from devspace.supervisor.core.records import UPGRADE, decode, read_note, reading_records
from devspace.supervisor.core.schema import TABLES
from devspace.supervisor.core.sprint_table import SprintTable
from devspace.supervisor.core.status import Killed, Landed
from devspace.supervisor.core.task import AD_HOC, GateStatus, LogEntry, Spec, Sprint, Task, listed_as
from devspace.supervisor.core.task_table import TaskTable, in_ledger_order
from devspace.supervisor.core.worker import Question
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.locks import supervisor_pid
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line

T = TypeVar("T")
VERSION = 2
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")

SUBJECT_NOTICE = "subject"
"""The topic of the notice that the commit-msg hook will refuse the work under way."""


def store_file(repo: Repo) -> Path:
    return repo.state_dir / "state.db"


def connect(repo: Repo, create: bool = True) -> sqlite3.Connection:
    """A connection in autocommit mode.

    Without `create`, nothing on disk changes: a missing store reads as empty, and an old one is migrated in memory.
    """
    path = store_file(repo)
    if create:
        private_dir(repo.state_dir)
        path.touch(mode=0o600)
    db = _open(path if path.exists() else ":memory:")
    try:
        if (version := _version(db)) > VERSION:
            raise DevspaceError(
                f"{path} was written by a newer devspace (format {version}; this one reads up to {VERSION}).",
                UPGRADE,
            )
        if version < VERSION and create:
            _upgrade_on_disk(repo, db)
        elif version < VERSION:
            with closing(db) as stored:
                stored.backup(db := _open(":memory:"))
            _upgrade(db)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
    except BaseException:
        db.close()
        raise
    return db


def _open(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, isolation_level=None, timeout=30)


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _upgrade_on_disk(repo: Repo, db: sqlite3.Connection) -> None:
    # On the folder: closing another descriptor of the file would drop SQLite's own locks.
    turn = os.open(repo.state_dir, os.O_RDONLY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if (version := _version(db)) == VERSION:
            return
        if version:
            if supervisor_pid(repo) not in (None, os.getpid()):
                raise DevspaceError("The supervisor of an earlier devspace is still running.", "Run: devspace stop")
            old = repo.state_dir / f"state-format-{version}.db"
            old.touch(mode=0o600)
            with closing(_open(old)) as copy:
                db.backup(copy)
        db.execute("PRAGMA journal_mode = WAL")
        _upgrade(db)
    finally:
        os.close(turn)


@reading_records()
def _upgrade(db: sqlite3.Connection) -> None:
    version = _version(db)
    with db:
        db.executescript(
            f"BEGIN IMMEDIATE; {BEFORE_FORMAT_2 * (version == 1)} {TABLES} PRAGMA user_version = {VERSION};"
        )
        if version == 1:
            to_format_2(db)


def is_damage(error: sqlite3.DatabaseError) -> bool:
    """A full disk or a busy lock is not."""
    return getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(_DAMAGE)


class Store:
    """Sprints and tasks, written through to the database, which must stay open. For one thread."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.moves: Counter[str] = Counter()
        """Changes of state in each sprint, since this object was made."""
        self.reload()

    def reload(self) -> None:
        self.sprints = SprintTable(self.db)
        self.tasks = TaskTable(self.db)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Inside another transaction, it is part of that one."""
        if self.db.in_transaction:
            yield
            return
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def current(self, sprint: str | None = None) -> list[Task]:
        """The tasks that are still in their ledgers, in ledger order. It reads the finished ones: not for a round."""
        return in_ledger_order(self.tasks.values() if sprint is None else self.tasks.of_sprint(sprint))

    def unfinished(self, sprint: str) -> list[Task]:
        begun = (task for task in self.tasks.active() if task.sprint == sprint)
        tasks = (*self.tasks.waiting(sprint), *begun)
        return in_ledger_order(task for task in tasks if not isinstance(task.status, Landed | Killed))

    def with_follow_ups(self, task: Task) -> list[Task]:
        """The task that this one is or follows up, then its follow-ups, oldest first."""
        first = task.follows or task.id
        family = (one for one in self.tasks.starting_with(task.sprint, first) if first in (one.id, one.follows))
        return sorted(family, key=lambda one: (bool(one.follows), one.serial))

    def sprints_in(self, group: str) -> list[Sprint]:
        return [*self.sprints.in_group(group)]

    def open_sprints(self) -> list[Sprint]:
        """Those that a round looks at: all but spawned tasks that have been put away."""
        return [self.sprints[name] for name in dict.fromkeys((*self.sprints.held, *self.tasks.unfinished_sprints()))]

    def workers_for_spawned(self) -> int | None:
        """What a person has set, which is the same for each."""
        return next((sprint.workers for sprint in self.sprints.in_group(AD_HOC)), None)

    def find_sprints(self, name: str) -> list[Sprint]:
        """What a person means by a name: a sprint, a spawned task (A-1 or adhoc/A-1), or by adhoc all of those."""
        if found := self.sprints_in(name):
            return found
        tasks = self.tasks.called(name)
        if own := next((task for task in tasks if task.sprint != task.group), None):
            return [self.sprints[own.sprint]]
        if tasks:
            raise DevspaceError(f"{name} is one task of the sprint {tasks[-1].sprint}.", "Name that sprint instead.")
        if re.fullmatch(rf"(?i)({AD_HOC}/)?A-\d+", name):
            raise _no_such_task(name)
        known = ", ".join(dict.fromkeys(listed_as(name)[0] for name in self.sprints))
        hint = f"The sprints are: {known}" if known else "Run: devspace run LEDGER"
        raise DevspaceError(f"The sprint {name!r} has not run in this repository.", hint)

    def find_sprint(self, name: str) -> Sprint:
        """The same, for what is done to only one. Any `Sprint.name` finds that record."""
        if name in self.sprints:
            return self.sprints[name]
        found = self.find_sprints(name)
        if found[0].group == name:
            raise DevspaceError("Spawned tasks do not form a sprint.", f"Name one, such as {found[-1].name}")
        return found[0]

    def find(self, name: str) -> Task:
        """The task called ID or SPRINT/ID."""
        found = self.tasks.called(name)
        found = [task for task in found if not task.dropped] or found[-1:]
        if not found:
            raise _no_such_task(name)
        if len(found) > 1:
            raise DevspaceError(f"{name} is in several sprints.", f"Use {' or '.join(task.key for task in found)}")
        return found[0]

    def add(self, sprint: str, spec: Spec, position: int) -> Task:
        task = Task(
            self._serial_for(sprint, spec.id), sprint, spec, position, since=time.time(), external=spec.external
        )
        self.save(task)
        return task

    def _serial_for(self, sprint: str, name: str) -> int:
        """Spend that outlived a lost store goes back to the ledger's task that spent it, and to no other."""
        orphaned = "sprint = ? AND task = ? AND serial > 0 AND serial NOT IN (SELECT serial FROM tasks)"
        (old,) = self.db.execute(f"SELECT max(serial) FROM usage_sums WHERE {orphaned}", (sprint, name)).fetchone()
        if old and sprint in self.sprints and self.sprints[sprint].ledger:
            return int(old)
        highest = (self.db.execute(f"SELECT max(serial) FROM {table}").fetchone() for table in ("tasks", "usage_sums"))
        return int(max(serial or 0 for (serial,) in highest)) + 1

    def save(self, task: Task) -> None:
        _mask_prose(task)
        self.tasks.write(task)

    def save_sprint(self, sprint: Sprint) -> None:
        self.sprints.write(sprint)
        self.tasks.stir(sprint.group)

    def log(self, kind: str, text: str, task: Task | None = None, sprint: str = "", alert: bool = False) -> None:
        write_log(self.db, *((task.group, task.id) if task else listed_as(sprint)), kind, text, alert)

    def note(self, name: str, default: Any = None) -> Any:
        """A small JSON value that belongs to no task."""
        return read_note(self.db, name, default)

    def set_note(self, name: str, value: Any) -> None:
        if (stored := self.note(name)) != value and stored != (value := _masked(value)):
            self.db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def save_record(self, kind: type[T], record: T | None) -> None:
        """Of a kind that there is at most one of. `read_record` reads it."""
        self.set_note(kind.__name__, msgspec.to_builtins(record))

    def notices(self) -> dict[str, str]:
        """Standing problems, by topic, for `status` and the screen."""
        notices: dict[str, str] = self.note("notices", {})
        return notices

    def set_notice(self, topic: str, text: str, sprint: str = "") -> None:
        """Show a standing problem, alerting once. Empty text clears it."""
        notices = self.notices()
        text = mask(one_line(text, 1000))
        if notices.get(topic, "") == text:
            return
        if text:
            self.log("notice", text, sprint=sprint, alert=topic not in notices)
        self.set_note("notices", {name: shown for name, shown in (notices | {topic: text}).items() if shown})

    @reading_records()
    def gate_status(self) -> GateStatus:
        return GateStatus(**self.note("gate", {}))


def _no_such_task(name: str) -> DevspaceError:
    return DevspaceError(f"There is no task {name!r}.", "To list the tasks, run: devspace status")


def _mask_prose(task: Task) -> None:
    """What quotes an agent or a command. `transitions` masks the reason, and the spec must stay as written."""
    task.summary, task.check_output = mask(task.summary), mask(task.check_output)
    task.open_points, task.no_change = [*map(mask, task.open_points)], mask(task.no_change)
    for opinion in task.opinions.values():
        opinion.summary, opinion.problems = mask(opinion.summary), [*map(mask, opinion.problems)]
    for found in task.evidence:
        found.text, found.details = mask(found.text), mask(found.details)
    if worker := task.worker:
        worker.run.activity = mask(worker.run.activity)
        if isinstance(worker.report, Question):
            worker.report.text = mask(worker.report.text)


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_masked, value)]
    return mask(value) if isinstance(value, str) else value


def read_sprint(db: sqlite3.Connection, name: str) -> Sprint | None:
    row = db.execute("SELECT record FROM sprints WHERE name = ?", (name,)).fetchone()
    return decode(row[0], Sprint) if row else None


def read_sprints(db: sqlite3.Connection) -> dict[str, Sprint]:
    return {name: decode(record, Sprint) for name, record in db.execute("SELECT name, record FROM sprints")}


def write_log(db: sqlite3.Connection, sprint: str, task: str, kind: str, text: str, alert: bool = False) -> None:
    row = (time.time(), sprint, task, kind, mask(one_line(text, 1000)), alert)
    db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)


def read_log(db: sqlite3.Connection, after: int = 0, task: Task | None = None, last: int = -1) -> list[LogEntry]:
    """Entries numbered above `after`, oldest first; at most the `last` newest."""
    where, values = ("AND sprint = ? AND task = ?", [task.group, task.id]) if task else ("", [])
    query = f"SELECT * FROM events WHERE number > ? {where} ORDER BY number DESC LIMIT ?"
    rows = db.execute(query, (after, *values, last))
    return [LogEntry(*row[:-1], alert=bool(row[-1])) for row in rows][::-1]  # type: ignore[misc]
