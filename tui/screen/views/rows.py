"""The list of tasks: one line each, in columns that give way as the terminal narrows."""

from pathlib import Path

from msgspec import Struct
from rich.cells import cell_len
from rich.text import Text

from devspace.supervisor.api.spend import Totals, dollars
from devspace.supervisor.api.tasks import Cause, RunningJob, State, Task
from devspace.tui.screen.sources.board import OVER, Board, DiffSize, Item, is_flagged, needs_person
from devspace.tui.screen.views.pull_requests import standing_of
from devspace.tui.screen.views.text import age, cell, clip, fit, line
from devspace.tui.wording import after_state

STATES = {
    State.BLOCKED: ("·", "faint"),
    State.HELD: ("!", "urgent"),
    State.READY: ("○", ""),
    State.RUNNING: ("●", "accent"),
    State.WAITING: ("!", "urgent"),
    State.PAUSED: ("‖", "faint"),
    State.LANDING: ("»", "gate"),
    State.LANDED: ("✓", "good"),
    State.FAILED: ("✗", "bad"),
    State.KILLED: ("–", "faint"),
}
_NEEDS = {
    Cause.APPROVAL: "approval",
    Cause.PROMPT: "prompt",
    Cause.QUESTION: "question",
    Cause.REVIEW: "review",
    Cause.GATE: "gate",
    Cause.CAP: "cap",
    Cause.REVERTED: "reverted",
    Cause.STALL: "stalled",
}
_CONFINED = " (confined)"
_STATE, _DIFF, _AGE, _SPEND = 9, 9, 3, 6


def mark(task: Task) -> tuple[str, str]:
    """The state's sign and role."""
    return ("!", "urgent") if needs_person(task) and task.state != State.FAILED else STATES[task.state]


def reason(task: Task) -> str:
    """The stored reason for a review names commands, and here there are keys. Only a doubt is worth reading."""
    if task.doubt:
        return task.doubt
    if task.cause == Cause.REVIEW and is_flagged(task):
        return f"ready for review, flagged: {', '.join(task.flags)}"
    if task.cause == Cause.REVIEW:
        return f"ready for review: {task.summary}" if task.summary else "ready for review"
    return task.reason


def doing(task: Task) -> tuple[str, str]:
    """What the task is doing or waiting for, in plain words, and the role to show that in."""
    if task.state == State.FAILED:
        return task.reason, "bad"
    if task.needs_person:
        need = _NEEDS.get(task.cause, "")
        words = reason(task)
        return (words if need in words[:32].casefold() else f"{need}: {words}"), "warn"
    if task.state == State.RUNNING:
        words = task.activity or task.reason or "working"
        return (f"conflicts with {', '.join(task.conflicts)}; {words}", "warn") if task.conflicts else (words, "")
    if task.state == State.LANDING:
        return task.reason or "at the gate", "faint"
    if is_flagged(task):
        return f"flagged: {', '.join(task.flags)}", "warn"
    return (
        task.summary if task.state == State.LANDED and task.summary else after_state(task.state, task.reason)
    ), "faint"


def cost(totals: Totals | None) -> str:
    """For a narrow column. An estimate's mark takes the place of a digit."""
    if totals is None:
        return ""
    usd = totals.counted_usd
    if 0 < usd < 0.005 and not totals.is_estimate:
        return "<$0.01"
    text = dollars(round(usd, 2), totals.is_estimate)
    return text if len(text) <= _SPEND else dollars(round(usd), totals.is_estimate).removesuffix(".00").replace(",", "")


def name_of(item: Item, board: Board) -> str:
    if isinstance(item, Task):
        return item.key if len(board.states) > 1 else item.id
    return item.stem if isinstance(item, Path) else item.name.partition("#")[0]


def matches(item: Item, words: list[str]) -> bool:
    if isinstance(item, Path):
        text = f"ledger {item.name}"
    elif isinstance(item, RunningJob):
        text = f"running {item.role} {item.name} {item.title} {item.agent}"
    else:
        agent = item.worker.conversation.agent if item.worker else item.spec.agent or ""
        text = f"{item.key} {item.state} {item.spec.title} {doing(item)[0]} {agent} {item.spec.category or ''}"
    text = text.casefold() + " confined" * _runs_confined(item)
    return all(word in text for word in words)


class Columns(Struct, frozen=True):
    name: int
    title: int
    doing: int
    figures: bool
    """Whether there is room for the diff, the age and the spend."""

    @classmethod
    def fitting(cls, items: list[Item], board: Board, width: int) -> "Columns":
        names = (name_of(item, board) for item in items)
        name = min(max(map(cell_len, names), default=4), width // 5)
        figures = width >= 70
        room = max(width - _STATE - name - 5 - figures * (_DIFF + _AGE + _SPEND + 3), 2)
        longest = max((cell_len(item.spec.title[:80]) for item in items if isinstance(item, Task)), default=12)
        title = min(max(longest, 12), room * 9 // 20)
        return cls(name, title, room - title, figures)


def column_heading(columns: Columns, title: Text, width: int) -> Text:
    """The list's rule, with the columns' names set into it."""
    doing_at = _STATE + columns.name + columns.title + 5
    names = [(doing_at, "doing")]
    if columns.figures:
        names += [(width - _SPEND - _AGE - 6, "diff"), (width - _SPEND - _AGE - 1, "age"), (width - 5, "spend")]
    text = line(fit(title, width - 2))
    for at, name in names:
        gap = at - text.cell_len
        if gap >= 1:
            text.append(f" {'─' * (gap - 2)} " if gap > 2 else " " * gap, "rule")
            text.append(name, "faint")
    return line(text, (f" {'─' * (width - text.cell_len - 1)}", "rule")) if text.cell_len < width else text


def row(item: Item, board: Board, columns: Columns, size: DiffSize | None, chosen: bool, now: float) -> Text:
    pointer = ("▌", "accent") if chosen else " "
    if isinstance(item, Path):
        text = line(pointer, ("≡ ledger  ", "accent"), cell(item.stem, columns.name), " ")
        rest = columns.title + columns.doing + 2 + columns.figures * (_DIFF + _AGE + _SPEND + 3)
        text.append(cell(f"sprints/{item.name}, not started here", rest), "faint")
    elif isinstance(item, RunningJob):
        text = line(pointer, (cell(f"● {item.role}", _STATE), "cyan"), " ")
        text.append(cell(name_of(item, board), columns.name) + " ", "faint")
        text.append(_doing_cell(item, item.title, columns.title + columns.doing + 2 + columns.figures * (_DIFF + 1)))
        if columns.figures:
            text.append(_age_and_cost(age(now - item.started_at), board.overview.job_spend.get(item.name)))
    else:
        sign, role = mark(item)
        words, words_role = doing(item)
        # A ledger's pull request is in the header. A spawned task has one to itself.
        if item.state is State.LANDED and (own := board.sprint_of(item)) and own.is_spawned and own.pull_request:
            standing, role_of_pull = standing_of(own.pull_request)
            words, words_role = (f"{standing}; {words}", words_role) if is_flagged(item) else (standing, role_of_pull)
        elif item.landed_as and (sprint := board.overview.sprints[item.sprint]).is_history:
            words, words_role = f"shipped to {sprint.source}", "faint"
        changes = _diff(size) if columns.figures else line()
        text = line(
            pointer,
            (cell(f"{sign} {item.state}", _STATE), role),
            " ",
            (cell(name_of(item, board), columns.name), "faint"),
            " ",
            (cell(item.spec.title, columns.title), "faint" if item.state in OVER and not chosen else ""),
            "  ",
            # The words may use what the diff leaves of its column.
            (_doing_cell(item, words, columns.doing + columns.figures * (_DIFF + 1) - changes.cell_len), words_role),
            changes,
        )
        if columns.figures:
            begun = item.started_at or needs_person(item)
            waited = age(now - (item.started_at if item.state == State.RUNNING else item.since)) if begun else ""
            text.append(_age_and_cost(waited, board.overview.spend.get(item.serial)))
    if chosen:
        text.stylize_before("chosen")
    return text


def _runs_confined(item: Item) -> bool:
    return (
        not isinstance(item, Path) and (isinstance(item, RunningJob) or item.state == State.RUNNING) and item.confined
    )


def _doing_cell(item: Item, words: str, width: int) -> str:
    """The words give way to the note, which would otherwise be the first thing cut off."""
    return cell(f"{clip(words, width - len(_CONFINED))}{_CONFINED}".lstrip() if _runs_confined(item) else words, width)


def _age_and_cost(waited: str, totals: Totals | None) -> Text:
    return line(" ", (cell(waited, _AGE, right=True), "faint"), " ", cell(cost(totals), _SPEND, right=True))


def _diff(size: DiffSize | None) -> Text:
    return line(" ", (f"+{_short(size[0])}", "good"), " ", (f"-{_short(size[1])}", "bad")) if size else line()


def _short(lines: int) -> str:
    """At most three characters."""
    if lines < 1000:
        return str(lines)
    return f"{lines // 1000}k" if lines < 100_000 else "big"
