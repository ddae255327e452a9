"""The tasks that a reader finds in another tool's plan: putting them in order, and making a `Ledger` of them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger.fields import plain
from devspace.supervisor.ledger.graph import find_cycle
from devspace.supervisor.ledger.location import plan_name
from devspace.supervisor.ledger.model import Fault, Ledger, LedgerError, Mark, require_few_enough
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import one_line

OPTIONAL = "optional"
PRIORITIES = {"critical": 1, "high": 1, "low": -1}
NOTHING_TO_CHANGE = "If nothing needs changing, submit with `devspace done --no-change WHY`."

# Each task waits for the whole wave before it, so the number of dependencies grows with the square of this.
_WIDEST_WAVE = 50
_MOST_PATHS = 40
_WORD = re.compile(r"[\w./@*\[\]:~$<>{}+-]+", re.ASCII)
_PATH = re.compile(r"(?:[\w.@*\[\]+-]+/)+(?:[\w.@*\[\]+-]*\.[A-Za-z]\w{0,9}|\*+|\w+file)?")
_FILE = re.compile(
    r"(?!(?i:node|next|nuxt|vue|react|express|three|chart|d3)\.js)[\w.-]+\."
    r"(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|swift|cs|cpp|php|sh|sql|s?css|html|vue|md|txt|json|ya?ml|toml)"
)


@dataclass
class Entry:
    id: str
    title: str
    details: str = ""
    """The same whatever is ticked, so that a tick does not make it another task."""
    done: bool = False
    line: int = 0
    marks: list[Mark] = field(default_factory=list)
    depends: list[str] = field(default_factory=list)
    touches: list[str] = field(default_factory=list)
    priority: int = 0
    optional: bool = False
    set_aside: str = ""
    """Why the plan says that it is not to be done now."""


@dataclass
class Plan:
    entries: list[Entry]
    title: str = ""
    context: str = ""
    groups: list[tuple[Mark, list[str]]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    way_out: str = ""
    """What else a person can do if the order makes no sense."""


def paragraphs(*parts: str | None, **titled: str | Sequence[str] | None) -> str:
    """The parts that are not empty. A keyword becomes a title, and a list its bullets."""
    texts = [part.strip("\n") for part in parts if part]
    for name, part in titled.items():
        if part:
            body = part if isinstance(part, str) else "\n".join(f"- {item}" for item in part)
            texts.append(f"{name.replace('_', ' ').capitalize()}:\n{body}")
    return "\n\n".join(filter(None, texts))


def status_word(status: str) -> str:
    """As its tool spells it, if a person has typed "In Progress"."""
    return re.sub("[ _]", "-", plain(status).rstrip("."))


def named_paths(text: str) -> list[str]:
    """The files and folders of the repository that prose names. Addresses, routes and "and/or" are none."""
    words = (re.sub(r":[\d:-]*$", "", word.rstrip(".")) for word in _WORD.findall(text) if len(word) < 300)
    words = (re.sub(r"^([_*]{1,2})(\w.*\w)\1$|_+$", r"\2", word) for word in words)  # Emphasis.
    words = (re.sub(r"^(?:\*\*(?!/)|\./)|(?<!/)\*\*$", "", word) for word in words if "." in word or "/" in word)
    paths = (word.strip("[]") if word.startswith("[") else word for word in words)
    found = (path for path in paths if ".." not in path and (_PATH.fullmatch(path) or _FILE.fullmatch(path)))
    return list(dict.fromkeys(found))[:_MOST_PATHS]


def in_waves(waves: Iterable[Sequence[Entry]]) -> None:
    """Each wave waits for the one before. Within a wave, tasks on the same file keep their order."""
    before: Sequence[Entry] = ()
    unfinished: Sequence[Entry] = ()
    for whole in waves:
        members = [entry for entry in whole if not entry.set_aside]
        for wave in (members[at : at + _WIDEST_WAVE] for at in range(0, len(members), _WIDEST_WAVE)):
            last_on: dict[str, Entry] = {}
            for entry in wave:
                same_file = [last_on[path] for path in entry.touches if path in last_on]
                # `unfinished` is an earlier wave if this one was ticked out of turn, which must not cut the chain.
                entry.depends += [other.id for other in (*unfinished, *before, *same_file)]
                if not entry.done:
                    last_on |= dict.fromkeys(entry.touches, entry)
            before, unfinished = wave, [entry for entry in wave if not entry.done] or unfinished


def one_by_one(entries: Iterable[Entry]) -> None:
    in_waves([entry] for entry in entries)


def nest(entries: Sequence[Entry], parents: dict[str, str]) -> None:
    """A sub-task waits for whatever its parent does, and the parent comes last, to finish what they leave."""
    named = {entry.id: entry for entry in entries}
    stated = {entry.id: list(entry.depends) for entry in entries}
    children = defaultdict(list)
    for child in entries:
        if (parent := parents.get(child.id, "")) in named and parent not in stated[child.id]:
            children[parent].append(child.id)
            line = [child.id]
            while (above := parents.get(line[-1], "")) in named and above not in line:
                line.append(above)
                child.depends += [other for other in stated[above] if parents.get(other) != above]
            child.details = paragraphs(child.details, f"Part of {parent}: {named[parent].title}")
    for parent, names in children.items():
        named[parent].depends += names
        named[parent].details = paragraphs(named[parent].details, f"Its sub-tasks are done. {NOTHING_TO_CHANGE}")


def join_tests(plan: Plan, tests: Sequence[Entry], host: Entry) -> None:
    """Make tests that would fail alone a part of the task that makes them pass."""
    names = [test.id for test in tests]
    wanted = [paragraphs(f"{test.id}: {test.title}", test.details) for test in tests]
    host.details = paragraphs(host.details, "Write these tests too. They land with this task, and must pass:", *wanted)
    host.done = host.done and all(test.done for test in tests)
    host.optional = host.optional and all(test.optional for test in tests)
    for test in tests:
        host.marks += test.marks
        host.touches += test.touches
        host.depends += test.depends
    plan.entries = [entry for entry in plan.entries if entry.id not in names]
    for entry in plan.entries:
        if any(name in names for name in entry.depends):
            later = [host.id] if entry.line > host.line else []
            entry.depends = [name for name in entry.depends if name not in names] + later
    plan.groups = [(mark, [host.id if name in names else name for name in group]) for mark, group in plan.groups]
    if not host.done:
        plan.notes.append(f"{host.id} includes {one_line(', '.join(names))}: tests that would fail without it.")


def as_ledger(plan: Plan, path: Path, label: str) -> Ledger:
    require_few_enough(path, len(plan.entries))
    if not plan.entries:
        raise DevspaceError(f"{path} has no tasks, read as {label}.", "Check the file, or choose another --format.")
    if faults := list(_id_faults(plan.entries)):
        raise LedgerError(path, faults, plan.way_out)
    left_out = _left_out(plan.entries)
    entries = {entry.id: entry for entry in plan.entries if entry.id not in left_out}
    specs = [_spec(entry, entries) for entry in entries.values()]
    if find_cycle(specs):
        specs = [replace(spec, depends=()) if spec.done else spec for spec in specs]
    if cycle := find_cycle(specs):
        fault = f"these tasks wait for each other: {one_line(' -> '.join(cycle))}. Change their order or dependencies."
        raise LedgerError(path, [(entries[cycle[0]].line, fault)], plan.way_out)
    notes = list(plan.notes)
    if left_out:
        notes.append(one_line(f"Not run: {', '.join(f'{name} ({why})' for name, why in left_out.items())}", 400))
    return Ledger(
        name := plan_name(path),
        one_line(plan.title) or name,
        plan.context,
        specs,
        lines={entry.id: entry.line for entry in entries.values()},
        marks={entry.id: entry.marks for entry in entries.values()},
        groups=plan.groups,
        format=label,
        notes=notes,
    )


def _spec(entry: Entry, known: dict[str, Entry]) -> Spec:
    return Spec(
        entry.id,
        " ".join(entry.title.split()),
        re.sub(r"\r\n?", "\n", entry.details),
        entry.done,
        tuple(name for name in dict.fromkeys(entry.depends) if name in known and name != entry.id),
        priority=entry.priority,
        category=OPTIONAL if entry.optional else None,
        touches=tuple(dict.fromkeys(entry.touches)),
    )


def _id_faults(entries: Sequence[Entry]) -> Iterator[Fault]:
    seen: set[str] = set()
    names = {entry.id for entry in entries}
    for entry in entries:
        if not re.fullmatch(r"\w[\w.-]{0,99}", entry.id):
            yield entry.line, f"{entry.id[:100]!r} cannot be a task's id. Use letters, digits, dots and dashes."
        elif entry.id.casefold() in seen:
            yield entry.line, f"{entry.id} is a duplicate: an earlier task has that id. Give one of them another."
        elif not entry.title.strip():
            yield entry.line, f"{entry.id} has no title. Say what is to be done."
        seen.add(entry.id.casefold())
        for needed in () if entry.done or entry.set_aside else entry.depends:
            if needed not in names:
                yield entry.line, f"{entry.id} depends on {needed!r}, but no task has that id. Correct it or remove it."


def _left_out(entries: Sequence[Entry]) -> dict[str, str]:
    """The tasks that are set aside and those that wait for them, each with the reason."""
    reasons = {entry.id: entry.set_aside for entry in entries if entry.set_aside}
    waiting = defaultdict(list)
    for entry in entries:
        for needed in () if entry.done else entry.depends:
            waiting[needed].append(entry.id)
    pending = list(reasons)
    while pending:
        for name in waiting[needed := pending.pop()]:
            if name not in reasons:
                reasons[name] = f"waits for {needed}"
                pending.append(name)
    return reasons
