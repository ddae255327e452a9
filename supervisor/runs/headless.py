"""A run on pipes: reads the agent's output, answers its hooks and counts what it spends, all in the caller's thread."""

import contextlib
import math
import os
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from devspace.supervisor.agents.adapter import Headless
from devspace.supervisor.agents.events import Event, Kind, Tool, Why
from devspace.supervisor.runs import inbox
from devspace.supervisor.runs.agent import Agent, Reading
from devspace.supervisor.runs.invocation import Invocation, hook_command, runner_command, runner_environment
from devspace.supervisor.runs.pipe import TICK, Piped
from devspace.supervisor.runs.server import Request, Server
from devspace.supervisor.spend.caps import Allowance, Limit
from devspace.supervisor.spend.explain import dollars
from devspace.supervisor.system.folder import SOCKET_INSIDE, WorkerFolder
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import private_dir, runtime_dir
from devspace.supervisor.system.text import duration
from devspace.supervisor.workspaces.sandbox.hints import with_advice

T = TypeVar("T")
IN_QUEUE = "in the e2e queue"
BEAT = 0.5
LONGEST_OUTPUT = 32 << 20
"""Characters of a command agent's output, all of which is its answer."""

_SIGNS_OF_WORK = (Kind.USAGE, Kind.COMMAND_RUNNING, Kind.FILE_CHANGED, Kind.COMPLETED)


class Outcome(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    OUT_OF_TURNS = "out of turns"
    OUT_OF_BUDGET = "out of budget"
    TIMED_OUT = "timed out"
    CANCELLED = "cancelled"


class Stopped(Exception):
    """The job goes no further."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome, self.reason = outcome, reason


class Clock:
    def __init__(self, cancel: threading.Event) -> None:
        self._cancel = cancel
        self._deadline, self._allowed = math.inf, 0.0

    def allow(self, seconds: float | None) -> None:
        """From now. An earlier deadline stands."""
        if seconds is not None and time.monotonic() + seconds < self._deadline:
            self._deadline, self._allowed = time.monotonic() + seconds, seconds

    def check(self) -> None:
        if self._cancel.is_set():
            raise Stopped(Outcome.CANCELLED, "Cancelled")
        if time.monotonic() >= self._deadline:
            raise Stopped(Outcome.TIMED_OUT, f"Timed out after {duration(math.ceil(self._allowed))}")

    def wait_for(self, attempt: Callable[[], T | None], announce: Callable[[], None]) -> T:
        """Try until `attempt` gives something. `announce` is called if the first try does not."""
        self.check()
        if not (found := attempt()):
            announce()
        while not found:
            time.sleep(TICK)  # Not the event's own wait: a signal handler that sets it could meet its lock held.
            self.check()
            found = attempt()
        return found


class PipedRun:
    """A runner on pipes, as a pane has one on a terminal. `locks` stay held until its processes have ended."""

    def __init__(self, folder: Path, locks: Sequence[int | None], clock: Clock) -> None:
        self.folder, self.locks, self.clock = folder, locks, clock
        self.inbox = private_dir(WorkerFolder(folder).inbox)
        self.socket = job_socket()
        self.status: int | None = None
        self.errors = ""

    def run(
        self,
        invocation: Invocation,
        stdin: str = "",
        on_output: Callable[[list[str]], bool] = lambda _: True,
        on_hook: Callable[[Request], None] = Request.drop,
        leave_processes: bool = False,
    ) -> None:
        """`on_output` is called at least every TICK, and says whether to go on.

        With `leave_processes`, what a successful run has left in the background goes on running.
        """
        requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
        bell, ring = socket.socketpair()
        list(inbox.drain(self.inbox))

        def take(request: Request) -> None:
            requests.put(request)
            with contextlib.suppress(OSError):
                ring.send(b"!")

        def take_from_inside(request: Request) -> None:
            (take if request.header[:1] == ["hook"] else Request.drop)(request)

        with bell, ring, contextlib.ExitStack() as server:
            server.enter_context(Server(lambda: self.socket, take))
            if (folder := WorkerFolder(self.folder)).is_confined:
                server.enter_context(Server(lambda: folder.socket, take_from_inside))
            runner = Piped(
                runner_command(self.folder, self.socket), Path("/"), runner_environment(invocation.environment), stdin
            )
            runner.watch(bell)
            try:
                while not self._has_ended(runner) and on_output(runner.lines()):
                    self.clock.check()
                    while not requests.empty():
                        request = requests.get()
                        if request.header[:1] == ["launch"]:
                            replace(invocation, owner=os.getpid()).send(request, self.locks)
                        elif request.header[:1] == ["hook"]:
                            on_hook(request)
                        else:
                            request.drop()
            finally:
                # Closed first: the hook of a CLI that is shutting down then gives up, instead of awaiting an answer.
                server.close()
                while not requests.empty():
                    requests.get().drop()
                if self.status != 0 or not leave_processes:
                    end_all(str(self.folder))
                last, self.errors = runner.last_lines(), runner.errors
        on_output(last)

    def _has_ended(self, runner: Piped) -> bool:
        """The runner itself stays for as long as any process that it has adopted."""
        status = runner.process.poll()
        self.status = next((note.status for note in list(inbox.drain(self.inbox))), status)
        return self.status is not None


def job_socket() -> Path:
    return runtime_dir() / f"job-{os.urandom(8).hex()}.sock"


class Attempt:
    """One turn of a job's agent. `on_progress` is called when the session has changed, and at least every BEAT."""

    def __init__(
        self, agent: Agent, allowance: Allowance, on_event: Callable[[Event], None], on_progress: Callable[[], None]
    ) -> None:
        self.agent, self.adapter, self.allowance = agent, agent.adapter, allowance
        self._on_event, self._on_progress = on_event, on_progress
        self.worked = not self.adapter.has_hooks
        self.refused: list[Tool] = []
        self._halt: Stopped | None = None
        self._end: Event | None = None
        self._why = Why.NONE
        self._started = False
        self._printed: list[str] = []
        self._printed_size = 0
        self._next_beat = time.monotonic() + BEAT
        self._turn_that_crossed: int | None = None

    @property
    def never_began(self) -> bool:
        """It failed to start or to log in, so running it in another home repeats nothing."""
        return not self.worked and (self._why in (Why.AUTH, Why.BILLING) or not self._started)

    def run(self, pipes: PipedRun, prompt: str, options: Headless, inherited: Mapping[str, str]) -> Event:
        """The COMPLETED event. Any other ending raises Stopped."""
        self.agent.session.hook = hook_command(SOCKET_INSIDE if self.agent.session.is_confined else pipes.socket)
        invocation, launch = self.agent.launch(prompt, pipes.inbox, inherited, options)
        self._on_progress()
        try:
            pipes.run(invocation, launch.stdin, lambda lines: self._attend(lines, pipes.status is None), self._answer)
        finally:
            self._take(self.agent.read_logs())
        return self._conclude(pipes.status or 0, pipes.errors)

    def _attend(self, lines: list[str], running: bool) -> bool:
        self._read(lines)
        if running and time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + BEAT
            self._take(self.agent.read_logs())
            if not self._end:
                # A program without hooks is stopped at its cap as soon as that is known.
                self._why_halt(before_request=not self.adapter.has_hooks)
        return not self._halt

    def _conclude(self, status: int, errors: str) -> Event:
        if self._halt:
            raise self._halt
        if not self.adapter.has_hooks and status == 0:
            return Event(Kind.COMPLETED, "\n".join(self._printed))
        if self._end and self._end.kind == Kind.COMPLETED and status == 0:
            return self._end
        if self._end and self._end.kind == Kind.FAILED and self._end.text:
            raise Stopped(Outcome.FAILED, self._end.text)
        how = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
        said = errors or "\n".join(self._printed[-20:])
        what = f"{self.adapter.name} {how}" + (f": {said}" if said else " and gave no answer")
        raise Stopped(
            Outcome.FAILED, with_advice(what, WorkerFolder(self.agent.session.folder), said, self.adapter.variables)
        )

    def _read(self, lines: Iterable[str]) -> None:
        for line in lines:
            for event in self.adapter.read_output(self.agent.session, line):
                self._note(event)
                if event.kind in (Kind.COMPLETED, Kind.FAILED):
                    self._end = event
                elif event.kind == Kind.NEEDS_INPUT and event.tool:
                    self._refused_by_cli(event.tool)
                elif event.kind == Kind.TEXT and not self.adapter.has_hooks:
                    self._keep(event.text)
                    self._on_event(event)
                elif event.kind != Kind.USAGE:
                    self._on_event(event)

    def _refused_by_cli(self, tool: Tool) -> None:
        """Its account of a call that the guard refused replaces ours, which has no id."""
        if (ours := Tool("", tool.name, {"command": tool.input.get("command")})) in self.refused:
            self.refused.remove(ours)
        self.refused.append(tool)

    def _keep(self, line: str) -> None:
        self._printed.append(line)
        self._printed_size += len(line) + 1
        if self._printed_size > LONGEST_OUTPUT:
            self._halt = Stopped(Outcome.FAILED, f"{self.adapter.name} printed more than {LONGEST_OUTPUT >> 20} MB")

    def _take(self, reading: Reading) -> None:
        for event in (*(event for event in reading.call.events if event.kind != Kind.COMPLETED), *reading.logged):
            self._note(event)
        self._on_progress()

    def _note(self, event: Event) -> None:
        """The output tells the story. From hooks and logs, which repeat it, only these facts are taken."""
        self.worked |= event.kind in _SIGNS_OF_WORK
        if event.kind == Kind.STARTED:
            self._started = True
            self.agent.session.conversation = event.conversation or self.agent.session.conversation
        elif event.kind == Kind.FAILED:
            self._why = event.why or self._why
        elif event.usage:
            self.allowance.spend(event.usage)
            self._on_event(event)

    def _answer(self, request: Request) -> None:
        self._take(reading := self.agent.read_hook(request))
        if reading.screened.deny and reading.call.writes:
            self.refused += (Tool("", "Edit", {"file_path": path}) for path in reading.call.writes)
        elif reading.screened.deny:
            self.refused.append(Tool("", "Bash", {"command": reading.call.command}))
        verdict = reading.verdict(self._why_halt)
        if verdict.command:
            self._on_event(Event(Kind.WORKING, IN_QUEUE))
        self.agent.answer(request, reading, verdict)

    def _why_halt(self, before_request: bool) -> str:
        """A job cannot be resumed at its cap, so the request that reaches it may still run its tools or answer."""
        if not self._halt and (stop := out_of_allowance(self.allowance)):
            turns = self.allowance.spent().turns
            self._turn_that_crossed = self._turn_that_crossed or min(turns, self.allowance.cap.turns)
            self._halt = stop if before_request or turns > self._turn_that_crossed else None
        return self._halt.reason if self._halt else ""


def out_of_allowance(allowance: Allowance) -> Stopped | None:
    """In the words of `claude -p`, which scripts look for."""
    match allowance.reached():
        case Limit.DOLLARS:
            return Stopped(Outcome.OUT_OF_BUDGET, f"Reached maximum budget ({dollars(allowance.cap.usd)})")
        case Limit.TURNS:
            return Stopped(Outcome.OUT_OF_TURNS, f"Reached maximum number of turns ({allowance.cap.turns})")
        case Limit.SPRINT:
            return Stopped(Outcome.OUT_OF_BUDGET, f"{allowance.why_not()}. To go on, raise budget.sprint_usd")
        case Limit.DAY:
            return Stopped(Outcome.OUT_OF_BUDGET, allowance.why_not())
    return None
