"""An agent in its workspace, be it a worker's or a job's: how it starts, and what its hooks are told."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from devspace.supervisor.agents.adapter import (
    Adapter,
    Headless,
    HookCall,
    Json,
    Launch,
    Moment,
    Session,
    Verdict,
    programs_of,
)
from devspace.supervisor.agents.events import Event, Usage
from devspace.supervisor.agents.logs import parse
from devspace.supervisor.queue.rewrite import through_queue
from devspace.supervisor.runs.invocation import Invocation
from devspace.supervisor.runs.server import Request
from devspace.supervisor.spend.prices import load_price
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.shell import simple_commands
from devspace.supervisor.workspaces.environment import with_additions
from devspace.supervisor.workspaces.guard.edits import edit_refusal
from devspace.supervisor.workspaces.guard.screen import refusal
from devspace.supervisor.workspaces.sandbox.confinement import Access, wrap
from devspace.supervisor.workspaces.sandbox.variables import without_credentials


@dataclass(frozen=True)
class Reading:
    """What an agent has reported since the last look."""

    logged: list[Event]
    call: HookCall = field(default_factory=lambda: HookCall(Moment.OTHER, []))
    payload: Json = field(default_factory=dict)
    screened: Verdict = field(default_factory=Verdict)
    """What the git guard and the queue make of the tool that it is about to use."""

    @property
    def usage(self) -> list[Usage]:
        return [event.usage for event in (*self.call.events, *self.logged) if event.usage]

    def verdict(self, halt: Callable[[bool], str], message: Callable[[], str] = str) -> Verdict:
        """The hook policy. Record `usage` first.

        `halt` says why the agent must stop, given whether a request to the model is what would come next.
        `message` is asked only where the main agent can be told something.
        """
        moment = self.call.moment
        if moment is Moment.OTHER:
            return Verdict()
        if reason := halt(moment in (Moment.PROMPT, Moment.AFTER_TOOL) or bool(self.screened.deny)):
            return Verdict(halt=reason)
        if moment in (Moment.AFTER_TOOL, Moment.TURN_END) and not self.call.subagent:
            return Verdict(message=message())
        return self.screened


@dataclass(frozen=True)
class Agent:
    """Its methods wait for logs, run git and load prices, so the store's thread calls none of them."""

    adapter: Adapter
    session: Session
    guarded: bool = True
    """False in the user's own checkout, where git is theirs to use."""
    access: Access = field(default_factory=Access)
    """What the run needs besides its workspace, if it is confined."""

    def launch(
        self, prompt: str, inbox: Path, inherited: Mapping[str, str], headless: Headless | None = None
    ) -> tuple[Invocation, Launch]:
        """`inherited` is the environment of the person's own shell."""
        session = self.session
        self._keep_in_reach(inherited)
        launch = self.adapter.headless(session, prompt, headless) if headless else self.adapter.launch(session, prompt)
        environment = with_additions(session.environment, launch.environment)
        invocation = Invocation(launch.argv, str(session.cwd), environment, str(inbox))
        own = [*self.adapter.variables, *launch.environment]
        if session.is_confined:
            needed = programs_of(session, self.adapter.located(session.checkout)) | Access(variables=own)
            access = needed | launch.access | self.access
            argv, inside = wrap(WorkerFolder(session.folder), launch.argv, session.cwd, environment, access)
            return replace(invocation, argv=argv, in_sandbox=inside), launch
        if session.needs_own_sandbox:
            named = [*own, *launch.access.variables, *session.config.sandbox.env]
            return replace(invocation, environment=without_credentials(environment, named)), launch
        return invocation, launch

    def read_logs(self) -> Reading:
        return self._priced(Reading(self.adapter.follow(self.session)))

    def read_hook(self, request: Request) -> Reading:
        if not (payload := parse(request.body)):
            return Reading([])
        call = self.adapter.read_hook(self.session, payload)
        return self._priced(Reading(self.adapter.follow(self.session), call, payload, self._screen(call)))

    def answer(self, request: Request, reading: Reading, verdict: Verdict) -> bool:
        """False if the hook did not stay for it."""
        reply = self.adapter.answer_hook(self.session, reading.payload, verdict) if reading.payload else ""
        if reply is None:
            request.hold()
        return reply is None or request.reply(reply.encode(errors="replace"))

    def _keep_in_reach(self, inherited: Mapping[str, str]) -> None:
        """The workspace's PATH leads to its worktree, which lacks an agent that is installed in the user's checkout."""
        program, *arguments = self.adapter.command
        paths = (one.get("PATH") or os.defpath for one in (inherited, self.session.environment))
        users, own = (shutil.which(program, path=path) for path in paths)
        if users and not own:
            self.adapter.command = (users, *arguments)

    def _priced(self, reading: Reading) -> Reading:
        for model in {usage.model for usage in reading.usage} - self.session.config.prices.keys():
            load_price(model)
        return reading

    def _screen(self, call: HookCall) -> Verdict:
        cwd, folder = call.cwd or self.session.cwd, WorkerFolder(self.session.folder)
        if call.writes and self.guarded:
            return Verdict(deny=edit_refusal(call.writes, cwd, folder))
        if call.moment is not Moment.BEFORE_TOOL or not (command := call.command):
            return Verdict()
        try:
            if self.guarded and (why := refusal(command, cwd, folder)):
                return Verdict(deny=why)
            queued = through_queue(command, self.session.config.e2e, cwd)
        except DevspaceError as error:
            return Verdict(deny=str(error))
        # Repeating a command that takes its turn already gives it the time that the wait needs.
        return Verdict(command=queued or (command if _takes_a_turn(command) else ""))


def _takes_a_turn(command: str) -> bool:
    return "devspace" in command and any(
        len(found.words) > 1 and Path(found.words[0]).name.startswith("devspace") and found.words[1] in ("e2e", "lock")
        for found in simple_commands(command)
    )
