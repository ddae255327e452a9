"""Fills the templates that ship with devspace, or a repository's own, and finds the JSON in an answer."""

import json
import re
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


def json_in(text: str) -> list[object]:
    """The objects and lists of objects in a message, which may have prose or code fences around them."""
    decoder, values, end = json.JSONDecoder(strict=False), [], 0
    for start in re.finditer(r'\{\s*"|(?:^|(?<=\n))\s*\[\s*\{', text):
        if start.start() >= end:
            try:
                value, end = decoder.raw_decode(text, start.end() - len(start[0].lstrip()))
            except (ValueError, RecursionError):
                continue
            values.append(value)
    return values
