"""Writes docs/commands.md from the real commands: python -m tests.tui.cli.command_reference"""

import click

from devspace.tui.cli.main import EXIT_STATUSES, GROUPS, load_command
from tests.support.sandbox import ROOT

PAGE = ROOT / "docs/commands.md"
REGENERATE = "python -m tests.tui.cli.command_reference"


def reference():
    parts = [
        f"<!-- Generated. After changing a command, run: {REGENERATE} -->\n# Commands",
        "`devspace` alone opens the screen. `devspace-agents` is a second name for the same program. "
        "`ID` is `T-101`, or `SPRINT/T-101` where that is ambiguous. "
        "Without a terminal nothing prompts, but `abandon` and `clean` read a `y` from a pipe.",
        "An option cannot be abbreviated. Text may begin with a dash if it holds a space, or comes after `--`.",
        EXIT_STATUSES,
    ]
    for title, commands in GROUPS.items():
        parts.append(f"## {title.capitalize()}")
        for name in commands:
            parts += _section(name, load_command(name))
    return "\n\n".join(filter(None, parts)) + "\n"


def _section(name, command):
    ctx = click.Context(command)
    options = [param for param in command.params if isinstance(param, click.Option)]
    arguments = [param for param in command.params if isinstance(param, click.Argument)]
    usage = [
        f"devspace {name}",
        *(f"[{_spelling(option, option.opts[:1], ctx)}]" for option in options),
        *(argument.make_metavar(ctx) for argument in arguments),
    ]
    meanings = [(argument.make_metavar(ctx).strip("[]."), argument.help) for argument in arguments]
    meanings += [(_spelling(option, option.opts, ctx), option.help) for option in options]
    rows = [f"| `{_cell(spelling)}` | {_cell(meaning)} |" for spelling, meaning in meanings]
    table = "\n".join(["| Argument | Meaning |", "|---|---|", *rows]) if rows else ""
    return [f"### {name}", command.help, f"```\n{' '.join(usage)}\n```", table, command.epilog]


def _spelling(option, names, ctx):
    return ", ".join(names) + ("" if option.is_flag else f" {option.make_metavar(ctx)}")


def _cell(text):
    return text.replace("|", r"\|")


if __name__ == "__main__":
    PAGE.write_text(reference())
