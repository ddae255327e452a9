"""Sums of usage. Each is cheap enough for every hook and every redraw, except the one by day."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from devspace.supervisor.core.issue import Taken
from devspace.supervisor.core.records import read_record
from devspace.supervisor.core.schema import AMOUNTS, KINDS, NANO, PAYER
from devspace.supervisor.core.task import AD_HOC, FOLLOW_UP, Sprint, listed_as

ASSUMED_RATES = dict(zip(KINDS, (15, 75, 1.5, 18.75, 30), strict=True))
"""Dollars per million tokens for a model that has no price: above those of the agent CLIs' own models."""
ASSUMED_TURN_USD = 0.25
"""For a turn of which no log tells the model or the tokens."""
UNKNOWN_MODEL = "unknown"
DAY = 24 * 3600

COST = " + ".join(name for name in AMOUNTS if name.endswith("_cost"))
_BY_TOKENS = " + ".join(f"{kind} * {round(rate * NANO / 1_000_000)}" for kind, rate in ASSUMED_RATES.items())
_ASSUMED = f"max({_BY_TOKENS}, (model = '{UNKNOWN_MODEL}') * turns * {round(ASSUMED_TURN_USD * NANO)})"
# Worked out on reading, so it needs no stored figure. Only a sum of priced and unpriced responses is taken apart.
_ESTIMATE = f"""CASE WHEN NOT unpriced THEN 0 WHEN {COST} = 0 THEN {_ASSUMED} ELSE (
    SELECT sum({_ASSUMED}) FROM usage WHERE unpriced AND {" AND ".join(f"{name} = spent.{name}" for name in PAYER)}
) END"""
_SUMS = ", ".join(f"coalesce(sum({name}), 0)" for name in (*AMOUNTS, _ESTIMATE))


class Totals(Struct, frozen=True):
    input: int = 0
    """Without cached tokens."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    turns: int = 0
    usd: float | None = 0.0
    """None if any of it is unpriced."""
    priced_usd: float = 0.0
    """The part that has a price."""
    cache_write_1h: int = 0
    """A part of `cache_write`."""
    input_usd: float = 0.0
    output_usd: float = 0.0
    cache_read_usd: float = 0.0
    cache_write_usd: float = 0.0
    reported_usd: float = 0.0
    """What the CLI reported without its tokens."""
    estimated_usd: float = 0.0
    """The part that has no price, at ASSUMED_RATES."""

    @property
    def counted_usd(self) -> float:
        """What dollar caps count."""
        return round(self.priced_usd + self.estimated_usd, 9)

    @property
    def has_any(self) -> bool:
        return bool(self.turns or self.tokens or self.priced_usd)

    @property
    def is_estimate(self) -> bool:
        return self.usd is None

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    @property
    def context_per_turn(self) -> int:
        """The average number of tokens that a request carried."""
        return round((self.tokens - self.output) / self.turns) if self.turns else 0


def totals_by_task(db: sqlite3.Connection) -> dict[int, Totals]:
    """By serial. A task with no usage is absent."""
    return {serial: totals for (serial,), totals in grouped(db, ["serial"], "serial > 0").items()}


def task_totals(db: sqlite3.Connection, serial: int) -> Totals:
    return summed(db, "serial = ?", [serial])


def sprint_totals(db: sqlite3.Connection, sprint: str) -> Totals:
    """With its planner runs, and the tasks that have left its ledger."""
    return summed(db, *of_sprint(sprint))


def of_sprint(name: str) -> tuple[str, list[object]]:
    """The condition for its usage. That of a spawned task includes its follow-ups', and adhoc has that of all."""
    group, task = listed_as(name)
    if not task:
        return "sprint = ?", [group]
    return "sprint = ? AND (task = ? OR task GLOB ?)", [group, task, f"{task}{FOLLOW_UP}*"]


def watched_today(db: sqlite3.Connection) -> Totals:
    """By the tasks that `watch` took and their follow-ups, in the last 24 hours: midnight must not double a cap."""
    watched = json.dumps((read_record(db, Taken) or Taken()).watched)
    first = f"substr(task, 1, instr(task || '{FOLLOW_UP}', '{FOLLOW_UP}') - 1)"
    where = f"time > ? AND sprint = ? AND {first} IN (SELECT value FROM json_each(?))"
    return grouped(db, ["sprint"], where, [time.time() - DAY, AD_HOC, watched], "usage").get((AD_HOC,), Totals())


def on_all_machines(here: Totals, sprint: Sprint) -> Totals:
    """With the dollars of other machines, as the sprint's cap counts them."""
    if sprint.remote_is_estimate:
        return replace(here, usd=None, estimated_usd=here.estimated_usd + sprint.remote_usd)
    return replace(here, priced_usd=here.priced_usd + sprint.remote_usd)


def job_totals(db: sqlite3.Connection, task: str) -> Totals:
    return summed(db, "serial = 0 AND task = ?", [task])


def summed(db: sqlite3.Connection, where: str = "1", values: Sequence[object] = ()) -> Totals:
    return _totals(db.execute(f"SELECT {_SUMS} FROM usage_sums AS spent WHERE {where}", values).fetchone())


def grouped(
    db: sqlite3.Connection,
    columns: Sequence[str],
    where: str = "1",
    values: Sequence[object] = (),
    table: str = "usage_sums",
) -> dict[tuple[Any, ...], Totals]:
    """`columns` and `where` are SQL, and so are never a person's text."""
    keys, count = ", ".join(columns), len(columns)
    query = f"SELECT {keys}, {_SUMS} FROM {table} AS spent WHERE {where} GROUP BY {keys} ORDER BY {keys}"
    rows = db.execute(query, values)
    return {row[:count]: _totals(row[count:]) for row in rows}


def by_response(
    db: sqlite3.Connection, columns: Sequence[str], where: str, values: Sequence[object]
) -> Iterator[tuple[tuple[Any, ...], Totals]]:
    """Like `grouped`, oldest first. The first comes at once, however many there are."""
    selected, count = ", ".join((*columns, *AMOUNTS, _ESTIMATE)), len(columns)
    for row in db.execute(f"SELECT {selected} FROM usage AS spent WHERE {where} ORDER BY time, id", values):
        yield row[:count], _totals(row[count:])


def _totals(row: Sequence[int]) -> Totals:
    """From AMOUNTS and the estimate, unpacked by place since a split may have a row for every response."""
    input, output, cache_read, write_5m, write_1h, *costs, turns, unpriced, estimate = row
    input_cost, output_cost, cache_read_cost, write_5m_cost, write_1h_cost, reported_cost = costs
    usd = sum(costs) / NANO
    return Totals(
        input=input,
        output=output,
        cache_read=cache_read,
        cache_write=write_5m + write_1h,
        turns=turns,
        usd=None if unpriced else usd,
        priced_usd=usd,
        cache_write_1h=write_1h,
        input_usd=input_cost / NANO,
        output_usd=output_cost / NANO,
        cache_read_usd=cache_read_cost / NANO,
        cache_write_usd=(write_5m_cost + write_1h_cost) / NANO,
        reported_usd=reported_cost / NANO,
        estimated_usd=estimate / NANO,
    )
