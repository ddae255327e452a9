"""Gemini CLI: interactive in a pane, or with its prompt on standard input without one, both held by hooks."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from devspace.supervisor.agents.adapter import Finding, Launch, Session
from devspace.supervisor.agents.cli import CUT_OFF, CliAdapter, Installation
from devspace.supervisor.agents.events import Event
from devspace.supervisor.agents.gemini import chats, hooks, launch, output, telemetry
from devspace.supervisor.agents.gemini.home import (
    CREDENTIALS,
    HOME_VARIABLE,
    VARIABLES,
    drop_copied_login,
    read_settings,
    setting,
    user_dir,
    user_trusts,
)
from devspace.supervisor.agents.gemini.settings import obstacles
from devspace.supervisor.system.errors import DevspaceError


class GeminiAdapter(CliAdapter):
    default_command = ("gemini",)
    title = "Gemini CLI"
    package = "@google/gemini-cli"
    tested = "0.72.0"
    home_variable = HOME_VARIABLE
    variables = VARIABLES
    shortfalls: ClassVar = {
        "Exact spend": CUT_OFF,
        "Git guard": "the project's own git hooks do not run, as Gemini switches them off",
        "Caps": "a side request, such as routing or compression, is counted but not held back",
        "Your settings": "hooks cannot reach devspace from inside `tools.sandbox`, so that setting is refused",
    }

    in_pane = staticmethod(launch.in_pane)
    without_terminal = staticmethod(launch.without_terminal)
    read_record = staticmethod(output.read_record)
    read_hook = staticmethod(hooks.read)
    answer_hook = staticmethod(hooks.answer)

    def follow(self, session: Session) -> list[Event]:
        drop_copied_login(session)
        return [*telemetry.news(session), *chats.news(session)]

    def version(self, command: tuple[str, ...], environment: Mapping[str, str]) -> str:
        with tempfile.TemporaryDirectory() as scratch:  # Even `--version` leaves files in its home.
            return super().version(command, {**environment, HOME_VARIABLE: scratch, "GEMINI_CLI_NO_RELAUNCH": "true"})

    def examine(self, cli: Installation) -> Iterator[Finding]:
        folder = user_dir(cli.home, cli.environment)
        try:
            own = read_settings(folder / "settings.json")
            trusted = user_trusts(cli.command, cli.checkout, cli.home, cli.environment)
            errors = list(obstacles(own, cli.checkout, cli.environment))
        except DevspaceError as error:
            yield cli.finding("problem", error.message, error.hint)
            return
        yield from (cli.finding("problem", error.message, error.hint) for error in errors)

        log_in, method = cli.log_in or cli.by_hand("sign in"), setting(own, "security.auth.selectedType")
        evidence = {"oauth-personal": ("oauth_creds.json",), "gemini-api-key": (".env", "../.env")}.get(str(method), ())
        has_key = method == "gemini-api-key" and "GEMINI_API_KEY" in cli.environment
        has_file = any((folder / name).exists() for name in (*evidence, "gemini-credentials.json"))
        if not method:
            yield cli.finding("problem", "not logged in", log_in)
        elif evidence and not (has_key or has_file):
            yield cli.finding("warning", "not logged in, unless the system's keychain holds the login", log_in)
        else:
            yield cli.finding("ok", f"logged in ({method})")

        yield cli.trust(trusted, cli.by_hand("trust the folder"))
        if telemetry.users_own(own, cli.environment):
            text = "its telemetry is your own, so some requests go uncounted and a quota dialog shows as a stall"
            yield cli.finding(
                "warning", text, "Name a model other than `auto`, or give workers a home without that setting."
            )

    def login(self, home: Path) -> Launch:
        """Gemini has no command for it: started in a new home, it asks for a login and for trust."""
        return Launch([*self.command], {HOME_VARIABLE: str(home)})

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        return [user_dir(home, environment) / name for name in CREDENTIALS]
