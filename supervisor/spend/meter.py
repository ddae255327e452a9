"""Records what each model response used and cost, once."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from devspace.supervisor.config.schema import Price
from devspace.supervisor.core.schema import AMOUNTS, KINDS, NANO
from devspace.supervisor.spend import backup
from devspace.supervisor.spend.prices import cost, has_price

_STORED = f"SELECT model, time, reported_cost, {', '.join(KINDS)} FROM usage WHERE id = ?"
_SAVE = f"""{backup.INSERT}
    ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in AMOUNTS)}"""
_REPRICE = f"UPDATE usage SET {', '.join(f'{kind}_cost = ?' for kind in KINDS)}, unpriced = 0 WHERE id = ?"


class Usage(Struct, frozen=True):
    """One model response. The kinds of token do not overlap."""

    id: str
    """The same wherever and however often the response is logged."""
    model: str
    time: float
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    usd: float | None = None
    """Set on the CLI's own account of what its log omits. Such an entry is no turn, costs this plus any tokens that
    it has, and is replaced by a later one with its id."""

    @property
    def tokens(self) -> list[int]:
        """A count for each of KINDS."""
        return [self.input, self.output, self.cache_read, self.cache_write_5m, self.cache_write_1h]


@dataclass(frozen=True)
class Payer:
    sprint: str
    task: str
    serial: int | None
    """None for a planner run or a job."""
    role: str
    """"worker", "reviewer", "planner" or "job"."""
    agent: str
    attempt: int = 0
    """Above 0 after a hand-back."""


def record(db: sqlite3.Connection, payer: Payer, usage: Usage, prices: Mapping[str, Price]) -> None:
    """A response that is seen again stays with its first payer, at its largest size."""
    model, time, tokens = usage.model, usage.time, usage.tokens
    reported = round((usage.usd or 0) * NANO)
    if stored := db.execute(_STORED, (usage.id,)).fetchone():
        model, time = stored[:2]
        if usage.usd is None:
            tokens = [max(pair) for pair in zip(tokens, stored[3:], strict=True)]
        if (reported, *tokens) == stored[2:]:
            return
    nothing = [0] * len(KINDS)
    costs = nothing if usage.usd is not None and not any(tokens) else cost(model, time, tokens, prices)
    who = (payer.serial or 0, payer.sprint, payer.task, payer.role, payer.agent, payer.attempt, model)
    row = (usage.id, time, *who, *tokens, *(costs or nothing), reported, usage.usd is None, costs is None)
    db.execute(_SAVE, row)
    backup.back_up(db, [db.execute("SELECT * FROM usage WHERE id = ?", (usage.id,)).fetchone() if stored else row])


def bring_up_to_date(db: sqlite3.Connection, prices: Mapping[str, Price]) -> None:
    """Comes before a cap is judged. Cheap when there is nothing to do."""
    backup.restore(db)
    reprice(db, prices)


def reprice(db: sqlite3.Connection, prices: Mapping[str, Price]) -> None:
    """Price what was stored as unpriced, now that the configuration or the price list knows the model."""
    if not db.execute("SELECT 1 FROM usage WHERE unpriced LIMIT 1").fetchone():
        return
    for (model,) in db.execute("SELECT DISTINCT model FROM usage_sums WHERE unpriced").fetchall():
        if not has_price(model, prices):
            continue
        query = f"SELECT id, time, {', '.join(KINDS)} FROM usage WHERE unpriced AND model = ?"
        for name, time, *tokens in db.execute(query, (model,)).fetchall():
            if costs := cost(model, time, tokens, prices):
                db.execute(_REPRICE, (*costs, name))
