"""What must outlive the process: the threads, each request that was acknowledged, and each message still to send."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.repository import Repo, private_dir

VERSION = 1
_TABLES = """
CREATE TABLE IF NOT EXISTS threads (id TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS requests (
    id TEXT PRIMARY KEY, thread TEXT NOT NULL, time REAL NOT NULL, stage TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS open_requests ON requests (stage, thread, time);
CREATE TABLE IF NOT EXISTS messages (
    number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, thread TEXT NOT NULL, content TEXT NOT NULL,
    due INTEGER NOT NULL DEFAULT 1, ts TEXT NOT NULL DEFAULT '', unsure INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS due_messages ON messages (due);
CREATE INDEX IF NOT EXISTS messages_by_thread ON messages (thread);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value REAL NOT NULL);
"""


@dataclass(frozen=True)
class Thread:
    id: str
    """CHANNEL:TS of its first message."""
    began: float
    """When the app was first mentioned in it. Earlier replies were not meant for it."""
    active: float
    recap: str = ""
    """The last request and its answer, for a planner, which is not in that conversation."""
    draft: dict[str, str] | None = None
    """The plan that waits for its Start button: name, goal, text and the message that shows it."""
    sprint: str = ""
    following: bool = False

    @property
    def job_thread(self) -> str:
        return "slack-" + self.id.lower().replace(":", "-").replace(".", "-")


@dataclass(frozen=True)
class UserRequest:
    """A person's message, or their press of a button."""

    id: str
    thread: str
    time: float
    user: str
    action: str
    arguments: dict[str, Any] = field(default_factory=dict)


def place(thread: str) -> tuple[str, str]:
    channel, _, ts = thread.partition(":")
    return channel, ts


class State:
    """Safe to use from any thread."""

    def __init__(self, repo: Repo) -> None:
        path = private_dir(repo.state_dir) / "slack.db"
        path.touch(mode=0o600)
        self._lock = threading.RLock()
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        try:
            if (version := self.rows("PRAGMA user_version")[0][0]) > VERSION:
                raise DevspaceError(f"{path} was written by a newer devspace (format {version}).", "Upgrade devspace.")
            self._db.executescript(f"PRAGMA journal_mode = WAL; {_TABLES} PRAGMA user_version = {VERSION};")
        except sqlite3.DatabaseError as error:
            hint = "If it is damaged, delete it. The work is kept, but each thread then needs a new mention."
            raise DevspaceError(f"{path} cannot be used: {error}.", hint) from None

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def threads(self, where: str = "1", *values: object) -> list[Thread]:
        found = self.rows(f"SELECT record FROM threads WHERE {where}", *values)
        return [Thread(**json.loads(record)) for (record,) in found]

    def followed(self) -> list[Thread]:
        return self.threads("json_extract(record, '$.following')")

    def thread(self, name: str) -> Thread | None:
        return next(iter(self.threads("id = ?", name)), None)

    def change(self, name: str, **fields: Any) -> None:
        """Begins the thread if it is new."""
        with self.transaction():
            thread = self.thread(name) or Thread(name, time.time(), 0)
            record = asdict(replace(thread, active=time.time(), **fields))
            self.rows("REPLACE INTO threads VALUES (?, ?)", name, json.dumps(record))

    def knows(self, request: str) -> bool:
        return bool(self.rows("SELECT 1 FROM requests WHERE id = ?", request))

    def add(self, request: UserRequest) -> None:
        row = (request.id, request.thread, request.time, json.dumps(asdict(request)))
        self.rows("INSERT INTO requests VALUES (?, ?, ?, 'waiting', ?)", *row)

    def amend(self, request: UserRequest) -> None:
        query = "UPDATE requests SET record = ? WHERE id = ? AND stage = 'waiting'"
        self.rows(query, json.dumps(asdict(request)), request.id)

    def requests(self, stage: str, thread: str | None = None) -> list[UserRequest]:
        """Those that are "waiting" or "running", in the order in which they were made."""
        query = "SELECT record FROM requests WHERE stage = ? AND thread = coalesce(?, thread) ORDER BY time, rowid"
        return [UserRequest(**json.loads(record)) for (record,) in self.rows(query, stage, thread)]

    def move(self, request: UserRequest, stage: str) -> None:
        self.rows("UPDATE requests SET stage = ? WHERE id = ?", stage, request.id)

    def finish(self, request: UserRequest) -> None:
        """Only its id is kept, to know it if it is delivered again."""
        self.rows("REPLACE INTO requests VALUES (?, ?, ?, 'done', '')", request.id, request.thread, request.time)

    @property
    def heard_until(self) -> float:
        """When the connection was last known to be up, with nothing missed."""
        return float(next((value for (value,) in self.rows("SELECT value FROM notes WHERE name = 'heard'")), 0))

    @heard_until.setter
    def heard_until(self, moment: float) -> None:
        self.rows("REPLACE INTO notes VALUES ('heard', ?)", moment)
