"""Claude Code: the interactive CLI in a pane, or `--print` without one, both held by hooks."""

from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Finding, Headless, HookCall, Json, Launch, Session, Verdict
from devspace.supervisor.agents.claude import diagnosis, hooks, launch, output, transcript, turn
from devspace.supervisor.agents.claude.home import config_dir
from devspace.supervisor.agents.events import Event, Kind
from devspace.supervisor.agents.logs import parse
from devspace.supervisor.agents.programs import located


class ClaudeAdapter(Adapter):
    default_command = ("claude",)

    def launch(self, session: Session, prompt: str) -> Launch:
        return launch.in_pane(located(self, session.checkout), session, prompt)

    def headless(self, session: Session, prompt: str, options: Headless) -> Launch:
        return launch.without_terminal(located(self, session.checkout), session, prompt, options)

    def read_output(self, session: Session, line: str) -> list[Event]:
        return list(output.read_record(session, parse(line)))

    def read_hook(self, session: Session, payload: Json) -> HookCall:
        return hooks.read(session, payload)

    def answer_hook(self, session: Session, payload: Json, verdict: Verdict) -> str:
        return hooks.answer(session, payload, verdict)

    def follow(self, session: Session) -> list[Event]:
        used = [Event(Kind.USAGE, usage=usage) for usage in transcript.new_usage(session)]
        return [*used, *turn.changes(session)]

    def diagnose(self, checkout: Path, environment: Mapping[str, str], home: Path | None) -> list[Finding]:
        return list(diagnosis.diagnose(self, checkout, environment, home))

    def login(self, home: Path) -> Launch:
        """The CLI itself: a new home has first-run questions and a trust dialog to answer as well."""
        return Launch([*self.command], launch.home_environment(home))

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        return [config_dir(home, environment) / ".credentials.json"]
