"""Writes docs/commands.md from the real parsers: python -m tests.tui.cli.command_reference"""

import argparse

from devspace.tui.cli.main import GROUPS, command_parser, overall_help
from tests.support.sandbox import ROOT

PAGE = ROOT / "docs/commands.md"
REGENERATE = "python -m tests.tui.cli.command_reference"


def reference():
    parts = [
        f"<!-- Generated. After changing a command, run: {REGENERATE} -->\n# Commands",
        "`devspace` alone opens the screen. `devspace-agents` is a second name for the same program. "
        "`ID` is `T-101`, or `SPRINT/T-101` where that is ambiguous. Without a terminal nothing prompts.",
        overall_help().rpartition("\n")[2],
    ]
    for title, commands in GROUPS.items():
        parts.append(f"## {title.capitalize()}")
        for name in commands:
            parts += _section(name, command_parser(name)[0])
    return "\n\n".join(filter(None, parts)) + "\n"


def _section(name, parser):
    usage = " ".join(parser.format_usage().split()).removeprefix("usage: ").replace(" [-h]", "")
    actions = [action for action in parser._actions if action.dest != "help" and action.help != argparse.SUPPRESS]
    rows = [f"| `{_spelling(action)}` | {_cell((action.help or '') % vars(action))} |" for action in actions]
    table = "\n".join(["| Argument | Meaning |", "|---|---|", *rows]) if rows else ""
    return [f"### {name}", parser.description, f"```\n{usage}\n```", table, parser.epilog]


def _spelling(action):
    value = action.metavar or (f"{{{','.join(action.choices)}}}" if action.choices else action.dest.upper())
    return _cell(f"{', '.join(action.option_strings)} {'' if action.nargs == 0 else value}".strip())


def _cell(text):
    return text.replace("|", r"\|")


if __name__ == "__main__":
    PAGE.write_text(reference())
