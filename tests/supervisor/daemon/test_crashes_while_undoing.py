"""kill -9 of the supervisor in the middle of `revert`, `abandon`, and a ship with its tidying."""

import subprocess
import sys
from pathlib import Path

import pytest

from devspace.supervisor.api.client import Client
from devspace.supervisor.core.status import State
from devspace.supervisor.system.errors import DevspaceError
from tests.supervisor.gate.undoing import Team, looks

pytestmark = pytest.mark.trial
STEPS = (17, 29)
"""Of about 40 that each takes."""


def crash_during(project, fatal, request):
    """Of a sprint whose tasks have landed. Returns the refusal, if the request did not get through."""
    with Team(project, "- [ ] One\n- [ ] Two\n", squash=True) as team:
        team.land("T-1", {"a": "1"})
        team.land("T-2", {"b": "2"})
        team.rest()
    project.commit({"mine": ""})
    crashing = [sys.executable, Path(__file__).with_name("crashing.py"), str(fatal), project.sandbox.path / "steps"]
    subprocess.run([*crashing, project.root, project.repo.common], env=project.env, check=True, capture_output=True)
    try:
        request(Client(project.repo))
    except DevspaceError as error:
        return error
    return None


def files(project, revision):
    return {"a", "b", "mine"} & set(project.git("ls-tree", "--name-only", revision).split())


@pytest.mark.parametrize("fatal", STEPS)
def test_abandon(project, fatal):
    assert not crash_during(project, fatal, lambda client: client.abandon("s"))
    assert looks(project) == ("main", "") and not project.overview().tasks
    assert files(project, "refs/devspace/saved/s/@branch/1") == {"a", "b"}


@pytest.mark.parametrize("fatal", STEPS)
def test_revert(project, fatal):
    if crash_during(project, fatal, lambda client: client.revert("T-1")):
        again = project.devspace("revert", "T-1", expect=None)
        assert not again.returncode or "nothing to revert" in again.stderr
    project.devspace("run", "sprints/s.md", expect=4)
    assert project.task("T-1").state is State.HELD and files(project, "sprint/s") == {"b"}
    assert (project.root / "sprints/s.md").read_text() == "- [ ] [T-1] One\n- [x] [T-2] Two\n"
    assert project.git("rev-list", "--count", "main..sprint/s") == "3"


@pytest.mark.parametrize("fatal", STEPS)
def test_ship(project, fatal):
    if crash_during(project, fatal, lambda client: client.ship("s")):
        project.devspace("ship", "sprints/s.md")
    assert looks(project) == ("main", "") and files(project, "main") == {"a", "b", "mine"}
    assert project.git("log", "--format=%s", "--grep=^Devspace-Task", "main").split("\n") == ["T-2: Two", "T-1: One"]
