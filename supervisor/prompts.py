"""Fills the templates that ship with devspace, or a repository's own."""

from importlib.resources import files
from pathlib import Path
from string import Template

OVERRIDES = ".devspace/templates"


def render(name: str, checkout: Path, /, **values: object) -> str:
    """Replace each `$key`. Any other `$` stays as it is, and values are never expanded in turn."""
    own = checkout / OVERRIDES / name
    source = own if own.is_file() else files("devspace.templates") / name
    return Template(source.read_text(encoding="utf-8-sig")).safe_substitute(values)
