"""Kiro's tasks.md: `- [ ] 1. text` and `- [ ] 1.1 text`, one after another unless it lists waves."""

import re
from collections import defaultdict

import msgspec

from devspace.supervisor.ledger.formats.checklist import AS_A_LIST, NUMBER, join_failing_tests, mostly, read_numbered
from devspace.supervisor.ledger.formats.entries import NOTHING_TO_CHANGE, Entry, Plan, in_waves, paragraphs
from devspace.supervisor.ledger.formats.source import Format, Source
from devspace.supervisor.ledger.model import LedgerError


class _Wave(msgspec.Struct):
    tasks: list[str | int]


class _Graph(msgspec.Struct):
    waves: list[_Wave]


def _fits(source: Source) -> bool:
    numbers = (NUMBER.match(box.text) for box in source.outline.boxes if not box.parent)
    typical = any(found and "." not in found["id"] for found in numbers) or "_Requirements:" in source.text
    return (typical or ".kiro" in source.path.resolve().parts) and mostly(source.outline, NUMBER)


def _read(source: Source) -> Plan:
    plan = read_numbered(source.outline)
    for entry in plan.entries:
        if re.match(r"(?i)\W*(?:final )?checkpoint", entry.title):
            entry.details = paragraphs(entry.details, f"Run all the tests, and fix what fails. {NOTHING_TO_CHANGE}")
    listed = _listed_waves(source, plan.entries)
    join_failing_tests(plan)
    waves: dict[tuple[int, int], list[Entry]] = defaultdict(list)
    latest = 0
    for entry in plan.entries:
        # One that the graph leaves out, as it does checkpoints, runs alone after everything above it.
        latest = max(latest, (place := listed.get(entry.id, (latest, entry.line)))[0])
        waves[place].append(entry)
    in_waves(waves[place] for place in sorted(waves))
    return plan


def _listed_waves(source: Source, entries: list[Entry]) -> dict[str, tuple[int, int]]:
    """Each listed task's wave, and its turn in that wave if it is listed only through its parent."""
    line, text = next(((line, text) for line, text in source.outline.blocks.fences if '"waves"' in text), (0, ""))
    names = {entry.id for entry in entries}
    places = {}
    for number, wave in enumerate(source.decode(_Graph, text, line).waves if text else [], 1):
        for name in (str(task).rstrip(".") for task in wave.tasks):
            if name in names:
                places[name] = (number, 0)
            elif parts := {entry.id: (number, entry.line) for entry in entries if entry.id.startswith(f"{name}.")}:
                places = parts | places
            else:
                fault = f"the dependency graph lists {name!r}, but no task has that id. Correct it."
                raise LedgerError(source.path, [(line, fault)], AS_A_LIST)
    return places


FORMAT = Format("Kiro", _fits, _read, home=r"/\.kiro/")
