"""Spend split by task, worker, sprint, model, day or request, and models compared by what they landed."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from devspace.supervisor.core.status import ENDED, State
from devspace.supervisor.spend.explain import Scope
from devspace.supervisor.spend.totals import Totals, by_response, grouped, totals_by_task

_TASK = {"sprint": "sprint", "task": "task"}
_SPLITS = {
    "task": _TASK,
    "worker": _TASK | {"role": "role", "agent": "agent"},
    "sprint": {"sprint": "sprint"},
    "model": {"model": "model"},
    "day": {"day": "date(time, 'unixepoch', 'localtime')"},
    "request": {"time": "strftime('%Y-%m-%dT%H:%M:%fZ', time, 'unixepoch')", **_TASK, "model": "model", "id": "id"},
}
SPLITS = tuple(_SPLITS)
Row = tuple[tuple[Any, ...], Totals]
"""With a value for each of its `labels`."""


class ModelResult(Struct, frozen=True):
    model: str
    landed: int
    lost: int
    """Failed or killed."""
    usd_per_landed: float | None
    """None if nothing landed, or something is unpriced."""


def labels(by: str) -> list[str]:
    return list(_SPLITS[by])


def split(db: sqlite3.Connection, scope: Scope, by: str, most_requests: int | None = None) -> Iterator[Row]:
    """By request, `most_requests` leaves out all but the newest."""
    columns, (where, values) = list(_SPLITS[by].values()), scope.where
    if by != "request":
        rows = iter(grouped(db, columns, where, values, "usage" if by == "day" else "usage_sums").items())
    elif most_requests:
        newest = f"rowid IN (SELECT rowid FROM usage WHERE {where} ORDER BY time DESC LIMIT ?)"
        rows = by_response(db, columns, newest, [*values, most_requests])
    else:
        rows = by_response(db, columns, where, values)
    return ((key, totals) for key, totals in rows if totals.has_any)


def compare_models(db: sqlite3.Connection, scope: Scope, states: Mapping[int, State]) -> list[ModelResult]:
    """A task that has ended counts for the model that read and wrote most of it.

    All its cost goes to that model, subagents included, and what was spent on lost tasks is borne by the landed ones.
    """
    main: dict[int, tuple[int, str]] = {}
    for (serial, model), totals in grouped(db, ["serial", "model"], *scope.where).items():
        if states.get(serial) in ENDED:
            main[serial] = max(main.get(serial, (-1, "")), (totals.tokens, model))
    led = defaultdict(list)
    for serial, (_, model) in main.items():
        led[model].append(serial)
    spent, results = totals_by_task(db), []
    for model, serials in sorted(led.items()):
        landed = sum(states[serial] is State.LANDED for serial in serials)
        priced = all(spent[serial].usd is not None for serial in serials)
        each = sum(spent[serial].priced_usd for serial in serials) / landed if landed and priced else None
        results.append(ModelResult(model, landed, len(serials) - landed, each))
    return results
