"""Scopes, from a worker's `done` to a person's `allow`."""

import pytest

from devspace.supervisor.core.status import State
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workspaces.scope import outside
from tests.support.agents import NOTES_ITS_START, WAITS_TO_BE_LET_GO, await_start, let_go, started
from tests.support.in_process import InProcess
from tests.support.trials import first_then_trials
from tests.support.waiting import until

LEDGER = "- [ ] [T-1] One | files: src\n"
STRAYS = NOTES_ITS_START + "mkdir -p src lib; touch src/a lib/b\n"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("files", "changed", "refused"),
    [
        ("package.json", "package.json package-lock.json", ""),
        ("pyproject.toml", "uv.lock", ""),
        ("go.mod cmd", "go.mod go.sum cmd/a.go", ""),
        ("crates/a", "crates/a/Cargo.toml Cargo.lock", ""),
        ("crates/a", "crates/a/src/lib.rs Cargo.lock", "Cargo.lock"),
        ("src", "package.json package-lock.json", "package-lock.json package.json"),
        ("package.json", "package.json uv.lock", "uv.lock"),
        ("web", "web/package.json api/yarn.lock", "api/yarn.lock"),
    ],
)
def test_a_lock_file_follows_its_own_manifest(files, changed, refused):
    assert outside(files.split(), dict.fromkeys(changed.split(), True), ()) == refused.split()


def test_done_tells_of_a_scope_fault_at_once_and_uses_no_attempt(project):
    project.shell_agent(f"""{STRAYS}
        echo {{}} > package.json; echo 1 > yarn.lock
        if devspace done 2> "$OUT/told"; then exit 9; fi
        rm lib/b; devspace done Mended
    """)
    project.configure(gate={"attempts": 1})
    project.devspace("run", project.ledger("- [ ] [T-1] One | files: src, package.json\n"))
    assert "outside its scope, namely lib/b\n" in (project.sandbox.path / "told").read_text()
    assert (project.task("T-1").attempts, started(project), project.landed()) == (0, ["T-1"], ["s/T-1"])


@pytest.mark.parametrize(
    ("ending", "outcome"),
    first_then_trials(
        ("devspace done", (State.LANDED, 1)),
        ("devspace done || exit 3", (State.FAILED, 0)),
        ("devspace done || rm lib/b; exit 1", (State.FAILED, 0)),
    ),
    ids=["goes back", "fails of its own", "fails once it has mended the fault"],
)
def test_a_script_that_exits_as_its_refused_done_did_gets_the_work_back(project, ending, outcome):
    project.shell_agent(f"if [ -e lib/b ]; then rm lib/b; exit; fi\n{STRAYS}{ending}")
    project.devspace("run", project.ledger(LEDGER), expect=int(outcome[0] is State.FAILED))
    task = project.task("T-1")
    assert (task.state, task.attempts) == outcome


@pytest.mark.parametrize("ending", first_then_trials("", "devspace done 'Did both'"), ids=["by the gate", "by done"])
def test_allow_lands_a_failed_tasks_work_without_its_agent(project, ending):
    project.shell_agent(STRAYS + ending)
    project.configure(gate={"attempts": 1})
    ledger = project.ledger(LEDGER)
    assert "allow (allow more files)" in project.devspace("run", ledger, expect=1).stdout
    assert "leaves its folder" in project.devspace("allow", "T-1", "../lib", expect=2).stderr
    assert "lib/b" in project.devspace("allow", "T-1", *["./lib/b"] * (not ending)).stdout
    project.devspace("run", ledger)
    assert (started(project), project.landed()) == (["T-1"], ["s/T-1"])
    assert project.task("T-1").summary == ("Did both" if ending else "")


def test_a_widening_reaches_a_running_worker_and_survives_an_edit_of_the_ledger(project):
    project.shell_agent(f"{STRAYS}touch c\n{WAITS_TO_BE_LET_GO}devspace done")
    project.devspace("run", project.ledger(LEDGER), "--detach")
    await_start(project, "T-1")
    project.devspace("allow", "T-1", "lib")
    ledger = project.ledger(LEDGER.replace("src", "src, c"))
    until(lambda: project.task("T-1").spec.files == ("src", "c", "lib"))
    let_go(project)
    project.devspace("run", ledger)
    assert (project.task("T-1").attempts, project.landed()) == (0, ["s/T-1"])


def test_allow_needs_a_scope_and_something_to_add(project):
    project.shell_agent("true")
    with InProcess(project, LEDGER + "- [ ] [T-2] Two\n") as supervisor:
        for task, paths, why in [("T-2", ["a"], "any file"), ("T-1", [], "has been refused"), ("T-1", [" "], "empty")]:
            with pytest.raises(DevspaceError, match=why):
                supervisor.tasks.allow(task, paths)
        assert [task.spec.files for task in supervisor.store.current()] == [("src",), ()]


def test_only_by_products_are_no_change_and_a_reason_reaches_dependents(project):
    project.shell_agent("""
        case $DEVSPACE_TASK in
        T-1) if devspace done --no-change ' '; then exit 9; fi
             devspace done Looked --no-change 'It was mended before' ;;
        T-2) cp ../CLAUDE.md "$OUT/told" ;;
        esac
    """)
    project.configure(setup="echo built >> README.md", gate={"check": "true"})
    project.devspace("run", project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n"), expect=4)
    one, two = project.task("T-1"), project.task("T-2")
    assert (one.state, one.flags, two.cause, two.flags) == (State.LANDED, ["no-change"], "review", ["no-change"])
    assert "It was mended before" in (project.sandbox.path / "told").read_text()
