"""The ledger: a Markdown checklist of tasks. docs/ledger.md gives the format."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger.fields import LineError
from devspace.supervisor.ledger.graph import find_cycle
from devspace.supervisor.ledger.line import read_task
from devspace.supervisor.ledger.location import plan_name
from devspace.supervisor.ledger.model import Fault, Ledger, LedgerError, require_few_enough
from devspace.supervisor.ledger.scan import Item, Scan, box_mark, scan
from devspace.supervisor.system.errors import DevspaceError


def parse_ledger(text: str, path: Path) -> Ledger:
    return from_scan(scan(text), text, path)


def from_scan(found: Scan, text: str, path: Path) -> Ledger:
    require_few_enough(path, len(found.items))
    faults = list(found.faults)
    tasks: list[tuple[Item, dict[str, Any]]] = []
    for item in found.items:
        try:
            tasks.append((item, read_task(item.text)))
        except LineError as error:
            faults.append((item.line, str(error)))
    if faults:
        raise LedgerError(path, faults)
    if faults := list(_id_faults(tasks, found)):
        raise LedgerError(path, faults)
    if not tasks:
        hint = "A task is a line such as `- [ ] [T-1] Add the cart API`, outside any code block, quote or comment."
        raise DevspaceError(f"{path} has no tasks.", hint)
    unnamed = [(item, values) for item, values in tasks if not values["id"]]
    _name_the_rest([values for _, values in tasks])
    specs = [Spec(**values, done=item.done, details=_details(item)) for item, values in tasks]
    items = {values["id"]: item for item, values in tasks}
    if cycle := find_cycle(specs):
        advice = f"these tasks wait for each other: {' -> '.join(cycle)}. Remove one dependency to break the cycle."
        raise LedgerError(path, [(items[cycle[0]].line, advice)])
    context = re.sub(r"\n{3,}", "\n\n", "\n".join(found.context)).strip("\n")
    return Ledger(
        name := plan_name(path),
        found.title or name,
        context,
        specs,
        lines={task: item.line for task, item in items.items()},
        marks={task: (box_mark(path, text, *item.box),) for task, item in items.items()},
        unnamed={values["id"]: item.start for item, values in unnamed},
        notes=tuple(found.notes),
    )


def with_ticks_of(ledger: Ledger, old: str, new: str) -> Ledger | None:
    """What `new` is read as, given that `old` was read as `ledger`. None if they differ in more than plain ticks."""
    if len(old) != len(new):
        return None
    tasks, marks, compared = list(ledger.tasks), dict(ledger.marks), 0
    for position, (mark,) in enumerate(ledger.marks.values()):
        if old[at := mark.start] == new[at]:
            continue
        boxes = {text[at - 1 : at + 2] for text in (old, new)}
        if boxes != {"[ ]", "[x]"} or old[compared:at] != new[compared:at]:
            return None
        tasks[position] = spec = replace(tasks[position], done=not mark.done)
        marks[spec.id], compared = (mark._replace(done=spec.done),), at + 1
    return replace(ledger, tasks=tasks, marks=marks) if old[compared:] == new[compared:] else None


def _id_faults(tasks: list[tuple[Item, dict[str, Any]]], found: Scan) -> Iterator[Fault]:
    lines: dict[str, int] = {}
    for item, values in tasks:
        name = values["id"]
        if name and lines.setdefault(name, item.line) != item.line:
            yield item.line, f"{name} is a duplicate: line {lines[name]} has that id. Give one of them another."
    prefixes = {"T", *(name.partition("-")[0] for name in lines)}
    for name, line in found.boxless.items():
        if name not in lines and name.partition("-")[0] in prefixes:
            yield line, f"{name} has no checkbox. Write `- [ ] [{name}]` to make it a task."
    for item, values in tasks:
        for needed in values.get("depends", ()):
            if needed not in lines:
                yield item.line, f"the dependency {needed} is unknown: no task has that id. Correct it or remove it."


def _name_the_rest(tasks: list[dict[str, Any]]) -> None:
    numbers = (re.match(r"T-(\d+)", values["id"]) for values in tasks)
    last = max((int(number[1]) for number in numbers if number), default=0)
    for number, values in enumerate([values for values in tasks if not values["id"]], last + 1):
        values["id"] = f"T-{number}"


def _details(item: Item) -> str:
    return textwrap.dedent("\n".join(item.details)).strip("\n") if item.details else ""
