"""Gemini CLI: interactive in a pane, or with its prompt on standard input without one, both held by hooks."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from devspace.supervisor.agents.adapter import Finding, Headless, HookCall, Json, Launch, Session, Verdict
from devspace.supervisor.agents.cli import CUT_OFF, CliAdapter, Installation
from devspace.supervisor.agents.events import Event
from devspace.supervisor.agents.gemini import chats, diagnosis, hooks, launch, output, telemetry
from devspace.supervisor.agents.gemini.home import CREDENTIALS, HOME_VARIABLE, drop_copied_login, user_dir
from devspace.supervisor.agents.logs import parse


class GeminiAdapter(CliAdapter):
    default_command = ("gemini",)
    title = "Gemini CLI"
    package = "@google/gemini-cli"
    tested = "0.72.0"
    home_variable = HOME_VARIABLE
    shortfalls: ClassVar = {
        "Exact spend": CUT_OFF,
        "Git guard": "the project's own git hooks do not run, as Gemini switches them off",
        "Caps": "a side request, such as routing or compression, is counted but not held back",
        "Your settings": "hooks cannot reach devspace from inside `tools.sandbox`, so that setting is refused",
    }

    def launch(self, session: Session, prompt: str) -> Launch:
        return launch.in_pane(self.located(session.checkout), session, prompt)

    def headless(self, session: Session, prompt: str, options: Headless) -> Launch:
        return launch.without_terminal(self.located(session.checkout), session, prompt, options)

    def read_output(self, session: Session, line: str) -> list[Event]:
        return list(output.read_record(session, parse(line)))

    def read_hook(self, session: Session, payload: Json) -> HookCall:
        return hooks.read(session, payload)

    def answer_hook(self, session: Session, payload: Json, verdict: Verdict) -> str:
        return hooks.answer(payload, verdict)

    def follow(self, session: Session) -> list[Event]:
        drop_copied_login(session)
        return [*telemetry.news(session), *chats.news(session)]

    def version(self, command: tuple[str, ...], environment: Mapping[str, str]) -> str:
        with tempfile.TemporaryDirectory() as scratch:  # Even `--version` leaves files in its home.
            return super().version(command, {**environment, HOME_VARIABLE: scratch, "GEMINI_CLI_NO_RELAUNCH": "true"})

    def examine(self, cli: Installation) -> Iterator[Finding]:
        return diagnosis.examine(cli)

    def login(self, home: Path) -> Launch:
        """Gemini has no command for it: started in a new home, it asks for a login and for trust."""
        return Launch([*self.command], {HOME_VARIABLE: str(home)})

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        return [user_dir(home, environment) / name for name in CREDENTIALS]
