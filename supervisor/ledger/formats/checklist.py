"""What the formats share in which a task is a box."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby

from devspace.supervisor.ledger.formats.entries import Entry, Plan, join_tests, named_paths, paragraphs
from devspace.supervisor.ledger.formats.outline import Box, Outline
from devspace.supervisor.ledger.model import LedgerError, require_few_enough
from devspace.supervisor.system.text import plural

AS_A_LIST = "To run every box from top to bottom instead, add --format list"
NUMBER = re.compile(r"[*_]{0,2}(?P<id>\d+(?:\.\d+)+[a-z]?|\d+[a-z]?(?=\\?\.))\\?[.:]?[*_]{0,2}\s+(?P<title>.*)")
TEST_FIRST = re.compile(
    r"(?i:(?:write|add|create)\b.{0,30}\bfailing\b.{0,30}\btest|\btests?[ -]first|\btests\b.{0,30}(?:must|should) fail)"
    r"|(?i:(?:verify|confirm|ensure)\b.{0,30}\btests? fail\W*$)|^\W{0,3}RED\b|[(\[]RED[)\]]"
)
Boxes = dict[int, Box]
"""By line, which each entry has too."""


def mostly(found: Outline, pattern: re.Pattern[str]) -> bool:
    """Whether the tasks begin that way. Sections with no such box are checklists of another kind."""
    sections = {box.headings for box in found.boxes if pattern.match(box.text)}
    outer = [box for box in found.boxes if not box.parent]
    matching = sum(bool(pattern.match(box.text)) for box in outer)
    return 2 * matching > sum(box.headings in sections for box in outer) and 4 * matching > len(outer)


def read_boxes(found: Outline, name: Callable[[Box], tuple[str, str] | None]) -> tuple[Plan, Boxes]:
    """An entry for each box to which `name` gives an id and a title. Other boxes below it are ticked with it."""
    entries: dict[int, Entry] = {}
    owners: dict[int, Entry] = {}
    boxes = {box.line: box for box in found.boxes}
    stray = []
    for box in found.boxes:
        if named := name(box):
            entries[box.line] = owners[box.line] = Entry(*named, done=box.mark.done, line=box.line, marks=[box.mark])
        elif box.parent and box.parent.line in owners:
            owners[box.line] = owners[box.parent.line]
            owners[box.line].marks.append(box.mark)
        elif not box.mark.done:
            stray.append(box)
    require_few_enough(found.path, len(entries))
    sections = {boxes[line].headings for line in entries}
    if lost := [box.line for box in stray if box.headings in sections and not box.parent]:
        fault = "this box is among the tasks but has no id, so its place in the order is unknown. Give it one."
        raise LedgerError(found.path, [(line, fault) for line in lost], AS_A_LIST)
    for entry, following in zip(entries.values(), [*list(entries)[1:], len(found.lines) + 1], strict=False):
        box = boxes[entry.line]
        own = found.between(box.line, min(box.end + 1, following))
        entry.details = paragraphs(own, box.trail and f"Under: {box.trail}")
        entry.touches = named_paths(f"{entry.title}\n{own}")
        entry.optional = box.starred
    context = found.preamble(min(entries, default=1))
    notes = [*found.blocks.notes, *strays_note([box.line for box in stray])]
    return Plan(list(entries.values()), found.blocks.title, context, notes=notes, way_out=AS_A_LIST), boxes


def strays_note(lines: list[int]) -> Iterator[str]:
    if lines:
        yield f"Not run: {plural(len(lines), 'checklist item')} outside any task, from line {lines[0]}."


def read_numbered(found: Outline) -> Plan:
    """Tasks numbered 1, 1.1, 1.2. One that has sub-tasks is only their heading, and is ticked after the last."""
    found.refuse_hidden(r"\s*[-*+] \[.\]\*? \d+\.")
    plan, _ = read_boxes(found, _numbered)
    above: list[tuple[Entry, list[Entry]]] = []
    families: list[tuple[Entry, list[Entry]]] = []
    for entry in plan.entries:
        above = [family for family in above if entry.id.startswith(f"{family[0].id}.")]
        for parent, members in above:
            members.append(entry)
            entry.optional |= parent.optional
            if parent.done and entry.optional and not entry.done:
                entry.set_aside = f"optional, and {parent.id} is ticked"
        if above:
            parent = above[-1][0]
            entry.details = paragraphs(entry.details, f"Part of {parent.id}: {parent.title}", parent.details)
        above.append((entry, []))
        families.append(above[-1])
    plan.entries = [entry for entry, members in families if not members]
    plan.groups = [(mark, [it.id for it in members]) for entry, members in families if members for mark in entry.marks]
    return plan


def _numbered(box: Box) -> tuple[str, str] | None:
    found = NUMBER.match(box.text)
    # "1. Open the page" below a task is a step of its own list.
    return (found["id"], found["title"]) if found and ("." in found["id"] or not box.parent) else None


def join_failing_tests(plan: Plan) -> None:
    """Tests that the plan says are to fail go with the task that follows them."""
    tests: list[Entry] = []
    wanted = [entry for entry in plan.entries if not entry.set_aside]
    for are_tests, run in groupby(wanted, lambda entry: bool(TEST_FIRST.search(entry.title))):
        if are_tests:
            tests = list(run)
        elif tests:
            join_tests(plan, tests, next(run))
