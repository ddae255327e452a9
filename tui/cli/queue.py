"""`devspace queue`."""

import time
from dataclasses import asdict, replace
from datetime import datetime

import click

from devspace.supervisor.api.basics import duration
from devspace.supervisor.api.queue import (
    Hold,
    QueueView,
    config_here,
    find_runs,
    holds_between,
    parse_moment,
    read_queues,
)
from devspace.tui.cli.arguments import command, json_option
from devspace.tui.cli.output import print_json, say, table


@command()
@json_option
@click.option("--at", metavar="TIME", help="say who held the locks at 14:02, 14:02:30 or '2026-03-01 14:02'")
def queue(as_json: bool, at: str | None) -> None:
    if at is None:
        _show_now(as_json)
    else:
        _show_past(at, as_json)


def _show_now(as_json: bool) -> None:
    outside = find_runs(config_here().e2e)
    e2e, *others = read_queues()
    # The first in line may know runners that this folder's configuration does not.
    queues = [replace(e2e, outside=[*{run.pid: run for run in (*e2e.outside, *outside)}.values()]), *others]
    if as_json:
        print_json([_queue_json(**asdict(queue)) for queue in queues])
        return
    for index, queue in enumerate(queues):
        say(f"{chr(10) if index else ''}{queue.name}: {_summary(queue)}")
        places = [
            *(("holder", who) for who in queue.holders),
            *(("outside", who) for who in queue.outside),
            *((str(place), who) for place, who in enumerate(queue.waiting, 1)),
        ]
        now = time.time()
        if rows := [(at, who.pid, duration(now - who.since), who.task or who.cwd, who.command) for at, who in places]:
            say(table(("PLACE", "PID", "FOR", "FROM", "COMMAND"), rows, right=("PID", "FOR")))


def _summary(queue: QueueView) -> str:
    if queue.holders:
        state = "held" if queue.capacity == 1 else f"held by {len(queue.holders)} of {queue.capacity}"
    else:
        state = "a test is running outside the queue" if queue.outside else "free"
    return f"{state}, {len(queue.waiting)} waiting" if queue.waiting else state


def _show_past(moment: str, as_json: bool) -> None:
    start, end = parse_moment(moment, datetime.now())
    pasts = holds_between(start, end)
    if as_json:
        print_json([_queue_json(past.name, [*map(_hold_json, past.holds)], waiting=[]) for past in pasts])
        return
    for index, past in enumerate(pasts):
        title = f"{chr(10) if index else ''}{past.name} at {_clock(start, dated=True)}"
        if past.holds:
            say(f"{title}:")
            say(table(("SINCE", "UNTIL", "PID", "FROM", "COMMAND"), map(_hold_row, past.holds), right=("PID",)))
        elif past.log_begins is None:
            say(f"{title}: nobody, as far as is known. Nothing has been logged.")
        elif past.log_begins >= end:
            say(f"{title}: nobody, as far as is known. The log begins at {_clock(past.log_begins, dated=True)}.")
        else:
            say(f"{title}: nobody held it.")


def _queue_json(name: str, holders: list[object], **more: object) -> dict[str, object]:
    return {"name": name, "holder": next(iter(holders), None), "holders": holders, **more}


def _hold_json(hold: Hold) -> dict[str, object]:
    return {**asdict(hold.who), "until": hold.until, "died": hold.died, "outside": hold.outside}


def _hold_row(hold: Hold) -> tuple[object, ...]:
    who = hold.who
    if hold.died:
        until = f"died by {_clock(hold.until)}" if hold.until else "died, time unknown"
    else:
        until = _clock(hold.until) if hold.until else "now"
    command = f"(outside the queue) {who.command}" if hold.outside else who.command
    return _clock(who.since), until, who.pid, who.task or who.cwd, command


def _clock(when: float, dated: bool = False) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S" if dated else "%H:%M:%S", time.localtime(when))
