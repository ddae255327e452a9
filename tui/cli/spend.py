"""`devspace spend`: tokens beside their cost, and what drives it."""

import csv
import json
import sqlite3
import sys
from collections.abc import Iterable
from functools import lru_cache

import click
from msgspec.structs import asdict

from devspace.supervisor.api.basics import DevspaceError, one_line, plural
from devspace.supervisor.api.breakdown import (
    SPLITS,
    ModelResult,
    Row,
    compare_models,
    labels,
    reprice,
    show_if_lost,
    split,
)
from devspace.supervisor.api.config import load_config
from devspace.supervisor.api.overview import reading
from devspace.supervisor.api.repository import Repo
from devspace.supervisor.api.spend import (
    API_EQUIVALENT,
    ASSUMED_RATE,
    Explanation,
    Scope,
    Totals,
    count,
    dollars,
    explain,
    grouped,
    shares,
    spent_dollars,
)
from devspace.supervisor.api.tasks import Store
from devspace.tui.cli.arguments import PLAN, command, json_option, sprint_name, task_argument
from devspace.tui.cli.output import print_json, print_table, say, table

_MOST_SHOWN = 1000
"""Requests on a terminal, which would scroll any more out of reach."""


@command()
@task_argument(required=False, help="only this task")
@click.option("--sprint", metavar="NAME", type=PLAN, help="only this sprint, by its name or its ledger")
@click.option("--by", type=click.Choice(list(SPLITS)), default="task", help="what each row is (default: task)")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="print the rows as CSV")
def spend(task: str | None, sprint: str | None, by: str, as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise DevspaceError("--json and --csv cannot be used together.", "Leave one out.")
    repo = Repo.find()
    with reading(repo) as db:
        show_if_lost(db, repo.common)
        reprice(db, load_config(repo.project).prices)
        db.execute("BEGIN")
        store = Store(db)
        scope = _scope(store, task, sprint)
        if as_csv:
            _print_csv(split(db, scope, by), by)
            return
        explanation, models = explain(db, scope), compare_models(db, scope, store.tasks.states())
        if as_json:
            print_json(_as_json(db, scope, by, explanation, models))
        else:
            is_cut = by == "request" and sys.stdout.isatty() and explanation.totals.turns > _MOST_SHOWN
            _print_report(split(db, scope, by, _MOST_SHOWN if is_cut else None), by, explanation, models)
            if is_cut:
                say(f"The rows are the newest {_MOST_SHOWN:,} requests. For all, add --csv or send this to a file.")


def _scope(store: Store, task: str | None, sprint: str | None) -> Scope:
    if sprint:
        # A sprint that has only been planned has spend, but no record.
        known = sorted({*store.sprints, *(name for (name,) in grouped(store.db, ["sprint"]) if name)})
        if sprint not in known and (sprint := sprint_name(sprint)) not in known:
            raise DevspaceError(f"There is no sprint {sprint!r}.", f"The sprints are: {', '.join(known) or 'none yet'}")
    if task:
        return Scope(serial=store.find(f"{sprint}/{task}" if sprint and "/" not in task else task).serial)
    return Scope(sprint=sprint or None)


def _fields(totals: Totals) -> dict[str, object]:
    input, output, cache_read, cache_write = shares(totals)
    return {
        "input": totals.input,
        "output": totals.output,
        "cache_read": totals.cache_read,
        "cache_write": totals.cache_write,
        "cache_write_5m": totals.cache_write - totals.cache_write_1h,
        "cache_write_1h": totals.cache_write_1h,
        "turns": totals.turns,
        "context_per_turn": totals.context_per_turn,
        "usd": totals.usd,
        "input_usd": input.usd,
        "output_usd": output.usd,
        "cache_read_usd": cache_read.usd,
        "cache_write_usd": cache_write.usd,
        "reported_usd": totals.reported_usd,
        "priced_usd": totals.priced_usd,
        "estimated_usd": totals.estimated_usd,
        "counted_usd": totals.counted_usd,
    }


def _as_json(
    db: sqlite3.Connection, scope: Scope, by: str, explanation: Explanation, models: list[ModelResult]
) -> dict[str, object]:
    splits = (name for name in SPLITS if name != "request" or by == name)
    return {
        "total": _fields(explanation.totals),
        "hand_backs": _fields(explanation.hand_backs),
        "usd_per_hour": round(explanation.usd_per_hour, 6),
        "driver": explanation.driver,
        "unpriced_models": explanation.unpriced_models,
        **{f"{name}s": _records(split(db, scope, name), name) for name in splits},
        "cost_per_landed_task": [asdict(result) for result in models],
        "note": API_EQUIVALENT,
    }


def _records(rows: Iterable[Row], by: str) -> list[dict[str, object]]:
    names = labels(by)
    return [dict(zip(names, key, strict=True)) | _fields(totals) for key, totals in rows]


def _print_csv(rows: Iterable[Row], by: str) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*labels(by), *_fields(Totals())])
    for key, totals in rows:
        numbers = [f"{value:.9f}" if type(value) is float else value for value in _fields(totals).values()]
        writer.writerow([*map(_inert, key), *numbers])


@lru_cache
def _inert(label: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = one_line(label, 1000)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _print_report(rows: Iterable[Row], by: str, explanation: Explanation, models: list[ModelResult]) -> None:
    totals = explanation.totals
    if not totals.has_any:
        say("Nothing has been spent.")
        return
    names, kinds = labels(by), [share.kind for share in explanation.shares]
    numbers = ["turns", "context", *kinds, "cost"]
    body = ([*[label or "-" for label in key], *_cells(spent)] for key, spent in rows)
    print_table([*names, *numbers], body, right=numbers)
    say()
    priced = shares(totals, priced_part=True)
    by_kind = [[share.kind, f"{share.tokens:,}", _part(share.usd, totals)] for share in priced]
    if totals.reported_usd:
        by_kind.append(["compaction", "", dollars(totals.reported_usd)])
    by_kind.append(["total", f"{totals.tokens:,}", _cost(totals)])
    say(table(["kind", "tokens", "cost"], by_kind, right=["tokens", "cost"]))
    say()
    say(explanation.driver)
    pace = f"{plural(totals.turns, 'turn')}, with {totals.context_per_turn:,} tokens of context a turn."
    burning = f" Burn rate: {dollars(explanation.usd_per_hour)} an hour." if explanation.usd_per_hour else ""
    say(pace + burning)
    if explanation.hand_backs.turns:
        say(f"Hand-backs cost {_cost(explanation.hand_backs)} in {plural(explanation.hand_backs.turns, 'turn')}.")
    if models:
        say()
        headings = ["model", "landed", "failed or killed", "cost per landed task"]
        results = [[m.model, m.landed, m.lost, dollars(m.usd_per_landed) if m.landed else "-"] for m in models]
        say(table(headings, results, right=headings[1:]))
    say()
    for model in explanation.unpriced_models:
        table_name = f"[prices.{json.dumps(model, ensure_ascii=False)}]"
        say(f"{one_line(model)} has no price. Add {table_name} to devspace.toml.")
    if totals.is_estimate:
        say(f"Until then, caps count it at a high estimate, {ASSUMED_RATE}: {spent_dollars(totals)} in all.")
    say(API_EQUIVALENT)


def _cells(totals: Totals) -> list[object]:
    kinds = [count(share.tokens) + (f" {dollars(share.usd)}" if share.usd else "") for share in shares(totals)]
    return [totals.turns, count(totals.context_per_turn), *kinds, spent_dollars(totals)]


def _cost(totals: Totals) -> str:
    return _part(totals.priced_usd, totals)


def _part(priced_usd: float | None, whole: Totals) -> str:
    if whole.usd is not None:
        return dollars(priced_usd)
    return f"{dollars(priced_usd)} + unpriced" if priced_usd else dollars(None)
