"""Every status against every action and every transition. The tables are written out, not derived from the code."""

import ast
import inspect
from collections.abc import Sequence
from typing import get_args

import pytest

from devspace.supervisor.core import status as s
from devspace.supervisor.core import transitions
from devspace.supervisor.core.actions import Action, available_actions
from devspace.supervisor.core.records import encode
from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import Evidence, Spec
from devspace.supervisor.core.worker import Phase
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo
from tests.support.in_process import InProcess
from tests.support.sandbox import ROOT
from tests.support.tasks import put, worker_at

pytestmark = pytest.mark.quick

COMMIT = "c" * 40
STATUSES = {
    "Blocked": s.Blocked(),
    "Held": s.Held(),
    "Ready": s.Ready(),
    "Unfunded": s.Unfunded(),
    "Running": s.Running(),
    "Stalled": s.Stalled(),
    "AtDialog": s.AtDialog(),
    "Asking": s.Asking(),
    "AtGate": s.AtGate(COMMIT),
    "InReview": s.InReview(COMMIT),
    "HeldUp": s.HeldUp(COMMIT),
    "Paused": s.Paused(),
    "Paused:line": s.Paused(s.AtGate(COMMIT)),
    "Capped": s.Capped(),
    "RateLimited": s.RateLimited(1e12),
    "Landed": s.Landed(COMMIT),
    "Reverted": s.Reverted(),
    "Failed": s.Failed(),
    "Killed": s.Killed(),
    **{f"Remote:{state}": s.Remote(s.State(state)) for state in ("running", "waiting", "failed", "killed")},
}

# The status that a task with a worker has afterwards. "=" is the same one, and "-" a refusal.
ACTIONS = """
                start  send   approve  reject  resume  grant   retry  kill    restore  pause   run     allow  revert
Blocked         -      =      -        -       -       =       Ready  Killed  Paused   =       =       =      -
Held            -      =      =        Killed  -       =       Ready  Killed  Paused   =       =       =      -
Ready           =      =      -        -       -       =       =      Killed  Paused   Paused  =       =      -
Unfunded        =      =      -        -       Ready   Ready   Ready  Killed  Paused   Paused  =       =      -
Running         -      =      -        -       -       =       -      Killed  =        Paused  =       =      -
Stalled         -      =      -        -       Ready   Ready   -      Killed  =        Paused  =       =      -
AtDialog        -      =      -        -       Ready   Ready   Ready  Killed  =        Paused  =       =      -
Asking          -      =      -        -       Ready   Ready   Ready  Killed  =        =       =       =      -
AtGate          -      Ready  -        -       -       =       -      Killed  =        Paused  =       =      -
InReview        -      Ready  AtGate   Ready   -       =       Ready  Killed  =        =       =       =      -
HeldUp          -      Ready  -        -       AtGate  AtGate  Ready  Killed  =        Paused  AtGate  =      -
Paused          -      =      -        -       Ready   Ready   Ready  Killed  =        =       Ready   =      -
Paused:line     -      =      -        -       AtGate  AtGate  Ready  Killed  =        =       AtGate  =      -
Capped          -      =      -        -       Ready   Ready   Ready  Killed  Paused   =       Ready   =      -
RateLimited     -      =      -        -       Ready   Ready   Ready  Killed  Paused   Paused  =       =      -
Landed          -      =      -        -       -       -       -      -       =        =       =       -      =
Reverted        -      -      -        -       -       -       Ready  Killed  =        =       =       =      -
Failed          -      -      -        -       Ready   Ready   Ready  Killed  Paused   =       =       Ready  -
Killed          -      -      -        -       -       -       Ready  =       Paused   =       =       -      -
Remote:running  -      -      -        -       -       =       -      -       =        =       =       -      -
Remote:waiting  -      -      -        -       -       =       Ready  -       =        =       =       -      -
Remote:failed   -      -      -        -       Ready   Ready   Ready  -       =        =       =       -      -
Remote:killed   -      -      -        -       -       -       Ready  -       =        =       =       -      -
"""
COLUMNS, *_ROWS = (line.split() for line in ACTIONS.strip().splitlines())
EXPECTED = {name: dict(zip(COLUMNS, cells, strict=True)) for name, *cells in _ROWS}

UNSTARTED, WORKING = "Blocked Held Ready Unfunded", "Running Stalled AtDialog Asking"
SUBMITTED, SUSPENDED = "AtGate InReview HeldUp", "Paused Capped RateLimited"
UNLANDED = f"{UNSTARTED} {WORKING} {SUBMITTED} {SUSPENDED} Reverted Failed Killed Remote"
# From which statuses, and to which.
TRANSITIONS = {
    "block": (UNSTARTED, "Blocked"),
    "hold": (UNSTARTED, "Held"),
    "wait_to_start": (UNSTARTED, "Ready"),
    "wait_for_budget": ("Ready Unfunded", "Unfunded"),
    "start": ("Ready Unfunded", "Running"),
    "requeue": (f"{WORKING} {SUBMITTED} RateLimited Paused", "Ready"),
    "work": (WORKING, "Running"),
    "stall": ("Running", "Stalled"),
    "open_dialog": (WORKING, "AtDialog"),
    "ask": (WORKING, "Asking"),
    "reach_cap": (f"{WORKING} Ready Unfunded", "Capped"),
    "meet_rate_limit": (WORKING, "RateLimited"),
    "fail": (f"{WORKING} {SUBMITTED} Ready Unfunded", "Failed"),
    "submit": (f"{WORKING} {SUBMITTED}", "AtGate"),
    "await_review": (SUBMITTED, "InReview"),
    "pass_review": ("InReview", "AtGate"),
    "hold_up": (SUBMITTED, "HeldUp"),
    "rejoin_line": ("HeldUp InReview", "AtGate"),
    "escalate": (SUBMITTED, "Ready"),
    "land": (f"{UNLANDED} Landed", "Landed"),
    "reopen": ("Landed", "Ready"),
    "revert": (f"Landed {UNSTARTED}", "Reverted"),
    "pause": ("Ready Unfunded Running Stalled AtDialog RateLimited AtGate HeldUp", "Paused"),
    "resume": (f"Unfunded Stalled AtDialog Asking {SUSPENDED} Failed Remote", "Ready"),
    "finish_by_hand": (f"{UNSTARTED} {SUSPENDED} Failed", "Running"),
    "retry": (f"{UNSTARTED} AtDialog Asking InReview HeldUp {SUSPENDED} Reverted Failed Killed Remote", "Ready"),
    "kill": (UNLANDED, "Killed"),
    "restore": (f"{UNSTARTED} {SUSPENDED} Failed Killed", "Paused"),
    "tick": (f"{UNSTARTED} {SUSPENDED} Reverted Failed Killed Remote", "Landed"),
    "remove": (f"{UNSTARTED} {WORKING} {SUBMITTED} {SUSPENDED} Remote", "Paused"),
    "give_way": (UNLANDED, "Remote"),
    "take_back": ("Remote", "Ready"),
}
ARGUMENTS = {str: "text", bool: True, float: 1.0, list[str]: [], Sequence[Evidence]: [], s.State: s.State.RUNNING}


def kind(task):
    return type(task.status).__name__


class Desk(InProcess):
    """A supervisor's operations on one task, with no rounds and no background work to move it on."""

    def __init__(self, project):
        project.shell_agent("true")
        super().__init__(project, "- [ ] [T-1] One | files: src\n")
        self.ctx.background = lambda *_: None
        self.blank = encode(self.store.find("T-1"))

    def task(self, name, begun=True, **fields):
        self.store.db.execute("DELETE FROM tasks WHERE serial > 1")
        self.store.db.execute("UPDATE tasks SET record = ?", (self.blank,))
        self.store.db.execute("DELETE FROM messages")
        self.store.reload()
        task = self.store.find("T-1")
        if begun:
            task.worker, task.saved_ref = worker_at(self.project.sandbox.path / "worker", "b"), "refs/saved"
        for field, value in ({"external": name == "Held"} | fields).items():
            setattr(task, field, value)
        return put(self.store, task, STATUSES[name])

    def outcome(self, action, task):
        tasks, before, stored = self.tasks, kind(task), encode(task)
        operation = {
            "start": lambda: tasks.start_task("T-1"),
            "send": lambda: tasks.send("T-1", "Hello"),
            "approve": lambda: tasks.approve("T-1", None),
            "reject": lambda: tasks.reject("T-1", "No"),
            "resume": lambda: tasks.resume("T-1", None, None),
            "grant": lambda: tasks.resume("T-1", 1.0, None),
            "retry": lambda: tasks.retry("T-1"),
            "allow": lambda: tasks.allow("T-1", ["lib"]),
            "kill": lambda: tasks.kill("T-1"),
            "restore": lambda: tasks.restore("T-1"),
            "revert": lambda: self.undo.revert("T-1"),
            "pause": lambda: self.sprints.pause("s"),
            "run": lambda: self.sprints._start(self.store.sprints["s"]),
        }[action]
        try:
            operation()
        except DevspaceError as error:
            assert error.message == available_actions(task).refused[Action(action)].reason
            assert encode(task) == stored
            return "-"
        assert Store(self.store.db).tasks == self.store.tasks
        return "=" if kind(task) == before else kind(task)


@pytest.fixture
def desk(project):
    with Desk(project) as desk:
        yield desk


def test_the_tables_leave_nothing_out():
    assert {type(status) for status in STATUSES.values()} == set(get_args(s.Status))
    assert EXPECTED.keys() == STATUSES.keys()
    assert {*COLUMNS, "attach", "open"} == {*Action, "pause", "run"}
    assert TRANSITIONS.keys() == transitions.SOURCES.keys()


def check_row(desk, name, expected, **fields):
    outcomes = {}
    for action in expected:
        task = desk.task(name, **fields)
        # Only a task without a worktree can be given its saved one back.
        if action == "restore" and task.worker:
            task.worker.workspace = None
            desk.store.save(task)
        actions = available_actions(task)
        assert all(suggested in actions for suggested in actions.suggested)
        assert (action in actions) == (expected[action] != "-"), (name, action)
        outcomes[action] = desk.outcome(action, task)
    assert outcomes == expected, name


def test_every_status_against_every_action(desk):
    for name, row in EXPECTED.items():
        check_row(desk, name, row)


def test_a_task_that_never_began_has_nothing_to_restore_or_pause(desk):
    for name in STATUSES:
        if name in UNSTARTED.split() or name.startswith(("Remote", "Landed", "Failed", "Killed")):
            check_row(desk, name, EXPECTED[name] | {"restore": "-", "pause": "="}, begun=False)


def test_an_external_task_can_be_decided_at_any_time_before_it_runs(desk):
    for name, row in EXPECTED.items():
        ahead = {"approve": "=", "reject": "Killed"} if name in UNSTARTED.split() else {}
        check_row(desk, name, row | ahead, external=True)


def test_a_task_that_left_its_ledger_can_only_be_killed_or_restored(desk):
    for name, row in EXPECTED.items():
        refused = dict.fromkeys(("start", "send", "approve", "reject", "resume", "grant", "retry", "allow"), "-")
        check_row(desk, name, row | refused | {"revert": "-", "pause": "=", "run": "="}, dropped=True)


def test_attaching_needs_a_live_pane_and_opening_a_worktree_whatever_the_status(desk):
    def allowed(task):
        return {action for action in (Action.ATTACH, Action.OPEN) if action in available_actions(task)}

    for name in STATUSES:
        assert allowed(desk.task(name, begun=False)) == set()
        task = desk.task(name)
        assert allowed(task) == {Action.OPEN}
        task.worker.pane, task.worker.run.phase = "w1", Phase.LIVE
        assert allowed(task) == {Action.ATTACH, Action.OPEN}


def test_a_refusal_never_points_to_another_refusal(desk):
    for name in STATUSES:
        task = desk.task(name)
        task.worker.pane, task.worker.run.phase = "w1", Phase.LIVE
        actions = available_actions(task)
        assert all(why.instead in actions for why in actions.refused.values() if why.instead), name


@pytest.mark.parametrize("name", TRANSITIONS)
def test_every_status_against_every_transition(tmp_path, name):
    transition, (sources, result) = getattr(transitions, name), TRANSITIONS[name]
    _, *parameters = inspect.signature(transition).parameters.values()
    arguments = [ARGUMENTS[parameter.annotation] for parameter in parameters]
    store = Store(connect(Repo(tmp_path, tmp_path), create=False))
    for status in STATUSES.values():
        task = store.add("s", Spec("T-1", "One"), 0)
        task.worker = worker_at("worker", "b")
        before = encode(put(store, task, status))
        if kind(task) in sources.split():
            transition(store, task, *arguments)
            assert kind(task) == result, status
        else:
            with pytest.raises(transitions.IllegalTransition):
                transition(store, task, *arguments)
            assert encode(task) == before
    assert Store(store.db).tasks == store.tasks


def status_writes(source):
    """The lines that assign the status of a task, or copy or make a task with another."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr="status", ctx=ast.Store(), value=owner) if ast.unparse(owner) != "self":
                yield node.lineno
            case ast.Call(func=ast.Name("setattr" | "force_setattr"), args=[_, ast.Constant("status"), _]):
                yield node.lineno
            case ast.Call(func=ast.Name("replace" | "Task")) if "status" in {word.arg for word in node.keywords}:
                yield node.lineno


def test_only_the_transitions_assign_a_status():
    assert set(status_writes("a.b.status, c = x\nsetattr(t, 'status', x)\nreplace(t, status=x)")) == {1, 2, 3}
    files = [path for top in ("supervisor", "tui") for path in (ROOT / top).rglob("*.py")]
    writers = {path.relative_to(ROOT).as_posix() for path in files if any(status_writes(path.read_text()))}
    assert writers == {"supervisor/core/transitions.py"}
