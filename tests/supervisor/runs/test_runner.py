"""A worker's runner on a terminal of its own, with no supervisor once it has started."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import termios
from pathlib import Path

import psutil
import pytest

from devspace.supervisor.runs.invocation import Invocation, runner_command
from devspace.supervisor.runs.server import Server
from devspace.supervisor.system.locks import still_held
from devspace.supervisor.system.processes import is_running
from tests.support.waiting import until

pytestmark = pytest.mark.quick
RECORD = '{"worker": "T-1"}'
WAITS = "echo $$ > pid; while :; do read -r line && eval $line; done"


class Pane:
    def __init__(self, folder, socket, has_shell):
        self.folder, self.socket = folder, socket
        self.lock = folder / "home.lock"
        self.has_shell = has_shell
        # A copy with a quick beat.
        self.argv = runner_command(folder, socket, 7, 1)
        original = next(Path(word) for word in self.argv if word.endswith("runner.py"))
        source = original.read_text().replace("\n_BEAT = 2", "\n_BEAT = 0.2")
        source = source if has_shell else source.replace('"/bin/', '"/missing/')
        (folder / "runner.py").write_text(source.replace("_KILL_AFTER = 10", "_KILL_AFTER = 0.5"))
        shutil.copy(original.with_suffix(".sh"), folder)
        self.argv[self.argv.index(str(original))] = str(folder / "runner.py")

    def start(self, *argv, **environment):
        invocation = Invocation(list(argv), str(self.folder), {**os.environ, **environment}, str(self.folder))
        self.lock.write_text(RECORD)
        lock = os.open(self.lock, os.O_RDWR)
        fcntl.flock(lock, fcntl.LOCK_EX)
        self.keyboard, terminal = os.openpty()
        sent = []
        with Server(lambda: self.socket, lambda request: sent.append(invocation.send(request, [lock]))):
            self.runner = subprocess.Popen(
                self.argv,
                **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            )
            until(lambda: sent, "the runner to ask")
        os.close(terminal)
        os.close(lock)

    def start_script(self, script, **environment):
        self.start("sh", "-c", script, **environment)
        return psutil.Process(int(self.written("pid")))

    def written(self, name):
        file = self.folder / name
        return until(lambda: file.exists() and file.read_text().strip(), name)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def status(self):
        (file,) = until(lambda: list(self.folder.glob("*.json")), "a report")
        note = json.loads(file.read_text())
        assert (note["serial"], note["run"], note["kind"], note["step"]) == (7, 1, "exit", "agent")
        file.unlink()
        return note["status"]


@pytest.fixture(params=[True, False], ids=["shell", "python"])
def pane(request, project):
    return Pane(project.root, project.repo.socket, request.param)


@pytest.mark.parametrize(
    ("argv", "status"),
    [
        (["true"], 0),
        (["sh", "-c", "exit 3"], 3),
        (["sh", "-c", "exit 255"], 255),
        (["sh", "-c", "kill -9 $$"], -9),
        (["sh", "-c", "kill -ALRM $$"], -signal.SIGALRM),
        (["sh", "-c", "kill -ALRM $PPID; exit 6"], 6),
        (["no-such-program"], 127),
    ],
)
def test_it_reports_how_the_agent_ended(pane, argv, status):
    pane.start(*argv)
    assert pane.status() == status
    assert pane.runner.wait(30) == (status if status >= 0 else 1)
    assert not still_held(pane.lock)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts")
def test_it_keeps_the_lock_beating_and_adopts_what_detaches(pane):
    agent = pane.start_script(f"(setsid sleep 600 & echo $! > detached); {WAITS}", **{"ODD-NAME": "s3cret\n"})
    runner, detached = psutil.Process(pane.runner.pid), psutil.Process(int(pane.written("detached")))
    if pane.has_shell and Path("/bin/dash").exists():
        assert runner.memory_full_info().uss < 1e6
    assert agent.environ()["ODD-NAME"] == "s3cret\n" and "s3cret" not in f"{runner.cmdline()} {runner.environ()}"
    assert not any("home.lock" in file.path or "memfd" in file.path for file in agent.open_files())
    assert detached.ppid() == runner.pid
    os.utime(pane.lock, (0, 0))
    until(lambda: pane.lock.stat().st_mtime, "a beat")
    assert pane.lock.read_text() == RECORD

    pane.type("exit 4\n")
    assert pane.status() == 4
    assert still_held(pane.lock) and detached.ppid() == runner.pid
    detached.kill()
    assert pane.runner.wait(30) == 4


def test_keys_are_for_the_agent_and_none_leaves_it_stopped(pane):
    pane.start_script(f"trap 'echo yes > interrupted' INT; trap 'echo yes > quit' QUIT; {WAITS}")
    pane.type("\x03")
    pane.written("interrupted")
    pane.type("\x1c")
    pane.written("quit")
    pane.type("\x1a")
    pane.type("kill -STOP $$; exit 5\n")
    assert pane.status() == 5


def test_told_to_end_it_asks_the_agent_and_then_insists(pane):
    agent = pane.start_script(f"trap 'echo yes > asked' TERM; {WAITS}")
    pane.runner.terminate()
    pane.written("asked")
    assert pane.status() is None
    assert pane.runner.wait(30) == 1 and not is_running(agent)


def test_a_closed_terminal_ends_the_agent(pane):
    agent = pane.start_script("trap 'echo yes > hung-up; exit' HUP; echo $$ > pid; sleep 600 & wait")
    # Between its fork and its exec, the child still has the trap, and would lose the signal.
    until(lambda: any(child.name() == "sleep" for child in agent.children()), "the sleep")
    os.close(pane.keyboard)
    pane.written("hung-up")
    assert pane.status() is None
    assert pane.runner.wait(30) == 1 and not is_running(agent)
