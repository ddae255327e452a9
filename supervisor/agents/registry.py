"""Finds the adapter for an agent's name."""

import importlib
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, locate
from devspace.supervisor.config.schema import KNOWN_AGENTS, AgentSettings, Config
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workspaces.sandbox.confinement import is_due, require_ready


def agent_names(config: Config) -> list[str]:
    return list(dict.fromkeys([*KNOWN_AGENTS, *config.agents]))


def adapter_for(name: str, config: Config) -> Adapter:
    if name not in agent_names(config):
        known = ", ".join(agent_names(config))
        raise DevspaceError(f"There is no agent called {name!r}.", f"Use one of {known}, or add [agents.{name}].")
    return adapter_of_kind(kind_of(name, config), name, config)


def kind_of(name: str, config: Config) -> str:
    return config.agents.get(name, AgentSettings()).cli or (name if name in KNOWN_AGENTS else "command")


def adapter_of_kind(kind: str, name: str, config: Config) -> Adapter:
    module = importlib.import_module(f"devspace.supervisor.agents.{kind}.adapter")
    adapter: Adapter = getattr(module, f"{kind.title()}Adapter")(name, config.agents.get(name, AgentSettings()))
    return adapter


def sandbox_is_due(config: Config, agents: Iterable[str | None], from_github: bool = False) -> bool:
    """For any of these agents."""
    return is_due(config, any(kind_of(name, config) in KNOWN_AGENTS for name in agents if name), from_github)


def require_sandbox(config: Config, agents: Iterable[str | None], from_github: bool = False) -> None:
    """Raises, with the fix, if one is due and cannot start."""
    if sandbox_is_due(config, agents, from_github):
        require_ready(from_github)


def installed_instead(config: Config) -> str | None:
    """The first CLI on PATH, if the configuration leaves the choice to the default and that one is missing."""
    if config.agent != Config().agent or config.agent in config.agents or shutil.which(config.agent):
        return None
    return next(filter(shutil.which, KNOWN_AGENTS), None)


def require_installed(adapter: Adapter, environment: Mapping[str, str], checkout: Path = Path()) -> None:
    program = adapter.command[0]
    if not shutil.which(locate(program, checkout.absolute()), path=environment.get("PATH") or os.defpath):
        package = adapter.package if (program,) == adapter.default_command else ""
        hint = f"Install it with: npm install -g {package}" if package else f"Correct agents.{adapter.name}.command."
        raise DevspaceError(f"The agent {adapter.name!r} cannot start: {program} was not found.", hint)
