"""Runs one headless job in the calling process, under the same homes, slots, caps and guards as a worker."""

import contextlib
import copy
import json
import os
import shlex
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from devspace.supervisor.agents import homes
from devspace.supervisor.agents.adapter import Headless, Json, Session
from devspace.supervisor.agents.events import Event, Kind, Tool
from devspace.supervisor.agents.homes import Lease
from devspace.supervisor.agents.registry import adapter_for, require_installed
from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.store import connect, read_sprint, read_sprints, write_log
from devspace.supervisor.core.task import Sprint
from devspace.supervisor.runs import threads
from devspace.supervisor.runs.agent import Agent
from devspace.supervisor.runs.headless import Attempt, Clock, Outcome, PipedRun, Stopped, job_socket, out_of_allowance
from devspace.supervisor.runs.invocation import Invocation
from devspace.supervisor.runs.job_message import first_accepted, job_messages
from devspace.supervisor.runs.registry import RunningJob, registered
from devspace.supervisor.runs.slots import Slot, take_home, take_slot
from devspace.supervisor.runs.threads import Thread, Ticket
from devspace.supervisor.spend.caps import Allowance, Cap
from devspace.supervisor.spend.meter import Payer, record
from devspace.supervisor.spend.totals import Totals, grouped
from devspace.supervisor.system import secrets
from devspace.supervisor.system.awake import kept_awake
from devspace.supervisor.system.commits import Committer, SigningFailed
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import GitError
from devspace.supervisor.system.preflight import require_commit
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.system.text import one_line
from devspace.supervisor.workspaces import left_out, marks
from devspace.supervisor.workspaces.environment import worker_environment
from devspace.supervisor.workspaces.mirror import Mirror
from devspace.supervisor.workspaces.sandbox import confinement, in_place
from devspace.supervisor.workspaces.sandbox.confinement import Access
from devspace.supervisor.workspaces.sandbox.hints import with_advice
from devspace.supervisor.workspaces.workspace import Workspace

__all__ = ["Job", "JobResult", "Outcome", "run_job"]

AFTER_EARLIER_JOB = "waiting for the thread's earlier job"
JOBS = "jobs"
"""Stands for the sprint in the log, as it does in the name of a saved ref."""
FOR_ROOM = "waiting for a free home or slot"


@dataclass(frozen=True)
class Job:
    prompt: str
    agent: str | None = None
    model: str | None = None
    thread: str | None = None
    """Continues the thread of this name, or begins it."""
    conversation: str | None = None
    """Continues the thread whose earlier result gave this id."""
    read_only: bool = False
    in_place: bool = False
    """Work in the user's checkout instead of a copy."""
    subfolder: str = ""
    instructions: str = ""
    schema: Json | None = None
    images: tuple[Path, ...] = ()
    max_turns: int | None = None
    max_usd: float | None = None
    """These two can only lower the configured task caps."""
    timeout: float | None = None
    """Seconds, waiting included."""
    role: str = "job"
    sprint: str = ""
    """Whose cap it counts toward."""
    title: str = ""
    """What `status` shows, instead of the prompt's first words."""
    commit: str = ""
    """For a read-only job: what it is given to read, instead of the checkout."""
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    """That of the person's shell."""
    account: tuple[Payer, Cap] | None = None
    """A task that pays for it, under that task's cap."""
    from_github: bool = False
    """Its prompt holds text from GitHub."""


@dataclass
class JobResult:
    thread: str
    agent: str
    conversation: str = ""
    outcome: Outcome = Outcome.COMPLETED
    text: str = ""
    answer: object = None
    error: str = ""
    files: list[str] = field(default_factory=list)
    """What this job wrote or deleted, relative to `folder`."""
    folder: Path | None = None
    """The worktree or checkout that holds the thread's work, if there is any."""
    branch: str | None = None
    left_out: list[str] = field(default_factory=list)
    """What the thread made that `branch` lacks, such as ignored files. It is only in `folder`."""
    refused: list[Tool] = field(default_factory=list)
    """Calls that the git guard, or the CLI's own permissions if it tells, did not let run."""
    totals: Totals = field(default_factory=Totals)
    by_model: dict[str, Totals] = field(default_factory=dict)
    """Unlike `totals`, this covers the thread's earlier jobs too."""

    @property
    def ok(self) -> bool:
        return self.outcome == Outcome.COMPLETED

    @property
    def refusals(self) -> str:
        """A sentence, for a job that has `refused` calls."""
        calls = dict.fromkeys(one_line(str(tool.input.get("command") or tool.name), 60) for tool in self.refused)
        return f"Refused by the git guard or by `permissions` in the config: {one_line(', '.join(calls), 400)}"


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
    clock = Clock(cancel := cancel or threading.Event())
    clock.allow(job.timeout)
    name = _thread_name(repo, job)
    label = f"{name}#{os.urandom(3).hex()}" if job.thread or job.conversation else name
    result = JobResult(name, job.agent or getattr(threads.load(repo, name), "agent", config.agent))
    secrets.learn_folder(repo.project)
    title, folder = secrets.mask(one_line(job.title or job.prompt, 70)), threads.folder_of(repo, name)
    running = RunningJob(
        label, job.role, result.agent, title, job.sprint, time.time(), str(folder.path), str(job_socket())
    )
    running.serial = job.account[0].serial if job.account else None
    with Ticket(repo, name) as ticket, contextlib.closing(connect(repo)) as db, registered(repo, db, running, cancel):
        try:
            clock.wait_for(ticket.is_first, lambda: on_event(Event(Kind.WORKING, AFTER_EARLIER_JOB)))
            thread = _open_thread(repo, config, job, name)
            run = _JobRun(replace(repo, root=Path(thread.checkout)), config, job, label, thread, db, clock, on_event)
            write_log(db, job.sprint or JOBS, label, "running", title)
            with kept_awake():
                run.run(ticket, result)
        except Stopped as stop:
            result.outcome, result.error = stop.outcome, stop.reason
        write_log(db, job.sprint or JOBS, label, result.outcome, "")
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
        return Thread(name, job.agent or config.agent, job.in_place, str(repo.root), job.subfolder or repo.subfolder)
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


class _NeverBegan(Exception):
    """A fresh conversation failed to start or to log in, and there is another home to try."""


class _JobRun:
    """A job whose turn in its thread has come: finds it a slot, a home and a working tree, and keeps the record."""

    def __init__(
        self,
        repo: Repo,
        config: Config,
        job: Job,
        label: str,
        thread: Thread,
        db: sqlite3.Connection,
        clock: Clock,
        on_event: Callable[[Event], None],
    ) -> None:
        self.repo, self.config, self.job, self.label, self.thread = repo, config, job, label, thread
        self.db, self.clock, self.on_event = db, clock, on_event
        self.adapter = adapter_for(thread.agent, config)
        require_installed(self.adapter, job.environment, repo.project)
        if not thread.in_place:
            require_commit(repo)
        self.workspace = Workspace(repo, threads.folder_of(repo, thread.name), config)
        self.wants_sandbox = confinement.is_due(config, self.adapter.has_hooks, job.from_github)
        if self.wants_sandbox:
            confinement.require_ready()
        self.mirror = Mirror(self.workspace, threads.branch_of(thread.name), job.commit)
        self.folder = self.workspace.folder
        self.tree = repo.root if thread.in_place else self.mirror.tree
        usd, turns = config.budget.task_usd, config.budget.task_turns
        own_cap = Cap(min(usd, job.max_usd or usd), min(turns, job.max_turns or turns))
        payer, cap = job.account or (Payer(job.sprint, label, None, job.role, thread.agent), own_cap)
        # A sprint that is being planned is not stored yet, and has its cap all the same.
        sprint = (read_sprint(db, job.sprint) or Sprint(job.sprint, "", None, "", None, "")) if job.sprint else None
        self.allowance = Allowance(db, payer, config, cap, sprint)
        self.environment: dict[str, str] = {}
        self._messages = job_messages(config.gate.message, thread.name, label, job.prompt)
        self._tried: list[str] = []
        self._held: list[Event] = []
        self._saved: Thread | None = None

    def run(self, ticket: Ticket, result: JobResult) -> None:
        """Fills `result`, and raises Stopped unless the agent completed."""
        result.agent = self.thread.agent
        try:
            if stop := out_of_allowance(self.allowance):
                raise stop
            while not self._run_in_a_home(ticket, result):
                self._held.clear()
        finally:
            result.conversation = self.thread.known_as[-1]
            result.totals = self.allowance.spent()
            ours = "serial = 0 AND task IN (SELECT value FROM json_each(?))"
            by_model = grouped(self.db, ["model"], ours, [json.dumps(self.thread.jobs)])
            result.by_model = {model: totals for (model,), totals in by_model.items()}
            self._release_events()

    def _run_in_a_home(self, ticket: Ticket, result: JobResult) -> bool:
        """False if another home should be tried."""
        slot, lease = self.clock.wait_for(self._take_room, lambda: self._say(FOR_ROOM))
        self._tried.append(str(lease.home))
        self.clock.allow(self.config.limits.task_timeout)
        try:
            locks = [ticket.descriptor, lease.descriptor]
            pipes = partial(PipedRun, self.folder.path, clock=self.clock)
            with self._working_tree(partial(pipes, locks), result), self._access() as (access, lifeline):
                ending = self._converse(pipes([*locks, lifeline]), lease, access, result)
                result.text, result.answer = ending.text, ending.answer
        except _NeverBegan as failure:
            self._say(f"trying another home, as {lease.home} failed: {one_line(str(failure))}")
            return False
        finally:
            lease.close()
            slot.release()
        return True

    def _take_room(self) -> tuple[Slot, Lease] | None:
        """Both or neither, so that a job that waits keeps nobody else waiting."""
        if not (slot := take_slot(self.config.limits.machine_workers)):
            return None
        lease = None
        try:
            bound_to = self.thread.home if self.thread.conversation else None
            lease = take_home(self.adapter, self.thread.name, self.label, bound_to, self._tried)
        finally:
            if not lease:
                slot.release()
        return (slot, lease) if lease else None

    @contextlib.contextmanager
    def _working_tree(self, pipes: Callable[[], PipedRun], result: JobResult) -> Iterator[None]:
        """Whatever happens inside, the work is listed and committed afterwards."""
        private_dir(self.repo.data_dir)
        private_dir(self.folder.path)
        self.environment = worker_environment(self.job.environment, self.folder, {"DEVSPACE_TASK": self.label})
        self._clear_up_after_killed_job()
        self.thread.running, self.thread.model = True, self.job.model or self.thread.model
        if self.label not in self.thread.jobs:
            self.thread.jobs.append(self.label)
        self._save()
        before = None
        try:
            self.workspace.confine(self.wants_sandbox, self.job.environment)
            if not self.thread.in_place:
                self.mirror.open(self.label)
                self.environment = self.workspace.environment(self.job.environment, {"DEVSPACE_TASK": self.label})
                if not self.job.read_only:
                    self.mirror.set_up(lambda: self._set_up(pipes()))
                    self._messages = [first_accepted(self._messages, self.workspace)]
            (self.tree / self.thread.subfolder).mkdir(parents=True, exist_ok=True)
            before = None if self.job.read_only else marks.mark(self.tree, self.thread.in_place)
            yield
        except BaseException:
            end_all(str(self.folder.path))
            raise
        finally:
            self.thread.running = False
            self._save()
            self._close(before, result)

    def _close(self, before: marks.Mark | None, result: JobResult) -> None:
        result.folder = self.tree
        try:
            if before:
                result.files = marks.between(self.tree, before, marks.mark(self.tree, self.thread.in_place))
            if self.thread.in_place:
                return
            gate = self.workspace.config.gate
            if self.mirror.close(self._messages[0]):
                made = left_out.find(self.folder)
                result.branch, result.left_out = self.mirror.branch, sorted(made.work + made.built)
                self.mirror.sign(Committer(self.repo.git, self.job.environment, gate.timeout))
            else:
                result.folder = None
        except (GitError, SigningFailed) as error:
            carry_on = f"A job with --thread {shlex.quote(self.thread.name)} carries on there."
            undone = "signed" if isinstance(error, SigningFailed) else "committed"
            reason = f"The work is in {self.tree}, but not {undone}: {error}\n{carry_on}"
            raise Stopped(Outcome.FAILED, reason) from None

    def _clear_up_after_killed_job(self) -> None:
        """Its last responses were logged by the CLI, with nobody there to record them."""
        if self.thread.running:
            end_all(str(self.folder.path))
            payer = self.allowance.payer
            payer = payer if self.job.account else replace(payer, task=self.thread.jobs[-1])
            events = self.adapter.follow(self._session(Path(self.thread.home) if self.thread.home else None))
            record(self.db, payer, [event.usage for event in events if event.usage], self.config.prices)

    def _set_up(self, pipes: PipedRun) -> None:
        if not (command := self.workspace.set_up_command()):
            return
        self._say("running setup")
        argv = ["/bin/sh", "-c", 'exec "$@" >&2', "setup", *command]
        pipes.run(Invocation(argv, str(self.workspace.cwd), self.environment, str(pipes.inbox)), leave_processes=True)
        if pipes.status:
            what = f"setup exited with status {pipes.status}: {pipes.errors}"
            raise Stopped(Outcome.FAILED, with_advice(what, self.folder, pipes.errors))

    def _converse(self, pipes: PipedRun, lease: Lease, access: Access, result: JobResult) -> Event:
        session, fresh = self._session(lease.home), not self.thread.conversation
        may_move = fresh and bool(homes.untried(self.adapter, self._tried))

        def pass_on(event: Event) -> None:
            # Kept back while the job may yet move, so that the caller hears of one conversation only.
            self._held.append(structs.replace(event, conversation=session.conversation or self.thread.known_as[-1]))
            if attempt.worked or not may_move:
                self._release_events()

        def keep_record() -> None:
            self.thread.home, self.thread.conversation = str(lease.home or ""), session.conversation
            self.thread.used |= attempt.worked
            if session.conversation and session.conversation not in self.thread.known_as:
                self.thread.known_as.append(session.conversation)
            self._save()

        agent = Agent(self.adapter, session, guarded=not self.thread.in_place, access=access)
        attempt = Attempt(agent, self.allowance, pass_on, keep_record)
        result.refused = attempt.refused
        if not self.adapter.has_hooks:
            pass_on(Event(Kind.STARTED))
        options = Headless(self.job.read_only, self.job.schema, self.job.images, quotes_work=bool(self.job.commit))
        try:
            return attempt.run(pipes, self.job.prompt, options, self.job.environment)
        except (Stopped, DevspaceError) as trouble:
            failed = isinstance(trouble, DevspaceError) or trouble.outcome == Outcome.FAILED
            if fresh and failed and attempt.never_began:
                self.thread.conversation, self.thread.home, self.thread.memory = "", "", {}
                if may_move:
                    raise _NeverBegan(trouble) from None
            raise

    def _access(self) -> contextlib.AbstractContextManager[tuple[Access, int | None]]:
        if self.thread.in_place and self.folder.is_confined and not self.job.read_only:
            ledgers = [Path(one.checkout, one.ledger) for one in read_sprints(self.db).values() if one.ledger]
            return in_place.editing(self.repo, ledgers)
        read = [self.tree, self.repo.common] if self.thread.in_place else [self.tree]
        return contextlib.nullcontext((Access(read=read if self.job.read_only else []), None))

    def _session(self, home: Path | None) -> Session:
        # Not CLAUDE.md: above the worktree, a CLI would also find that by itself.
        instructions = self.folder.path / "instructions.md"
        instructions.write_text(self.job.instructions, errors="replace")
        return Session(
            name=self.label,
            folder=self.folder.path,
            cwd=self.tree / self.thread.subfolder,
            checkout=self.repo.project,
            common=self.repo.common,
            instructions=instructions if self.job.instructions else None,
            hook=(),
            config=self.config,
            environment=self.environment,
            model=self.thread.model or self.adapter.settings.model,
            home=home,
            conversation=self.thread.conversation,
            memory=self.thread.memory,
            needs_own_sandbox=self.wants_sandbox and not confinement.is_available(),
        )

    def _save(self) -> None:
        if self.thread != self._saved:
            threads.save(self.repo, self.thread)
            self._saved = copy.deepcopy(self.thread)

    def _release_events(self) -> None:
        while self._held:
            self.on_event(self._held.pop(0))

    def _say(self, what: str) -> None:
        self.on_event(Event(Kind.WORKING, what))
