"""Records what each model response used and cost, once."""

import itertools
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from devspace.supervisor.config.schema import Price
from devspace.supervisor.core.schema import AMOUNTS, KINDS, NANO, PAYER
from devspace.supervisor.spend import backup
from devspace.supervisor.spend.backup import Row
from devspace.supervisor.spend.prices import cost, has_price

_BATCH = 40
"""Responses that are looked up, stored and backed up together. An old SQLite takes 999 values in a statement."""
_FIRST_AMOUNT = len(("id", "time", *PAYER))
_NO_COSTS = [0] * len(KINDS)
_OR_UPDATE = f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in AMOUNTS)}"
_REPRICE = f"UPDATE usage SET {', '.join(f'{kind}_cost = ?' for kind in KINDS)}, unpriced = 0 WHERE id = ?"


class Usage(Struct, frozen=True, gc=False):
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


def record(db: sqlite3.Connection, payer: Payer, usages: Sequence[Usage], prices: Mapping[str, Price]) -> None:
    """A response that is seen again stays with its first payer, at its largest size."""
    who = (payer.serial or 0, payer.sprint, payer.task, payer.role, payer.agent, payer.attempt)
    for start in range(0, len(usages), _BATCH):
        batch = usages[start : start + _BATCH]
        query = f"SELECT * FROM usage WHERE id IN ({', '.join('?' * len(batch))})"
        known = {row[0]: row for row in db.execute(query, [usage.id for usage in batch])}
        changed = {}
        for usage in batch:
            if row := _row(usage, who, known.get(usage.id), prices):
                changed[usage.id] = known[usage.id] = row
        if changed:
            db.execute(f"{backup.insertion(len(changed))} {_OR_UPDATE}", [*itertools.chain(*changed.values())])
            backup.back_up(db, changed.values())


def _row(usage: Usage, who: Row, earlier: Row | None, prices: Mapping[str, Price]) -> Row | None:
    """As the table `usage` has it. None if the `earlier` row says as much."""
    time, model, tokens, is_turn = usage.time, usage.model, usage.tokens, usage.usd is None
    reported = round(usage.usd * NANO) if usage.usd else 0
    if earlier:
        time, *who, model = earlier[1:_FIRST_AMOUNT]
        stored = dict(zip(AMOUNTS, earlier[_FIRST_AMOUNT:], strict=True))
        counted = [stored[kind] for kind in KINDS]
        if is_turn:
            tokens = [*map(max, tokens, counted)]
        if (tokens, reported) == (counted, stored["reported_cost"]):
            return None
    costs = cost(model, time, tokens, prices) if is_turn or any(tokens) else _NO_COSTS
    # Not as booleans, which sqlite3 takes far longer to bind.
    return (usage.id, time, *who, model, *tokens, *(costs or _NO_COSTS), reported, int(is_turn), int(costs is None))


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
