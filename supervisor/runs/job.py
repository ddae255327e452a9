"""Runs one headless job in the calling process, under the same homes, slots, caps and guards as a worker."""

import contextlib
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from devspace.supervisor.agents.events import Event, Kind
from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.store import connect
from devspace.supervisor.runs import threads
from devspace.supervisor.runs.limits import Clock, Outcome, Stopped
from devspace.supervisor.runs.request import Job, JobResult
from devspace.supervisor.runs.run import Run
from devspace.supervisor.runs.threads import Thread, Ticket
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo

__all__ = ["Job", "JobResult", "Outcome", "run_job"]

AFTER_EARLIER_JOB = "waiting for the thread's earlier job"


def run_job(
    repo: Repo,
    config: Config,
    job: Job,
    on_event: Callable[[Event], None] = lambda _: None,
    cancel: threading.Event | None = None,
) -> JobResult:
    """Raises DevspaceError for a job that cannot begin. Whatever goes wrong later is in the result.

    `on_event` gets WORKING while the job waits, and at last COMPLETED, FAILED or CANCELLED.
    """
    clock = Clock(cancel or threading.Event())
    clock.allow(job.timeout)
    name = _thread_name(repo, job)
    result = JobResult(name, job.agent or config.agent)
    with Ticket(repo, name) as ticket, contextlib.closing(connect(repo)) as db:
        try:
            clock.wait_for(ticket.is_first, lambda: on_event(Event(Kind.WORKING, AFTER_EARLIER_JOB)))
            thread = _open_thread(repo, config, job, name)
            Run(replace(repo, root=Path(thread.checkout)), config, job, thread, db, clock, on_event).run(ticket, result)
        except Stopped as stop:
            result.outcome, result.error = stop.outcome, stop.reason
    kind = {Outcome.COMPLETED: Kind.COMPLETED, Outcome.CANCELLED: Kind.CANCELLED}.get(result.outcome, Kind.FAILED)
    on_event(Event(kind, result.error or result.text, conversation=result.conversation, answer=result.answer))
    return result


def _thread_name(repo: Repo, job: Job) -> str:
    if job.conversation:
        name = threads.holding(repo, job.conversation).name
        if job.thread not in (None, name):
            raise DevspaceError(f"That conversation is in the thread {name!r}, not {job.thread!r}.", "Name only one.")
        return name
    if job.thread is None:
        return f"{job.role}-{os.urandom(4).hex()}"
    if not 0 < len(job.thread) <= threads.LONGEST_NAME or not job.thread.isprintable():
        raise DevspaceError(f"A thread's name is 1 to {threads.LONGEST_NAME} printable characters.")
    return job.thread


def _open_thread(repo: Repo, config: Config, job: Job, name: str) -> Thread:
    thread = threads.load(repo, name)
    if thread is None or not (thread.conversation or thread.used):
        return Thread(name, job.agent or config.agent, job.in_place, str(repo.root), job.subfolder)
    if job.agent not in (None, thread.agent):
        raise DevspaceError(
            f"The thread {name!r} is a conversation with {thread.agent}, so {job.agent} cannot continue it.",
            "Name no agent, or begin another thread.",
        )
    if job.in_place != thread.in_place:
        where, fix = ("your checkout", "Add") if thread.in_place else ("a worktree of its own", "Leave out")
        raise DevspaceError(f"The thread {name!r} works in {where}, and never moves.", f"{fix} --in-place.")
    if not Path(thread.checkout).is_dir():
        raise DevspaceError(f"The thread {name!r} began in {thread.checkout}, which is gone.", "Begin another thread.")
    return thread
