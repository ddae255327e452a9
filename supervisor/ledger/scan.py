"""Sorts the lines of a Markdown file into tasks, their details, and free text.

markdown-it says which lines are code, comments or the title. Tasks are then found line by line, more leniently than
Markdown would: a task that is dropped for want of a space after its bullet is worse than one that renders badly.
"""

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from devspace.supervisor.ledger.line import has_fields, is_stray_field, split_id

_BULLET = r"(?:[-*+•・●◦–—－＊]|\d{1,9}[.)．）])"
_BOX = r"[\[［](?P<box>\s*+[^\s\[\]］]{0,2}\s*+)[\]］](?!\()"
_ITEM = re.compile(rf"\s*+(?P<bullet>{_BULLET})?\s*+{_BOX}\s*+(?P<text>.*)")
_BOXLESS = re.compile(rf"\s*+{_BULLET}\s*+(?P<text>\W{{0,2}}\[.*)")
_FENCE = re.compile(r"```+[^`]*|~~~.*")
_TICKS = ("x", "X", "ｘ", "Ｘ", "✓", "✔")


class _Block(Enum):
    CODE = auto()
    INDENTED = auto()
    HIDDEN = auto()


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
    faults: list[tuple[int, str]] = field(default_factory=list)


def scan(text: str) -> Scan:
    # Not str.splitlines(), which also breaks at characters that editors and Markdown do not count.
    pieces = re.split(r"(\r\n|\r|\n)", text)
    lines, endings = pieces[::2], [*pieces[1::2], ""]
    result = Scan()
    blocks = _read_blocks(lines, result)
    parents: list[Item] = []
    offset = 0
    for index, (line, ending) in enumerate(zip(lines, endings, strict=True)):
        if blocks.get(index) is not _Block.HIDDEN:
            _sort_line(line, index + 1, offset, blocks.get(index), parents, result)
        offset += len(line) + len(ending)
    return result


def _sort_line(line: str, number: int, offset: int, block: _Block | None, parents: list[Item], result: Scan) -> None:
    """`parents` are the tasks that the line before lay under, outermost first."""
    after_task = bool(parents)
    margin = line[: len(line) - len(line.lstrip())].replace("\u3000", "  ").expandtabs(4)
    while parents and line.strip() and len(margin) <= parents[-1].indent:
        parents.pop()
    is_code = block is not None
    if parents and block is not _Block.CODE:
        parents[-1].fenced ^= bool(_FENCE.fullmatch(line.strip()))
        is_code = parents[-1].fenced
    if not is_code:
        found = _ITEM.fullmatch(line)
        nested = bool(parents) and len(margin) >= parents[0].indent + 2
        if found and _is_task(found, nested):
            mark = found["box"].strip()
            if mark and mark not in _TICKS:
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
    if not found["text"] or (mark.isalnum() and mark.strip("xX") and mark not in _TICKS):
        return False
    if nested:
        # A plain checklist under a task is its acceptance criteria.
        return has_fields(found["text"])
    return bool(found["bullet"]) or found["box"] in (" ", *_TICKS)


def _read_blocks(lines: list[str], result: Scan) -> dict[int, _Block]:
    """The lines that are not plain text, by index. Sets the title."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").disable(["inline", "text_join", "reference"])
    tokens = parser.parse("\n".join(lines))
    blocks: dict[int, _Block] = {}
    for position, token in enumerate(tokens):
        if token.map is None:
            continue
        first, end = token.map
        unclosed = ""
        if token.type == "code_block":
            kind = _Block.INDENTED
        elif token.type == "fence":
            kind = _Block.CODE
            closed = end - first > 1 and lines[end - 1].lstrip("> \t").startswith(token.markup)
            unclosed = "" if closed else f"this code fence hides the tasks below it. Close it with {token.markup}"
        elif token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            kind = _Block.HIDDEN
            unclosed = "" if "-->" in token.content else "this comment hides the tasks below it. Close it with -->"
        elif token.tag == "h1" and token.level == 0 and token.markup == "#" and not result.title:
            kind = _Block.HIDDEN
            result.title = tokens[position + 1].content
        else:
            continue
        blocks.update(dict.fromkeys(range(first, end), kind))
        if unclosed and any(_ITEM.fullmatch(line) for line in lines[first + 1 : end]):
            result.faults.append((first + 1, unclosed))
    return blocks
