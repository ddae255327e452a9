"""Dollars and turns per task, and dollars per sprint: when they are near, when they are reached, and raising them."""

import math
import sqlite3
from enum import Enum, auto

from msgspec import Struct

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import AD_HOC, Sprint, Task
from devspace.supervisor.core.worker import Worker
from devspace.supervisor.spend.explain import dollars, spent_dollars
from devspace.supervisor.spend.meter import Payer, Usage, bring_up_to_date, record
from devspace.supervisor.spend.totals import (
    Totals,
    job_totals,
    on_all_machines,
    sprint_totals,
    task_totals,
    watched_today,
)
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import plural

WARN_AT = 0.8


class Cap(Struct, frozen=True):
    usd: float
    turns: int


class Limit(Enum):
    DOLLARS = auto()
    TURNS = auto()
    SPRINT = auto()
    DAY = auto()


class Allowance(Struct, frozen=True):
    """What a worker, a job or a planner may spend, and what it has."""

    db: sqlite3.Connection
    payer: Payer
    config: Config
    cap: Cap
    sprint: Sprint | None

    def spend(self, *usages: Usage) -> None:
        record(self.db, self.payer, usages, self.config.prices)

    def spent(self) -> Totals:
        serial = self.payer.serial
        return task_totals(self.db, serial) if serial else job_totals(self.db, self.payer.task)

    def reached(self) -> Limit | None:
        bring_up_to_date(self.db, self.config.prices)
        spent = self.spent()
        if spent.counted_usd >= self.cap.usd:
            return Limit.DOLLARS
        if spent.turns >= self.cap.turns:
            return Limit.TURNS
        if self.sprint and _over_own_cap(self.db, self.sprint, self.config):
            return Limit.SPRINT
        return Limit.DAY if self.sprint and _over_daily_cap(self.db, self.sprint, self.config) else None

    def why_not(self) -> str:
        """Why no further request may be made. Empty if one may."""
        match self.reached():
            case Limit.DOLLARS:
                return _reached(self.cap.usd, self.spent())
            case Limit.TURNS:
                return f"reached its cap of {plural(self.cap.turns, 'turn')}"
            case Limit.SPRINT | Limit.DAY if self.sprint:
                return sprint_over_cap(self.db, self.sprint, self.config)
        return ""


def task_cap(task: Task, config: Config) -> Cap:
    return Cap(_dollar_cap(_budget(task, config), task.extra_usd), config.budget.task_turns + task.extra_turns)


def sprint_cap(sprint: Sprint, config: Config) -> float:
    return _dollar_cap(config.budget.sprint_usd, sprint.extra_usd)


def task_allowance(store: Store, task: Task, config: Config) -> Allowance:
    worker, sprint = task.worker or Worker("", ""), store.sprints[task.sprint]
    payer = Payer(task.group, task.id, task.serial, "worker", worker.conversation.agent, worker.run.attempt)
    return Allowance(store.db, payer, config, task_cap(task, config), sprint)


def over_cap(store: Store, task: Task, config: Config) -> str:
    return task_allowance(store, task, config).why_not()


def sprint_over_cap(db: sqlite3.Connection, sprint: Sprint, config: Config) -> str:
    bring_up_to_date(db, config.prices)
    return _over_own_cap(db, sprint, config) or _over_daily_cap(db, sprint, config)


def _over_own_cap(db: sqlite3.Connection, sprint: Sprint, config: Config) -> str:
    spent, cap = _sprint_spend(db, sprint), sprint_cap(sprint, config)
    return f"the sprint {_reached(cap, spent)}" if spent.counted_usd >= cap else ""


def _over_daily_cap(db: sqlite3.Connection, sprint: Sprint, config: Config) -> str:
    if not (sprint.issue and sprint.issue.under_daily_cap):
        return ""
    spent, cap = watched_today(db), config.github.daily_usd
    return f"`watch` {_reached(cap, spent)} for 24 hours (github.daily_usd)" if spent.counted_usd >= cap else ""


def warn(store: Store, task: Task, config: Config) -> None:
    """Alert once as the task or its sprint passes 80% of a cap. A raised cap warns again."""
    spent, cap = task_totals(store.db, task.serial), task_cap(task, config)
    near = ""
    if spent.counted_usd >= WARN_AT * cap.usd:
        near = f"has spent {spent_dollars(spent)} of its {dollars(cap.usd)} cap"
    elif spent.turns >= WARN_AT * cap.turns:
        near = f"has used {spent.turns} turns of its cap of {cap.turns}"
    if task.warned != bool(near):
        task.warned = bool(near)
        with store.transaction():
            store.save(task)
            if near:
                store.log("budget", f"past 80%: {near}", task, alert=True)

    sprint = store.sprints[task.sprint]
    total, limit = _sprint_spend(store.db, sprint), sprint_cap(sprint, config)
    if sprint.warned != (total.counted_usd >= WARN_AT * limit):
        sprint.warned = not sprint.warned
        with store.transaction():
            store.save_sprint(sprint)
            if sprint.warned:
                text = f"past 80%: the sprint has spent {spent_dollars(total)} of its {dollars(limit)} cap"
                store.log("budget", text, sprint=sprint.name, alert=True)


def grant(store: Store, task: Task, config: Config, usd: float | None = None, turns: int | None = None) -> str:
    """Raise the caps that are reached, and any that is named. Says by how much; empty if nothing was raised.

    The default is one more task's allowance. It counts from what has been spent, so an overshoot does not use it up.
    """
    if any(amount is not None and not (math.isfinite(amount) and amount > 0) for amount in (usd, turns)):
        raise DevspaceError("Only an amount above zero can be granted.", "For example: --usd 5, or --turns 100")
    sprint = store.sprints[task.sprint]
    spent, cap = task_totals(store.db, task.serial), task_cap(task, config)
    sprint_excess = _sprint_spend(store.db, sprint).counted_usd - sprint_cap(sprint, config)
    granted = []
    if spent.counted_usd >= cap.usd or (usd and sprint_excess < 0):
        more = usd or _budget(task, config)
        task.extra_usd += more + max(0, spent.counted_usd - cap.usd)
        granted.append(f"{dollars(more)} more (cap {dollars(task_cap(task, config).usd)})")
    if spent.turns >= cap.turns or turns:
        more_turns = turns or config.budget.task_turns
        task.extra_turns += more_turns + max(0, spent.turns - cap.turns)
        granted.append(f"{plural(more_turns, 'more turn')} (cap {task_cap(task, config).turns})")
    if sprint_excess >= 0:
        more = usd or min(_budget(task, config), config.budget.sprint_usd)
        sprint.extra_usd += more + sprint_excess
        granted.append(f"{dollars(more)} more for the sprint (cap {dollars(sprint_cap(sprint, config))})")
    if sprint.issue and _over_daily_cap(store.db, sprint, config):
        sprint.issue.under_daily_cap = False
        granted.append("an exemption from the daily cap (its own cap still applies)")
    if not granted:
        return ""
    text = f"Granted {' and '.join(granted)}."
    with store.transaction():
        store.save(task)
        store.save_sprint(sprint)
        store.log("budget", text, task)
    return text


def _budget(task: Task, config: Config) -> float:
    return config.budget.task_usd if task.spec.budget is None else task.spec.budget


def _dollar_cap(allowance: float, extra: float) -> float:
    # Spend is exact to nine places. Without this, 0.1 + 0.2 would be a cap that $0.30 has not reached.
    return round(allowance + extra, 9)


def _sprint_spend(db: sqlite3.Connection, sprint: Sprint) -> Totals:
    """What counts toward its cap. Nothing does for all spawned tasks together, as that would only ever grow."""
    return Totals() if sprint.name == AD_HOC else on_all_machines(sprint_totals(db, sprint.name), sprint)


def _reached(cap: float, spent: Totals) -> str:
    caveat = ", at a high estimate for a model with no price; see `devspace spend`" if spent.is_estimate else ""
    return f"reached its cap of {dollars(cap)} ({spent_dollars(spent)} spent{caveat})"
