"""Task Master's tasks.json. A task goes to one worker with its sub-tasks, and they are marked done together."""

import re

import msgspec

from devspace.supervisor.ledger.formats.entries import PRIORITIES, Entry, Plan, named_paths, paragraphs, status_word
from devspace.supervisor.ledger.formats.source import Format, Source
from devspace.supervisor.ledger.model import require_few_enough
from devspace.supervisor.system.errors import DevspaceError

_DONE = ("done", "completed")
_TO_DO = ("pending", "in-progress")


class _Task(msgspec.Struct, rename="camel"):
    id: int | float | str
    title: str
    status: str
    description: str | None = None
    details: str | None = None
    test_strategy: str | None = None
    priority: str | None = None
    dependencies: list[int | float | str] | None = None
    subtasks: "list[_Task] | None" = None

    def __post_init__(self) -> None:
        self.status, self.id = status_word(self.status), _id(self.id)

    @property
    def text(self) -> str:
        return paragraphs(self.description, self.details, test_strategy=self.test_strategy)

    @property
    def needs(self) -> list[str]:
        return [_id(name) for name in self.dependencies or ()]

    @property
    def is_wanted(self) -> bool:
        return self.status in (*_DONE, *_TO_DO)


class _Tag(msgspec.Struct):
    tasks: list[_Task] = []


def _id(value: float | str) -> str:
    return str(value).removesuffix(".0")


def _read(source: Source) -> Plan:
    place, tasks = _chosen_tasks(source)
    require_few_enough(source.path, len(tasks))
    marks = source.json_marks("status", '"done"', '"pending"')
    entries = []
    for index, task in enumerate(tasks):
        parts = {at: part for at, part in enumerate(task.subtasks or ()) if part.is_wanted}
        details = paragraphs(task.text, *(_sub_task(task, part) for part in parts.values()))
        entry = Entry(str(task.id), task.title, details, task.status in _DONE)
        entry.marks = [marks[*place, index], *(marks[*place, index, "subtasks", at] for at in parts)]
        # A sub-task's plain number is a sibling's, and TASK.SUB may be another task's.
        of_parts = [name for part in parts.values() for name in part.needs if "." in name]
        entry.depends = [name.partition(".")[0] for name in (*task.needs, *of_parts)]
        entry.touches = named_paths(f"{task.title}\n{details}")
        entry.priority = PRIORITIES.get(task.priority or "", 0)
        entry.set_aside = "" if task.is_wanted else task.status
        entries.append(entry)
    return Plan(entries)


def _sub_task(task: _Task, part: _Task) -> str:
    def address(name: object) -> str:
        return str(name) if "." in str(name) else f"{task.id}.{name}"

    after = f" (after {', '.join(map(address, part.needs))})" if part.needs else ""
    return paragraphs(f"Sub-task {address(part.id)}: {part.title}{after}", part.text)


def _chosen_tasks(source: Source) -> tuple[tuple[str, ...], list[_Task]]:
    """The keys that lead to the list of tasks, and that list. Older files have no tags."""
    top = {key: bytes(raw).decode() for key, raw in source.decode(dict[str, msgspec.Raw]).items()}
    if top.get("tasks", "").startswith("["):
        return ("tasks",), source.decode(_Tag).tasks
    tags = [key for key, text in top.items() if text.startswith("{") and re.search(r'"tasks"\s*:\s*\[\s*\{', text)]
    if (source.part and source.part not in tags) or (not source.part and len(tags) > 1):
        hint = f"Choose one with --format task-master:TAG, as in --format task-master:{next(iter(tags), 'master')}"
        raise DevspaceError(f"{source.path} has tasks under these tags: {', '.join(tags) or 'none'}.", hint)
    tag = source.part or next(iter(tags), "")
    return (tag, "tasks"), source.decode(_Tag, top.get(tag, "{}")).tasks


FORMAT = Format(
    "Task Master",
    lambda source: bool(re.search(r'"tasks"\s*:\s*\[', source.text)),
    _read,
    home=r"/tasks\.json$",
    suffix=".json",
    mark=r'"status":\s*"[\w-]+"',
)
