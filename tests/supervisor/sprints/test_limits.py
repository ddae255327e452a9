import pytest

from devspace.supervisor.api.client import Client
from tests.support.agents import PATIENT, WRITES_A_FILE, await_start, let_go, started, states
from tests.support.claude import bash, finish, say, scripted_claude
from tests.support.waiting import until

THREE = "- [ ] [T-1] One\n- [ ] [T-2] Two\n- [ ] [T-3] Three\n"


def test_a_sprint_runs_up_to_its_workers_and_the_repository_limits_all_sprints(project):
    project.shell_agent(PATIENT)
    project.configure(workers=2, limits={"repository_workers": 3})
    project.devspace("run", project.ledger(THREE), "--detach")
    project.devspace("run", project.ledger(THREE.replace("T-", "U-"), name="other"), "--detach")
    await_start(project, "U-1")
    assert [name for name, state in states(project).items() if state == "running"] == ["U-1", "T-1", "T-2"]

    let_go(project)
    project.devspace("run", "sprints/other.md")
    project.devspace("run", "sprints/s.md")
    assert len(started(project)) == 6


def test_the_machine_limit_and_heavy_tasks_hold_across_supervisors(sandbox):
    one, two = sandbox.project("one"), sandbox.project("two")
    for project in (one, two):
        project.shell_agent(PATIENT)
        project.configure(limits={"machine_workers": 2})
    one.devspace("run", one.ledger("- [ ] [H-1] Heavy | heavy\n"), "--detach")
    await_start(one, "H-1")
    one.kill_supervisor()

    two.devspace("run", two.ledger("- [ ] [H-2] Heavy | heavy\n"), "--detach")
    two.wait("H-2", "ready", "another heavy task")
    two.ledger("- [ ] [H-2] Heavy | heavy\n- [ ] [T-1] One\n- [ ] [T-2] Two\n")
    two.wait("T-2", "ready", "machine's limit")
    await_start(two, "T-1")
    assert started(two) == ["H-1", "T-1"]

    let_go(two)
    two.devspace("run", "sprints/s.md")


def test_nothing_starts_while_memory_is_short(project):
    project.shell_agent(WRITES_A_FILE)
    project.configure(limits={"free_memory_mb": 100_000_000})
    project.devspace("run", project.ledger("- [ ] [T-1] One\n"), "--detach")
    project.wait("T-1", "ready", "memory")
    project.configure(limits={})
    project.wait("T-1", "landed")


@pytest.mark.trial
def test_a_task_that_waits_for_a_person_gives_up_its_slot(project):
    project.shell_agent(WRITES_A_FILE + '[ $DEVSPACE_TASK = T-2 ] || { devspace blocked "Which?"; exec sleep 600; }')
    project.devspace("run", project.ledger("- [ ] [T-1] Asks\n- [ ] [T-2] Two\n"), "--workers", 1, expect=4)
    assert states(project) == {"T-1": "waiting", "T-2": "landed"}


@pytest.mark.trial
def test_a_start_up_dialog_holds_back_that_agents_other_tasks(project):
    project.shell_agent(WRITES_A_FILE)
    asks = project.write("asks.sh", '#!/bin/sh\n[ -t 0 ] || exit 0\necho "Do you trust this folder?"; exec sleep 600\n')
    asks.chmod(0o700)
    project.configure(agents=project.config["agents"] | {"claude": {"command": [str(asks)]}})
    ledger = project.ledger("- [ ] [T-1] One | agent: claude\n- [ ] [T-2] Two | agent: claude\n- [ ] [T-3] Three\n")
    project.devspace("run", ledger, "--workers", 1, expect=4)
    assert states(project) == {"T-1": "waiting", "T-2": "ready", "T-3": "landed"}
    assert "dialog that T-1 is stuck on" in project.task("T-2").reason


def test_a_run_that_joins_another_changes_neither_its_workers_nor_its_environment(project):
    project.shell_agent('test "$MARK" = first\n' + PATIENT)
    ledger = project.ledger(THREE)
    project.env["MARK"] = "first"
    project.devspace("run", ledger, "--workers", 1, "--detach")
    del project.env["MARK"]
    project.devspace("run", ledger, "--detach")
    assert list(states(project).values()) == ["running", "ready", "ready"]
    let_go(project)
    project.devspace("run", ledger)


def test_a_broken_config_save_keeps_the_last_good_one(project):
    project.shell_agent(PATIENT)
    project.devspace("run", project.ledger(THREE), "--detach", "--workers", 1)
    await_start(project, "T-1")
    project.write("devspace.toml", "workers = ")
    until(lambda: "last good configuration" in "".join(project.overview().notices), "the notice")
    let_go(project)
    project.wait("T-3", "landed")


@pytest.mark.parametrize("crash", [False, True])
def test_a_config_that_goes_missing_does_not_switch_the_check_off(project, crash):
    project.shell_agent(PATIENT)
    project.configure(gate={"check": "test ! -e T-1.txt", "attempts": 1})
    project.devspace("run", project.ledger("- [ ] [T-1] Breaks it\n"), "--detach")
    await_start(project, "T-1")
    (project.root / "devspace.toml").unlink()
    if crash:
        project.kill_supervisor()
        Client(project.repo).connect_pid()
    let_go(project)
    project.wait("T-1", "failed")
    assert project.task("T-1").attempts == 1
    assert not project.landed()


@pytest.mark.trial
def test_an_idle_agent_gives_its_home_to_a_task_that_needs_one(sandbox, project):
    with scripted_claude(sandbox, project) as claude:
        claude.prepare_home(sandbox.path / "pool")
        project.configure(permissions="unattended", agents={"claude": {"homes": [str(sandbox.path / "pool")]}})
        claude.script("ask", [bash("devspace blocked 'Which?'"), say("Asked.")])
        claude.script("work", finish())
        project.devspace("run", project.ledger("- [ ] [T-1] [[script:ask]]\n- [ ] [T-2] [[script:work]]\n"), expect=4)
    assert states(project) == {"T-1": "waiting", "T-2": "landed"}
