"""The spend explained: by kind of token, then each sprint's tasks against their caps."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from rich.text import Text

from devspace.supervisor.api.basics import plural
from devspace.supervisor.api.config import sprint_cap, task_cap
from devspace.supervisor.api.spend import (
    API_EQUIVALENT,
    ASSUMED_RATE,
    Explanation,
    count,
    dollars,
    on_all_machines,
    spent_dollars,
)
from devspace.supervisor.api.tasks import Task
from devspace.tui.screen.sources.board import Board
from devspace.tui.screen.views.panels import round_dollars
from devspace.tui.screen.views.text import LazyLines, cell, clip, heading, line, meter, prose

_COLUMNS = {"turns": 8, "context": 8, "output": 7, "cost": 9, "cap": 7}


def spend_lines(overall: Explanation, board: Board, width: int) -> LazyLines:
    totals = overall.totals
    lines: list[Text | Callable[[], Text]] = [*prose(overall.driver, width)]
    if totals.tokens:
        rate = f"{plural(totals.turns, 'turn')}, {dollars(overall.usd_per_hour)} an hour now"
        lines += [line(), heading(f"{spent_dollars(totals)} in all", width, (rate, "faint"))]
        for share in overall.shares:
            part = share.tokens / totals.tokens if not totals.usd else (share.usd or 0) / totals.usd
            figures = f"{share.kind:<12}{count(share.tokens):>7}{dollars(share.usd):>10}{part:>6.0%}  "
            lines.append(line(figures, meter(part, min(max(width - len(figures), 0), 40), "accent")))
    if overall.unpriced_models:
        estimate = f"~ marks an estimate at {ASSUMED_RATE}. It counts toward the caps."
        unpriced = f"! Unpriced: {', '.join(overall.unpriced_models)}. {estimate} Add them to [prices]."
        lines += prose(unpriced, width, "warn")
    spenders = defaultdict(list)
    for task in board.overview.tasks:
        if task.serial in board.overview.spend:
            spenders[task.group].append(task)
    for name, spend in board.spend.items():
        if tasks := spenders[name]:
            sprint = board.overview.sprints[tasks[0].sprint]
            spent = spent_dollars(on_all_machines(spend.explanation.totals, sprint))
            cap = "" if sprint.is_spawned else f" of {round_dollars(sprint_cap(sprint, board.config))}"
            lines += [line(), heading(clip(name, width // 2), width, spent + cap)]
            lines.append(line((_row("task", list(_COLUMNS), width), "faint")))
            tasks.sort(key=lambda task: -board.overview.spend[task.serial].counted_usd)
            lines += [partial(_task_line, task, board, width) for task in tasks]
    return LazyLines([*lines, line(), *prose(API_EQUIVALENT, width, "faint")])


def _task_line(task: Task, board: Board, width: int) -> Text:
    totals, cap = board.overview.spend[task.serial], task_cap(task, board.config)
    tokens = [count(totals.context_per_turn), count(totals.output)]
    figures = [f"{totals.turns}/{cap.turns}", *tokens, spent_dollars(totals), round_dollars(cap.usd)]
    return line(_row(f"{task.id} {task.spec.title}", figures, width))


def _row(name: str, figures: list[str], width: int) -> str:
    right = "".join(f" {figure:>{room}}" for figure, room in zip(figures, _COLUMNS.values(), strict=True))
    return cell(name, width - len(right)) + right
