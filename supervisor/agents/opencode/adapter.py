"""OpenCode: its terminal interface in a pane, or `opencode run` without one, both held by a plugin."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from devspace.supervisor.agents.adapter import Finding, Launch, Session
from devspace.supervisor.agents.cli import CUT_OFF, CliAdapter, Installation
from devspace.supervisor.agents.events import Event
from devspace.supervisor.agents.logs import as_object, read_json
from devspace.supervisor.agents.opencode import hooks, launch, output, settings
from devspace.supervisor.agents.opencode.home import HOME_VARIABLE, KEYS, UserHome
from devspace.supervisor.system.errors import DevspaceError


class OpencodeAdapter(CliAdapter):
    default_command = ("opencode",)
    title = "OpenCode"
    package = "opencode-ai"
    tested = "1.19.5"
    home_variable = HOME_VARIABLE
    variables = ("OPENCODE_*",)
    shortfalls: ClassVar = {"Exact spend": CUT_OFF}

    in_pane = staticmethod(launch.in_pane)
    without_terminal = staticmethod(launch.without_terminal)
    read_record = staticmethod(output.read_record)
    read_hook = staticmethod(hooks.read)
    answer_hook = staticmethod(hooks.answer)

    def follow(self, session: Session) -> list[Event]:
        return list(output.new_usage(session))

    def version(self, command: tuple[str, ...], environment: Mapping[str, str]) -> str:
        with tempfile.TemporaryDirectory() as scratch:  # Even `--version` makes its folders.
            return super().version(command, {**environment, **UserHome(Path(scratch), environment).variables})

    def examine(self, cli: Installation) -> Iterator[Finding]:
        home, environment = UserHome(cli.home, cli.environment), cli.environment
        sources = settings.of_user(home.folder("config"), environment), settings.of_project(cli.checkout, environment)
        try:
            own = settings.merged([*(settings.read(one.files) for one in sources), settings.in_variable(environment)])
            settings.require_current_form(cli.checkout)
        except DevspaceError as error:
            yield cli.finding("problem", error.message, error.hint)
            return
        with_key = (provider for provider, names in KEYS.items() if any(map(environment.get, names)))
        log_in = cli.log_in or f"Run: {cli.typed} auth login"
        if providers := sorted({*read_json(home.login), *as_object(own.get("provider")), *with_key}):
            yield cli.finding("ok", f"logged in ({', '.join(providers)})")
        elif model := self.settings.model or own.get("model"):
            yield cli.finding("warning", f"not logged in, unless {model} needs no login or has a key elsewhere", log_in)
        else:
            yield cli.finding("problem", "not logged in", log_in)
        if not shutil.which("rg", path=f"{environment.get('PATH', '')}:{home.folder('cache') / 'bin'}"):
            yield cli.finding("warning", "rg was not found, so each worker downloads it to search", "Install ripgrep.")

    def login(self, home: Path) -> Launch:
        variables = UserHome(home, {}).variables | launch.OFFLINE | {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"}
        return Launch([*launch.take_options(self.command)[0], "auth", "login"], variables)

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        return [UserHome(home, environment).login]
