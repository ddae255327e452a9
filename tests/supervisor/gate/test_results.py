import time
from types import SimpleNamespace

import pytest

from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import AtGate, Cause, State
from devspace.supervisor.gate import results
from devspace.supervisor.gate.suspects import named_by
from tests.supervisor.gate.rig import NO_BAD_FILE


def later(monkeypatch, seconds):
    monkeypatch.setattr(results, "time", SimpleNamespace(time=lambda: time.time() + seconds))


@pytest.mark.parametrize("change", [None, "check", "setup", "copied file", "PATH", "a day"])
def test_a_pass_serves_a_later_supervisor_under_the_same_rules(gate, project, monkeypatch, change):
    project.commit({".gitignore": ".env\n"})
    project.write(".env", "A=1\n")
    rig = gate(review=True, copy=[".env"])
    rig.submit("T-1", {"a": ""})
    rig.settle()
    rig.close()
    rig.start()
    match change:
        case "check":
            rig.configure("true")
        case "setup":
            project.configure(setup="true")
        case "copied file":
            project.write(".env", "A=22\n")
        case "PATH":
            rig.ctx.environments["s"] = project.env | {"PATH": f"/other:{project.env['PATH']}"}
        case "a day":
            later(monkeypatch, 24 * 3600)
    transitions.pass_review(rig.store, task := rig.store.find("T-1"), "")
    rig.settle()
    assert (task.state, len(rig.checks())) == (State.LANDED, 2 if change else 1)


def test_ship_checks_even_what_has_passed(gate, project):
    rig = gate(ledger=None)
    rig.submit("T-1", {"a": ""})
    rig.settle()
    assert rig.ship().startswith("Shipped") and rig.checks() == [(project.git("rev-parse", "main"), True)] * 2


def test_a_task_that_changes_nothing_runs_no_check(gate):
    rig = gate()
    task = rig.submit("T-1", {})
    task.status, task.no_change = AtGate(rig.tip()), "It was right as it was"
    rig.settle()
    assert (task.state, rig.checks()) == (State.LANDED, [])
    assert "no check was needed, as no file changes" in [found.text for found in task.evidence]


def test_a_target_that_has_just_passed_is_not_checked_again_to_blame_a_task(gate):
    rig = gate()
    rig.submit("T-1", {"a": ""})
    rig.settle()
    task = rig.add("T-2")
    for attempt in (1, 2):
        rig.submit(task, {"bad": str(attempt)})
        rig.settle()
    assert (task.attempts, [passed for _, passed in rig.checks()]) == (2, [True] + [False] * 4)


@pytest.mark.parametrize("sign", ["the pass is old", "another task failed"])
def test_a_machine_that_broke_after_the_target_passed_is_found_out(gate, sandbox, monkeypatch, sign):
    rig = gate(check=f"{NO_BAD_FILE} && test ! -e {sandbox.path}/database-is-down")
    rig.submit("T-1", {"a": ""})
    rig.settle()
    (sandbox.path / "database-is-down").touch()
    if sign == "the pass is old":
        later(monkeypatch, 15 * 60)
    else:
        rig.submit("T-2", {"b": ""})
        rig.settle()
    task = rig.submit("T-3", {"c": ""})
    rig.settle()
    assert (task.cause, task.attempts) == (Cause.GATE, 0) and "already red" in task.reason


@pytest.mark.parametrize(
    ("output", "named"),
    [
        ("FAILED tests/test_cart.py::test_total - assert 1 == 2", ["cart"]),
        ("tests/test_cart.py ..s.   [ 50%]\ntests/test_tax.py .F   [100%]", ["tax"]),
        (" PASS  web/src/cart/index.ts\n FAIL  src/tax/index.ts\n    at total (/x/web/src/tax/index.ts:3:9)", ["tax"]),
        ("src/cart/index.ts(4,1): error TS2304.", ["cart"]),
        ("Cannot read index.ts.", ["cart", "tax"]),
        ("connect ECONNREFUSED", []),
    ],
)
def test_the_tasks_that_a_failure_names(output, named):
    links = [
        SimpleNamespace(submission=name, changed=[f"tests/test_{name}.py", f"web/src/{name}/index.ts"])
        for name in ("cart", "tax")
    ]
    assert named_by(output, links) == named
