"""Fills the templates that ship with devspace, or a repository's own."""

from importlib.resources import files
from pathlib import Path
from string import Template

from devspace.supervisor.system.text import read_text_file

OVERRIDES = ".devspace/templates"


def render(name: str, checkout: Path, /, **values: object) -> str:
    """Replace each `$key`. Any other `$` stays as it is, and values are never expanded in turn."""
    own = checkout / OVERRIDES / name
    text = read_text_file(own).text if own.is_file() else (files("devspace.templates") / name).read_text("utf-8")
    return Template(text).safe_substitute(values)
