"""Codex CLI: its terminal interface in a pane, or `codex exec` without one, both held by hooks."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from devspace.supervisor.agents.adapter import Finding, Launch, Session
from devspace.supervisor.agents.cli import CUT_OFF, CliAdapter, Installation
from devspace.supervisor.agents.codex import hooks, launch, output, rollout, sandbox
from devspace.supervisor.agents.codex.app_server import app_server
from devspace.supervisor.agents.codex.home import (
    CREDENTIALS,
    HOME_VARIABLE,
    home_dir,
    home_environment,
    take_profile,
    trusts,
)
from devspace.supervisor.agents.codex.overrides import FEATURES, as_flags
from devspace.supervisor.agents.events import Event
from devspace.supervisor.agents.logs import as_object, as_objects, as_text
from devspace.supervisor.config.loading import merge_tables
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workspaces.environment import with_additions


class CodexAdapter(CliAdapter):
    default_command = ("codex",)
    title = "Codex CLI"
    package = "@openai/codex"
    tested = "0.177.4"
    home_variable = HOME_VARIABLE
    variables = sandbox.VARIABLES
    shortfalls: ClassVar = {
        "Exact spend": CUT_OFF,
        "e2e queue": "a run typed into an open shell is not queued, and a long wait costs a request",
    }

    in_pane = staticmethod(launch.in_pane)
    without_terminal = staticmethod(launch.without_terminal)
    read_record = staticmethod(output.read_record)
    read_hook = staticmethod(hooks.read)
    answer_hook = staticmethod(hooks.answer)

    def follow(self, session: Session) -> list[Event]:
        return list(rollout.news(session))

    def examine(self, cli: Installation) -> Iterator[Finding]:
        log_in, checkout = cli.log_in or f"Run: {cli.typed} login", cli.checkout
        if cli.home and not cli.home.is_dir():
            yield cli.finding("problem", "not logged in", log_in)
            return
        environment = with_additions(cli.environment, home_environment(cli.home))
        try:
            plain, profile = take_profile(cli.command, home_dir(cli.home, environment))
            with app_server([*plain, *as_flags(FEATURES)], checkout, environment) as server:
                config = merge_tables(as_object(server.ask("config/read", cwd=str(checkout)).get("config")), profile)
                account = server.ask("account/read")
                folders = as_objects(server.ask("hooks/list", cwds=[str(checkout)]).get("data"))
        except DevspaceError as error:
            yield cli.finding("problem", error.message, f"Run `{cli.typed}` to see what it needs.")
            return

        provider = as_object(as_object(config.get("model_providers")).get(as_text(config.get("model_provider"))))
        if (key := as_text(provider.get("env_key"))) and not environment.get(key):
            yield cli.finding("problem", f"not logged in, as {key} is not set", f"Set {key} before starting devspace.")
        elif account.get("requiresOpenaiAuth") and not key and not account.get("account"):
            yield cli.finding("problem", "not logged in", log_in)
        else:
            yield cli.finding("ok", f"logged in ({as_object(account.get('account')).get('type') or key or 'no key'})")

        yield cli.trust(trusts(config, checkout), cli.by_hand("trust the folder"))
        hooks = (hook for folder in folders for hook in as_objects(folder.get("hooks")))
        if any(hook.get("enabled") and hook.get("trustStatus") in ("untrusted", "modified") for hook in hooks):
            text = "has hooks that you have not reviewed, so workers would wait at its review dialog"
            yield cli.finding("problem", text, cli.by_hand("review them"))

    def login(self, home: Path) -> Launch:
        """Not `codex login`: a new home has the trust dialog to answer as well."""
        return Launch([*self.command, "--no-daemon"], home_environment(home))

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        return [home_dir(home, environment) / CREDENTIALS]
