"""Codex CLI: its terminal interface in a pane, or `codex exec` without one, both held by hooks."""

from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Finding, Headless, HookCall, Json, Launch, Session, Verdict
from devspace.supervisor.agents.codex import diagnosis, hooks, launch, output, rollout
from devspace.supervisor.agents.codex.home import home_dir, home_environment
from devspace.supervisor.agents.events import Event
from devspace.supervisor.agents.logs import parse
from devspace.supervisor.agents.programs import located


class CodexAdapter(Adapter):
    default_command = ("codex",)

    def launch(self, session: Session, prompt: str) -> Launch:
        return launch.in_pane(located(self, session.checkout), session, prompt)

    def headless(self, session: Session, prompt: str, options: Headless) -> Launch:
        return launch.without_terminal(located(self, session.checkout), session, prompt, options)

    def read_output(self, session: Session, line: str) -> list[Event]:
        return list(output.read_record(session, parse(line)))

    def read_hook(self, session: Session, payload: Json) -> HookCall:
        return hooks.read(session, payload)

    def answer_hook(self, session: Session, payload: Json, verdict: Verdict) -> str | None:
        return hooks.answer(session, payload, verdict)

    def follow(self, session: Session) -> list[Event]:
        return list(rollout.news(session))

    def diagnose(self, checkout: Path, environment: Mapping[str, str], home: Path | None) -> list[Finding]:
        return list(diagnosis.diagnose(self, checkout, environment, home))

    def login(self, home: Path) -> Launch:
        """Not `codex login`: a new home has the trust dialog to answer as well."""
        return Launch([*self.command, "--no-daemon"], home_environment(home))

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        return [home_dir(home, environment) / "auth.json"]
