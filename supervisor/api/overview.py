"""Everything that `status` and the screen show, read from the store. Needs no supervisor."""

import sqlite3
from contextlib import closing

from msgspec import Struct

from devspace.supervisor.core.issue import Watch
from devspace.supervisor.core.records import read_note, read_record
from devspace.supervisor.core.store import SUBJECT_NOTICE, Store, connect, read_log
from devspace.supervisor.core.task import GateStatus, LogEntry, Sprint, Task
from devspace.supervisor.core.task_table import Decoded, in_ledger_order
from devspace.supervisor.gate.unwatched import show_as_open
from devspace.supervisor.runs.registry import RunningJob, running_jobs
from devspace.supervisor.spend.totals import Totals, totals_by_task, watched_today
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.locks import supervisor_pid
from devspace.supervisor.system.preflight import DISK_IS_FULL, disk_is_full
from devspace.supervisor.system.repo import Repo


class Overview(Struct, frozen=True):
    supervisor: int | None
    """Its pid."""
    sprints: dict[str, Sprint]
    tasks: list[Task]
    spend: dict[int, Totals]
    """By task serial. A task whose agent has reported nothing is absent."""
    gate: GateStatus
    notices: list[str]
    recent: list[LogEntry]
    jobs: list[RunningJob]
    job_spend: dict[str, Totals]
    watch: Watch | None = None
    watch_spend: Totals = Totals()
    """What counts toward its daily cap."""


def reading(repo: Repo) -> "closing[sqlite3.Connection]":
    """The store, or an empty one if there is none. Looking makes nothing."""
    return closing(connect(repo, create=False))


def subject_notice(repo: Repo) -> str:
    """What the commit-msg hook holds against the work that has just begun, if anything."""
    with reading(repo) as db:
        return str(read_note(db, "notices", {}).get(SUBJECT_NOTICE, ""))


def read_overview(repo: Repo, recent: int = 50, finished: bool = True, decoded: Decoded | None = None) -> Overview:
    """Without `finished`, it is a quick look: no task that has been put away is read, and no task's spend.

    One who reads again and again passes the same `decoded`, and gets the same object for each unchanged, finished task.
    """
    try:
        with reading(repo) as db:
            db.execute("BEGIN")
            return _read(repo, db, recent, finished, {} if decoded is None else decoded)
    except sqlite3.OperationalError:
        # Even to read, SQLite needs room for its index of the write-ahead log.
        if disk_is_full(repo):
            raise DevspaceError(DISK_IS_FULL, "Free some space, then run the command again.", Exit.FAILED) from None
        raise


def _read(repo: Repo, db: sqlite3.Connection, recent: int, finished: bool, decoded: Decoded) -> Overview:
    store, jobs = Store(db), running_jobs(db)
    sprints = dict(store.sprints)
    # With no byte free, the supervisor cannot store that there is none.
    notices = dict.fromkeys([*[DISK_IS_FULL] * disk_is_full(repo), *store.notices().values()])
    if finished:
        store.tasks.hold_finished(decoded)
    show_as_open(repo, store)
    return Overview(
        supervisor_pid(repo),
        sprints,
        in_ledger_order(store.tasks.in_memory()),
        totals_by_task(db) if finished else {},
        store.gate_status(),
        list(notices),
        read_log(db, last=recent),
        jobs,
        {job.name: job.spent(db) for job in jobs},
        watch := read_record(db, Watch),
        watched_today(db) if watch else Totals(),
    )
