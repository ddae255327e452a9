"""Tables for people and JSON for scripts."""

import argparse
import json
import sys
import unicodedata
from collections.abc import Iterable, Sequence

from devspace.supervisor.system.text import one_line, printable


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def say(text: str = "") -> None:
    print(f"{printable(text)}\n", end="", flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[str] = ()) -> None:
    """Columns named in `right` are aligned to the right."""
    table = [list(headings), *([one_line(str(cell)) for cell in row] for row in rows)]
    widths = [max(_width(row[column]) for row in table) for column in range(len(headings))]
    numbers = set(right)
    for row in table:
        cells = []
        for heading, cell, width in zip(headings, row, widths, strict=True):
            padding = " " * (width - _width(cell))
            cells.append(padding + cell if heading in numbers else cell + padding)
        print("  ".join(cells).rstrip())


def can_prompt() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def confirm(question: str) -> bool:
    """No, unless a person at a terminal says yes."""
    try:
        return can_prompt() and input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)
