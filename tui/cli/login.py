"""`devspace login`: runs an agent's own login in each of its separate homes."""

import contextlib
import os
import subprocess
from pathlib import Path

import click

from devspace.supervisor.api.agents import Adapter, adapter_for, agent_names, locate, require_installed
from devspace.supervisor.api.basics import DevspaceError, Exit
from devspace.supervisor.api.config import load_config
from devspace.supervisor.api.first_steps import homes, with_additions
from devspace.supervisor.api.repository import private_dir
from devspace.tui.cli.arguments import FILE_OR_TEXT, command, complete_agents, repo_if_any
from devspace.tui.cli.output import can_prompt, say


@command()
@click.argument(
    "agent",
    required=False,
    shell_complete=complete_agents,
    help="the agent to log in to (default: every agent that has `homes`)",
)
@click.argument(
    "wanted",
    metavar="[HOME]",
    required=False,
    type=FILE_OR_TEXT,
    help="an entry of `homes`, or its number from 1; default: those with no login",
)
def login(agent: str | None, wanted: str | None) -> Exit:
    checkout = repo.project if (repo := repo_if_any()) else None
    config = load_config(checkout)
    adapters = [adapter_for(name, config) for name in ([agent] if agent else agent_names(config))]
    if not (pooled := [adapter for adapter in adapters if adapter.settings.homes]):
        name = agent or config.agent
        raise DevspaceError(
            f"{name} has no separate homes, so its workers use your own login.",
            f'To make some, add to the config: [agents.{name}] homes = ["one", "two"]',
        )
    succeeded = True
    for adapter in pooled:
        require_installed(adapter, os.environ, checkout or Path())
        for home in [_chosen(adapter, wanted)] if wanted else homes.pool(adapter):
            if not wanted and any(path.exists() for path in adapter.credential_files(home, os.environ)):
                say(f"{home} has a login. To open it all the same, run: devspace login {adapter.name} {home}")
            else:
                succeeded &= _log_in(adapter, home, checkout)
    return Exit.OK if succeeded else Exit.FAILED


def _chosen(adapter: Adapter, name: str) -> Path:
    pool = homes.pool(adapter)
    if (named := homes.locate(adapter, name)) in pool:
        return named
    if name.isdecimal() and 1 <= int(name) <= len(pool):
        return pool[int(name) - 1]
    raise DevspaceError(f"{name} is not a home of {adapter.name}.", f"Use one of: {', '.join(adapter.settings.homes)}")


def _log_in(adapter: Adapter, home: Path, checkout: Path | None) -> bool:
    """In the checkout, so that the CLI also asks whether to trust it."""
    if not can_prompt():
        raise DevspaceError("Logging in needs a terminal.", f"In one, run: devspace login {adapter.name}")
    if not (lease := homes.acquire(adapter, "a person", "login", required=str(private_dir(home)))):
        user = getattr(homes.holder(home), "worker", "another process")
        say(f"{home} is in use by {user}. When that has ended, run: devspace login {adapter.name} {home}")
        return False
    with contextlib.closing(lease):
        if not (launch := adapter.login(home)):
            raise DevspaceError(
                f"{adapter.name} is a command agent, and has no login that devspace knows.",
                "Log in with the program itself.",
            )
        say(f"Starting {adapter.name} in the home {home}. Log in, answer its questions, and quit it if it stays open.")
        argv = [locate(launch.argv[0], checkout or Path.cwd()), *launch.argv[1:]]
        status = subprocess.run(argv, cwd=checkout, env=with_additions(os.environ, launch.environment)).returncode
    if status:
        say(f"The login to {home} failed. To try again, run: devspace login {adapter.name} {home}")
    return status == 0
