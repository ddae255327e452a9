from contextlib import closing

import pytest

from devspace.supervisor.core.status import Landed
from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import LogEntry
from devspace.supervisor.core.worker import Phase
from devspace.tui.cli.status import log_line
from tests.tui.screen.scene import write_scene


def entry(kind, text, task=""):
    return LogEntry(number=1, time=0, sprint="s", task=task, kind=kind, text=text, alert=False)


@pytest.mark.parametrize("digits", [40, 64])
def test_only_the_log_has_whole_hashes(digits):
    moved = entry("gate", f"sprint/s moved from {'a' * digits} to {'b' * digits}")
    assert log_line(moved).endswith(f"moved from {'a' * 12} to {'b' * 12}")
    assert log_line(moved, in_full=True).endswith(moved.text)


def test_a_landing_is_said_once():
    assert log_line(entry("landed", "landed on sprint/s as abc", "T-2")).endswith(" T-2 landed: on sprint/s as abc")


def test_the_notes_say_who_is_confined_and_do_not_repeat_the_state(project):
    write_scene(project)
    with closing(connect(project.repo)) as db:
        store = Store(db)
        landed, confined, other = map(store.find, ("T-100", "T-101", "T-102"))
        landed.status = Landed(reason="landed on sprint/checkout as abc")
        landed.worker.confined = confined.worker.confined = True
        confined.worker.run.phase = other.worker.run.phase = Phase.LIVE
        for task in (landed, confined, other):
            store.save(task)
    rows = {row.partition(" ")[0]: row for row in project.devspace("status").stdout.splitlines()}
    assert [name for name, row in rows.items() if "confined" in row] == ["T-101"]
    assert rows["T-101"].endswith("editing src/cart.py (confined)")
    assert rows["T-100"].endswith("  on sprint/checkout as abc")
