"""Claude Code: the interactive CLI in a pane, or `--print` without one, both held by hooks."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from devspace.supervisor.agents.adapter import Finding, Headless, HookCall, Json, Launch, Session, Verdict
from devspace.supervisor.agents.claude import diagnosis, hooks, launch, output, transcript, turn
from devspace.supervisor.agents.claude.home import HOME_VARIABLE, config_dir
from devspace.supervisor.agents.cli import CUT_OFF, CliAdapter, Installation
from devspace.supervisor.agents.events import Event, Kind
from devspace.supervisor.agents.logs import parse


class ClaudeAdapter(CliAdapter):
    default_command = ("claude",)
    title = "Claude Code"
    package = "@anthropic-ai/claude-code"
    tested = "2.1.358"
    home_variable = HOME_VARIABLE
    shortfalls: ClassVar = {"Exact spend": CUT_OFF}

    def launch(self, session: Session, prompt: str) -> Launch:
        return launch.in_pane(self.located(session.checkout), session, prompt)

    def headless(self, session: Session, prompt: str, options: Headless) -> Launch:
        return launch.without_terminal(self.located(session.checkout), session, prompt, options)

    def read_output(self, session: Session, line: str) -> list[Event]:
        return list(output.read_record(session, parse(line)))

    def read_hook(self, session: Session, payload: Json) -> HookCall:
        return hooks.read(session, payload)

    def answer_hook(self, session: Session, payload: Json, verdict: Verdict) -> str:
        return hooks.answer(session, payload, verdict)

    def follow(self, session: Session) -> list[Event]:
        used = [Event(Kind.USAGE, usage=usage) for usage in transcript.new_usage(session)]
        return [*used, *turn.changes(session)]

    def examine(self, cli: Installation) -> Iterator[Finding]:
        return diagnosis.examine(cli)

    def login(self, home: Path) -> Launch:
        """The CLI itself: a new home has first-run questions and a trust dialog to answer as well."""
        return Launch([*self.command], launch.home_environment(home))

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        return [config_dir(home, environment) / ".credentials.json"]
