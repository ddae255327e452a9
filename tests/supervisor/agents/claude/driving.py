"""Steps that the tests of the real CLI share."""

import os
import subprocess

from tests.support.waiting import until


def one_task(project, marker, options=""):
    project.ledger(f"- [ ] [T-1] Do the thing{options}\n  {marker}\n")


def run(project, expect=0):
    return project.devspace("run", "sprints/s.md", expect=expect)


def start(project):
    project.devspace("run", "sprints/s.md", "--detach")


def shown(project, name="T-1"):
    """A task's tokens and turns, as `status --json` gives them."""
    (task,) = (task for task in project.json("status")["tasks"] if task["id"] == name)
    return {kind: amount for kind, amount in task["spend"].items() if kind != "usd"}


def tmux(project, *arguments):
    argv = ["tmux", "-S", str(project.repo.tmux_socket), *arguments]
    return subprocess.run(argv, env=project.env, capture_output=True, text=True, check=True).stdout


def pane(project, name="T-1"):
    pid = str(project.task(name).worker.run.pid)
    panes = dict(line.split() for line in tmux(project, "list-panes", "-aF", "#{pane_pid} #{pane_id}").splitlines())
    return panes[pid]


def screen(project, name="T-1"):
    return tmux(project, "capture-pane", "-pJt", pane(project, name))


def press(project, key, once_shown, name="T-1"):
    """As a person who has attached."""
    until(lambda: once_shown in screen(project, name), lambda: f"{once_shown!r} in:\n{screen(project, name)}")
    tmux(project, "send-keys", "-t", pane(project, name), key)


def type_line(project, text):
    tmux(project, "send-keys", "-t", pane(project), "-l", text)
    press(project, "Enter", once_shown=text)


def agents(sandbox):
    return sandbox.processes("claude")


def ended(project, name="T-1"):
    until(lambda: not project.task(name).worker.run.live, "the agent to be ended")


def kill_supervisor(project):
    os.kill(project.overview().supervisor, 9)
    until(lambda: not project.overview().supervisor, "the supervisor to die")
