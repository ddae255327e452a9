"""What the tabs say in words: a task's facts and next step, events, a ledger and the help."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest

from rich.text import Text
from textual.binding import Binding

from devspace.supervisor.api.basics import plural
from devspace.supervisor.api.spend import API_EQUIVALENT, Totals, count, spent_dollars
from devspace.supervisor.api.tasks import LogEntry, RunningJob, Spec, State, Task, findings
from devspace.tui.screen.actions.rules import next_steps
from devspace.tui.screen.keys import GROUPS, UNBOUND, Keymap, key_label
from devspace.tui.screen.sources.board import needs_person
from devspace.tui.screen.views.rows import STATES, mark, reason
from devspace.tui.screen.views.text import (
    cell,
    clip,
    clock,
    fit,
    flow,
    fold,
    heading,
    joined,
    line,
    prose,
    revealed,
    spread,
    wrap,
)
from devspace.tui.wording import after_state, short_commits, spec_fields

_MOST_USED = "spawn attach message diff approve resume kill plan start filter palette quit"
_PLANNED = ("files", "touches", "verify", "flags")
_KIND_ROLES = {str(state): role for state, (_, role) in STATES.items()} | {"hand-back": "warn", "gate": "gate"}


def key_hints(labels: Mapping[str, str], keymap: Keymap) -> Text:
    return joined((line((keymap.label(name), "key"), f" {words}") for name, words in labels.items()), "  ")


def status_lines(task: Task, totals: Totals | None, keymap: Keymap, width: int, roomy: bool) -> list[Text]:
    """Above every tab: the reason in full and the next step. Given room, also what the task is and has cost."""
    lines = []
    if roomy:
        lines.append(line((clip(task.id, 24), "faint"), " ", (clip(task.spec.title, width - len(task.id) - 1), "bold")))
        facts = [task.worker.conversation.agent, task.model or "", task.worker.branch] if task.worker else []
        facts[1:1] = ["confined"] * task.confined
        facts += [f"handed back {plural(task.attempts, 'time')}"] * bool(task.attempts)
        if totals:
            context = f"{count(totals.context_per_turn)} context a turn"
            facts += [spent_dollars(totals), plural(totals.turns, "turn"), context]
        lines += [fit(joined((clip(fact, width), "faint") for fact in facts), width)] * bool(facts)
    sign, role = mark(task)
    step = key_hints(next_steps(task), keymap)
    if step or (task.reason and task.state not in (State.RUNNING, State.LANDED)):
        words = clip(reason(task) or task.state, (5 if roomy else 2) * (width - 10) - step.cell_len)
        *first, last = wrap(line((f"{sign} ", role), (words, role if needs_person(task) else "")), width, indent=2)
        fits = last.cell_len + 2 + step.cell_len <= width
        lines += [*first, line(last, "  ", step)] if fits else [*first, last, line("  ", step)]
    if "allow" in next_steps(task):
        refused = f"! {plural(len(task.outside_scope), 'file')} outside its scope: {', '.join(task.outside_scope)}"
        lines += prose(clip(refused, (4 if roomy else 2) * (width - 10)), width, "warn")
    for other, files in list(task.conflicts.items())[:2]:
        lines.append(line((clip(f"! Would conflict with {other} in {', '.join(files)}", width), "warn")))
    return [*lines, line()] if roomy else lines


def spec_lines(spec: Spec, width: int, context: str = "") -> list[Text]:
    """All that the ledger says of a task."""
    lines = prose(spec.title, width, "bold") + (prose(spec.details, width) if spec.details else [])
    lines += _fields(spec_fields(spec), width)
    return [*lines, line(), heading("the sprint's text", width), *prose(context, width)] if context else lines


def job_lines(job: RunningJob, totals: Totals | None, width: int) -> list[Text]:
    spent = totals and f"{spent_dollars(totals)} in {plural(totals.turns, 'turn')}"
    fields = {"agent": job.agent, "sprint": job.sprint, "started": clock(job.started_at), "spend": spent}
    fields["sandbox"] = "confined" * job.confined
    return prose(job.title, width, "bold") + _fields(fields, width)


def outcome_lines(task: Task, width: int) -> list[Text]:
    fields = {"summary": task.summary, "left open": "; ".join(task.open_points), "commit": task.landed_as[:12]}
    return _fields(fields | {"saved as": task.saved_ref, "machine": task.machine}, width)


def evidence_lines(task: Task, width: int) -> list[Text]:
    """Every finding, the flagged ones first. Their details are shown to the letter, as a decision may rest on them."""
    lines = []
    for found in findings(task):
        label = (f"! {found.flag} ", "warn") if found.flag else (f"· {clip(found.stage, 20)} ", "faint")
        lines += wrap(line(label, clip(found.text, 2000)), width, indent=2)
        for row in found.details.rstrip("\n").split("\n") if found.details else ():
            text = line((revealed(row).expandtabs(4), {"+": "good", "-": "bad"}.get(row[:1], "")))
            lines += [line(("  │ ", "rule"), part) for part in fold(text, width - 4)]
    return [*lines, line()] if lines else []


def _fields(fields: Mapping[str, object], width: int) -> list[Text]:
    shown = (line((f"{name:<10}", "faint"), clip(str(value), 20_000)) for name, value in fields.items() if value)
    return [part for text in shown for part in wrap(text, width, indent=10)]


def ledger_lines(title: str, specs: Iterable[Spec], width: int, in_full: bool = False) -> list[Text]:
    lines = prose(title, width, "bold") if title else []
    for spec in specs:
        after = (f"  after {' '.join(spec.depends)}" if spec.depends else "", "faint")
        sign = ("✓ ", "good") if spec.done else "○ "
        flag = ("  external" if spec.external else "", "warn")
        lines += wrap(line(sign, (f"{spec.id} ", "faint"), clip(spec.title, 500), after, flag), width, indent=2)
        if in_full:
            fields = (f"{name}: {value}" for name, value in spec_fields(spec).items() if name in _PLANNED)
            more = "\n".join(filter(None, [spec.details, *fields]))
            lines += [line("  ", part) for part in prose(more, width - 2, "faint") if more]
    return lines


def event_lines(entries: list[LogEntry], width: int, named: bool, wrapped: bool = True) -> list[Text]:
    """`named` adds a column for the task."""
    name_width = min(max((len(entry.task or entry.sprint) for entry in entries), default=0), 12) if named else 0
    lines = []
    for entry in entries:
        words = after_state(entry.kind, entry.text)
        text = line(
            (f"{clock(entry.time)} ", "faint"),
            (f"{cell(entry.task or entry.sprint, name_width)} " * named, "faint"),
            (cell(entry.kind, 10), _KIND_ROLES.get(entry.kind, "")),
            clip(words if wrapped else short_commits(words), 1000),
        )
        lines += wrap(text, width, indent=min(19 + name_width + named, width // 2)) if wrapped else [fit(text, width)]
    return lines


def welcome_lines(keymap: Keymap, checked: bool, width: int) -> list[Text]:
    steps = {
        "spawn": "Spawn a worker: type a task and press Enter.",
        "plan": "Plan a sprint: describe a goal, and it is split into tasks.",
        "help": "See every key.",
    }
    lines = [line(" Nothing is running yet."), line()]
    for name, words in steps.items():
        lines += wrap(line((f"{keymap.label(name):>3}  ", "key"), words), width, indent=5)
    advice = "Each worker has its own branch and worktree, so your checkout stays as it is."
    if not checked:
        advice += " No check is set, so work lands untested: set `check` under [gate] in devspace.toml."
        advice += f" Init, in the palette ({keymap.label('palette')}), proposes one."
    return [*lines, line(), *(line(" ", part) for part in prose(advice, width - 1, "faint"))]


def help_lines(bindings: list[Binding], keymap: Keymap, width: int) -> list[Text]:
    def groups(titles: list[str], width: int) -> list[Text]:
        lines = []
        for title in titles:
            lines.append(heading(title, width))
            for command in GROUPS[title]:
                bound = (one.key for one in bindings if one.id == command.id and not one.key.startswith(UNBOUND))
                if keys := " ".join(map(key_label, bound)):
                    lines += wrap(line((f"{keys:<13}", "key"), " ", command.tooltip), width, indent=14)
            lines.append(line())
        return lines

    titles, half = list(GROUPS), width // 2 - 2
    if width < 128:
        # The whole list takes several pages here, so the first begins with what is used most.
        hints = [line((keymap.label(name), "key"), f" {name}") for name in _MOST_USED.split()]
        lines = [*flow(hints, width), line(), *groups(titles, width)]
    else:
        columns = zip_longest(groups(titles[:2], half), groups(titles[2:], half), fillvalue=line())
        lines = [line(spread(left, line(), half + 4), right) for left, right in columns]
    states = [line((f"{sign} {state}", role)) for state, (sign, role) in STATES.items()]
    notes = f"{keymap.label('palette')} lists every command, also those that have no key. {API_EQUIVALENT}"
    return [*lines, *flow(states, width), line(), *prose(notes, width, "faint")]
