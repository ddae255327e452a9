"""One worker: spawn, kill, restore, clean, stalls and timeouts."""

import psutil
import pytest

from tests.support.agents import PATIENT, await_start, is_alive, let_go, started
from tests.support.waiting import until


def test_kill_ends_detached_processes_and_restore_brings_the_work_back(project):
    project.commit({".gitignore": "*.log\n"})
    project.shell_agent(
        """
        if [ ! -e notes.log ]; then
            echo kept > notes.log
            stubborn='trap "" TERM HUP; echo $$ > "$0"; exec sleep 600'
            (env -i setsid nohup sh -c "$stubborn" "$OUT/detached" >/dev/null 2>&1 &)
            until [ -s "$OUT/detached" ]; do sleep 0.05; done
        fi
        """
        + PATIENT
    )
    assert "adhoc/A-1" in project.devspace("spawn", "Write a file").stdout
    agent = await_start(project, "A-1")
    detached = psutil.Process(int((project.sandbox.path / "detached").read_text()))
    worktree = project.worktree("A-1")

    said = project.devspace("kill", "A-1").stdout

    assert not is_alive(agent)
    assert not is_alive(detached)
    assert not worktree.exists()
    ref = project.task("A-1").saved_ref
    assert ref in said
    assert project.git("show", f"{ref}:A-1.txt") == "A-1"
    assert "notes.log" in project.devspace("clean", "--dry-run").stdout

    project.devspace("restore", "A-1")
    assert (worktree / "notes.log").read_text() == "kept\n"
    let_go(project)
    project.devspace("resume", "A-1")
    project.wait("A-1", "landed")
    project.devspace("ship", "adhoc")
    assert (project.root / "A-1.txt").read_text() == "A-1\n"


def test_clean_saves_a_failed_tasks_work_and_spares_a_running_one(project):
    project.commit({".gitignore": "*.log\n"})
    project.shell_agent("echo x > build.log\n" + PATIENT + "exit 1")
    let_go(project, "T-1")
    project.devspace("run", project.ledger("- [ ] [T-1] Fails\n- [ ] [T-2] Runs\n"), "--detach")
    project.wait("T-1", "failed")
    await_start(project, "T-2")

    project.devspace("clean", stdin="n\n")
    assert "clean -y" in project.devspace("clean", expect=4).stdout
    assert (project.worktree("T-1") / "build.log").exists()
    said = project.devspace("clean", "-y").stdout

    assert "build.log" in said
    assert "T-2" not in said
    assert not project.worktree("T-1").parent.exists()
    assert (project.worktree("T-2") / "build.log").exists()
    project.devspace("restore", "T-1")
    assert (project.worktree("T-1") / "T-1.txt").exists()


def test_a_silent_worker_is_flagged_and_a_slow_one_times_out(project):
    project.shell_agent(PATIENT)
    project.configure(limits={"stall": 1})
    project.devspace("run", project.ledger("- [ ] [T-1] Silent\n- [ ] [T-2] Slow | timeout: 2s\n"), "--detach")
    slow = await_start(project, "T-2")

    project.wait("T-1", "running", "stalled")
    project.wait("T-2", "failed", "timed out")
    until(lambda: not is_alive(slow), "the slow agent to be ended")
    assert (project.worktree("T-2") / "T-2.txt").exists()


def test_a_worker_in_the_queue_is_not_stalled(project):
    project.shell_agent("""
        case $DEVSPACE_TASK in
        T-1) devspace lock db -- sh -c "touch $OUT/held; until [ -e $OUT/go ]; do sleep 0.05; done" ;;
        T-2) until [ -e "$OUT/held" ]; do echo .; sleep 0.05; done; devspace lock db -- true ;;
        T-3) until devspace queue | grep -q T-2; do echo .; done; until [ -e "$OUT/go" ]; do sleep 0.05; done ;;
        esac
    """)
    project.configure(limits={"stall": 4})
    project.devspace("run", project.ledger("- [ ] [T-1] Holds\n- [ ] [T-2] Waits\n- [ ] [T-3] Silent\n"), "--detach")
    project.wait("T-3", "running", "stalled")
    assert (project.task("T-2").state, project.task("T-2").reason) == ("running", "")


def test_a_command_agent_that_reports_usage_is_capped(project):
    project.shell_agent(
        """echo "{\\"id\\": \\"$$\\", \\"model\\": \\"m\\", \\"output\\": 1000000}" >> "$DEVSPACE_USAGE_FILE"\n"""
        + PATIENT
    )
    project.configure(prices={"m": {"input": 1, "output": 11}})
    project.devspace("run", project.ledger("- [ ] [T-1] Dear\n"), expect=4)
    (task,) = project.json("status")["tasks"]
    assert (task["state"], task["cause"], task["spend"]["usd"]) == ("paused", "cap", 11)
    assert len(started(project)) <= 1
    assert "at a cap" in project.devspace("retry", "T-1").stdout


def test_a_failure_does_not_quote_an_earlier_run(project):
    project.shell_agent('[ -e "$OUT/go" ] || echo no luck; exit 7')
    ledger = project.ledger("- [ ] [T-1] One\n")
    project.devspace("run", ledger, expect=1)
    let_go(project)
    project.devspace("resume", "T-1")
    project.devspace("run", ledger, expect=1)
    assert project.task("T-1").reason == "the agent exited with status 7"


def test_an_agent_that_only_the_checkout_has_starts_in_a_worker(project):
    project.commit({".gitignore": "node_modules\n"})
    agent = project.write("node_modules/.bin/helper", '#!/bin/sh\necho "$PATH" > path.txt\n')
    agent.chmod(0o755)
    project.env["PATH"] = f"{agent.parent}:{project.env['PATH']}"
    project.configure(agent="mine", agents={"mine": {"command": ["helper"]}})

    project.devspace("run", project.ledger("- [ ] [T-1] Write a file\n"))

    assert str(agent.parent) not in project.git("show", "sprint/s:path.txt")


@pytest.mark.parametrize("variable", ["TURBO_CACHE_DIR", "NX_CACHE_DIRECTORY"])
def test_a_pass_that_a_worker_cached_is_not_replayed_to_the_gate(project, variable):
    project.commit({".gitignore": ".turbo\n.nx\n", "nx.json": "{}"})
    shared = project.sandbox.path / "shared-cache"
    cache = f'"${{{variable}:-{shared}}}"'
    project.shell_agent(f"touch broken; mkdir -p {cache}; touch {cache}/passed")
    project.configure(gate={"check": f"test -e {cache}/passed || test ! -e broken", "attempts": 1})

    project.devspace("run", project.ledger("- [ ] [T-1] Break it\n"), expect=None)

    assert "fails the check" in project.task("T-1").reason
    assert not shared.exists()


def test_a_command_agent_is_shown_as_running_once_its_setup_is_over(project):
    project.shell_agent(PATIENT)
    project.configure(setup="true")
    project.devspace("spawn", "Wait")
    until(lambda: project.task("A-1").activity == "running its command", lambda: project.task("A-1").activity)
