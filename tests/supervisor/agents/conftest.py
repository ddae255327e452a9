"""`agent` is each of the real CLIs in turn, as the project's default agent. `codex` and the like are one each."""

import contextlib
import subprocess

import pytest

from tests.support.claude import scripted_claude
from tests.support.codex import scripted_codex
from tests.support.gemini import scripted_gemini
from tests.support.opencode import scripted_opencode
from tests.support.waiting import until

SCRIPTED = {
    "claude": scripted_claude,
    "codex": scripted_codex,
    "gemini": scripted_gemini,
    "opencode": scripted_opencode,
}


def tmux(project, *args):
    command = ["tmux", "-S", str(project.repo.tmux_socket), *args]
    return subprocess.run(command, env=project.env, capture_output=True, text=True).stdout


def screen(project, task="T-1"):
    return tmux(project, "capture-pane", "-p", "-t", project.task(task).worker.pane)


def press(project, *keys, task="T-1"):
    """As a person who has attached."""
    tmux(project, "send-keys", "-t", project.task(task).worker.pane, *keys)


def start(project, marker):
    project.ledger(f"- [ ] [T-1] Do the work\n  {marker}\n")
    project.devspace("run", "sprints/s.md", "--detach")


def assert_exact_spend(project, server, task="T-1"):
    """Once the agent has ended, since its last reply may reach its log after its last hook."""
    until(lambda: not project.task(task).worker.run.live, "the agent to be ended")
    (spent,) = (one["spend"] for one in project.json("status")["tasks"] if one["id"] == task)
    assert spent == server.served() | {"usd": spent["usd"]}


@contextlib.contextmanager
def _running(name, sandbox, project):
    project.configure(agent=name, permissions="unattended")
    project.take_evidence()
    with SCRIPTED[name](sandbox, project) as server:
        server.name = name
        yield server
        # pytest shows this only for a test that failed.
        for task in project.overview().tasks:
            print(task.state, task.reason, screen(project, task.id).rstrip() if task.worker else "", sep="\n")
        print([(request.script, request.turn, request.status) for request in server.requests])


@pytest.fixture(params=SCRIPTED)
def agent(request, sandbox, project):
    with _running(request.param, sandbox, project) as server:
        yield server


@pytest.fixture(params=["codex", "gemini", "opencode"])
def other(request, sandbox, project):
    """For points that claude/ covers for Claude Code."""
    with _running(request.param, sandbox, project) as server:
        yield server


@pytest.fixture
def codex(sandbox, project):
    with _running("codex", sandbox, project) as server:
        yield server


@pytest.fixture
def gemini(sandbox, project):
    with _running("gemini", sandbox, project) as server:
        yield server


@pytest.fixture
def opencode(sandbox, project):
    with _running("opencode", sandbox, project) as server:
        yield server
