"""Step-by-step plans, as superpowers writes them: `### Task N: name` is a task, and its boxes are its steps."""

import re
from bisect import bisect

from devspace.supervisor.ledger.formats.checklist import join_failing_tests, strays_note
from devspace.supervisor.ledger.formats.entries import Entry, Plan, named_paths, one_by_one
from devspace.supervisor.ledger.formats.source import Format, Source

_TASK = re.compile(r"(?i)\W{0,3}Task\s+(?P<id>[A-Z]?\d+(?:\.\d+)*[a-z]?)\b[*\s]*[:：.—–-]?\s*(?P<title>.*)")
_FILES = re.compile(r"(?im)^[-* ]*(?:create|modify|test|delete|update|files?)\b[^:\n]{0,20}:(.*)")


def _read(source: Source) -> Plan:
    found = source.outline
    found.refuse_hidden(r"#{2,4} Task \d")
    sections: list[tuple[re.Match[str], int, int]] = []
    level, last = 0, len(found.lines) + 1
    for heading in found.headings:
        task = _TASK.match(heading.text)
        # "#### Task 1.1" under "### Task 1" is one of its steps.
        if level and heading.level <= level:
            sections[-1], level = (*sections[-1][:2], heading.line), 0
        if task and not level:
            sections.append((task, heading.line, last))
            level = heading.level
    lines = [box.line for box in found.boxes]
    entries = []
    for task, start, end in sections:
        body = found.between(start, end)
        marks = [box.mark for box in found.boxes[bisect(lines, start) : bisect(lines, end)]]
        done = bool(marks) and all(mark.done for mark in marks)
        touches = named_paths("\n".join(_FILES.findall(body)))
        entries.append(Entry(task["id"], task["title"] or task[0], body, done, start, marks, touches=touches))
    first = entries[0].line if entries else 1
    owned = {mark for entry in entries for mark in entry.marks}
    stray = [box.line for box in found.boxes if not (box.mark.done or box.mark in owned)]
    plan = Plan(entries, found.blocks.title, found.between(0, first), notes=[*found.blocks.notes, *strays_note(stray)])
    if not all(entry.marks for entry in entries):
        plan.notes.append("A task with no boxes cannot be ticked. `devspace status` shows whether it has landed.")
    join_failing_tests(plan)
    one_by_one(plan.entries)
    return plan


def _fits(source: Source) -> bool:
    return any(_TASK.match(heading.text) for heading in source.outline.headings)


FORMAT = Format("a step-by-step plan", _fits, _read, home="/superpowers/plans/")
