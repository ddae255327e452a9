import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import tomli_w

from devspace.supervisor.queue.view import read_queues
from devspace.supervisor.system.processes import is_running
from tests.support.sandbox import DEVSPACE
from tests.support.waiting import until

# Notes its name and pid, runs until the file NAME.go exists, and notes its end.
STEP = """#!/bin/sh
echo $$ > "$1.pid"
echo "start $1" >> events
until [ -e "$1.go" ]; do sleep 0.03; done
echo "end $1" >> events
"""
QUICK_CLOCKS = """
import sys
from devspace.supervisor.queue import lock_queue
lock_queue.FROZEN_AFTER = 1.5
from devspace.supervisor.queue import member
member.HEARTBEAT = 0.25
from devspace.supervisor.queue import turn
turn.REMINDER = 0.3
from devspace.tui.cli.main import main
"""


class Desk:
    """A folder that is no repository, and people taking turns in it.

    Most tests use the lock "db", which no runner elsewhere on the machine can hold up.
    """

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.path = sandbox.path / "desk"
        self.locks = Path(sandbox.env["DEVSPACE_LOCK_DIR"])
        self.path.mkdir()
        self.program = [DEVSPACE]
        self.script("step", STEP)

    def script(self, name, text):
        (self.sandbox.bin / name).write_text(text)
        (self.sandbox.bin / name).chmod(0o755)

    def configure(self, **settings):
        (self.path / "devspace.toml").write_text(tomli_w.dumps(settings))

    def quick_clocks(self, extra=""):
        self.program = [sys.executable, "-c", f"{QUICK_CLOCKS}{extra}\nsys.exit(main())"]

    def run(self, *args, expect=0, env=None, stdin=""):
        options = {"cwd": self.path, "env": self.sandbox.env | (env or {}), "capture_output": True, "text": True}
        done = subprocess.run([*self.program, *args], input=stdin, timeout=120, **options)
        assert done.returncode == expect, done.stdout + done.stderr
        return done

    def spawn(self, argv, name):
        with (self.path / f"{name}.said").open("w") as said:
            options = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said, "start_new_session": True}
            return subprocess.Popen(argv, cwd=self.path, env=self.sandbox.env, **options)

    def start(self, name, *options, lock="db", command=(), under=()):
        which = ["e2e"] if lock == "e2e" else ["lock", lock]
        return self.spawn([*under, *self.program, *which, *options, "--", *(command or ["step", name])], name)

    def hold(self, name, *options, **how):
        process = self.start(name, *options, **how)
        self.wait_for(f"start {name}")
        return process

    def wait_in_line(self, name, *options, **how):
        process = self.start(name, *options, **how)
        self.hear(name, "Waiting for")
        return process

    def finish(self, *names):
        for name in names:
            (self.path / f"{name}.go").touch()

    def said(self, name):
        return (self.path / f"{name}.said").read_text()

    def hear(self, name, text):
        until(lambda: text in self.said(name), lambda: f"{name} to say {text!r}: {self.said(name)}")

    @property
    def events(self):
        path = self.path / "events"
        return path.read_text().splitlines() if path.exists() else []

    def wait_for(self, event):
        until(lambda: event in self.events, lambda: f"{event} in {self.events}")

    def queue(self, lock="db"):
        return next((view for view in read_queues() if view.name == lock), None)

    def log(self, lock="db"):
        return [json.loads(line) for line in (self.locks / f"{lock}.log").read_text().splitlines()]

    def transitions(self, lock="db"):
        return [f"{record['event']} {record['command'].split()[-1]}" for record in self.log(lock)]

    def refused(self, **how):
        return self.run("lock", "db", "--no-wait", "--", "true", expect=3, **how)

    def pid(self, name):
        return int((self.path / f"{name}.pid").read_text())


def watchdog_of(wrapper):
    (watchdog,) = (child for child in psutil.Process(wrapper.pid).children() if os.getsid(child.pid) == child.pid)
    return watchdog


def kill(process):
    target = psutil.Process(process.pid)
    target.send_signal(signal.SIGKILL)
    until(lambda: not is_running(target), "the process to die")


def in_turn(*names):
    return [f"{what} {name}" for name in names for what in ("start", "end")]


@pytest.fixture
def desk(sandbox):
    return Desk(sandbox)
