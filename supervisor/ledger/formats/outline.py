"""Another tool's Markdown, as headings and boxes."""

import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from devspace.supervisor.ledger.model import LedgerError, Mark
from devspace.supervisor.ledger.scan import ITEM, TICKS, Block, Blocks, box_mark, margin_of, read_blocks, split_lines
from devspace.supervisor.system.text import printable

_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_UNFINISHED = ("", "-", "~")
"""Kiro writes - for a task that is in progress, and ~ for one that is queued."""


@dataclass(frozen=True)
class Heading:
    line: int
    level: int
    text: str


@dataclass
class Box:
    line: int
    indent: int
    text: str
    mark: Mark
    starred: bool
    headings: tuple[Heading, ...]
    """Those that it lies under, outermost first, without the file's title."""
    parent: "Box | None"
    end: int
    """The last of the indented lines below it."""

    @property
    def trail(self) -> str:
        return " > ".join(heading.text for heading in self.headings)


@dataclass
class Outline:
    path: Path
    lines: list[str]
    """With every box empty, and without comments."""
    blocks: Blocks
    headings: list[Heading] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)

    def between(self, after: int, before: int) -> str:
        return textwrap.dedent("\n".join(self.lines[after : before - 1])).strip("\n").removesuffix("---").rstrip()

    def preamble(self, first: int) -> str:
        """What comes before the first section, or before the task at the line `first`."""
        return self.between(0, min(first, self.headings[0].line) if self.headings else first)

    def refuse_hidden(self, task: str) -> None:
        """A line that matches `task` must not vanish into a code block that was never meant to hold it."""
        for fence in self.blocks.mismatched:
            if hidden := next((at + 1 for at in fence if re.match(task, self.lines[at])), None):
                fault = f"this code fence hides the task at line {hidden}. Close it, or make an outer fence longer."
                raise LedgerError(self.path, [(fence.start, fault)])


def outline(text: str, path: Path) -> Outline:
    lines, offsets = split_lines(text)
    found = Outline(path, list(lines), read_blocks(lines))
    if found.blocks.faults:
        raise LedgerError(path, found.blocks.faults)
    headings: tuple[Heading, ...] = ()
    above: list[Box] = []
    for index, line in enumerate(lines):
        block, indent = found.blocks.kinds.get(index), len(margin_of(line))
        found.lines[index] = "" if block is Block.HIDDEN else line.rstrip()
        if not found.lines[index]:
            continue
        while above and indent <= above[-1].indent:
            above.pop()
        for box in above:
            box.end = index + 1
        if block is Block.CODE or (block and not above):
            continue
        if heading := _HEADING.match(line):
            found.headings.append(new := Heading(index + 1, len(heading[1]), heading[2].strip()))
            headings = (*(outer for outer in headings if outer.level < new.level), new)
        elif (item := ITEM.fullmatch(line)) and item["bullet"] and item["text"] and not item["box"].strip().isdigit():
            if (inside := item["box"].strip()) not in (*TICKS, *_UNFINISHED):
                if inside.isalnum():
                    continue  # Such as "- [P] tasks may run in parallel".
                raise LedgerError(path, [(index + 1, f"[{item['box']}] is not a checkbox. Write [ ] or [x].")])
            start, end = item.span("box")
            mark = box_mark(path, text, offsets[index] + start, offsets[index] + end)
            star = re.match(r"\\?\*(?=\s)", line[end + 1 :]) or re.match(r"\s+\\?\*(?=\s)", line[end + 1 :])
            words = line[end + 1 + (star.end() if star else 0) :].strip()
            found.lines[index] = f"{line[:start]} {line[end:]}".rstrip()
            parent = above[-1] if above else None
            above.append(Box(index + 1, indent, words, mark, bool(star), headings, parent, index + 1))
            found.boxes.append(above[-1])
        elif not item and ITEM.fullmatch(printable(line)):
            raise LedgerError(path, [(index + 1, "control characters hide this box. Remove them.")])
    return found
