"""What the last release left on disk, in format_1/, opens whole.

That release wrote those files: its commands took the first thirteen tasks to their states, and its library added the
other tasks and Slack's records. status.json is the tasks of its own `status --json`.
"""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import asdict
from operator import attrgetter
from pathlib import Path
from string import Template

import pytest

from devspace.supervisor.core import status as s
from devspace.supervisor.core.store import VERSION, Store, connect, store_file
from devspace.supervisor.core.worker import Phase
from devspace.supervisor.runs import threads
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workspaces.worktree import attach
from devspace.tui.slack.state import State as SlackState
from tests.support.sandbox import Started

UNTOUCHED = ("events", "messages", "notes", "usage", "usage_sums")
# Where each field of format 1 is now, unless it kept its name.
TASK_FIELDS = {"start_over": "worker.start_over"}
WORKER_FIELDS = {
    **{name: f"conversation.{name}" for name in ("agent", "home", "briefed", "memory")},
    **{name: f"workspace.{name}" for name in ("base", "port", "merge_target")},
    **{name: f"run.{name}" for name in ("live", "pid", "launched_at", "progress_at", "set_up", "heard_from")},
    **{name: f"run.{name}" for name in ("to_type", "idle", "dialog_in_subagent", "reminded")},
    "agent_kind": "conversation.kind",
    "conversation": "conversation.id",
    "run": "run.number",
    "handed_back": "run.attempt",
    "asked": "question",
    "crashes": "setbacks.crashes",
    "bad_homes": "setbacks.bad_homes",
    "limits_met": "setbacks.rate_limits",
    "worked": "setbacks.seconds_worked",
}


def fixture(project, name):
    places = {"ROOT": project.root, "DATA": project.repo.data_dir, "BASE": project.git("rev-parse", "main")}
    return Template((Path(__file__).with_name("format_1") / name).read_text()).safe_substitute(places)


@pytest.fixture
def old(project):
    project.repo.state_dir.mkdir()
    for name in ("state", "slack"):
        with closing(sqlite3.connect(project.repo.state_dir / f"{name}.db")) as db:
            db.executescript(fixture(project, f"{name}.sql"))
    threads.record_file(project.repo, "notes").parent.mkdir()
    threads.record_file(project.repo, "notes").write_text(fixture(project, "thread.json"))
    return project


def rows(path, query):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(query).fetchall()


def contents(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())


def records(project, table):
    return [json.loads(text) for (text,) in rows(store_file(project.repo), f"SELECT record FROM {table}")]


def migrated(project):
    copy = sqlite3.connect(":memory:")
    with closing(connect(project.repo)) as db:
        db.backup(copy)
    return Store(copy)


def kept_file(project):
    return project.repo.state_dir / "state-format-1.db"


@pytest.mark.quick
def test_every_field_of_every_task_arrives(old):
    before, sprints = records(old, "tasks"), records(old, "sprints")
    store = migrated(old)
    assert {type(task.status) for task in store.tasks.values()} == set(s.Status.__args__) - {s.Reverted}
    assert len(store.tasks) == len(before)
    for record in before:
        task, worker = store.tasks[record["serial"]], record.pop("worker")
        if task.id == "PARKED-1":
            record |= {"state": "paused", "cause": "stop", "reason": "paused by a person"}
        assert record.pop("spec").items() <= json.loads(json.dumps(asdict(task.spec))).items()
        assert record.pop("reviewed") in ((task.submitted,) if task.reviewed or task.landed_as else ("",))
        if not worker:
            assert (task.worker, record.pop("start_over")) == (None, False)
        assert {name: attrgetter(TASK_FIELDS.get(name, name))(task) for name in record} == record
        if worker:
            check_worker(task.worker, worker)
    for record in sprints:
        record["remote_usd"] = record.pop("elsewhere_usd")
        assert {name: getattr(store.sprints[record["name"]], name) for name in record} == record


def check_worker(worker, record):
    assert record.pop("done_at") == (worker.report.at if worker.is_done else 0)
    assert worker.run.ending == (record.pop("ending") or (record["live"] and record["agent_kind"] != "command"))
    if not record["base"]:
        assert worker.workspace is None
        del record["base"], record["port"], record["merge_target"]
    assert {name: attrgetter(WORKER_FIELDS.get(name, name))(worker) for name in record} == record


@pytest.mark.quick
def test_what_the_fields_meant_still_holds(old):
    store = migrated(old)
    assert not store.find("APPROVED-1").needs_approval(store.sprints["s"])
    assert store.find("HELD-1").needs_approval(store.sprints["s"])
    assert store.find("REMOVED-1").status.removed and not store.find("PAUSED-1").status.removed
    assert store.find("RUNNING-1").worker.run.phase is Phase.LIVE
    in_line = s.AtGate(store.find("REVIEW-1").submitted, reviewed=True)
    assert store.find("INLINE-1").status.resume_to == in_line
    # It was held up at the gate when its sprint was paused.
    assert store.find("PARKED-1").status.resume_to == in_line


@pytest.mark.quick
def test_the_log_messages_notes_and_spend_arrive_and_the_old_file_is_kept(old):
    path, before = store_file(old.repo), contents(store_file(old.repo))
    tables = {table: rows(path, f"SELECT * FROM {table}") for table in UNTOUCHED}
    assert all(tables.values())
    for _ in range(2):
        migrated(old)
        assert {table: rows(path, f"SELECT * FROM {table}") for table in UNTOUCHED} == tables
        assert (contents(path)[0], contents(kept_file(old))) == ((VERSION,), before)
    assert kept_file(old).stat().st_mode & 0o077 == 0


def test_looking_shows_what_the_old_release_showed_and_changes_nothing(old):
    def files():
        return {path: path.read_bytes() for path in old.repo.state_dir.rglob("*") if path.is_file()}

    before, shown = files(), {task["id"]: task for task in old.json("status")["tasks"]}
    for task in json.loads(fixture(old, "status.json")):
        if task["id"] != "PARKED-1":
            # A model without a price has no cost to compare.
            if task["spend"] and task["spend"]["usd"] is None:
                del task["spend"]["usd"]
            assert (task.pop("spend") or {}).items() <= (shown[task["id"]]["spend"] or {}).items()
            assert {name: shown[task["id"]][name] for name in task} == task
    total = old.json("spend")["total"]
    assert (total["input"], total["output"], total["turns"]) == (9_010_040, 750, 15)
    assert "Use tabs" in old.devspace("log", "RUNNING-1").stdout
    old.devspace("clean", "--dry-run")
    assert files() == before


CRASH = """
import os, sys
from devspace.supervisor.core import store
from devspace.supervisor.system.repo import Repo

def watched(path, opened=store._open):
    db = opened(path)
    db.set_trace_callback(lambda statement: sys.argv[1] in statement and os._exit(9))
    return db

store._open = watched
store.connect(Repo.find())
"""


@pytest.mark.parametrize("statement", ["journal_mode", "user_version = ", "tasks VALUES (9,", "DROP TABLE", "COMMIT"])
def test_a_crash_during_the_migration_loses_nothing(old, statement):
    before, expected = contents(store_file(old.repo)), old.overview()
    assert subprocess.run([sys.executable, "-c", CRASH, statement], cwd=old.root).returncode == 9
    assert contents(store_file(old.repo)) == before
    migrated(old)
    assert (old.overview(), contents(kept_file(old))) == (expected, before)


HOLDS_THE_LOCK = """
from devspace.supervisor.system.locks import Repo, become_supervisor
print(become_supervisor(Repo.find()), flush=True)
input()
"""


def test_an_old_supervisor_that_still_runs_is_not_written_under(old):
    before, pipes = contents(store_file(old.repo)), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    old.shell_agent("true")
    with Started([sys.executable, "-c", HOLDS_THE_LOCK], cwd=old.root, text=True, **pipes) as supervisor:
        assert supervisor.stdout.readline() == "True\n"
        with pytest.raises(DevspaceError, match="earlier devspace is still running"):
            connect(old.repo)
        assert "devspace stop" in old.devspace("exec", "Hello", expect=2).stderr
        assert old.task("RUNNING-1").state == "running"
        assert (contents(store_file(old.repo)), kept_file(old).exists()) == (before, False)
        supervisor.communicate("\n")
    assert migrated(old).find("RUNNING-1").state == "running"


def test_a_paused_sprint_stays_paused_and_then_carries_on(old):
    rows(store_file(old.repo), "DELETE FROM tasks WHERE json_extract(record, '$.sprint') != 'p'")
    rows(store_file(old.repo), "DELETE FROM sprints WHERE name != 'p'")
    ledger = old.ledger("- [ ] [PAUSED-1] Be paused\n- [ ] [BLOCKED-1] Come next | depends: PAUSED-1\n", "p")
    old.git("branch", "sprint/p")
    worker = old.task("PAUSED-1").worker
    worker.files.worktree.mkdir(parents=True)
    attach(old.repo, worker.files, worker.branch, worker.workspace.base)
    old.git("reset", "-q", "--hard", cwd=worker.files.worktree)
    (old.worktree("PAUSED-1") / "PAUSED-1.txt").write_text("Begun before.\n")
    old.shell_agent('cat "$DEVSPACE_PROMPT_FILE" >> "$DEVSPACE_TASK.txt"')

    old.devspace("send", "PAUSED-1", "And the step")
    assert (old.task("PAUSED-1").state, kept_file(old).exists()) == ("paused", True)

    old.devspace("run", ledger)
    assert old.landed("sprint/p") == ["p/PAUSED-1", "p/BLOCKED-1"]
    work = old.git("show", "sprint/p:PAUSED-1.txt")
    assert work.startswith("Begun before.") and work.count("Mind the gap") == work.count("And the step") == 1


def test_a_job_thread_carries_on_with_its_spend(old):
    record = json.loads(fixture(old, "thread.json"))
    assert record.items() <= (asdict(threads.load(old.repo, "notes")) | {"version": 1}).items()
    old.shell_agent("echo More notes")
    result = json.loads(old.devspace("exec", "--output-format=json", "--resume", *record["known_as"], "Go on").stdout)
    assert (result["result"], result["session_id"]) == ("More notes", *record["known_as"])
    assert result["total_cost_usd"] == pytest.approx(0.0050014)


@pytest.mark.quick
def test_slack_keeps_its_threads_requests_and_unsent_messages(old):
    state = SlackState(old.repo)
    (thread,) = state.followed()
    assert (thread.id, thread.sprint, thread.recap, thread.draft["goal"]) == (
        "C1:1.5",
        "s",
        "Asked for a cart",
        "A cart",
    )
    assert state.knows("r1") and state.heard_until == 1800000000.5
    texts = {stage: [one.arguments["text"] for one in state.requests(stage)] for stage in ("running", "waiting")}
    assert texts == {"running": ["request 2"], "waiting": ["request 3"]}
    assert state.rows("SELECT name, content FROM messages WHERE due") == [("m1", '{"text": "The plan"}')]


def test_work_that_was_spawned_onto_one_branch_still_ships(old):
    old.git("switch", "-qc", "sprint/adhoc")
    landed = old.commit({"old.txt": ""}, "A-1: Old work\n\nDevspace-Task: adhoc/A-1\nDevspace-Edition: a839cc1e0c0a")
    old.git("switch", "-q", "main")
    with closing(sqlite3.connect(store_file(old.repo))) as db:
        db.executescript(
            "DELETE FROM tasks; DELETE FROM sprints;" + fixture(old, "spawned.sql").replace("$LANDED", landed)
        )
    old.shell_agent("test ! -e old.txt; touch new.txt")

    assert "adhoc/A-2" in old.devspace("spawn", "New work").stdout
    old.wait("A-2", "landed")
    assert old.task("adhoc/A-1").landed_as == landed
    assert "2 of 2 tasks landed" in old.devspace("report", "adhoc").stdout
    old.devspace("ship", "adhoc")

    assert old.git("ls-files", "*.txt").split() == ["new.txt", "old.txt"]
