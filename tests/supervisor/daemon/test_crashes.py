import shutil
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from devspace.supervisor.core.store import store_file
from tests.support.agents import PATIENT, await_start, is_alive, let_go, started
from tests.support.sandbox import Project
from tests.support.trials import first_then_trials
from tests.support.waiting import until

COUNTS_ITS_RUNS = "echo run >> runs.txt\n" + PATIENT


@pytest.fixture
def ledger(project):
    """A sprint whose one worker is running."""
    project.shell_agent(COUNTS_ITS_RUNS)
    path = project.ledger("- [ ] [T-1] One\n")
    project.devspace("run", path, "--detach")
    await_start(project, "T-1")
    return path


def finish(project, ledger, runs):
    let_go(project)
    project.devspace("run", ledger)
    assert project.landed() == ["s/T-1"]
    assert project.git("show", "sprint/s:runs.txt").count("run") == runs


def test_a_live_worker_is_adopted(project, ledger):
    project.kill_supervisor()
    assert "supervisor is not running" in project.devspace("status").stdout
    project.devspace("run", ledger, "--detach")
    finish(project, ledger, runs=1)


def test_work_finished_without_a_supervisor_lands(project, ledger):
    agent = await_start(project, "T-1")
    project.kill_supervisor()
    let_go(project)
    until(lambda: not is_alive(agent), "the agent to finish")
    finish(project, ledger, runs=1)


def test_a_dead_tmux_server(project, ledger):
    subprocess.run(["tmux", "-S", project.repo.tmux_socket, "kill-server"], check=True)
    await_start(project, "T-1", times=2)
    finish(project, ledger, runs=2)


def test_a_reboot(project, ledger):
    project.kill_supervisor()
    project.sandbox.close()
    finish(project, ledger, runs=2)


def test_a_worktree_deleted_by_hand_comes_back_with_its_commits(project, ledger):
    worktree = project.worktree("T-1")
    project.git("add", "runs.txt", cwd=worktree)
    project.git("commit", "-qm", "First run", cwd=worktree)
    shutil.rmtree(worktree)
    await_start(project, "T-1", times=2)
    assert "had not staged are lost" in (worktree.parent / "prompt.md").read_text()
    finish(project, ledger, runs=2)


def test_a_moved_repository_carries_on(project, ledger):
    project.devspace("stop")
    moved = Project(project.sandbox, project.root.rename(project.sandbox.path / "moved"))
    let_go(moved)
    moved.devspace("resume", "T-1")
    until(lambda: "[x]" in (moved.root / "sprints/s.md").read_text(), lambda: f"the tick: {moved.task('T-1')}")
    assert moved.git("show", "sprint/s:runs.txt") == "run\nrun"


def test_a_copy_of_the_repository_leaves_the_originals_workers_alone(project, ledger):
    agent = await_start(project, "T-1")
    copy = Project(project.sandbox, shutil.copytree(project.root, project.sandbox.path / "copy"))
    copy.devspace("run", "sprints/s.md", "--detach")
    await_start(copy, "T-1", times=2)
    copy.devspace("kill", "T-1")
    assert is_alive(agent)
    finish(project, ledger, runs=1)


def test_a_new_repository_in_the_same_place_takes_over_no_old_work(project, ledger):
    project.devspace("stop")
    shutil.rmtree(project.root / ".git")
    project.git("init", "-qb", "main")
    project.commit({"newer.txt": "Made since"})
    finish(project, ledger, runs=1)
    assert project.git("show", "sprint/s:newer.txt") == "Made since"
    assert list(project.repo.data_dir.rglob("runs.txt"))


@pytest.mark.trial
def test_an_agent_that_keeps_dying_is_given_up_on(project):
    project.shell_agent(PATIENT + "kill -9 $$")
    let_go(project)
    project.devspace("run", project.ledger("- [ ] [T-1] One\n"), expect=1)
    assert "gave up after 5 restarts" in project.task("T-1").reason
    assert len(started(project)) == 6


def test_an_orphaned_check_is_ended_before_the_next(project):
    out = project.sandbox.path
    project.shell_agent("echo x > x")
    project.configure(
        gate={"check": f"[ -e {out}/check ] || {{ echo $$ > {out}/new; mv {out}/new {out}/check; exec sleep 600; }}"}
    )
    ledger = project.ledger("- [ ] [T-1] One\n")
    project.devspace("run", ledger, "--detach")
    until((out / "check").exists, "the check to start")
    orphan = psutil.Process(int((out / "check").read_text()))
    project.kill_supervisor()
    project.devspace("run", ledger)
    assert not is_alive(orphan)


def test_a_store_from_a_newer_version_is_refused(project, ledger):
    project.devspace("stop")
    with closing(sqlite3.connect(store_file(project.repo))) as db:
        db.execute("PRAGMA user_version = 99")
    before = store_file(project.repo).read_bytes()
    for command in (["run", ledger], ["status"]):
        assert "newer devspace" in project.devspace(*command, expect=2).stderr
    assert store_file(project.repo).read_bytes() == before


def test_a_damaged_store_is_set_aside_and_rebuilt(project):
    project.shell_agent("echo run >> $DEVSPACE_TASK.runs\n" + PATIENT)
    text = "- [ ] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n"
    let_go(project, "T-1")
    ledger = project.ledger(text)
    project.devspace("run", ledger, "--detach")
    orphan = await_start(project, "T-2")
    project.kill_supervisor()
    for file in project.repo.state_dir.glob("state.db*"):
        file.write_bytes(b"not a database" * 100)
    project.ledger(text)
    assert "devspace run" in project.devspace("status", expect=1).stderr

    assert "damaged" in project.devspace("run", ledger, "--detach").stdout
    assert not is_alive(orphan)
    let_go(project)
    project.devspace("run", ledger)

    assert project.landed() == ["s/T-1", "s/T-2"]
    assert project.git("show", "sprint/s:T-2.runs") == "run\nrun"
    assert len(list(project.repo.state_dir.glob("damaged-*/state.db"))) == 1


@pytest.mark.parametrize("harm", first_then_trials("deleted", "overwritten"))
def test_a_run_outlives_harm_to_the_store(project, harm):
    project.shell_agent(PATIENT)
    with project.start("run", project.ledger("- [ ] [T-1] One\n")) as run:
        await_start(project, "T-1")
        if harm == "deleted":
            project.repo.state_dir.rename(project.sandbox.path / "bin/removed")
        else:
            for file in project.repo.state_dir.glob("state.db*"):
                with file.open("r+b") as opened:
                    opened.write(b"x" * file.stat().st_size)
        await_start(project, "T-1", times=2)
        let_go(project)
        output = run.communicate()[0]
    assert run.returncode == 0, output
    assert project.landed() == ["s/T-1"]


def test_records_that_cannot_be_read(project, ledger):
    project.devspace("stop")
    with closing(sqlite3.connect(store_file(project.repo), isolation_level=None)) as db:
        db.execute("UPDATE tasks SET record = json_set(record, '$.a_later_field', 1)")
        assert "newer devspace" in project.devspace("run", ledger, expect=2).stderr
        db.execute("UPDATE tasks SET record = 'garbage'")
    assert "devspace run" in project.devspace("status", expect=1).stderr
    finish(project, ledger, runs=2)


@pytest.fixture
def small_disk(tmp_path):
    """Comes before `sandbox`, which then lives on it."""
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.root
def test_a_full_disk(small_disk, project):
    project.shell_agent(PATIENT)
    ledger = project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n")
    with project.start("run", ledger) as run:
        await_start(project, "T-1")
        subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/filler", "bs=4k"], capture_output=True)
        let_go(project)
        assert any("disk is full" in line for line in run.stdout)
        assert "disk is full" in project.devspace("status").stdout
        (small_disk / "filler").unlink()
        output = run.communicate()[0]
    assert run.returncode == 0, output
    assert project.landed() == ["s/T-1", "s/T-2"]


def test_a_full_disk_is_said_without_the_supervisor_having_stored_it(project, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert ["disk is full" in notice for notice in project.overview().notices] == [True]
