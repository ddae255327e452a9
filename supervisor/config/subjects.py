"""`gate.message`: the subject of each commit that devspace makes."""

import re
from string import Template

from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line

PLACEHOLDERS = ("id", "title", "sprint", "type", "summary")
_TYPE = "(?:feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert)"
CONVENTIONAL = re.compile(rf"(?P<type>{_TYPE}(?:\([^()]+\))?!?): (?P<rest>\S.*)")
USUAL_TEMPLATES = ("$type: $summary", "[$id] $title", "$title")
WIDTH = 72
"""Of a subject, and of the lines below it. git's own advice, and within the limits of commitlint and gitlint."""

_TYPES = {
    "fix": "fix fixes bug bugfix repair correct resolve prevent",
    "docs": "docs doc documentation document research survey",
    "test": "test tests testing",
    "refactor": "refactor refactoring rename extract simplify restructure",
    "perf": "perf performance optimise optimize speed",
    "chore": "chore review bump upgrade",
    "revert": "revert",
}
_TYPE_OF = {word: kind for kind, words in _TYPES.items() for word in words.split()}


def task_subject(template: str | None, sprint: str, task: str, title: str, category: str | None = None) -> str:
    if not template:
        return one_line(f"{task}: {title}")
    return _filled(template, sprint, task, title, _TYPE_OF.get((category or "").casefold()) or _type_of(title, "feat"))


def chore_subject(template: str | None, sprint: str, title: str) -> str:
    """For a commit that is no task's, such as a shipment's. The sprint's name stands in for an id."""
    if not template:
        return title
    if CONVENTIONAL.fullmatch(title):
        return _cut(title, WIDTH)
    # Under "feat: $title", a tick is still no feature, and must not set off a release.
    template = re.sub(rf"^{_TYPE}(?=[(:])", "${type}", template)
    return _filled(template, sprint, sprint, title, "revert" if _type_of(title, "") == "revert" else "chore")


def fault_in(template: str) -> str:
    """What is wrong with a `gate.message`, if anything."""
    if "\n" in template.strip():
        return "has more than one line"
    if not Template(template).is_valid():
        return "has a $ that begins no name"
    unknown = (name for name in Template(template).get_identifiers() if name not in PLACEHOLDERS)
    return next((f"has ${name}, which is unknown" for name in unknown), "")


def _type_of(title: str, default: str) -> str:
    return _TYPE_OF.get(re.split(r"\W", title.strip().casefold(), maxsplit=1)[0], default)


def _filled(template: str, sprint: str, task: str, title: str, kind: str) -> str:
    title = summary = one_line(mask(title))
    if typed := CONVENTIONAL.fullmatch(title):
        kind, summary = typed["type"], typed["rest"]
    # "Add" becomes "add", but "API" and "GitHub" are names.
    summary = re.sub(r"^[A-Z](?=[a-z-]*(?:\W|$))", lambda first: first[0].lower(), summary).rstrip(".")

    def fill(room: int) -> str:
        texts = {"title": _cut(title, room), "summary": _cut(summary, room)}
        return one_line(Template(template).substitute(texts, id=task, sprint=sprint, type=kind), 1000)

    # It is the title that gives way, so that an id or a ticket's number after it stays.
    return next((line for room in range(len(title), 20, -1) if len(line := fill(room)) <= WIDTH), fill(20))


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else text[:room].rsplit(" ", 1)[0][: room - 1].rstrip(",;:.") + "…"
