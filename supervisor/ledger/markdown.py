"""The ledger: a Markdown checklist of tasks. docs/ledger.md gives the format."""

import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger.editing import Edit, apply_edits
from devspace.supervisor.ledger.fields import LineError
from devspace.supervisor.ledger.graph import find_cycle
from devspace.supervisor.ledger.line import read_task
from devspace.supervisor.ledger.scan import Item, Scan, scan
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.text import read_text_file

_FAULTS_SHOWN = 10
_EDIT_TRIES = 20
Fault = tuple[int, str]


@dataclass(frozen=True)
class Ledger:
    name: str
    title: str
    context: str
    """The free text, without any task."""
    tasks: list[Spec]
    items: dict[str, Item] = field(repr=False, compare=False)
    """Where each task is in the file."""


class LedgerError(DevspaceError):
    def __init__(self, path: Path, faults: list[Fault]) -> None:
        self.faults = sorted(faults)
        lines = [f"{path}, line {line}: {text}" for line, text in self.faults[:_FAULTS_SHOWN]]
        super().__init__("\n".join(lines), f"And {more} more." if (more := len(faults) - len(lines)) else "")


def read_ledger(path: Path) -> Ledger:
    """Validates, and never writes. A task with no id has the one that `assign_ids` would give it."""
    return parse_ledger(read_text_file(path).text, path)


# Giving ids, loading and ticking each start from the same text.
@lru_cache(maxsize=2)
def parse_ledger(text: str, path: Path) -> Ledger:
    found = scan(text)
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
    _name_the_rest([values for _, values in tasks])
    specs = [Spec(**values, done=item.done, details=_details(item)) for item, values in tasks]
    items = {values["id"]: item for item, values in tasks}
    if cycle := find_cycle(specs):
        advice = f"these tasks wait for each other: {' -> '.join(cycle)}. Remove one dependency to break the cycle."
        raise LedgerError(path, [(items[cycle[0]].line, advice)])
    context = re.sub(r"\n{3,}", "\n\n", "\n".join(found.context)).strip("\n")
    return Ledger(path.stem, found.title or path.stem, context, specs, items)


def require_known_agents(path: Path, ledger: Ledger, agents: Collection[str]) -> None:
    faults = [
        (ledger.items[task.id].line, f"there is no agent called {task.agent!r}. Use one of {', '.join(agents)}.")
        for task in ledger.tasks
        if task.agent and task.agent not in agents and not task.done
    ]
    if faults:
        raise LedgerError(path, faults)


def assign_ids(path: Path) -> None:
    """Write an id into each task that has none. A ledger with faults is refused and left as it is."""

    def edits(text: str) -> list[Edit]:
        items = parse_ledger(text, path).items.items()
        return [Edit(item.start, item.start, f"[{name}] ") for name, item in items if not read_task(item.text)["id"]]

    _change(path, edits)


def tick(path: Path, *specs: Spec, done: bool = True) -> bool:
    """Tick, or untick, each task whose id still stands for that edition of it. True if the file was changed."""
    wanted = {(spec.id, spec.edition) for spec in specs}

    def edits(text: str) -> list[Edit]:
        ledger = parse_ledger(text, path)
        due = (task for task in ledger.tasks if task.done != done and (task.id, task.edition) in wanted)
        return [(_tick_mark if done else _empty_box)(text, ledger.items[task.id]) for task in due]

    return _change(path, edits)


def _tick_mark(text: str, item: Item) -> Edit:
    start, end = item.box
    return Edit(start, min(start + 1, end), "ｘ" if text[start] == "\u3000" else "x")


def _empty_box(text: str, item: Item) -> Edit:
    return Edit(*item.box, "\u3000" if text[item.box[0]] in "ｘＸ" else " ")


def _change(path: Path, edits_for: Callable[[str], list[Edit]]) -> bool:
    for _ in range(_EDIT_TRIES):
        seen = read_text_file(path)
        if not (edits := edits_for(seen.text)):
            return False
        if apply_edits(path, seen, edits):
            return True
    raise DevspaceError(f"{path} keeps changing, so it was left as it is.", "Try again once it is saved.", Exit.FAILED)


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
