"""The themes. Text is styled by role ("good", "faint"), and the theme in use gives each role its colour."""

import io
import os
from functools import cache

from rich.color import Color
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.theme import Theme as Roles
from textual.theme import Theme

PLAIN = "ansi-dark"
"""Textual's theme of the terminal's own colours, for NO_COLOR."""

# The greys are nearly neutral, so that a terminal of 256 colours still tells them apart.
_COLOURS = {
    "dark": {
        "page": "#16171b",
        "raised": "#222429",
        "ink": "#d5dae2",
        "faint": "#9097a2",
        "rule": "#42464e",
        "accent": "#7ab4f5",
        "good": "#7fcb8f",
        "warn": "#edc06a",
        "bad": "#f28b8b",
        "gate": "#c3a1f0",
        "cyan": "#72cbd0",
        "chosen": "#30353e",
        "added": "#17301f",
        "removed": "#3a1d21",
    },
    "light": {
        "page": "#fcfcfa",
        "raised": "#eeeff0",
        "ink": "#26282c",
        "faint": "#626c7a",
        "rule": "#c6c9ce",
        "accent": "#1560bd",
        "good": "#1a7436",
        "warn": "#955800",
        "bad": "#bd2430",
        "gate": "#7542c4",
        "cyan": "#0b7280",
        "chosen": "#dce8f8",
        "added": "#e0f5e4",
        "removed": "#fde5e5",
    },
}

THEMES = [
    Theme(
        name,
        primary=colours["accent"],
        accent=colours["accent"],
        warning=colours["warn"],
        error=colours["bad"],
        success=colours["good"],
        foreground=colours["ink"],
        background=colours["page"],
        surface=colours["raised"],
        panel=colours["raised"],
        dark=name == "dark",
        variables={"faint": colours["faint"], "chosen": colours["chosen"], "scrollbar": colours["rule"]},
    )
    for name, colours in _COLOURS.items()
]


def terminal_colours(theme: str) -> TerminalTheme:
    """What an agent's "red" or "blue" looks like in this theme."""
    colours = {role: Color.parse(colour).get_truecolor() for role, colour in _COLOURS[theme].items()}
    names = ("faint", "bad", "good", "warn", "accent", "gate", "cyan", "ink")
    return TerminalTheme(colours["page"], colours["ink"], [colours[name] for name in names])


def colourless() -> bool:
    return "NO_COLOR" in os.environ


@cache
def styled_console(theme: str = PLAIN) -> Console:
    """A console that knows the roles. It only measures and styles text; it prints nothing."""
    inks = ("rule", "accent", "good", "warn", "bad", "gate", "cyan", "faint")
    if colours := _COLOURS.get(theme):
        roles = {role: colours[role] for role in inks}
        roles |= {role: f"on {colours[role]}" for role in ("chosen", "added", "removed")}
        roles |= {"key": f"bold {colours['accent']}", "urgent": f"bold {colours['warn']}"}
    else:
        roles = dict.fromkeys((*inks, "added", "removed"), "none")
        roles |= {"chosen": "reverse", "key": "bold", "urgent": "bold"}
    return Console(theme=Roles(roles, inherit=False), file=io.StringIO())
