"""Codex CLI: its terminal interface in a pane, or `codex exec` without one, both held by hooks."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from devspace.supervisor.agents.adapter import Finding, Headless, HookCall, Json, Launch, Session, Verdict
from devspace.supervisor.agents.cli import CUT_OFF, CliAdapter, Installation
from devspace.supervisor.agents.codex import diagnosis, hooks, launch, output, rollout
from devspace.supervisor.agents.codex.home import HOME_VARIABLE, home_dir, home_environment
from devspace.supervisor.agents.events import Event
from devspace.supervisor.agents.logs import parse


class CodexAdapter(CliAdapter):
    default_command = ("codex",)
    title = "Codex CLI"
    package = "@openai/codex"
    tested = "0.177.4"
    home_variable = HOME_VARIABLE
    shortfalls: ClassVar = {
        "Exact spend": CUT_OFF,
        "e2e queue": "a run typed into an open shell is not queued, and a long wait costs a request",
    }

    def launch(self, session: Session, prompt: str) -> Launch:
        return launch.in_pane(self.located(session.checkout), session, prompt)

    def headless(self, session: Session, prompt: str, options: Headless) -> Launch:
        return launch.without_terminal(self.located(session.checkout), session, prompt, options)

    def read_output(self, session: Session, line: str) -> list[Event]:
        return list(output.read_record(session, parse(line)))

    def read_hook(self, session: Session, payload: Json) -> HookCall:
        return hooks.read(session, payload)

    def answer_hook(self, session: Session, payload: Json, verdict: Verdict) -> str | None:
        return hooks.answer(session, payload, verdict)

    def follow(self, session: Session) -> list[Event]:
        return list(rollout.news(session))

    def examine(self, cli: Installation) -> Iterator[Finding]:
        return diagnosis.examine(cli)

    def login(self, home: Path) -> Launch:
        """Not `codex login`: a new home has the trust dialog to answer as well."""
        return Launch([*self.command, "--no-daemon"], home_environment(home))

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        return [home_dir(home, environment) / "auth.json"]
