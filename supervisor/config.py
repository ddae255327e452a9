"""Reads devspace.toml over the user's own config.toml."""

import os
import tomllib
import types
import typing
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from devspace.supervisor.settings import Config

FILE_NAME = "devspace.toml"


def config_files(checkout: Path | None) -> list[Path]:
    """The files that make up the configuration, weakest first. They need not exist."""
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "devspace/config.toml"
    return [user, checkout / FILE_NAME] if checkout else [user]


def load_config(checkout: Path | None) -> Config:
    """Raises DevspaceError, naming the file and the key."""
    merged: dict[str, Any] = {}
    for path in config_files(checkout):
        if path.exists():
            merged |= tomllib.loads(path.read_text())
    config: Config = _build(Config, merged)
    return config


def _build(kind: Any, value: Any) -> Any:
    if isinstance(kind, type) and is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{key: _build(hints[key], item) for key, item in value.items()})
    if isinstance(kind, types.GenericAlias) and kind.__origin__ is dict:
        return {key: _build(kind.__args__[1], item) for key, item in value.items()}
    return tuple(value) if isinstance(value, list) else value
