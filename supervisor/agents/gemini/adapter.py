"""Gemini CLI: interactive in a pane, or with its prompt on standard input without one, both held by hooks."""

from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Finding, Headless, HookCall, Json, Launch, Session, Verdict
from devspace.supervisor.agents.events import Event
from devspace.supervisor.agents.gemini import chats, diagnosis, hooks, launch, output, telemetry
from devspace.supervisor.agents.gemini.home import CREDENTIALS, HOME_VARIABLE, drop_copied_login, user_dir
from devspace.supervisor.agents.logs import parse
from devspace.supervisor.agents.programs import located


class GeminiAdapter(Adapter):
    default_command = ("gemini",)

    def launch(self, session: Session, prompt: str) -> Launch:
        return launch.in_pane(located(self, session.checkout), session, prompt)

    def headless(self, session: Session, prompt: str, options: Headless) -> Launch:
        return launch.without_terminal(located(self, session.checkout), session, prompt, options)

    def read_output(self, session: Session, line: str) -> list[Event]:
        return list(output.read_record(session, parse(line)))

    def read_hook(self, session: Session, payload: Json) -> HookCall:
        return hooks.read(session, payload)

    def answer_hook(self, session: Session, payload: Json, verdict: Verdict) -> str:
        return hooks.answer(payload, verdict)

    def follow(self, session: Session) -> list[Event]:
        drop_copied_login(session)
        return [*telemetry.news(session), *chats.news(session)]

    def diagnose(self, checkout: Path, environment: Mapping[str, str], home: Path | None) -> list[Finding]:
        return list(diagnosis.diagnose(self, checkout, environment, home))

    def login(self, home: Path) -> Launch:
        """Gemini has no command for it: started in a new home, it asks for a login and for trust."""
        return Launch([*self.command], {HOME_VARIABLE: str(home)})

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        return [user_dir(home, environment) / name for name in CREDENTIALS]
