"""A confined run's turn at e2e, among processes that it cannot see."""

import os
import signal
import subprocess
import uuid

import psutil
import pytest

from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.queue.view import read_queues
from devspace.supervisor.system.processes import end_all, owned_by
from devspace.supervisor.workspaces.sandbox.confinement import wrap
from tests.supervisor.workspaces.places import Checks, Place
from tests.support.waiting import until

HOLDS = "devspace e2e -- sh -c 'touch began; until [ -e go ]; do sleep 0.03; done'"


def start(place, script):
    argv, environment = wrap(place.folder, ["sh", "-c", script], place.tree, place.env)
    return subprocess.Popen(argv, env=environment, stderr=subprocess.DEVNULL)


def awaited():
    return [run.pid for run in read_queues()[0].outside]


@pytest.fixture
def place(project):
    return Place(project, confined=True, e2e=E2eSettings(pid_file="e2e.pid"))


@pytest.fixture
def script(project):
    """A script of the user's that has the pid file."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        project.write("e2e.pid", f"{process.pid}\n")
        yield process


def test_it_waits_for_the_pid_file_and_then_has_it(project, place, script):
    file, run = project.root / "e2e.pid", start(place, HOLDS)
    until(lambda: script.pid in awaited(), "it to wait for the script")
    assert not (place.tree / "began").exists()
    script.kill()
    until((place.tree / "began").exists)
    assert psutil.Process(int(file.read_text())).cmdline()[2].startswith("touch began")
    (place.tree / "go").touch()
    assert run.wait(60) == 0 and not file.exists()
    until(lambda: not owned_by(str(place.folder.path)), "what was outside to end")
    assert not list(place.folder.socket.parent.iterdir())


@pytest.mark.parametrize("how", ["stopped", "killed"])
def test_the_pid_file_goes_with_a_run_that_is_cut_short(project, place, how):
    run = start(place, HOLDS)
    until((place.tree / "began").exists)
    assert (project.root / "e2e.pid").exists()
    if how == "stopped":
        end_all(str(place.folder.path))
    else:
        os.kill(next(one.pid for one in psutil.Process(run.pid).children() if one.name() == "bwrap"), signal.SIGKILL)
    run.wait(60)
    until(lambda: not (project.root / "e2e.pid").exists(), "the pid file to go")


def test_a_check_waits_for_a_runner_outside_the_queue(project):
    runner = project.sandbox.bin / f"runner-{uuid.uuid4().hex}"
    runner.write_text("read line\n")
    settings = E2eSettings(runners=(runner.name,))
    checks = Checks(project, "devspace e2e --no-wait -- true", confined=True, e2e=settings)
    with subprocess.Popen(["sh", runner], stdin=subprocess.PIPE) as outside:
        assert f"(pid {outside.pid}," in checks.verdict().output


def test_a_pid_file_that_cannot_be_used_is_named(project, place):
    (project.root / "e2e.pid").symlink_to("README.md")
    assert f"The pid file {project.root}/e2e.pid cannot be used" in place.sh("! devspace e2e -- true 2>&1")


@pytest.mark.trial
@pytest.mark.parametrize("who", ["worker", "job"])
def test_no_supervisor_is_needed(project, script, who):
    (shared := project.sandbox.path / "shared").mkdir()
    project.configure(sandbox={"mode": "on", "write": [str(shared)]}, e2e={"pid_file": "e2e.pid"})
    project.shell_agent(f"cd {shared}; touch ready; until [ -e ask ]; do sleep 0.03; done; {HOLDS}")
    command = ("exec", "Work") if who == "job" else ("run", project.ledger("- [ ] [T-1] Work\n"), "--detach")
    with project.start(*command) as started:
        until((shared / "ready").exists)
        if who == "worker":
            project.kill_supervisor()
        (shared / "ask").touch()
        until(lambda: script.pid in awaited(), "it to wait for the script")
        script.kill()
        until((shared / "began").exists)
        assert psutil.Process(int((project.root / "e2e.pid").read_text())).name() == "sh"
        (shared / "go").touch()
        until(lambda: not (project.root / "e2e.pid").exists(), "the pid file to go")
        assert started.wait(60) == 0
