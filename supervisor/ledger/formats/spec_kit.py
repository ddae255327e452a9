"""Spec Kit's tasks.md: `- [ ] T001 [P] [US1] text`, in phases."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from devspace.supervisor.ledger.formats.checklist import TEST_FIRST, Boxes, mostly, read_boxes
from devspace.supervisor.ledger.formats.entries import Entry, Plan, in_waves, join_tests
from devspace.supervisor.ledger.formats.outline import Box, Outline
from devspace.supervisor.ledger.formats.source import Format, Source

_ID = r"T\d{1,6}(?:[a-zA-Z]\d?|\.\d+|-[A-Za-z]\w*)?"
_TASK = re.compile(rf"[*_`\[]{{0,3}}(?P<id>{_ID})\b[*_`\]:.]{{0,4}}\s*(?P<title>.*)")
_PARALLEL = re.compile(r"^((?:[*`]{0,2}\[[\w -]+\][*`]{0,2}\s*)*?)[*`]{0,2}\[P\][*`]{0,2}\s*|\s*\[P\]$")
_STORY = re.compile(r"\[US\d|(?i:user story)")
_TESTS_HEADING = re.compile(r"(?i)^(?!.*implement).*(?:\btests\b|\bTDD\b|テスト|测试|測試)")
_WRITES_TESTS = re.compile(
    r"(?i)(?:\[[\w -]+\]\s*)*(?:(?:write|add|create) (?:\w+ ){0,2}|(?!run)\w+ )tests?\b(?! fixture| data| util| helper)"
)
_RANGE = re.compile(rf"\b(T\d+)\s?(?:[-–~〜]|\.\.|through|to)\s?(T\d+)\b|\b({_ID})\b")
_IDS = rf"(?:\b{_ID}\b(?:[\s,&/+–~-]|and\b|through\b)*+)++"
_WAITS = r"(?:depends? on|depends:|dependencies:|blocked by|after|requires?|needs?)"
_OWN_ORDER = re.compile(rf"(?i:\b{_WAITS}):?\s*({_IDS})")
_STATED_WAIT = re.compile(rf"({_IDS})\)?\s*(?:\([^()]*\)\s*)?{_WAITS}\s*({_IDS})")
_STATED_BLOCK = re.compile(rf"({_IDS})\)?\s*(?:\([^()]*\)\s*)?(?:blocks?|(?:must \w+ )?before|→|>)\s*(?=({_IDS}))")


def _read(source: Source) -> Plan:
    found = source.outline
    found.refuse_hidden(r"\s*[-*+] \[.\] \W{0,3}T\d")
    plan, boxes = read_boxes(found, _named)
    parallel = {entry.id for entry in plan.entries if _PARALLEL.search(entry.title)}
    for entry in plan.entries:
        entry.title = _PARALLEL.sub(r"\1", entry.title)
        entry.marks = [mark._replace(when_done="X") for mark in entry.marks]
    _add_stated_order(plan, found)
    for tests, work in list(_tests_first(plan.entries, boxes)):
        # Which of a story's tasks makes its tests pass is not stated. By the last, they all must.
        join_tests(plan, tests, work[-1])
        parallel.discard(work[-1].id)

    def wave(entry: Entry) -> object:
        return boxes[entry.line].headings if entry.id in parallel else entry.line

    in_waves(list(run) for _, run in groupby(plan.entries, wave))
    return plan


def _named(box: Box) -> tuple[str, str] | None:
    return (found["id"], found["title"]) if (found := _TASK.match(box.text)) else None


def _add_stated_order(plan: Plan, found: Outline) -> None:
    """From "(depends on T012)" in a task, and from "T008 blocks T009" in the prose."""
    named = {entry.id: entry for entry in plan.entries}

    def ids(text: str) -> Iterator[str]:
        for first, last, single in _RANGE.findall(text):
            if first in named and last in named:
                yield from (name for name, it in named.items() if named[first].line <= it.line <= named[last].line)
            else:
                yield from filter(None, (first, last, single))

    for entry in plan.entries:
        entry.depends += [
            name for words in _OWN_ORDER.findall(f"{entry.title}\n{entry.details}") for name in ids(words)
        ]
    for line in (line[:500].replace("*", "") for line in found.lines if "[ ]" not in line):
        for later, earlier in _STATED_WAIT.findall(line) + [pair[::-1] for pair in _STATED_BLOCK.findall(line)]:
            for name in named.keys() & set(ids(later)):
                named[name].depends += [other for other in ids(earlier) if other in named]


def _tests_first(entries: list[Entry], boxes: Boxes) -> Iterator[tuple[list[Entry], list[Entry]]]:
    """Each run of tests that come before their code, and the tasks of one phase that follow it."""

    def phase(entry: Entry) -> object:
        return [heading for heading in boxes[entry.line].headings if heading.level <= 2]

    def is_test(entry: Entry) -> bool:
        box = boxes[entry.line]
        under_tests = any(heading.level > 2 and _TESTS_HEADING.match(heading.text) for heading in box.headings)
        in_story = _STORY.search(f"{entry.title} {box.trail}") and _WRITES_TESTS.match(entry.title)
        return bool(under_tests or in_story or TEST_FIRST.search(entry.title) or _is_a_phase_of_tests(box))

    runs = [(are_tests, list(run)) for are_tests, run in groupby(entries, is_test)]
    for (are_tests, run), (_, following) in pairwise(runs):
        work = [entry for entry in following if phase(entry) == phase(following[0])]
        # Tests that end a phase come after their code, unless the plan says otherwise.
        tests = [test for test in run if phase(test) == phase(work[0]) or _is_a_phase_of_tests(boxes[test.line])]
        if are_tests and tests:
            yield tests, work


def _is_a_phase_of_tests(box: Box) -> bool:
    phase = box.headings[0].text if box.headings else ""
    return bool(_TESTS_HEADING.match(phase) and (TEST_FIRST.search(phase) or "TDD" in phase))


FORMAT = Format("Spec Kit", lambda source: mostly(source.outline, _TASK), _read, home=r"/specs/\d+-[^/]+/tasks\.md$")
