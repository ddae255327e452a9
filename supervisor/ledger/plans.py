"""Reads and ticks a plan in any format. docs/plans.md says how each is recognised."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger.editing import Edit, apply_edits
from devspace.supervisor.ledger.formats import (
    backlog,
    beads,
    kiro,
    openspec,
    plain_list,
    ralph,
    spec_kit,
    steps,
    task_master,
)
from devspace.supervisor.ledger.formats.entries import as_ledger
from devspace.supervisor.ledger.formats.source import Format, Source
from devspace.supervisor.ledger.line import format_task, is_in_our_syntax
from devspace.supervisor.ledger.location import directions, plan_files
from devspace.supervisor.ledger.markdown import from_scan, with_ticks_of
from devspace.supervisor.ledger.model import Ledger, LedgerError, require_few_enough
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.text import TextFile, read_text_file

OURS = "ledger"
FORMATS = {
    "spec-kit": spec_kit.FORMAT,
    "kiro": kiro.FORMAT,
    "openspec": openspec.FORMAT,
    "steps": steps.FORMAT,
    "ralph-prd": ralph.PRD,
    "ralph-fix-plan": ralph.FIX_PLAN,
    "task-master": task_master.FORMAT,
    "beads": beads.FORMAT,
    "backlog": backlog.FORMAT,
    "list": plain_list.FORMAT,
}
_EDIT_TRIES = 20
_MOST_REMEMBERED = 8
_Edits = Iterator[tuple[Path, Edit]]
_Texts = tuple[tuple[Path, str], ...]
_last_parsed: dict[Path, tuple[_Texts, str, Ledger]] = {}
"""Giving ids, loading and ticking each start from the same text."""


def read_ledger(path: Path, choice: str = "") -> Ledger:
    """Validates, and never writes. A task with no id has the one that `assign_ids` would give it.

    `choice` is the format that a person chose, as FORMAT or FORMAT:PART.
    """
    ledger = _read(path, _load(path), choice)
    return replace(ledger, context=f"{ledger.context}\n\n{directions(path)}".strip()) if ledger.format else ledger


def require_known_agents(path: Path, ledger: Ledger, agents: Collection[str]) -> None:
    faults = [
        (ledger.lines[task.id], f"there is no agent called {task.agent!r}. Use one of {', '.join(agents)}.")
        for task in ledger.tasks
        if task.agent and task.agent not in agents and not task.done
    ]
    if faults:
        raise LedgerError(path, faults)


def assign_ids(path: Path, choice: str = "") -> None:
    """Write an id into each task of our own format that has none. A ledger with faults is refused and left as it is."""
    _change(path, choice, lambda ledger: ((path, edit) for edit in _naming(ledger)))


def take_back_ids(path: Path, original: bytes, choice: str = "") -> None:
    """Make a ledger `original` again, if all that it has gained is what `assign_ids` gives it."""
    seen = read_text_file(path)
    with suppress(DevspaceError, UnicodeError):
        named = text = original.decode(seen.encoding).removeprefix("\ufeff")
        for edit in reversed(_naming(parse_plan(path, ((path, text),), choice))):
            named = named[: edit.start] + edit.text + named[edit.end :]
        if text != named == seen.text:
            apply_edits(path, seen, [Edit(0, len(named), text)])


def _naming(ledger: Ledger) -> list[Edit]:
    return [Edit(at, at, f"[{name}] ") for name, at in ledger.unnamed.items()]


def tick(path: Path, *specs: Spec, done: bool = True, choice: str = "") -> bool:
    """Tick, or untick, each task whose id still stands for that edition of it. True if the plan was changed."""
    ids, wanted = {spec.id for spec in specs}, {(spec.id, spec.edition) for spec in specs}

    def edits(ledger: Ledger) -> _Edits:
        named = (task for task in ledger.tasks if task.id in ids)
        due = {task.id for task in named if task.done != done and (task.id, task.edition) in wanted}
        still_open = {task.id for task in ledger.tasks if not task.done} - due
        marks = [mark for name in due for mark in ledger.marks[name]]
        marks += [
            mark
            for mark, members in ledger.groups
            if not due.isdisjoint(members) and (not done or still_open.isdisjoint(members))
        ]
        for mark in sorted(marks):
            if mark.done != done:
                yield mark.path, Edit(mark.start, mark.end, mark.when_done if done else mark.when_open)

    return _change(path, choice, edits)


def append(path: Path, spec: Spec, taken: Collection[str], choice: str = "") -> str:
    """Write a task at the end of a ledger, under an id that is not `taken`, and return that id.

    Returns "" and adds nothing if the plan is another tool's, or would not be read back as it was plus this task.
    """
    assign_ids(path, choice)
    for _ in range(_EDIT_TRIES):
        if (ledger := _read(path, files := _load(path), choice)).format:
            return ""
        numbers = (re.match(r"T-(\d+)", name) for name in (*taken, *ledger.lines))
        new = replace(spec, id=f"T-{1 + max((int(number[1]) for number in numbers if number), default=0)}")
        end = len(files[path].text)
        # In a quote, nothing is a task or a field.
        quoted = replace(new, details=textwrap.indent(new.details, "> "))
        entry = next(filter(None, (_entry_for(one, ledger, path, files[path], choice) for one in (new, quoted))), "")
        if not entry or apply_edits(path, files[path], [Edit(end, end, entry)]):
            return entry and new.id
    raise _keeps_changing(path)


def _entry_for(spec: Spec, ledger: Ledger, path: Path, seen: TextFile, choice: str) -> str:
    text = seen.text
    entry = ("\n" * (not text.endswith("\n")) + format_task(spec)).replace("\n", "\r\n" if "\r\n" in text else "\n")
    with suppress(DevspaceError, UnicodeError):
        entry.encode(seen.encoding)
        if parse_plan(path, ((path, text + entry),), choice).tasks == [*ledger.tasks, spec]:
            return entry
    return ""


def take_back_entry(path: Path, entry: str, ends_line: bool, choice: str = "") -> bool:
    """Undo `append`, unless the entry has been edited or the plan needs it. True if it was taken out.

    `ends_line` says whether the file is to end with a line end, should the entry be the last thing in it.
    """
    seen = read_text_file(path)
    entry = re.escape(entry).replace("\\\n", r"\r?\n")
    last = "" if ends_line else rf"\r?\n{entry}\Z|"
    if not (found := re.search(rf"(?m){last}^{entry}", seen.text)):
        return False
    with suppress(LedgerError):
        before = _read(path, {path: seen}, choice)
        after = parse_plan(path, ((path, seen.text[: found.start()] + seen.text[found.end() :]),), choice)
        # Lines that a person has added below it would be left to the task above.
        if set(after.tasks) < set(before.tasks) and after.context == before.context:
            return apply_edits(path, seen, [Edit(found.start(), found.end(), "")])
    return False


def is_export(path: Path) -> bool:
    """Whether it is only a copy of another tool's database, which devspace neither ticks nor commits."""
    return any(known.exported and path.suffix == known.suffix for known in FORMATS.values())


def without_marks(line: str) -> str:
    """The same whether the line says that something is done or not, in any format."""
    return re.sub("|".join(sorted({known.mark for known in FORMATS.values() if known.mark})), "", line)


def _load(path: Path) -> dict[Path, TextFile]:
    files = plan_files(path)
    require_few_enough(path, len(files))
    return {file: read_text_file(file) for file in files}


def _read(path: Path, files: Mapping[Path, TextFile], choice: str) -> Ledger:
    return parse_plan(path, tuple((file, seen.text) for file, seen in files.items()), choice)


def parse_plan(path: Path, texts: _Texts, choice: str) -> Ledger:
    """A ledger of our own format that has only gained or lost ticks since the last time is not parsed again."""
    ledger = None
    if (last := _last_parsed.get(path)) and last[1] == choice:
        old_texts, _, old = last
        if old_texts == texts:
            return old
        if not old.format and [file for file, _ in texts] == [path]:
            ledger = with_ticks_of(old, old_texts[0][1], texts[0][1])
    ledger = ledger or _parse(path, texts, choice)
    for known in [*_last_parsed][: 1 - _MOST_REMEMBERED]:
        forget_plan(known)
    _last_parsed[path] = (texts, choice, ledger)
    return ledger


def forget_plan(path: Path) -> None:
    """To free the memory."""
    _last_parsed.pop(path, None)


def _parse(path: Path, texts: _Texts, choice: str) -> Ledger:
    name, _, part = choice.partition(":")
    source = Source(path, dict(texts), part)
    if name and name not in (OURS, *FORMATS):
        raise DevspaceError(f"There is no format called {name!r}.", f"The formats are: {', '.join([OURS, *FORMATS])}")
    if (name := name or _recognise(source)) == OURS:
        return from_scan(source.scan, source.text, path)
    return as_ledger(FORMATS[name].read(source), path, FORMATS[name].label)


def _recognise(source: Source) -> str:
    path = source.path
    suffix = path.suffix.lower() if path.suffix.lower() in (".json", ".jsonl") else ".md"
    suffix = suffix if path in source.texts else "/"
    ours = [is_in_our_syntax(item.text) for item in source.scan.items] if suffix == ".md" else []
    if 2 * sum(ours) >= len(ours) > 0:
        return OURS
    fitting = {name: known for name, known in FORMATS.items() if known.suffix == suffix and known.fits(source)}
    at_home = [name for name, known in fitting.items() if _is_at_home(known, path)]
    names = at_home or [*fitting, *([OURS] if any(ours) else [])]
    if len(names) > 1:
        choices = " or ".join(f"--format {name}" for name in names)
        raise DevspaceError(f"{path} could be read as {' or as '.join(names)}.", f"Choose with {choices}")
    if names:
        return names[0]
    if suffix != ".md":
        kinds = " or ".join(known.label for known in FORMATS.values() if known.suffix == suffix)
        raise DevspaceError(f"{path} is not a plan of {kinds}.", "Give the path of the file that holds the tasks.")
    if sign := plain_list.sign_of_order(source):
        hint = f"Choose: --format list runs the tasks one by one, and --format {OURS} runs them side by side."
        raise LedgerError(path, [sign], hint)
    return OURS


def _is_at_home(known: Format, path: Path) -> bool:
    return bool(known.home and re.search(known.home, path.resolve().as_posix()))


def _change(path: Path, choice: str, edits_for: Callable[[Ledger], _Edits]) -> bool:
    for _ in range(_EDIT_TRIES):
        files = _load(path)
        edits = defaultdict(list)
        for file, edit in edits_for(_read(path, files, choice)):
            edits[file].append(edit)
        if all(apply_edits(file, files[file], edits[file]) for file in edits):
            return bool(edits)
    raise _keeps_changing(path)


def _keeps_changing(path: Path) -> DevspaceError:
    return DevspaceError(f"{path} keeps changing, so it was left as it is.", "Try again once it is saved.", Exit.FAILED)
