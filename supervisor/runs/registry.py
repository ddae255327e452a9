"""The jobs and planner runs that are under way. Each runs in its caller's process, and answers on a socket."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from devspace.supervisor.core.records import decode, encode
from devspace.supervisor.core.worker import Record
from devspace.supervisor.runs.inbox import tell
from devspace.supervisor.spend.totals import Totals, job_totals, summed
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.repo import Repo

_PATIENCE = 20


class RunningJob(Record):
    name: str
    """As in `spend`."""
    role: str
    agent: str
    title: str
    sprint: str
    started_at: float
    folder: str
    socket: str
    serial: int | None = None
    """Of the task that pays for it."""

    @property
    def confined(self) -> bool:
        return WorkerFolder(Path(self.folder)).is_confined

    def spent(self, db: sqlite3.Connection) -> Totals:
        return (
            summed(db, "serial = ? AND role = ?", [self.serial, self.role])
            if self.serial
            else job_totals(db, self.name)
        )


@contextlib.contextmanager
def registered(repo: Repo, db: sqlite3.Connection, job: RunningJob, cancel: threading.Event) -> Iterator[None]:
    from devspace.supervisor.runs.server import Request, Server

    def handle(request: Request) -> None:
        if request.header == ["stop"]:
            cancel.set()
        request.drop()

    with Server(lambda: Path(job.socket), handle):
        for killed in [other for other in _recorded(db) if not tell(other.socket, "ping")]:
            Path(killed.socket).unlink(missing_ok=True)
            db.execute("DELETE FROM jobs WHERE name = ?", (killed.name,))
        db.execute("REPLACE INTO jobs VALUES (?, ?)", (job.name, encode(job)))
        tell(repo.socket, "wake")
        try:
            yield
        finally:
            db.execute("DELETE FROM jobs WHERE name = ?", (job.name,))
            tell(repo.socket, "wake")


def running_jobs(db: sqlite3.Connection) -> list[RunningJob]:
    return [job for job in _recorded(db) if tell(job.socket, "ping")]


def stop_jobs(jobs: Sequence[RunningJob]) -> None:
    """Returns once their processes have ended. Each keeps its work, as after Ctrl-C."""
    from devspace.supervisor.system.processes import end_all

    deadline = time.monotonic() + _PATIENCE
    while (jobs := [job for job in jobs if tell(job.socket, "stop")]) and time.monotonic() < deadline:
        time.sleep(0.05)
    # Its caller is frozen, as by Ctrl-Z.
    for job in jobs:
        end_all(job.folder)


def _recorded(db: sqlite3.Connection) -> list[RunningJob]:
    return [decode(record, RunningJob) for (record,) in db.execute("SELECT record FROM jobs ORDER BY rowid").fetchall()]
