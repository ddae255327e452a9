"""Codex's home: the user's own, or one of the pool. It holds the login, and devspace only reads it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.agents.cli import take_option
from devspace.supervisor.agents.logs import Json
from devspace.supervisor.system.errors import DevspaceError

HOME_VARIABLE = "CODEX_HOME"
# A Codex session that started devspace sets these for its commands.
_REMOVED = ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_CI")


def home_dir(home: Path | None, environment: Mapping[str, str]) -> Path:
    return Path(home or environment.get(HOME_VARIABLE) or Path(environment.get("HOME") or Path.home(), ".codex"))


def home_environment(home: Path | None) -> dict[str, str]:
    return dict.fromkeys(_REMOVED, "") | ({HOME_VARIABLE: str(home)} if home else {})


def take_profile(command: tuple[str, ...], folder: Path) -> tuple[tuple[str, ...], Json]:
    """The command without `--profile NAME`, which `codex app-server` refuses, and the settings in that profile."""
    plain, name = take_option(command, "-p|--profile")
    file = folder / f"{name}.config.toml"
    try:
        return plain, tomllib.loads(file.read_text()) if name else {}
    except (OSError, ValueError) as error:
        raise DevspaceError(f"Codex's profile {file} cannot be read: {error}", "Correct that file.") from None
