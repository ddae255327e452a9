"""Codex CLI: its terminal interface in a pane, or `codex exec` without one, both held by hooks."""

from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Finding, Headless, HookCall, Json, Launch, Session, Verdict
from devspace.supervisor.agents.codex import diagnosis, hooks, launch, output, rollout
from devspace.supervisor.agents.events import Event
from devspace.supervisor.agents.logs import parse


class CodexAdapter(Adapter):
    default_command = ("codex",)

    def launch(self, session: Session, prompt: str) -> Launch:
        return launch.in_pane(self.command, session, prompt)

    def headless(self, session: Session, prompt: str, options: Headless) -> Launch:
        return launch.without_terminal(self.command, session, prompt, options)

    def read_output(self, session: Session, line: str) -> list[Event]:
        return list(output.read_record(session, parse(line)))

    def read_hook(self, session: Session, payload: Json) -> HookCall:
        return hooks.read(session, payload)

    def answer_hook(self, session: Session, payload: Json, verdict: Verdict) -> str | None:
        return hooks.answer(payload, verdict)

    def follow(self, session: Session) -> list[Event]:
        return list(rollout.news(session))

    def diagnose(self, checkout: Path, environment: Mapping[str, str], home: Path | None) -> list[Finding]:
        return list(diagnosis.diagnose(self, checkout, environment, home))

    def login(self, home: Path) -> Launch:
        """Not `codex login`: a new home has the trust dialog to answer as well."""
        return Launch([*self.command, "--no-daemon"], launch.home_environment(home))

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        own = environment.get(launch.HOME_VARIABLE) or Path(environment.get("HOME", "~"), ".codex").expanduser()
        return [Path(home or own, "auth.json")]
