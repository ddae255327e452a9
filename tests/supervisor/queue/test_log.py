import json
from datetime import datetime

import pytest

from devspace.supervisor.queue import log
from devspace.supervisor.queue.folder import Folder
from devspace.supervisor.queue.tickets import Entry, Ticket
from devspace.supervisor.queue.view import holds_between, parse_moment, reading


def at(clock):
    return datetime.fromisoformat(f"2026-03-01 {clock}").timestamp()


@pytest.fixture
def afternoon(desk):
    happenings = [
        ("14:00:10", "acquire", "a", "14:00:10"),
        ("14:02:20", "release", "a", "14:00:10"),
        ("14:02:21", "acquire", "b", "14:02:21"),
        ("14:10:00", "take over", "b", "14:02:21"),
        ("14:20:00", "acquire", "lost", "14:20:00"),
        ("14:30:00", "acquire", "d", "14:30:00"),
        ("14:31:00", "release", "d", "14:30:00"),
    ]
    lines = ["damaged", "[1]"]
    for time, event, name, since in happenings:
        who = vars(Entry(1, f"test {name}", at(since)))
        lines.append(json.dumps({"time": f"2026-03-01T{time}", "event": event, "ticket": name, "capacity": 1, **who}))
    desk.locks.mkdir()
    (desk.locks / "e2e.log").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("moment", "who"),
    [("14:01", "a"), ("14:02", "a b"), ("14:02:30", "b"), ("14:15", ""), ("14:25", "lost"), ("15:00", "")],
)
def test_the_log_says_who_had_the_machine(afternoon, moment, who):
    (past,) = holds_between(*parse_moment(moment, datetime(2026, 3, 2, 9)))
    assert [hold.who.command.split()[1] for hold in past.holds] == who.split()


def test_queue_at_prints_the_holds_or_what_is_not_known(desk, afternoon):
    shown = desk.run("queue", "--at", "2026-03-01 14:02").stdout
    assert all(text in shown for text in ("14:00:10  14:02:20", "test a", "died by 14:10:00"))
    assert "The log begins at 2026-03-01 14:00:10" in desk.run("queue", "--at", "2026-03-01 9:00").stdout


def test_the_log_stays_under_a_megabyte_and_keeps_the_latest_lines(desk):
    with reading(Folder(create=True), "db") as line:
        for number in range(1500):
            log.write(line, log.Transition.JOIN, Ticket(1, Entry(number, "x" * 1000, 0)))
            assert (desk.locks / "db.log").stat().st_size <= 1_000_000
    pids = [record["pid"] for record in desk.log()]
    assert len(pids) > 500
    assert pids == list(range(pids[0], 1500))
