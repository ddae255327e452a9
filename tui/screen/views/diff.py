"""A task's changes, file by file, with line numbers and syntax colours."""

import re
from functools import lru_cache

from rich.style import Style
from rich.syntax import Syntax
from rich.text import Span, Text

from devspace.supervisor.api.basics import plural
from devspace.supervisor.api.worktrees import FileDiff
from devspace.tui.screen.sources.comments import DiffLine
from devspace.tui.screen.views.text import clip, fold, heading, line, prose, revealed, spread

MOST_LINES = 20_000
# Colouring is slow, so a very large diff goes without.
_MOST_COLOURED = 3000
_LONGEST_COLOURED = 60_000
_LONGEST_QUOTE = 300
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)")
_NOTES = ("new file", "deleted file", "rename from", "old mode", "new mode", "Binary files")
_SIGNS = {"+": ("good", "added"), "-": ("bad", "removed")}


@lru_cache(maxsize=2)
def diff_lines(files: tuple[FileDiff, ...], width: int) -> tuple[list[Text], list[int], dict[int, DiffLine]]:
    """The lines, the number of each file's first line, and by number what each line of code shows."""
    total = _counts(sum(file.added for file in files), sum(file.removed for file in files))
    lines = [line((f"{plural(len(files), 'file')} ", "faint"), total)]
    starts: list[int] = []
    places: dict[int, DiffLine] = {}
    if len(files) > 1:
        lines += [spread(line(clip(file.path, width)), _counts(file.added, file.removed), width) for file in files]
    for number, file in enumerate(files):
        if len(lines) >= MOST_LINES:
            left_out = f"The patches of {plural(len(files) - number, 'more file')} are not shown. Use git to see them."
            return [*lines, *prose(left_out, width, "warn")], starts, places
        starts.append(len(lines) + 1)
        lines += [line(), heading(clip(file.path, width - 14), width, _counts(file.added, file.removed))]
        patch, own = _patch(file, width, coloured=len(lines) < _MOST_COLOURED and len(file.patch) < _LONGEST_COLOURED)
        places |= {len(lines) + at: place for at, place in own.items()}
        lines += patch
    return lines, starts, places


def _counts(added: int, removed: int) -> Text:
    return line((f"+{added}", "good"), " ", (f"-{removed}", "bad"))


def _patch(file: FileDiff, width: int, coloured: bool) -> tuple[list[Text], dict[int, DiffLine]]:
    rows = [revealed(row) for row in file.patch.removesuffix("\n").split("\n")]
    first = next((at for at, row in enumerate(rows) if row.startswith("@@")), len(rows))
    lines = [
        line((clip(row.removesuffix(" mode 100644"), width), "faint")) for row in rows[:first] if row.startswith(_NOTES)
    ]
    rows = rows[first:]
    code = [row[1:].expandtabs(4) if row[:1] in "+- " else "" for row in rows]
    old = new = 0
    places = {}
    for row, text in zip(rows, _colour(file.path, code) if coloured else map(line, code), strict=True):
        sign = row[:1]
        if hunk := _HUNK.match(row):
            old, new = int(hunk[1]), int(hunk[2])
            lines += [line(("    ⋮ ", "rule"), (clip(hunk[3], width - 6), "faint"))] * (max(old, new) > 1)
        elif sign not in "+- ":
            lines.append(line((clip(row, width), "faint")))
        else:
            role, ground = _SIGNS.get(sign, ("", ""))
            number = str(old if sign == "-" else new)
            place = DiffLine(revealed(file.path), int(number), sign == "-", row[1:][:_LONGEST_QUOTE])
            for part in fold(text, width - 8):
                shown = line((f"{number:>5}", "faint"), " ", (sign or " ", role), " ", part)
                if ground:
                    shown.pad_right(width - shown.cell_len)
                    shown.stylize_before(ground)
                places[len(lines)] = place
                lines.append(shown)
                number = ""
            old, new = old + (sign != "+"), new + (sign != "-")
    return lines, places


def _colour(path: str, code: list[str]) -> list[Text]:
    """In the terminal's named colours, which each theme maps to its own."""
    source = "\n".join(code)
    coloured = Syntax("", Syntax.guess_lexer(path), theme="ansi_dark").highlight(source)
    inked = ((span, span.style.color) for span in coloured.spans if isinstance(span.style, Style))
    coloured.spans = [Span(span.start, span.end, Style(color=ink)) for span, ink in inked if ink]
    lines = [line(part) for part in coloured.split(allow_blank=True)][: len(code)]
    # A lexer may tidy its input, and then its colours belong to other text.
    return lines if [part.plain for part in lines] == code else [line(text) for text in code]
