"""Backlog.md's folder: one file is one task, and its boxes are acceptance criteria."""

import json
import re
from pathlib import Path
from typing import TypeVar

import msgspec

from devspace.supervisor.ledger.formats.entries import PRIORITIES, Entry, Plan, named_paths, nest
from devspace.supervisor.ledger.formats.source import Format, Source
from devspace.supervisor.ledger.model import LedgerError, Mark
from devspace.supervisor.system.text import one_line, read_text_file

T = TypeVar("T")

_FRONT_MATTER = re.compile(r"\s*---[ \t]*[\r\n]+(.*?)[\r\n]---[ \t]*(?![^\r\n])", re.DOTALL)
_STATUS = re.compile(r"(?<=[\r\n])status:[ \t]*([^\r\n]*[^\s])")
_SET_ASIDE = re.compile(r"(?i)draft|block|hold|defer|cancel|won.?t|review|icebox")


class _Task(msgspec.Struct):
    id: str
    title: str
    status: str
    priority: str = ""
    dependencies: list[str] | str = []
    parent_task_id: str = ""


class _Settings(msgspec.Struct):
    statuses: list[str] = []


def _read(source: Source) -> Plan:
    settings = source.path.resolve().parent / "config.yml"
    statuses = _yaml(settings, read_text_file(settings).text, _Settings).statuses if settings.is_file() else []
    statuses = statuses or ["To Do", "Done"]
    done = next((status for status in statuses if status.lower() == "done"), statuses[-1])
    entries, parents = [], {}
    for path, text in source.texts.items():
        if not (front := _FRONT_MATTER.match(text)):
            if re.match(r"\w+-[\d.]+ - ", path.name):
                raise LedgerError(path, [(1, "the task has no front matter. Put its id and status between --- lines.")])
            continue
        task = _yaml(path, front[1], _Task)
        if not (status := _STATUS.search(text, 0, front.end())):
            raise LedgerError(path, [(1, "the status cannot be changed in place. Write it as `status: To Do`.")])
        body = re.sub(r"(?m)^<!-- [A-Z:_]+ -->\n?", "", re.sub(r"\r\n?", "\n", text[front.end() :]))
        details = re.sub(r"(?m)^(\s*+- )\[[xX]\]", r"\1[ ]", body).strip()
        entry = Entry(task.id, task.title, details, task.status.lower() == done.lower())
        entry.marks = [Mark(path, *status.span(1), entry.done, _scalar(done), _scalar(statuses[0]))]
        listed = task.dependencies
        entry.depends = listed.replace(",", " ").split() if isinstance(listed, str) else list(listed)
        entry.touches = named_paths(f"{task.title}\n{details}")
        entry.priority = PRIORITIES.get(task.priority.lower(), 0)
        entry.set_aside = task.status if _SET_ASIDE.search(task.status) and not entry.done else ""
        entries.append(entry)
        parents[entry.id] = task.parent_task_id
    entries.sort(key=lambda entry: _number(entry.id))
    ids = {_number(entry.id): entry.id for entry in entries}
    filed = (file for folder in ("completed", "archive/tasks") for file in (settings.parent / folder).glob("*.md"))
    over = {_number(file.name.partition(" ")[0]) for file in filed} - ids.keys()
    for entry in entries:
        entry.depends = [ids.get(_number(name), name) for name in entry.depends if _number(name) not in over]
    nest(entries, {child: ids.get(_number(parent), "") for child, parent in parents.items() if parent})
    return Plan(entries)


def _number(name: str) -> tuple[int, ...]:
    """task-7, TASK-007 and 7 are one task to Backlog.md."""
    return tuple(map(int, re.findall(r"\d{1,9}", name.rpartition("-")[2])))


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[^\W\d][\w ]*", text) else json.dumps(text, ensure_ascii=False)


def _yaml(path: Path, text: str, shape: type[T]) -> T:
    import yaml

    # Backlog.md accepts `assignee: @name`, which YAML does not.
    text = re.sub(r"(?m)^(?:assignee|reporter):.*@.*", "", re.sub(r"\r\n?", "\n", text))
    try:
        return msgspec.convert(yaml.load(text, yaml.BaseLoader) or {}, shape)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise LedgerError(path, [(0, one_line(str(error)))], "Correct the YAML.") from None


def _fits(source: Source) -> bool:
    return any(_FRONT_MATTER.match(text) for text in source.texts.values())


FORMAT = Format("Backlog.md", _fits, _read, suffix="/", mark=r"^status:.*")
