"""The repository's state and event log, in SQLite. The supervisor writes; anyone may read."""

import fcntl
import json
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from devspace.supervisor.core.schema import SPEND_TABLES
from devspace.supervisor.core.task import Cause, GateStatus, LogEntry, Spec, Sprint, State, Task, Worker
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.system.text import one_line

VERSION = 1
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
_UPGRADE = "Upgrade devspace. The store has not been changed."

# Records are JSON, so a new field with a default needs no migration.
_TABLES = """
CREATE TABLE IF NOT EXISTS sprints (name TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS tasks (serial INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS events (
    number INTEGER PRIMARY KEY, time REAL NOT NULL, sprint TEXT NOT NULL, task TEXT NOT NULL,
    kind TEXT NOT NULL, text TEXT NOT NULL, alert INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_task ON events (sprint, task);
CREATE TABLE IF NOT EXISTS messages (
    number INTEGER PRIMARY KEY, serial INTEGER NOT NULL, text TEXT NOT NULL, wakes INTEGER NOT NULL,
    carrier TEXT NOT NULL DEFAULT '', delivered INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS messages_by_task ON messages (serial, delivered);
"""


def store_file(repo: Repo) -> Path:
    return repo.state_dir / "state.db"


def connect(repo: Repo, create: bool = True) -> sqlite3.Connection:
    """A connection in autocommit mode. Without `create`, a store that does not exist reads as an empty one."""
    path = store_file(repo)
    if create:
        private_dir(repo.state_dir)
        path.touch(mode=0o600)
    on_disk = path.exists()
    db = sqlite3.connect(path if on_disk else ":memory:", isolation_level=None, timeout=30)
    try:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise DevspaceError(
                f"{path} was written by a newer devspace (format {version}; this one reads up to {VERSION}).",
                _UPGRADE,
            )
        if version == 0:
            if on_disk:
                _use_write_ahead_log(db, path)
            db.executescript(f"BEGIN IMMEDIATE; {_TABLES} {SPEND_TABLES} PRAGMA user_version = {VERSION}; COMMIT;")
        db.execute("PRAGMA synchronous = NORMAL")
    except BaseException:
        db.close()
        raise
    return db


def _use_write_ahead_log(db: sqlite3.Connection, path: Path) -> None:
    """In turn, since this pragma does not wait for a busy store."""
    # On the folder: closing another descriptor of the file would drop SQLite's own locks.
    turn = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)
        db.execute("PRAGMA journal_mode = WAL")
    finally:
        os.close(turn)


def is_damage(error: sqlite3.DatabaseError) -> bool:
    """A full disk or a busy lock is not."""
    return getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(_DAMAGE)


@contextmanager
def _reading_records() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError) as error:
        if "unexpected keyword" in str(error):
            raise DevspaceError("The store has records from a newer devspace.", _UPGRADE) from None
        raise sqlite3.DatabaseError("a record cannot be read") from None


class Store:
    """Sprints and tasks in memory, written through to the database. For one thread."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.sprints: dict[str, Sprint] = {}
        self.tasks: dict[int, Task] = {}
        self.moves: Counter[str] = Counter()
        """Changes of state in each sprint, since this object was made."""
        self.reload()

    @_reading_records()
    def reload(self) -> None:
        self.sprints = {name: Sprint(**json.loads(row)) for name, row in self.db.execute("SELECT * FROM sprints")}
        self.tasks = {serial: _task(json.loads(row)) for serial, row in self.db.execute("SELECT * FROM tasks")}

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
        """The tasks that are still in their ledgers, in ledger order."""
        tasks = (task for task in self.tasks.values() if not task.dropped and sprint in (None, task.sprint))
        return sorted(tasks, key=lambda task: (task.sprint, task.position))

    def find(self, name: str) -> Task:
        """The task called ID or SPRINT/ID."""
        wanted = name.casefold()
        found = [task for task in self.tasks.values() if wanted in (task.id.casefold(), task.key.casefold())]
        found = [task for task in found if not task.dropped] or found[-1:]
        if not found:
            raise DevspaceError(f"There is no task {name!r}.", "To list the tasks, run: devspace status")
        if len(found) > 1:
            raise DevspaceError(f"{name} is in several sprints.", f"Use {' or '.join(task.key for task in found)}")
        return found[0]

    def add(self, sprint: str, spec: Spec, position: int) -> Task:
        (last,) = self.db.execute("SELECT coalesce(max(serial), 0) FROM tasks").fetchone()
        task = Task(last + 1, sprint, spec, position, since=time.time(), external=spec.external)
        self.save(task)
        return task

    def save(self, task: Task) -> None:
        self.db.execute("REPLACE INTO tasks VALUES (?, ?)", (task.serial, json.dumps(task, default=vars)))
        self.tasks[task.serial] = task

    def save_sprint(self, sprint: Sprint) -> None:
        self.db.execute("REPLACE INTO sprints VALUES (?, ?)", (sprint.name, json.dumps(vars(sprint))))
        self.sprints[sprint.name] = sprint

    def move(self, task: Task, state: State, reason: str = "", cause: Cause = Cause.NONE) -> None:
        """The only way that a task's state changes. Saves the task and logs the change."""
        news = (task.state, task.cause) != (state, cause)
        reason = one_line(reason, 500)
        if not news and task.reason == reason:
            self.save(task)
            return
        if task.state != state:
            task.since = time.time()
            self.moves[task.sprint] += 1
        task.state, task.cause, task.reason = state, cause, reason
        with self.transaction():
            self.save(task)
            if news or state not in (State.BLOCKED, State.READY):
                self.log(state, reason, task, alert=news and task.needs_person and state != State.READY)

    def log(self, kind: str, text: str, task: Task | None = None, sprint: str = "", alert: bool = False) -> None:
        row = (time.time(), task.sprint if task else sprint, task.id if task else "", kind, one_line(text, 1000), alert)
        self.db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)

    def note(self, name: str, default: Any = None) -> Any:
        """A small JSON value that belongs to no task."""
        return read_note(self.db, name, default)

    def set_note(self, name: str, value: Any) -> None:
        if self.note(name) != value:
            self.db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def notices(self) -> dict[str, str]:
        """Standing problems, by topic, for `status` and the screen."""
        notices: dict[str, str] = self.note("notices", {})
        return notices

    def set_notice(self, topic: str, text: str, sprint: str = "") -> None:
        """Show a standing problem, alerting once. Empty text clears it."""
        notices = self.notices()
        text = one_line(text, 1000)
        if notices.get(topic, "") == text:
            return
        if text:
            self.log("notice", text, sprint=sprint, alert=topic not in notices)
        self.set_note("notices", {name: shown for name, shown in (notices | {topic: text}).items() if shown})

    @_reading_records()
    def gate_status(self) -> GateStatus:
        return GateStatus(**self.note("gate", {}))


@_reading_records()
def read_note(db: sqlite3.Connection, name: str, default: Any = None) -> Any:
    row = db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else default


@_reading_records()
def read_sprint(db: sqlite3.Connection, name: str) -> Sprint | None:
    row = db.execute("SELECT record FROM sprints WHERE name = ?", (name,)).fetchone()
    return Sprint(**json.loads(row[0])) if row else None


def read_log(db: sqlite3.Connection, after: int = 0, task: Task | None = None, last: int = -1) -> list[LogEntry]:
    """Entries numbered above `after`, oldest first; at most the `last` newest."""
    where, values = ("AND sprint = ? AND task = ?", [task.sprint, task.id]) if task else ("", [])
    query = f"SELECT * FROM events WHERE number > ? {where} ORDER BY number DESC LIMIT ?"
    rows = db.execute(query, (after, *values, last)).fetchall()
    return [LogEntry(*row[:-1], alert=bool(row[-1])) for row in reversed(rows)]  # type: ignore[misc]


def _task(record: dict[str, Any]) -> Task:
    spec = record["spec"]
    record["spec"] = Spec(**spec | {"depends": tuple(spec["depends"]), "files": tuple(spec["files"])})
    record["worker"] = record["worker"] and Worker(**record["worker"])
    record["state"], record["cause"] = State(record["state"]), Cause(record["cause"])
    return Task(**record)
