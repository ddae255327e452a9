"""Ralph's prd.json and fix_plan.md. Both are worked one task at a time, the most important first."""

import math
import re

import msgspec

from devspace.supervisor.ledger.formats.checklist import join_failing_tests
from devspace.supervisor.ledger.formats.entries import Entry, Plan, named_paths, one_by_one, paragraphs
from devspace.supervisor.ledger.formats.plain_list import read_list
from devspace.supervisor.ledger.formats.source import Format, Source
from devspace.supervisor.ledger.model import require_few_enough

_RANKS = {"critical": 0, "high": 1, "medium": 2, "low": 3}


class _Story(msgspec.Struct, rename="camel"):
    id: str | int
    title: str
    passes: bool
    description: str | None = None
    acceptance_criteria: list[str] = []
    priority: float = math.inf
    notes: str | list[str] | None = None
    depends_on: list[str | int] = []
    dependencies: list[str | int] = []


class _Requirements(msgspec.Struct, rename="camel"):
    user_stories: list[_Story]
    project: str = ""
    description: str = ""


def _read_prd(source: Source) -> Plan:
    prd = source.decode(_Requirements)
    require_few_enough(source.path, len(prd.user_stories))
    marks = source.json_marks("passes", "true", "false")
    entries = []
    for index, story in sorted(enumerate(prd.user_stories), key=lambda pair: pair[1].priority):
        details = paragraphs(story.description, acceptance_criteria=story.acceptance_criteria, notes=story.notes)
        entry = Entry(str(story.id), story.title, details, story.passes, marks=[marks["userStories", index]])
        entry.depends = [str(name) for name in (*story.depends_on, *story.dependencies)]
        entry.touches = named_paths(f"{story.title}\n{details}")
        entries.append(entry)
    one_by_one(entries)
    return Plan(entries, prd.project, prd.description)


def _read_fix_plan(source: Source) -> Plan:
    plan, boxes = read_list(source.outline)
    ranks, rank = {}, 0
    for entry in plan.entries:
        trail = boxes[entry.line].trail.lower()
        # A section that names no priority stays behind the one above it.
        if found := re.search(rf"\b({'|'.join(_RANKS)})[ -]priority|priority\W+({'|'.join(_RANKS)})\b", trail):
            rank = _RANKS[found[1] or found[2]]
        ranks[entry.id] = rank
        entry.optional |= bool(re.search(r"\boptional\b", trail))
    join_failing_tests(plan)
    plan.entries.sort(key=lambda entry: ranks[entry.id])
    one_by_one(plan.entries)
    return plan


def _is_fix_plan(source: Source) -> bool:
    return source.path.stem.lower().lstrip("@") == "fix_plan"


PRD = Format(
    "Ralph's prd.json",
    lambda source: '"userStories"' in source.text,
    _read_prd,
    home=r"/prd\.json$",
    suffix=".json",
    mark=r'"passes":\s*\w+',
)
FIX_PLAN = Format("Ralph's fix_plan.md", _is_fix_plan, _read_fix_plan, home=r"/@?fix_plan\.md$")
