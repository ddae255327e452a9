"""What stays as it was for a confined worker, and what it gets besides."""

import json
import socket
import sys

import psutil
import pytest

from devspace.supervisor.agents import hook
from devspace.tui.screen.views.rows import matches
from tests.supervisor.agents.conftest import press, screen, tmux
from tests.supervisor.machines.clones import Clones
from tests.support.agents import is_alive
from tests.support.waiting import until

ONE_TASK = "- [ ] [T-1] Work\n"
WAITS = "until [ -e $OUT/shared/go ]; do sleep 0.05 || true; done\n"


@pytest.fixture
def shared(project):
    """A folder that the test and its confined workers can both write."""
    folder = project.sandbox.path / "shared"
    folder.mkdir()
    project.configure(sandbox={"mode": "on", "write": [str(folder)]})
    return folder


def said(file, text, times=1):
    until(lambda: file.exists() and file.read_text().count(text) >= times, f"{text!r} in {file.name}")


def script_of(project):
    runner = psutil.Process(project.task("T-1").worker.run.pid)
    return next(
        process
        for process in runner.children(recursive=True)
        if process.cmdline()[-1].endswith("-sh.sh") and process.name() == "sh"
    )


@pytest.mark.trial
def test_keys_signals_and_crashes_reach_the_agent_as_before(project, shared):
    project.shell_agent(
        """
        trap 'echo interrupted >> $OUT/shared/log' INT
        trap 'stty size >> $OUT/shared/log' WINCH
        trap 'sleep 0.3; echo tidied up >> $OUT/shared/log; exit 1' TERM
        setsid sleep 600 &
        echo started >> $OUT/shared/log
        """.replace("        ", "")
        + WAITS
        + "touch work"
    )
    log = shared / "log"
    project.devspace("run", project.ledger(ONE_TASK), "--detach")
    said(log, "started")

    press(project, "C-c")
    said(log, "interrupted")
    tmux(project, "resize-window", "-t", project.task("T-1").worker.pane, "-x", "91", "-y", "33")
    said(log, "33 91")
    assert project.task("T-1").worker.run.number == 1, screen(project)

    family = psutil.Process(project.task("T-1").worker.run.pid).children(recursive=True)
    script_of(project).kill()
    said(log, "started", 2)
    assert not any(map(is_alive, family))

    psutil.Process(project.task("T-1").worker.run.pid).terminate()
    said(log, "tidied up")
    said(log, "started", 3)
    project.devspace("stop")
    said(log, "tidied up", 2)

    project.devspace("run", "sprints/s.md", "--detach")
    said(log, "started", 4)
    project.kill_supervisor()
    (shared / "go").touch()
    project.devspace("run", "sprints/s.md")
    assert project.landed() == ["s/T-1"] and log.read_text().count("started") == 4


def test_a_worker_speaks_only_as_itself(project, shared):
    project.shell_agent("devspace approve T-2 2>> $OUT/shared/log || true\n" + WAITS)
    project.devspace("run", project.ledger(ONE_TASK + "- [ ] [T-2] More\n"), "--detach")
    said(shared / "log", "A worker in the sandbox cannot run `approve`", 2)
    one, other = project.task("T-1"), project.task("T-2")
    folder = one.worker.files
    assert [task["confined"] for task in project.json("status")["tasks"]] == [True, True]
    assert matches(one, ["confined"])

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder.socket.parent)
        call = b'call\n{"operation": "ping"}'
        for request in (call, f"launch {other.serial} 1 1\n".encode(), b"watch 1\n"):
            assert hook.exchange(folder.socket.name, request) is None
        # Another run's hook would be held.
        assert hook.exchange(folder.socket.name, b"hook 999 1 name\n{}") == b""

    (folder.inbox / "1.json").mkdir()
    forged = [{"kind": "exit", "status": 0}, {"kind": "done", "text": 5}, {"kind": "blocked", "text": "Who am I?"}]
    for number, note in enumerate(forged, 2):
        (folder.inbox / "draft").write_text(json.dumps(note | {"serial": other.serial}))
        (folder.inbox / "draft").rename(folder.inbox / f"{number}.json")
    assert project.wait("T-1", "waiting", "Who am I?").worker.run.live
    assert project.task("T-2").state == "running"


def test_workers_serve_on_their_ports_and_take_turns(project, shared):
    serve = f"{sys.executable} -m http.server --bind 127.0.0.1 $DEVSPACE_PORT"
    turn = "sh -c 'echo turn >> $0/log; until [ -e $0/go ]; do sleep 0.05; done' $OUT/shared"
    project.shell_agent(f"{serve} &\ntouch $DEVSPACE_TASK\ndevspace e2e -- {turn}")
    project.devspace("run", project.ledger(ONE_TASK + "- [ ] [T-2] More\n"), "--detach")

    (queue,) = until(
        lambda: [one for one in project.json("queue") if one["holder"] and one["waiting"]], "a worker to wait its turn"
    )
    assert {queue["holder"]["task"], queue["waiting"][0]["task"]} == {"T-1", "T-2"}
    assert "e2e" in psutil.Process(queue["holder"]["pid"]).cmdline(), "its pid as it is outside"
    said(shared / "log", "turn")
    assert (shared / "log").read_text() == "turn\n"
    with socket.socket() as client:
        until(lambda: client.connect_ex(("127.0.0.1", project.task("T-1").workspace.port)) == 0, "its server")
    (shared / "go").touch()
    project.wait("T-1", "landed"), project.wait("T-2", "landed")


def test_only_an_approved_run_has_the_users_credentials(project, shared):
    project.env["DEPLOY_TOKEN"] = "a-token-for-deploying"
    (project.sandbox.home / ".netrc").write_text("a login\n")
    project.shell_agent('{ echo "$DEPLOY_TOKEN"; cat ~/.netrc || true; } > $OUT/shared/$DEVSPACE_TASK; touch work')
    project.configure(gate={"check": 'test -z "$DEPLOY_TOKEN"'})
    project.devspace("run", project.ledger(ONE_TASK + "- [ ] [T-2] Deploy | external | depends: T-1\n"), expect=4)
    assert (shared / "T-1").read_text() == "\n" and not (shared / "T-2").exists()

    project.devspace("approve", "T-2")
    assert not project.wait("T-2", "landed").worker.confined
    assert (shared / "T-2").read_text() == "a-token-for-deploying\na login\n"


@pytest.mark.trial
def test_a_failure_names_the_setting_that_mends_it(project):
    data = project.sandbox.home / "datasets"
    data.mkdir()
    (data / "tides.csv").write_text("high\n")
    project.configure(sandbox={"mode": "on"}, setup="cat ~/datasets/tides.csv")
    project.shell_agent("touch work")
    project.devspace("run", project.ledger(ONE_TASK), expect=None)
    assert f'add read = ["{data}/tides.csv"] under [sandbox]' in project.task("T-1").reason

    project.configure(sandbox={"mode": "on", "read": ["~/datasets/tides.csv"]})
    project.devspace("retry", "T-1")
    project.devspace("run", "sprints/s.md")


@pytest.mark.trial
def test_another_machine_carries_on_from_a_confined_workers_commits(sandbox):
    agent = "echo $CLONE >> work; git add .; git commit -qm Begin; test $CLONE = clone-1 || sleep 600"
    clones = Clones(sandbox, 2, ONE_TASK, agent, workers=1, lease=3)
    dead, survivor = clones.projects
    for project in clones.projects:
        project.configure(sandbox={"mode": "on"})
    clones.start(dead)
    assert clones.working(dead)[0].confined
    until(lambda: "work" in dead.git("ls-tree", "refs/devspace/shared/s/claims/T-1", cwd=clones.bare))
    clones.kill(dead)
    clones.start(survivor)
    assert clones.finish(survivor) == 0
    assert survivor.git("show", "sprint/s:work") == "clone-0\nclone-1"
