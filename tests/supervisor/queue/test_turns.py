import json
import os
import sys
from pathlib import Path

import pytest

from devspace.supervisor.queue.local_config import config_here
from devspace.supervisor.queue.turn import DEFAULT_TIMEOUT, REMINDER
from devspace.supervisor.system.folder import Assignment, WorkerFolder
from tests.supervisor.queue.conftest import in_turn
from tests.support.waiting import until


def test_turns_go_in_order_of_arrival_and_are_shown_and_logged(desk):
    first = desk.hold("a")
    waiters = [desk.wait_in_line(name) for name in "bcd"]
    assert f"place 3 in the queue: held by `step a` (pid {first.pid}," in desk.said("d")
    e2e, db = json.loads(desk.run("queue", "--json").stdout)
    assert (e2e["name"], e2e["holder"], e2e["waiting"]) == ("e2e", None, [])
    assert (db["name"], db["holder"]["pid"], db["holder"]["command"]) == ("db", first.pid, "step a")
    assert [entry["pid"] for entry in db["waiting"]] == [waiter.pid for waiter in waiters]
    assert "db: held, 3 waiting" in desk.run("queue").stdout
    assert "step a" in desk.refused().stderr
    desk.finish(*"dcba")
    assert [process.wait() for process in (first, *waiters)] == [0] * 4
    assert desk.events == in_turn(*"abcd")
    assert desk.transitions() == [
        *("join a", "acquire a", "join b", "join c", "join d", "join true", "refuse true", "release a"),
        *(f"{event} {name}" for name in "bcd" for event in ("acquire", "release")),
    ]
    assert sorted(path.name for path in desk.locks.iterdir()) == ["db.lock", "db.log"]


def test_a_release_wakes_the_next_without_polling(desk):
    desk.hold("a")
    desk.quick_clocks("turn.HEARTBEAT = turn._FIRST_IN_LINE_PAUSE = 1000")
    waiter = desk.wait_in_line("b")
    desk.finish("a", "b")
    assert waiter.wait(60) == 0


def test_a_waiter_keeps_talking_and_gives_up_with_status_3(desk):
    assert (DEFAULT_TIMEOUT, REMINDER < 30) == (3600, True)
    desk.hold("a")
    desk.quick_clocks()
    done = desk.run("lock", "db", "--timeout", "2", "--", "step", "b", expect=3)
    assert done.stderr.count("Waiting for db, place 1") >= 2
    assert ("Gave up" in done.stderr, done.stdout, desk.events) == (True, "", ["start a"])
    assert desk.transitions()[-1] == "leave b"


def test_capacity_admits_several_and_the_smallest_one_counts(desk):
    desk.configure(locks={"db": {"capacity": 2}})
    desk.hold("a")
    desk.hold("b")
    desk.wait_in_line("alone", "--capacity", "1")
    desk.wait_in_line("d", "--capacity", "9")
    desk.finish("a")
    until(lambda: len(desk.queue().holders) == 1)
    desk.refused()
    desk.finish("b")
    desk.wait_for("start alone")
    desk.refused()
    desk.finish("alone")
    desk.wait_for("start d")
    assert desk.events[2:] == ["end a", "end b", *in_turn("alone"), "start d"]


def test_the_longest_hold_ends_the_command_before_the_next_starts(desk):
    desk.configure(locks={"db": {"max_hold": 0.5}})
    holder = desk.hold("a", command=["sh", "-c", "env -i PATH=$PATH step a; true"])
    desk.run("lock", "db", "--max-hold", "0", "--", "sh", "-c", "! grep -s 'State:.[RS]' /proc/$(cat a.pid)/status")
    assert holder.wait() == 3
    assert "the longest allowed" in desk.said("a")


def test_nested_calls_pass_even_without_the_variable(desk):
    inner = "devspace lock db --no-wait --"
    done = desk.run("lock", "db", "--", "sh", "-c", f"{inner} echo one && env -u DEVSPACE_HOLDS {inner} echo two")
    assert done.stdout == "one\ntwo\n"
    assert [record["event"] for record in desk.log()] == ["join", "acquire", "release"]


def test_a_stale_or_foreign_variable_does_not_skip_the_queue(desk):
    stale = desk.run("lock", "db", "--", "sh", "-c", "echo $DEVSPACE_HOLDS").stdout.strip()
    desk.hold("a")
    desk.refused(env={"DEVSPACE_HOLDS": stale})
    desk.run("lock", "other", "--", "devspace", "lock", "db", "--no-wait", "--", "true", expect=3)


@pytest.mark.parametrize(
    ("args", "status", "complaint"),
    [
        (["e2e"], 2, "no command"),
        (["lock", "--", "true"], 2, "no name"),
        (["lock", "../up", "--", "true"], 2, "cannot be the name"),
        (["lock", "db", "--timeout", "nan", "--", "true"], 2, "not a number of seconds"),
        (["lock", "db", "--", "npm test"], 127, "sh -c"),
        (["queue", "--at", "25:00"], 2, "not a time"),
    ],
)
def test_bad_input_is_explained(desk, args, status, complaint):
    assert complaint in desk.run(*args, expect=status).stderr


def test_it_works_without_git(desk):
    assert desk.run("e2e", "--", "/bin/echo", "ran", env={"PATH": str(Path(sys.executable).parent)}).stdout == "ran\n"


def test_a_worker_and_the_gate_read_the_users_configuration(project, monkeypatch):
    project.commit({"devspace.toml": "[locks.db]\ncapacity = 9\n"})
    worker = WorkerFolder(project.sandbox.path / "worker")
    gate = project.repo.data_dir / "gate/worktree"
    for path in (worker.worktree, gate):
        project.git("worktree", "add", "-q", "--detach", str(path))
    worker.write_assignment(Assignment("s/T-1", 1, str(project.root), str(project.repo.common), "b", "main", [], ""))
    project.configure(locks={"db": {"capacity": 2}}, e2e={"pid_file": "e2e.pid"})
    for path in (worker.worktree, gate):
        monkeypatch.chdir(path)
        config = config_here()
        assert (config.locks["db"].capacity, config.e2e.pid_file) == (2, os.fspath(project.root / "e2e.pid"))
