"""One run of an agent's CLI for a job: reads its output, answers its hooks and counts what it spends."""

import os
import time
from collections.abc import Callable, Iterable

from devspace.supervisor.agents.adapter import Adapter, Headless, HookCall, Json, Moment, Session, Verdict
from devspace.supervisor.agents.events import Event, Kind, Tool, Why
from devspace.supervisor.runs.limits import Allowance, Clock, Outcome, Stopped
from devspace.supervisor.runs.pipe import HookSocket, Piped
from devspace.supervisor.runs.screening import screen
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import runtime_dir
from devspace.supervisor.workspaces.environment import hook_command, with_additions

IN_QUEUE = "in the e2e queue"
BEAT = 0.5
LONGEST_OUTPUT = 32 << 20
"""Characters of a command agent's output, all of which is its answer."""
_SIGNS_OF_WORK = (Kind.USAGE, Kind.COMMAND_RUNNING, Kind.FILE_CHANGED, Kind.COMPLETED)


class Attempt:
    """`on_progress` is called when the session has changed, and at least every BEAT."""

    def __init__(
        self,
        adapter: Adapter,
        session: Session,
        allowance: Allowance,
        guarded: WorkerFolder | None,
        on_event: Callable[[Event], None],
        on_progress: Callable[[], None],
    ) -> None:
        self.adapter, self.session, self.allowance, self.guarded = adapter, session, allowance, guarded
        self._on_event, self._on_progress = on_event, on_progress
        self.worked = not adapter.has_hooks
        self.refused: list[Tool] = []
        self._halt: Stopped | None = None
        self._end: Event | None = None
        self._why = Why.NONE
        self._started = False
        self._printed: list[str] = []
        self._printed_size = 0

    @property
    def never_began(self) -> bool:
        """It failed to start or to log in, so running it elsewhere repeats nothing."""
        return not self.worked and (self._why == Why.AUTH or not self._started)

    def run(self, prompt: str, options: Headless, clock: Clock) -> Event:
        """The COMPLETED event. Any other ending raises Stopped."""
        hooks = HookSocket(runtime_dir() / f"job-{os.urandom(8).hex()}.sock")
        try:
            self.session.hook = hook_command(hooks.path, 0, 0)
            launch = self.adapter.headless(self.session, prompt, options)
            self._on_progress()
            environment = with_additions(self.session.environment, launch.environment)
            child = Piped(launch.argv, self.session.cwd, environment, launch.stdin)
            try:
                self._attend(child, hooks, clock)
            finally:
                # Closed first: the hook of a CLI that is shutting down then gives up, instead of awaiting an answer.
                hooks.listener.close()
                end_all(str(self.session.folder))
                last = child.last_lines()
                self._follow()
        finally:
            hooks.close()
        self._read(last)
        self._follow()
        return self._conclude(child)

    def _attend(self, child: Piped, hooks: HookSocket, clock: Clock) -> None:
        child.watch(hooks)
        next_beat = time.monotonic() + BEAT
        while child.process.poll() is None:
            clock.check()
            self._read(child.lines())
            hooks.serve(self._answer)
            if time.monotonic() >= next_beat:
                next_beat = time.monotonic() + BEAT
                self._follow()
                # A program without hooks is stopped at its cap as soon as that is known.
                unheld = self.allowance.overrun if self.adapter.has_hooks else self.allowance.used_up
                self._halt = self._halt or (None if self._end else unheld())
            if self._halt:
                return

    def _conclude(self, child: Piped) -> Event:
        if self._halt:
            raise self._halt
        status = child.process.returncode
        if not self.adapter.has_hooks and status == 0:
            return Event(Kind.COMPLETED, "\n".join(self._printed))
        if self._end and self._end.kind == Kind.COMPLETED and status == 0:
            return self._end
        if self._end and self._end.kind == Kind.FAILED and self._end.text:
            raise Stopped(Outcome.FAILED, self._end.text)
        how = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
        said = child.errors or "\n".join(self._printed[-20:])
        raise Stopped(Outcome.FAILED, f"{self.adapter.name} {how}" + (f": {said}" if said else " and gave no answer"))

    def _read(self, lines: Iterable[str]) -> None:
        for line in lines:
            for event in self.adapter.read_output(self.session, line):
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

    def _follow(self) -> None:
        for event in self.adapter.follow(self.session):
            self._note(event)
        self._on_progress()

    def _note(self, event: Event) -> None:
        """The output tells the story. From hooks and logs, which repeat it, only these facts are taken."""
        self.worked |= event.kind in _SIGNS_OF_WORK
        if event.kind == Kind.STARTED:
            self._started = True
            self.session.conversation = event.conversation or self.session.conversation
        elif event.kind == Kind.FAILED:
            self._why = event.why or self._why
        elif event.usage:
            self.allowance.spend(event.usage)
            self._on_event(event)

    def _answer(self, payload: Json) -> str | None:
        call = self.adapter.read_hook(self.session, payload)
        for event in call.events:
            if event.kind != Kind.COMPLETED:
                self._note(event)
        self._follow()
        verdict = self._screen(call)
        if verdict.deny and call.command:
            self.refused.append(Tool("", "Bash", {"command": call.command}))
        # A tool that was paid for may run. The request that would follow it, or follow its refusal, may not.
        if call.moment in (Moment.PROMPT, Moment.AFTER_TOOL) or verdict.deny:
            self._halt = self._halt or self.allowance.used_up()
        elif call.moment in (Moment.BEFORE_TOOL, Moment.TURN_END):
            self._halt = self._halt or self.allowance.overrun()
        if self._halt:
            verdict = Verdict(halt=self._halt.reason)
        elif verdict.command:
            self._on_event(Event(Kind.WORKING, IN_QUEUE))
        return self.adapter.answer_hook(self.session, payload, verdict)

    def _screen(self, call: HookCall) -> Verdict:
        if call.command is None or call.moment != Moment.BEFORE_TOOL:
            return Verdict()
        try:
            return screen(call.command, call.cwd or self.session.cwd, self.session.config, self.guarded)
        except DevspaceError as error:
            return Verdict(deny=str(error))
