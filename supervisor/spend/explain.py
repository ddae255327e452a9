"""What the numbers mean: cost by kind of token, the burn rate, and the largest driver in a sentence."""

import sqlite3
import time

from msgspec import Struct

from devspace.supervisor.core.schema import NANO
from devspace.supervisor.spend.totals import ASSUMED_RATES, COST, Totals, grouped, of_sprint, summed
from devspace.supervisor.system.text import plural

BURN_WINDOW = 600
API_EQUIVALENT = "Costs are at API prices. On a subscription they are the API equivalent, not a charge."
ASSUMED_RATE = f"${ASSUMED_RATES['input']} per million tokens in and ${ASSUMED_RATES['output']} out"


class Share(Struct, frozen=True):
    kind: str
    tokens: int
    usd: float | None
    """None if any of the usage is unpriced."""


class Explanation(Struct, frozen=True):
    totals: Totals
    shares: list[Share]
    usd_per_hour: float
    """Over the last BURN_WINDOW seconds."""
    hand_backs: Totals
    """What was spent on tasks after the gate had sent them back."""
    driver: str
    unpriced_models: list[str]


class Scope(Struct, frozen=True):
    """One task, one sprint, or by default everything."""

    serial: int | None = None
    sprint: str | None = None

    @property
    def where(self) -> tuple[str, list[object]]:
        if self.serial is not None:
            return "serial = ?", [self.serial]
        return ("1", []) if self.sprint is None else of_sprint(self.sprint)


EVERYTHING = Scope()


def explain(db: sqlite3.Connection, scope: Scope = EVERYTHING) -> Explanation:
    where, values = scope.where
    totals = summed(db, where, values)
    hand_backs = summed(db, f"{where} AND attempt > 0", values)
    unpriced = [model for (model,) in grouped(db, ["model"], f"{where} AND unpriced", values)]
    if unpriced and (priced := summed(db, f"{where} AND NOT unpriced", values)).usd:
        cause = driver(priced, hand_backs, of="the priced cost")
    else:
        cause = driver(totals, hand_backs)
    return Explanation(totals, shares(totals), burn_rate(db, scope), hand_backs, cause, unpriced)


def shares(totals: Totals, priced_part: bool = False) -> list[Share]:
    priced = [
        Share("input", totals.input, totals.input_usd),
        Share("output", totals.output, totals.output_usd),
        Share("cache read", totals.cache_read, totals.cache_read_usd),
        Share("cache write", totals.cache_write, totals.cache_write_usd),
    ]
    return priced if priced_part or not totals.is_estimate else [Share(one.kind, one.tokens, None) for one in priced]


def burn_rate(db: sqlite3.Connection, scope: Scope = EVERYTHING) -> float:
    """Dollars an hour. Work that began within the window is measured since it began, or over a minute at least."""
    where, values = scope.where
    now = time.time()
    query = f"SELECT total({COST}), min(time) FROM usage WHERE time > ? AND {where}"
    recent, first = db.execute(query, (now - BURN_WINDOW, *values)).fetchone()
    return float(recent / NANO * 3600 / max(now - first, 60)) if recent else 0.0


def series(db: sqlite3.Connection, scope: Scope = EVERYTHING, points: int = 20, step: float = 60) -> list[float]:
    """Dollars spent in each of the last `points` spans of `step` seconds, oldest first: for a sparkline."""
    where, values = scope.where
    start = time.time() - points * step
    query = f"""SELECT min(CAST((time - ?) / ? AS INTEGER), ?) AS span, total({COST})
        FROM usage WHERE time >= ? AND {where} GROUP BY span"""
    spans = dict(db.execute(query, (start, step, points - 1, start, *values)))
    return [spans.get(span, 0) / NANO for span in range(points)]


def driver(totals: Totals, hand_backs: Totals, of: str = "the cost") -> str:
    """The largest cause of the cost, as one sentence."""
    if not totals.tokens and not totals.priced_usd:
        return "Nothing has been spent."
    context = f"{count(totals.context_per_turn)} tokens of context a turn over {plural(totals.turns, 'turn')}"
    if totals.usd is None:
        return f"The largest driver is unknown while a model is unpriced; there were {context}."
    if not totals.usd:
        return f"The model is priced at nothing; there were {context}."
    if hand_backs.priced_usd > totals.usd / 2:
        share = hand_backs.priced_usd / totals.usd
        return f"The largest driver, at {share:.0%} of {of}, is rework after the gate handed tasks back."
    causes = {
        f"context size times turns: re-reading {context}": totals.cache_read_usd,
        f"context size times turns: sending, uncached, {context}": totals.input_usd,
        f"new context: writing {count(totals.cache_write)} tokens to the cache": totals.cache_write_usd,
        f"output: writing {count(totals.output)} tokens": totals.output_usd,
        "compaction: summarising long conversations": totals.reported_usd,
    }
    cause = max(causes, key=causes.__getitem__)
    return f"The largest driver, at {causes[cause] / totals.usd:.0%} of {of}, is {cause}."


def spent_dollars(totals: Totals) -> str:
    """What caps count, marked if any of it is an estimate."""
    return dollars(totals.counted_usd, totals.is_estimate)


def dollars(usd: float | None, estimate: bool = False) -> str:
    """A small cost gets more places, so that it never reads as nothing. An estimate is ~$1.20, and at least a cent."""
    if usd is None:
        return "unpriced"
    if estimate:
        return f"~${max(usd, 0.01):,.2f}"
    if 0 < usd < 0.0001:
        return "<$0.0001"
    return f"${usd:.4f}".rstrip("0") if 0 < usd < 0.00995 else f"${usd:,.2f}"


def count(tokens: int) -> str:
    """A short number: 950, 74k, 1.0M."""
    if tokens >= 999_500:
        return f"{tokens / 1_000_000:.1f}M"
    if tokens >= 9_950:
        return f"{tokens / 1000:.0f}k"
    return f"{tokens / 1000:.1f}k" if tokens >= 1000 else str(tokens)
