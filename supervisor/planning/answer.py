"""Turns a model's answer into tasks, or into faults to send back. The answer's words never become ledger syntax."""

import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from typing import Any

from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger.fields import EXTERNAL, PRIORITIES, LineError, plain, read_id, read_pattern
from devspace.supervisor.ledger.graph import find_cycle
from devspace.supervisor.system.prompts import json_in
from devspace.supervisor.system.text import one_line

MOST_TASKS = 200
LONGEST_VERIFY = 1000

_TEXT, _TEXTS, _FLAG = {"type": "string"}, {"type": "array", "items": {"type": "string"}}, {"type": "boolean"}
_TASK = {
    "id": _TEXT,
    "title": _TEXT,
    "purpose": _TEXT,
    "acceptance": _TEXTS,
    "depends": _TEXTS,
    "touches": _TEXTS,
    "verify": _TEXT,
    "category": _TEXT,
    "priority": _TEXT,
    "heavy": _FLAG,
    "external": _FLAG,
}
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "title": _TEXT,
        "context": _TEXT,
        "tasks": {"type": "array", "items": {"type": "object", "properties": _TASK, "required": ["title"]}},
    },
    "required": ["tasks"],
}
SHAPE = """Answer with one JSON object, as structured output if you have a tool for that:
{"title": "the sprint's title", "context": "what every agent needs to know", "tasks": [{"id": "T-1", "title": "...",
"purpose": "...", "acceptance": ["..."], "depends": [], "touches": ["src/cart/**"], "verify": "a command, or nothing",
"category": "implementation", "priority": "high, normal or low", "heavy": false, "external": false}]}"""

# A net under the model's own judgement. A false alarm costs one approval.
_OUTWARD = re.compile(
    r"^(?:deploy|publish|announce|roll out|release (?:v?\d|version|the|to)\w*)\b"
    r"|^(?:send|e-?mail|notify)\b.*\b(?:customers|subscribers)\b"
    r"|\b(?:to|in|on|from|against) prod(?:uction)?$|^(?:drop|delete|wipe|migrate) (?:the )?prod(?:uction)?\b"
)


class Faults(Exception):
    """Its arguments are the faults."""


@dataclass(frozen=True)
class Answer:
    title: str
    context: str
    tasks: list[Spec]


def read_answer(structured: object, text: str) -> Answer:
    """The structured answer, or else the last plan in the text. Raises Faults."""
    plan = _as_plan(structured) or next(filter(None, map(_as_plan, reversed(json_in(text)))), None)
    if not plan:
        raise Faults("The answer holds no JSON object with a list of tasks.")
    entries = [_by_plain_key(entry) for entry in plan["tasks"]]
    if len(entries) > MOST_TASKS:
        raise Faults(f"There are {len(entries)} tasks. Join them into at most {MOST_TASKS}.")
    names = [plain(_line(_pick(entry, "id")) or f"T-{number}") for number, entry in enumerate(entries, 1)]
    if repeated := [name.upper() for name, count in Counter(names).items() if count > 1]:
        raise Faults(f"More than one task has the id {', '.join(repeated)}.")
    # Any names will do in an answer. Unless all are fit for a ledger, all are replaced.
    keep = all(map(read_id, names))
    ids = {name: name.upper() if keep else f"T-{number}" for number, name in enumerate(names, 1)}
    tasks, faults = [], []
    for name, entry in zip(names, entries, strict=True):
        try:
            tasks.append(_task(ids[name], entry, ids))
        except LineError as error:
            faults.append(f"{name.upper()}: {error}")
    if cycle := find_cycle(tasks):
        theirs = {ours: name.upper() for name, ours in ids.items()}
        faults.append(f"The dependencies form a cycle: {' -> '.join(theirs[task] for task in cycle)}.")
    if faults:
        raise Faults(*faults)
    return Answer(_line(_pick(plan, "title", "name"), 120), _line(_pick(plan, "context", "summary"), 8000), tasks)


def _as_plan(value: object) -> dict[str, Any] | None:
    plan = _by_plain_key({"tasks": value} if isinstance(value, list) else value)
    if "tasks" not in plan and len(plan) == 1 and isinstance(inner := next(iter(plan.values())), dict):
        plan = _by_plain_key(inner)
    tasks = plan.get("tasks")
    return plan if isinstance(tasks, list) and tasks and all(isinstance(task, dict) for task in tasks) else None


def _by_plain_key(value: object) -> dict[str, Any]:
    return {re.sub(r"[\W_]", "", key.lower()): item for key, item in value.items()} if isinstance(value, dict) else {}


def _pick(entry: dict[str, Any], *keys: str) -> Any:
    return next((entry[key] for key in keys if entry.get(key) not in (None, "", [])), None)


def _line(value: object, limit: int = 2000) -> str:
    return one_line(
        " ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value), limit
    )


def _lines(value: object, separator: str = "\n") -> list[str]:
    items = value if isinstance(value, list) else re.split(separator, value) if isinstance(value, str) else [value]
    return [line for line in map(_line, items) if line]


def _flag(value: object) -> bool:
    return plain(_line(value)) not in ("", "false", "no", "0")


def _command(value: object) -> str | None:
    """Taken to the letter or refused: a command that was tidied or cut short would be another command."""
    if value is None:
        return None
    if not isinstance(value, str):
        raise LineError("its verify must be one command, as a string.")
    command = value.strip()
    if quoted := re.fullmatch(r"`([^`]*)`", command):
        command = quoted[1].strip()
    if plain(command) in ("", "-", "none", "nothing", "null", "n/a"):
        return None
    if len(command) > LONGEST_VERIFY or not command.isprintable():
        raise LineError(f"its verify must be one line of at most {LONGEST_VERIFY} printable characters.")
    # The worker could never mend this. With -n, the shell runs nothing.
    parsed = subprocess.run(["/bin/sh", "-n"], input=command.encode(), capture_output=True)
    if parsed.returncode:
        raise LineError(f"its verify is not a command for sh: {one_line(parsed.stderr.decode(errors='replace'))}")
    return command


def _task(name: str, entry: dict[str, Any], ids: dict[str, str]) -> Spec:
    title = _line(_pick(entry, "title", "name"), 200)
    if not title:
        raise LineError("it has no title.")
    depends = [plain(other) for other in _lines(_pick(entry, "depends", "dependson", "dependencies", "deps"), ",")]
    if unknown := [other.upper() for other in depends if other not in ids]:
        raise LineError(f"it depends on an unknown id: {', '.join(unknown)}.")
    # By whatever name, a model's list is a guess. Only a person sets a limit.
    touches = _lines(_pick(entry, "touches", "files", "scope", "filescope", "filescopes"), r",(?![^{]*\})")
    if odd := [path for path in touches if re.search(r'[|｜`"]|<!--', path)]:
        raise LineError(f"{odd[0]!r} is not a path or a glob.")
    category = plain(_line(_pick(entry, "category", "kind", "type")))
    outward = any(mark in category for mark in EXTERNAL) or bool(_OUTWARD.search(plain(title)))
    # Each line starts with a label of ours, so none can be read as a task, a field, a fence or a comment.
    details = [f"Purpose: {line}" for line in _lines([_pick(entry, "purpose", "description", "details")])]
    details += [f"- Done when: {line}" for line in _lines(_pick(entry, "acceptance", "acceptancecriteria", "criteria"))]
    return Spec(
        id=name,
        title=title,
        details="\n".join(details),
        depends=tuple(dict.fromkeys(ids[other] for other in depends)),
        touches=tuple(dict.fromkeys(map(read_pattern, touches))),
        verify=_command(_pick(entry, "verify")),
        priority=PRIORITIES.get(plain(_line(entry.get("priority"))), 0),
        category=next(iter(re.findall("research|implementation|test|docs|review", category)), None),
        heavy=_flag(entry.get("heavy")),
        external=_flag(entry.get("external")) or outward,
    )
