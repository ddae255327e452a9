"""Lines of styled text, measured in terminal cells. Text from people and agents is never read as markup."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.text import Text

from devspace.supervisor.api.basics import one_line, printable
from devspace.tui.screen.themes import styled_console

_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

Part = str | tuple[str, str] | Text
"""Plain text, text with its role, or a line."""


class LazyLines(Sequence[Text]):
    """A long page. A line that is given as a function is made only when it comes into view."""

    def __init__(self, lines: Iterable[Text | Callable[[], Text]]) -> None:
        self.lines = list(lines)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return [self[number] for number in range(len(self))[at]]
        if callable(found := self.lines[at]):
            found = self.lines[at] = found()
        return found


def line(*parts: Part) -> Text:
    return Text.assemble(*parts, end="")


def clip(text: str, width: int) -> str:
    """Anyone's text as one safe line of at most `width` cells."""
    text = one_line(text[: 50 * max(width, 1) + 200], 2 * max(width, 1) + 200)
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - 1).rstrip() + "…" if width > 0 else ""


def revealed(row: str) -> str:
    """A reviewer must see control characters, where other views may simply drop them."""
    return _HIDDEN.sub("�", row.removesuffix("\r"))


def cell(text: str, width: int, right: bool = False) -> str:
    """`clip`, padded to exactly `width`."""
    text = clip(text, width)
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def fit(text: Text, width: int) -> Text:
    if text.cell_len > width:
        text = text.copy()
        text.truncate(max(width, 1), overflow="ellipsis")
    return text


def spread(left: Text, right: Text, width: int) -> Text:
    """`right` against the right edge, and as much of `left` as there is room for."""
    left = fit(left, width - right.cell_len - bool(right))
    return line(left, " " * (width - left.cell_len - right.cell_len), right)


def heading(title: Part, width: int, note: Part = "") -> Text:
    """A title, a rule, and a note at the right end if there is room for it."""
    left, right = line((title, "bold") if isinstance(title, str) else title), line(note)
    room = width - left.cell_len - 2
    right = line(" ", fit(right, room)) if right and room >= min(right.cell_len, 8) else line()
    return line(left, " ", ("─" * (width - left.cell_len - 1 - right.cell_len), "rule"), right)


def wrap(text: Text, width: int, indent: int = 0) -> list[Text]:
    """Break between words. Lines after the first are indented."""
    if text.cell_len <= width:
        return [text]
    lead, rest = text.divide([indent]) if indent else (line(), text)
    lines = rest.wrap(styled_console(), max(width - lead.cell_len, 2))
    for part in lines:
        part.rstrip()
    return [line(" " * lead.cell_len if number else lead, part) for number, part in enumerate(lines)]


def fold(text: Text, width: int) -> list[Text]:
    """Break at the edge, as a terminal does."""
    if text.cell_len <= width:
        return [text]
    return list(text.divide(list(accumulate(map(len, chop_cells(text.plain, max(width, 2)))))[:-1]))


def prose(text: str, width: int, role: str = "") -> list[Text]:
    """Anyone's text of several lines, made safe and wrapped."""
    lines = printable(text).expandtabs(4).strip("\n").split("\n")
    return [part for source in lines for part in wrap(line((source.rstrip(), role)), width)]


def joined(parts: Iterable[Part], between: Part = (" · ", "faint")) -> Text:
    return line(between).join(line(part) for part in parts if line(part))


def flow(items: Iterable[Text], width: int) -> list[Text]:
    """Side by side, on as few lines as they need. No item is split."""
    lines: list[Text] = []
    for item in items:
        if lines and lines[-1].cell_len + 3 + item.cell_len <= width:
            lines[-1] = line(lines[-1], "   ", item)
        else:
            lines.append(item)
    return lines


def at_most(lines: list[Text], count: int) -> list[Text]:
    """A list of one thing a line, which says how many it leaves out."""
    if len(lines) <= count or count < 2:
        return lines[:count]
    return [*lines[: count - 1], line((f"and {len(lines) - count + 1} more", "faint"))]


def meter(share: float, width: int, role: str) -> Text:
    filled = min(width, round(share * width))
    return line(("━" * filled, role), ("┄" * (width - filled), "rule"))


def sparkline(values: list[float], width: int) -> str:
    """Textual's scale begins at the least value, so without the zeros a steady rate would look like none."""
    from textual.renderables.sparkline import Sparkline

    bars = styled_console().render(Sparkline([0.0] * len(values) + values, width=2 * width)) if width > 0 else ()
    return "".join(bar.text for bar in bars)[width:]


def age(seconds: float) -> str:
    """Coarse on purpose: a list of ticking seconds is restless, and costs a redraw a second."""
    minutes = int(seconds // 60)
    if minutes < 100:
        return f"{minutes}m" if minutes > 0 else "<1m"
    return f"{minutes // 60}h" if minutes < 48 * 60 else f"{minutes // (24 * 60)}d"


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))
