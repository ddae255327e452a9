import json
import subprocess
import sys

import pytest

from devspace.supervisor.queue.lock_queue import FROZEN_AFTER
from tests.support.sandbox import ROOT


@pytest.mark.parametrize(
    ("turns", "frozen_after", "lock"),
    [(70, 2, "db"), pytest.param(1000, FROZEN_AFTER, "e2e", marks=[pytest.mark.trial, pytest.mark.timeout(1200)])],
)
def test_kills_and_freezes_cause_no_overlap_and_no_overtaking(desk, turns, frozen_after, lock):
    argv = [sys.executable, "-m", "tests.supervisor.queue.chaos", "1", str(turns), str(frozen_after), lock]
    environment = desk.sandbox.env | {"PYTHONPATH": str(ROOT)}
    counts = json.loads(subprocess.run(argv, cwd=desk.path, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    events = [line.split() for line in desk.events]
    complaints = [
        line for line in (desk.path / "said").read_text().split("\n") if "Waiting" not in line and "Got" not in line
    ]
    assert "failed" not in counts, complaints
    assert [event for event in events if event[0] == "overlap"] == []

    dropped = {event[1] for event in events if event[0] == "drop"}
    last_join = {event[1]: event[2:] for event in events if event[0] == "join"}
    started = [event[1] for event in events if event[0] == "start"]
    latest_begun = 0
    for number in started:
        ticket, begun, done = last_join[number]
        assert int(done) > latest_begun or ticket in dropped, f"{number} was overtaken"
        latest_begun = max(latest_begun, int(begun))

    print(counts, f"{len(started)} started, {len(dropped)} dropped")
    assert len(started) >= counts["turns"] >= turns
    assert counts["killed"] and counts["long freeze"] and dropped
