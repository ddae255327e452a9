"""Sorts the lines of a Markdown file into tasks, their details, and free text.

markdown-it says which lines are code, comments or the title. Tasks are then found line by line, more leniently than
Markdown would: a task that is dropped for want of a space after its bullet is worse than one that renders badly.
"""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import accumulate
from pathlib import Path

from devspace.supervisor.ledger.line import has_fields, is_stray_field, split_id
from devspace.supervisor.ledger.model import Fault, Mark

_BULLET = r"(?:[-*+•・●◦–—－＊]|\d{1,9}[.)．）])"
_BOX = r"[\[［](?P<box>\s*+[^\s\[\]］]{0,2}\s*+)[\]］](?!\()"
ITEM = re.compile(rf"\s*+(?P<bullet>{_BULLET})?\s*+{_BOX}\s*+(?P<text>.*)")
_BOXLESS = re.compile(rf"\s*+{_BULLET}\s*+(?P<text>\W{{0,2}}\[.*)")
_FENCE = re.compile(r"```+[^`]*|~~~.*")
_UNDERLINE = re.compile(r"(?m)\n[ \t>]*+[=-]++[ \t]*+$")
TICKS = ("x", "X", "ｘ", "Ｘ", "✓", "✔")


class Block(Enum):
    CODE = auto()
    INDENTED = auto()
    HIDDEN = auto()


@dataclass
class Blocks:
    """What markdown-it makes of a file."""

    title: str = ""
    kinds: dict[int, Block] = field(default_factory=dict)
    """The lines that are not plain text, by index."""
    fences: list[tuple[int, str]] = field(default_factory=list)
    """The line and the contents of each fenced block."""
    mismatched: list[range] = field(default_factory=list)
    """The indexes within each fence that is never closed, or is closed by the end of a later block."""
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Item:
    """A task's place in the file, before its line is read."""

    line: int
    indent: int
    box: tuple[int, int]
    """The span of the text between the checkbox's brackets, in the whole file."""
    start: int
    """Where `text` starts, in the whole file."""
    text: str
    done: bool
    details: list[str] = field(default_factory=list)
    fenced: bool = False
    """While scanning: its details have an open fence that is indented too far for Markdown to see."""


@dataclass
class Scan:
    title: str = ""
    context: list[str] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    boxless: dict[str, int] = field(default_factory=dict)
    """Ids that begin a list item with no checkbox, and their lines."""
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def scan(text: str) -> Scan:
    lines, offsets = split_lines(text)
    blocks = read_blocks(lines)
    result = Scan(blocks.title, faults=blocks.faults, notes=blocks.notes)
    parents: list[Item] = []
    for index, line in enumerate(lines):
        if (kind := blocks.kinds.get(index)) is not Block.HIDDEN:
            _sort_line(line, index + 1, offsets[index], kind, parents, result)
    return result


def split_lines(text: str) -> tuple[list[str], list[int]]:
    """The lines, and where each starts."""
    # Not str.splitlines(), which also breaks at characters that editors and Markdown do not count.
    pieces = re.split(r"(\r\n|\r|\n)", text)
    return pieces[::2], list(accumulate(map(len, pieces), initial=0))[::2]


def margin_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())].replace("\u3000", "  ").expandtabs(4)


def box_mark(path: Path, text: str, start: int, end: int) -> Mark:
    """For the text between a checkbox's brackets. A tick is one character, as wide as the blank that it replaces."""
    inside = text[start:end]
    done, wide = inside.strip() in TICKS, inside.startswith(("\u3000", "ｘ", "Ｘ"))
    end = end if inside.strip() else min(start + 1, end)
    return Mark(path, start, end, done, "ｘ" if wide else "x", "\u3000" if wide else " ")


def _sort_line(line: str, number: int, offset: int, block: Block | None, parents: list[Item], result: Scan) -> None:
    """`parents` are the tasks that the line before lay under, outermost first."""
    after_task = bool(parents)
    margin = margin_of(line)
    while parents and line.strip() and len(margin) <= parents[-1].indent:
        parents.pop()
    is_code = block is not None
    if parents and block is not Block.CODE:
        parents[-1].fenced ^= bool(_FENCE.fullmatch(line.strip()))
        is_code = parents[-1].fenced
    if not is_code:
        found = ITEM.fullmatch(line)
        nested = bool(parents) and len(margin) >= parents[0].indent + 2
        if found and _is_task(found, nested):
            mark = found["box"].strip()
            if mark and mark not in TICKS:
                result.faults.append((number, f"[{found['box']}] is not a checkbox. Write [ ] or [x]."))
            box = (offset + found.start("box"), offset + found.end("box"))
            item = Item(number, len(margin), box, offset + found.start("text"), found["text"], bool(mark))
            result.items.append(item)
            parents[:] = [*parents, item] if nested else [item]
            return
        if after_task and is_stray_field(line):
            result.faults.append((number, "fields belong on the task's own line. Move this there, after a |."))
        if not parents and (boxless := _BOXLESS.fullmatch(line)) and (name := split_id(boxless["text"])[0]):
            result.boxless.setdefault(name, number)
    if parents:
        parents[-1].details.append(" " * len(margin) + line.strip())
    else:
        result.context.append(line.rstrip())


def _is_task(found: re.Match[str], nested: bool) -> bool:
    if split_id(found["text"])[0]:
        return bool(found["bullet"]) or not found["box"].strip().isdigit()
    mark = found["box"].strip()
    # "[1] A footnote" is prose. An empty box, as editors leave after the last item, is nothing yet.
    if not found["text"] or (mark.isalnum() and mark.strip("xX") and mark not in TICKS):
        return False
    if nested:
        # A plain checklist under a task is its acceptance criteria.
        return has_fields(found["text"])
    return bool(found["bullet"]) or found["box"] in (" ", *TICKS)


def read_blocks(lines: list[str]) -> Blocks:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").disable(["inline", "text_join", "reference"])
    text = "\n".join(lines)
    # The rule for underlined headings reads every paragraph a second time, at an eighth of the time to load a ledger.
    if not _UNDERLINE.search(text):
        parser.disable("lheading")
    tokens = parser.parse(text)
    result = Blocks()
    for position, token in enumerate(tokens):
        if token.map is None:
            continue
        first, end = token.map
        unclosed = ""
        if token.type == "code_block":
            kind = Block.INDENTED
        elif token.type == "fence":
            kind = Block.CODE
            closed = end - first > 1 and lines[end - 1].lstrip("> \t").startswith(token.markup)
            unclosed = "" if closed else f"this code fence hides the tasks below it. Close it with {token.markup}"
            result.fences.append((first + 1, token.content))
            inside = range(first + 1, end)
            if not closed or any(re.match(rf"\s*{token.markup}+\w", lines[at]) for at in inside):
                result.mismatched.append(inside)
                if hidden := [str(at + 1) for at in inside if ITEM.fullmatch(lines[at]) and "[ ]" in lines[at]]:
                    where = f"{'lines' if hidden[1:] else 'line'} {', '.join(hidden[:10])}"
                    result.notes.append(f"The code fence at line {first + 1} is mismatched, and hides boxes: {where}.")
        elif token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            kind = Block.HIDDEN
            unclosed = "" if "-->" in token.content else "this comment hides the tasks below it. Close it with -->"
        elif token.tag == "h1" and token.level == 0 and token.markup == "#" and not result.title:
            kind = Block.HIDDEN
            result.title = tokens[position + 1].content
        else:
            continue
        result.kinds.update(dict.fromkeys(range(first, end), kind))
        if unclosed and any(ITEM.fullmatch(line) for line in lines[first + 1 : end]):
            result.faults.append((first + 1, unclosed))
    return result
