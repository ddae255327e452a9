"""A job whose turn in its thread has come: finds it a slot, a home and a working tree, and keeps the record."""

import contextlib
import copy
import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from devspace.supervisor.agents import homes
from devspace.supervisor.agents.adapter import Headless, Session
from devspace.supervisor.agents.events import Event, Kind
from devspace.supervisor.agents.homes import Lease
from devspace.supervisor.agents.registry import adapter_for, require_installed
from devspace.supervisor.config.schema import Config
from devspace.supervisor.runs import threads
from devspace.supervisor.runs.attempt import Attempt
from devspace.supervisor.runs.keeper import kept
from devspace.supervisor.runs.limits import Allowance, Clock, Outcome, Stopped
from devspace.supervisor.runs.pipe import Piped
from devspace.supervisor.runs.request import Job, JobResult
from devspace.supervisor.runs.slots import Slot, take_slot
from devspace.supervisor.runs.threads import Thread, Ticket
from devspace.supervisor.spend.meter import Payer, record
from devspace.supervisor.spend.totals import grouped
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import GitError
from devspace.supervisor.system.preflight import require_commit
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.system.text import one_line
from devspace.supervisor.workspaces import marks
from devspace.supervisor.workspaces.environment import worker_environment
from devspace.supervisor.workspaces.mirror import Mirror
from devspace.supervisor.workspaces.workspace import Workspace

FOR_ROOM = "waiting for a free home or slot"


class _NeverBegan(Exception):
    """A fresh conversation failed to start or to log in, and there is another home to try."""


class Run:
    def __init__(
        self,
        repo: Repo,
        config: Config,
        job: Job,
        thread: Thread,
        db: sqlite3.Connection,
        clock: Clock,
        on_event: Callable[[Event], None],
    ) -> None:
        self.repo, self.config, self.job, self.thread = repo, config, job, thread
        self.db, self.clock, self.on_event = db, clock, on_event
        self.adapter = adapter_for(thread.agent, config)
        require_installed(self.adapter, os.environ, repo.project)
        if not thread.in_place:
            require_commit(repo)
        self.workspace = Workspace(repo, threads.folder_of(repo, thread.name), config)
        self.mirror = Mirror(self.workspace, threads.branch_of(thread.name))
        self.folder = self.workspace.folder
        self.tree = repo.root if thread.in_place else self.mirror.tree
        self.label = f"{thread.name}#{os.urandom(3).hex()}" if job.thread or job.conversation else thread.name
        usd, turns = config.budget.task_usd, config.budget.task_turns
        payer = Payer(job.sprint, self.label, None, job.role, thread.agent)
        caps = min(usd, job.max_usd or usd), min(turns, job.max_turns or turns)
        self.allowance = Allowance(db, payer, config.prices, *caps)
        self.environment: dict[str, str] = {}
        self._tried: list[str] = []
        self._held: list[Event] = []
        self._saved: Thread | None = None

    def run(self, ticket: Ticket, result: JobResult) -> None:
        """Fills `result`, and raises Stopped unless the agent completed."""
        result.agent = self.thread.agent
        try:
            while not self._run_in_a_home(ticket, result):
                self._held.clear()
        finally:
            result.conversation = self.thread.known_as[-1]
            result.totals = self.allowance.totals()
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
            with kept(self.folder, [ticket.descriptor, lease.descriptor]), self._working_tree(lease, result):
                ending = self._converse(lease, result)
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
            required = self.thread.home if self.thread.conversation else ""
            if self.thread.conversation and not required:
                lease = Lease(None, None)  # Begun in the user's own home, before there was a pool.
            else:
                lease = homes.acquire(self.adapter, self.thread.name, self.label, required, self._tried)
        finally:
            if not lease:
                slot.release()
        return (slot, lease) if lease else None

    @contextlib.contextmanager
    def _working_tree(self, lease: Lease, result: JobResult) -> Iterator[None]:
        """Whatever happens inside, the work is listed and committed afterwards."""
        private_dir(self.repo.data_dir)
        private_dir(self.folder.path)
        self.environment = worker_environment(os.environ, self.folder, {"DEVSPACE_TASK": self.label})
        self._clear_up_after_killed_job()
        self.thread.running, self.thread.model = True, self.job.model or self.thread.model
        if self.label not in self.thread.jobs:
            self.thread.jobs.append(self.label)
        self._save()
        before = None
        try:
            if not self.thread.in_place:
                self.mirror.open(self.label)
                self.environment = self.workspace.environment(os.environ, {"DEVSPACE_TASK": self.label})
                if not self.job.read_only:
                    self.mirror.set_up(lambda: self._set_up(lease))
            (self.tree / self.thread.subfolder).mkdir(parents=True, exist_ok=True)
            before = None if self.job.read_only else marks.mark(self.tree)
            yield
        finally:
            self.thread.running = False
            self._save()
            self._close(before, result)

    def _close(self, before: marks.Mark | None, result: JobResult) -> None:
        result.folder = self.tree
        try:
            if before:
                result.files = marks.between(self.tree, before, marks.mark(self.tree))
            if self.thread.in_place:
                return
            if self.mirror.close(f"{one_line(self.job.prompt, 70)}\n\nDevspace-Job: {self.label}\n"):
                result.branch = self.mirror.branch
            else:
                result.folder = None
        except GitError as error:
            raise Stopped(Outcome.FAILED, f"The work is in {self.tree}, but not committed: {error}") from None

    def _clear_up_after_killed_job(self) -> None:
        """Its last responses were logged by the CLI, with nobody there to record them."""
        if self.thread.running:
            end_all(str(self.folder.path))
            payer = replace(self.allowance.payer, task=self.thread.jobs[-1])
            for event in self.adapter.follow(self._session(Path(self.thread.home) if self.thread.home else None)):
                if event.usage:
                    record(self.db, payer, event.usage, self.config.prices)

    def _set_up(self, lease: Lease) -> None:
        if not (command := self.workspace.set_up_command()):
            return
        self._say("running setup")
        child = Piped(["/bin/sh", "-c", 'exec "$@" >&2', "setup", *command], self.workspace.cwd, self.environment)
        try:
            while child.process.poll() is None:
                self.clock.check()
                lease.beat()
                child.lines()
        finally:
            if child.process.poll() != 0:
                end_all(str(self.folder.path))
            child.last_lines()
        if status := child.process.returncode:
            raise Stopped(Outcome.FAILED, f"setup exited with status {status}: {child.errors}")

    def _converse(self, lease: Lease, result: JobResult) -> Event:
        session, fresh = self._session(lease.home), not self.thread.conversation
        may_move = fresh and bool(homes.untried(self.adapter, self._tried))

        def pass_on(event: Event) -> None:
            # Kept back while the job may yet move, so that the caller hears of one conversation only.
            self._held.append(replace(event, conversation=session.conversation or self.thread.known_as[-1]))
            if attempt.worked or not may_move:
                self._release_events()

        def keep_record() -> None:
            lease.beat()
            self.thread.home, self.thread.conversation = str(lease.home or ""), session.conversation
            self.thread.used |= attempt.worked
            if session.conversation and session.conversation not in self.thread.known_as:
                self.thread.known_as.append(session.conversation)
            self._save()

        guarded = None if self.thread.in_place else self.folder
        attempt = Attempt(self.adapter, session, self.allowance, guarded, pass_on, keep_record)
        result.refused = attempt.refused
        if not self.adapter.has_hooks:
            pass_on(Event(Kind.STARTED))
        options = Headless(self.job.read_only, self.job.schema, self.job.images)
        try:
            return attempt.run(self.job.prompt, options, self.clock)
        except (Stopped, DevspaceError) as trouble:
            failed = isinstance(trouble, DevspaceError) or trouble.outcome == Outcome.FAILED
            if fresh and failed and attempt.never_began:
                self.thread.conversation, self.thread.home, self.thread.memory = "", "", {}
                if may_move:
                    raise _NeverBegan(trouble) from None
            raise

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
