"""A program's output with its colours, and nothing else that a terminal would act on."""

import re
from functools import lru_cache, partial

from rich.cells import cell_len
from rich.style import Style
from rich.text import Span, Text

from devspace.supervisor.api.basics import printable
from devspace.tui.screen.views.text import LazyLines, fold, line, wrap

_COLOUR = re.compile(r"(\x1b\[[0-9;]*m)")
_RULE = "─━═╌"
_DECORATION = f" {_RULE}-│┃╮╯┐┘"
_INDENT = re.compile(r" *(?:[^\w\s] +)?")
"""Spaces, and a bullet."""


def terminal_lines(output: str, width: int, reflow: bool = False) -> list[Text]:
    """`reflow` is for a pane, whose program has broken its paragraphs for another width."""
    parts = _COLOUR.split(output)
    text = Text.from_ansi("".join(part if number % 2 else printable(part) for number, part in enumerate(parts)))
    text.spans = [Span(span.start, span.end, _on_our_ground(span.style)) for span in text.spans]
    rows = list(text.split(allow_blank=True))
    for row in rows:
        row.expand_tabs(8)
        row.rstrip()
    lines: list[Text] = []
    for row in _paragraphs(rows, width) if reflow else rows:
        # A rule that has a label near its end gives up its beginning.
        spare = len(row) - len(row.plain.lstrip(_RULE))
        if 0 < (excess := row.cell_len - width) < spare:
            row = row[excess:]
        if row.cell_len > width:
            # Rules and frames are cut, and words are wrapped.
            words = row[: len(row.plain.rstrip(_DECORATION))]
            lines += (
                wrap(words, width, min(_indent(row), width // 2)) if words.cell_len > width else fold(row, width)[:1]
            )
        elif row or (lines and lines[-1]):
            lines.append(row)
    return lines[:-1] if lines and not lines[-1] else lines


def printed_lines(output: str, width: int) -> LazyLines:
    """What one of our own commands has printed, which has no colours and may be very long."""
    return LazyLines(
        part
        for row in output.rstrip().split("\n")
        for part in (
            [partial(line, row)] if row.isprintable() and cell_len(row) <= width else terminal_lines(row, width)
        )
    )


def _indent(row: Text) -> int:
    found = _INDENT.match(row.plain)
    return found.end() if found else 0


def _paragraphs(rows: list[Text], width: int) -> list[Text]:
    """Join an indented row to the one above, if that is too wide here and had no room left for its first word."""
    full = max(row.cell_len for row in rows) - 4
    joined, above = rows[:1], rows[0]
    for row in rows[1:]:
        indent, words = _indent(above), row.plain.split()
        follows = indent and words and row.plain[:indent].isspace() and _indent(row) == indent
        if follows and above.cell_len > width and above.cell_len + len(words[0]) >= full:
            joined[-1] = line(joined[-1], " ", row[indent:])
        else:
            joined.append(row)
        above = row
    return joined


@lru_cache(maxsize=1024)
def _on_our_ground(style: Style | str) -> Style | str:
    """The terminal's "default" colours are this screen's own. Blinking is dropped."""
    if isinstance(style, str):
        return style
    ink, ground = (None if colour and colour.is_default else colour for colour in (style.color, style.bgcolor))
    return style.without_color + Style(color=ink, bgcolor=ground, blink=False)
