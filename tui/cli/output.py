"""Talking to a person at a terminal: text, tables, questions and their editor. JSON for scripts."""

import json
import os
import re
import select
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path

from devspace.supervisor.api.basics import one_line, printable

_MOST_FITTED_ROWS = 500
_PAGE_ROWS = 10_000
_NARROWEST_COLUMN = 16
_USUAL_WIDTH = 80
_PIPE_WAIT = 0.5


def say(text: str = "") -> None:
    print(f"{printable(text)}\n", end="", flush=True)


def remark(text: str) -> None:
    print(f"devspace: {printable(text)}", file=sys.stderr)


def indented(heading: str, lines: Iterable[object]) -> str:
    return "\n".join([heading, *(f"  {line}" for line in lines)])


def print_json(value: object) -> None:
    import msgspec

    try:
        # Asked to indent, json works in Python and takes twenty times as long.
        text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    except UnicodeEncodeError:
        # A lone surrogate, which stands for a file name that is not UTF-8.
        text = json.dumps(msgspec.to_builtins(value), indent=2)
    # Escaped, nothing in it can control a terminal.
    print(text if text.isascii() else re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], text))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str] = ()) -> str:
    """On a terminal, long cells wrap within their column; elsewhere a row is one line. `right` names the numbers."""
    # By column, and each text once: a long table repeats most of its cells.
    columns = [[*map(str, column)] for column in zip(headings, *rows, strict=True)]
    shown = [{text: one_line(text) for text in set(column)} for column in columns]
    widths = [max(map(_width, texts.values())) for texts in shown]
    least = [w if name in right else min(w, _NARROWEST_COLUMN) for name, w in zip(headings, widths, strict=True)]
    # Cells that wrap, in lines that the terminal wraps again, cannot be read.
    has_room = sum(least) + 2 * len(least) <= max(shutil.get_terminal_size().columns, _USUAL_WIDTH)
    is_fitted = sys.stdout.isatty() and has_room and len(columns[0]) - 1 <= _MOST_FITTED_ROWS
    if not is_fitted:
        # Rich's Table takes 2.9 s for 10,000 rows, and this takes 0.1 s.
        for heading, texts, width in zip(headings, shown, widths, strict=True):
            pad = str.rjust if heading in right else str.ljust
            texts.update({text: pad(cell, width + len(cell) - _width(cell)) for text, cell in texts.items()})
    cells = [*zip(*(map(texts.__getitem__, column) for texts, column in zip(shown, columns, strict=True)), strict=True)]
    lines = _fitted(headings, cells[1:], widths, least, right) if is_fitted else map("  ".join, cells)
    return "\n".join(map(str.rstrip, lines))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str] = ()) -> None:
    """Into a pipe, it is aligned a page at a time, so that `less` and `head` need not wait for the last row."""
    rows = iter(rows)
    say(table(headings, islice(rows, None if sys.stdout.isatty() else _PAGE_ROWS), right))
    while page := [*islice(rows, _PAGE_ROWS)]:
        say(table(headings, page, right).partition("\n")[2])


def _width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)


def _fitted(
    headings: Sequence[str], cells: list[tuple[str, ...]], widths: list[int], least: list[int], right: Collection[str]
) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for heading, width, narrowest in zip(headings, widths, least, strict=True):
        grid.add_column(
            Text(heading),
            justify="right" if heading in right else "left",
            overflow="fold",
            no_wrap=narrowest == width,
            min_width=narrowest,
        )
    for row in cells:
        grid.add_row(*map(Text, row))
    console = Console(force_terminal=False)
    # With less room than this, Rich would drop text.
    console.width = max(console.width, sum(2 + (column.min_width or 0) for column in grid.columns))
    with console.capture() as capture:
        console.print(grid)
    return capture.get().splitlines()


def can_prompt() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def confirm(question: str) -> bool | None:
    """From a terminal or a pipe. None if there is nobody to answer."""
    prompt = f"{question} [y/N] "
    if not sys.stdin.isatty():
        # A pipe that is open and empty would otherwise be waited for in silence.
        if not select.select([sys.stdin], [], [], _PIPE_WAIT)[0]:
            remark(f"{question} Waiting for y or n on standard input.")
        prompt = ""
    try:
        return input(prompt).strip().lower() in ("y", "yes")
    except EOFError:
        return None


def run_editor(path: Path, run: Callable[[list[str]], int]) -> str:
    """Says what went wrong, if anything did."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    status = run(["sh", "-c", f'{editor} "$1"', "sh", str(path)])
    return f"{editor} ended with status {status}. $VISUAL or $EDITOR names the editor." if status else ""
