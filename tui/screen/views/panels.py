"""The four panels that are always on screen. Each returns its heading and as many lines as fit."""

from typing import TYPE_CHECKING

from rich.text import Text

from devspace.supervisor.api.basics import duration, plural
from devspace.supervisor.api.config import WARN_AT, sprint_cap, task_cap
from devspace.supervisor.api.spend import Share, count, dollars, on_all_machines, shares, spent_dollars
from devspace.supervisor.api.tasks import Sprint, Task
from devspace.tui.screen.sources.board import OVER, Board, Item
from devspace.tui.screen.sources.pollers import Locks
from devspace.tui.screen.views.rows import cost
from devspace.tui.screen.views.text import (
    at_most,
    cell,
    clip,
    fit,
    heading,
    joined,
    line,
    meter,
    prose,
    sparkline,
    spread,
)

if TYPE_CHECKING:
    from devspace.supervisor.api.queue import Entry

ROOMY = 6
"""A panel with more lines than this says things at greater length."""
SPACIOUS = 13
"""With this many, the spend is explained in full."""


def lock_turns(locks: Locks) -> dict[str, str]:
    """By worker folder, what those in a queue are doing. Their agents know only that a command has not returned."""
    turns: dict[str, str] = {}
    for queue in locks.queues:
        turns |= {entry.worker: f"{queue.name}: {entry.command}" for entry in queue.holders}
        turns |= {entry.worker: f"number {at} in the {queue.name} queue" for at, entry in enumerate(queue.waiting, 1)}
    return turns


def e2e_queue(locks: Locks, width: int, height: int, now: float) -> list[Text]:
    lines = []
    for queue in sorted(locks.queues, key=lambda queue: queue.name != "e2e"):
        for place, entry in enumerate(queue.waiting, 1):
            what = (clip(_what(entry, queue.name), width), "faint")
            left = line((f"{place} ", "accent"), _who(entry, width), " ", what)
            lines.append(spread(left, line(duration(now - entry.since)), width))
    note = (f"{len(lines)} waiting", "warn") if lines else ""
    empty = prose(locks.trouble, width, "bad") if locks.trouble else [line(("nobody is waiting", "faint"))]
    return [heading("e2e queue", width, note), *(at_most(lines, height - 1) or empty)]


def lock_holder(locks: Locks, width: int, height: int, now: float) -> list[Text]:
    held = [(entry, queue.name, False) for queue in locks.queues for entry in queue.holders]
    outside = {entry.pid: entry for entry in (*locks.outside, *(e for queue in locks.queues for e in queue.outside))}
    held += [(entry, "e2e", True) for entry in outside.values()]
    held.sort(key=lambda one: one[1] != "e2e")
    lines = []
    spacious = 2 * len(held) < height
    for entry, name, is_outside in held:
        who = line(("! not queued", "urgent")) if is_outside else line(("● ", "accent"), _who(entry, width))
        what = f"pid {entry.pid} {entry.command}" if is_outside else _what(entry, name)
        since = line(duration(now - entry.since))
        if spacious:
            lines += [spread(who, since, width), line("  ", (clip(what, width - 2), "faint"))]
        else:
            lines.append(spread(line(who, " ", (clip(what, width), "faint")), since, width))
    return [heading("lock holder", width), *(at_most(lines, height - 1) or [line(("free", "faint"))])]


def git_gate(board: Board, width: int, height: int, now: float) -> list[Text]:
    gate = board.overview.gate
    roomy = height > ROOMY

    def field(label: str, value: str, role: str = "") -> Text:
        return line((f"{label:<7}", "faint"), (clip(value, width - 7), role))

    def tasks(keys: list[str]) -> str:
        return " ".join(keys if len(board.states) > 1 else (key.partition("/")[2] or key for key in keys))

    if gate.step == "idle":
        lines = [line(("idle", "faint"))]
    else:
        since = line(duration(now - gate.step_since) if gate.step_since else "")
        lines = [spread(line(("» ", "gate"), clip(gate.step, width)), since, width)]
    if gate.batch or roomy:
        lines.append(field("batch", tasks(gate.batch) or "none", "" if gate.batch else "faint"))
    if gate.line or roomy:
        lines.append(field("next", tasks(gate.line) or "none", "" if gate.line else "faint"))
    check = board.check(next((one for one in board.overview.sprints.values() if one.target == gate.target), None))
    footing = [field("check", check or "unchecked", "" if check else "warn")]
    if gate.target:
        distance = f"{gate.ahead} ahead, {gate.behind} behind" if width >= 44 else f"↑{gate.ahead} ↓{gate.behind}"
        target = field("target", gate.target) if roomy else line((clip(gate.target, width), "faint"))
        footing.insert(0, spread(target, line((distance, "warn" if gate.behind else "")), width))
    if gate.last:
        sign, role = {True: ("✓", "good"), False: ("✗", "bad"), None: ("·", "faint")}[gate.last_ok]
        room = max(1, height - 1 - len(lines) - (len(footing) if roomy or not check else 1))
        last = prose(clip(gate.last, 1000), width - 2)
        if len(last) > room:
            last[room - 1 :] = [fit(joined(last[room - 1 : room + 1], " "), width - 2)]
        lines += [line("  " if number else (f"{sign} ", role), part) for number, part in enumerate(last)]
    return [heading("git gate", width), *lines, *footing]


def token_spend(board: Board, selected: Item | None, width: int, height: int) -> list[Text]:
    sprint = board.sprint_of(selected) or next(iter(board.overview.sprints.values()), None)
    spend = board.spend.get(sprint.group) if sprint else None
    if not sprint or not spend or not (spend.explanation.totals.tokens or spend.explanation.totals.priced_usd):
        budget = board.config.budget
        words = (
            f"nothing yet\ntask cap    {round_dollars(budget.task_usd)}\nsprint cap  {round_dollars(budget.sprint_usd)}"
        )
        return [heading("token spend", width), *prose(words, width, "faint")]
    explanation, totals = spend.explanation, spend.explanation.totals
    overall = on_all_machines(totals, sprint)
    spent, cap = overall.counted_usd, sprint_cap(sprint, board.config)
    unpriced = totals.is_estimate
    note = line(
        (dollars(spent, overall.is_estimate), _urgency(spent / cap if cap else 1, "bold")),
        (f" of {round_dollars(cap)}", "faint"),
    )
    if sprint.is_spawned:
        # Each has its own cap, which is in its row.
        note = line((dollars(spent, overall.is_estimate), "bold"))
    rate = f"{dollars(explanation.usd_per_hour)}/h"
    if unpriced:
        rate = f"{rate} + unpriced" if totals.priced_usd else "unpriced model"
    spark = sparkline(spend.series, width - len(rate) - 2)
    lines = [spread(line((spark, "accent")), line((rate, "warn" if unpriced else "faint")), width)]
    if height > ROOMY and width >= 31:
        priced = not unpriced or bool(totals.priced_usd)
        kinds = [_kind(share, priced) for share in shares(totals, priced_part=True)]
        if width < 47 and height < SPACIOUS:
            kinds = [_kind(share, priced=False) for share in explanation.shares]
        if all(left.cell_len + right.cell_len < width for left, right in zip(kinds[:2], kinds[2:], strict=True)):
            lines += [spread(kinds[0], kinds[2], width), spread(kinds[1], kinds[3], width)]
        else:
            lines += kinds
        turns = f"{plural(totals.turns, 'turn')}, {count(totals.context_per_turn)} context each"
        rework = f"hand-backs {spent_dollars(explanation.hand_backs)}"
        lines += prose((", " if len(turns + rework) + 2 <= width else "\n").join([turns, rework]), width, "faint")
        if height >= SPACIOUS:
            lines += prose(explanation.driver, width)
    else:
        amounts = {"in": totals.input, "out": totals.output, "cache": totals.cache_read + totals.cache_write}
        lines.append(fit(joined((line((f"{kind} ", "faint"), count(n)) for kind, n in amounts.items()), " "), width))
    workers = _spenders(board, sprint, selected)[: max(height - 1 - len(lines), 0)]
    name_width = min(max((len(task.id) for task in workers), default=0), width // 3)
    lines += [_against_cap(board, task, name_width, width, task is selected) for task in workers]
    return [heading("token spend", width, note), *lines]


def _kind(share: Share, priced: bool) -> Text:
    label = share.kind.ljust(11 if "cache" in share.kind else 6)
    return line((label, "faint"), f"{count(share.tokens):>6}", f" {dollars(share.usd):>6}" * priced)


def _spenders(board: Board, sprint: Sprint, selected: Item | None) -> list[Task]:
    """The selected worker, then those still at work, the dearest first."""
    spend = board.overview.spend
    tasks = [task for task in board.overview.tasks if task.serial in spend and task.group == sprint.group]
    return sorted(tasks, key=lambda task: (task is not selected, task.state in OVER, -spend[task.serial].counted_usd))


def _against_cap(board: Board, task: Task, name_width: int, width: int, chosen: bool) -> Text:
    totals, cap = board.overview.spend[task.serial], task_cap(task, board.config)
    by_dollars, by_turns = totals.counted_usd / cap.usd if cap.usd else 1, totals.turns / max(cap.turns, 1)
    share = max(by_dollars, by_turns)
    near_turns = by_turns >= WARN_AT > by_dollars
    limit = f"{totals.turns}/{plural(cap.turns, 'turn')}" if near_turns else f"of {round_dollars(cap.usd)}"
    tokens = f" {count(totals.tokens):>4}" if width >= 40 else ""
    figures = line((tokens, "faint"), (f" {cost(totals):>6}", _urgency(share, "")), (f" {limit}", "faint"))
    bar = meter(share, max(width - name_width - 1 - figures.cell_len, 0), _urgency(share, "accent"))
    return fit(line((cell(task.id, name_width), "bold" if chosen else ""), " ", bar, figures), width)


def _urgency(share: float, calm: str) -> str:
    if share >= 1:
        return "bad"
    return "warn" if share >= WARN_AT else calm


def round_dollars(usd: float) -> str:
    return dollars(usd).removesuffix(".00")


def _who(entry: "Entry", width: int) -> str:
    return clip(entry.task or f"pid {entry.pid}", width // 2)


def _what(entry: "Entry", queue: str) -> str:
    return entry.command if queue == "e2e" else f"({queue}) {entry.command}"
