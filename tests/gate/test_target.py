import subprocess

import pytest

from devspace.supervisor.errors import DevspaceError
from devspace.supervisor.gate.target import Target, open_target
from devspace.supervisor.model import Cause, State
from devspace.supervisor.settings import Config, GateSettings


def test_a_sprints_branch_is_cut_once_and_catches_up_when_fully_shipped(gate, project):
    rig = gate(check=None)
    base = rig.tip()
    rig.submit("T-1", {"a": ""})
    rig.settle()
    rig.sprint.active = False
    project.commit({"later": ""})
    assert open_target(project.repo, "s", Config(), rig.sprint) == Target("sprint/s", "main", base)
    project.git("merge", "-q", "--no-edit", "sprint/s")
    head = project.git("rev-parse", "HEAD")
    assert open_target(project.repo, "s", Config(), rig.sprint).base == head == rig.tip()


@pytest.mark.parametrize(
    ("settings", "why"),
    [({"target": "a..b"}, "cannot be the name"), ({"remote": "nowhere"}, "no remote"), ({}, "cannot be made")],
)
def test_a_target_that_cannot_be_used_is_explained(project, settings, why):
    project.git("branch", "sprint")
    with pytest.raises(DevspaceError, match=why):
        open_target(project.repo, "s", Config(gate=GateSettings(**settings)), None)


def test_the_users_edits_survive_landing_on_their_branch(gate, project):
    project.commit({"staged": "old"})
    rig = gate(target="main")
    for name in ("README.md", "staged", "untracked"):
        project.write(name, "mine")
    project.git("add", "staged")
    before = project.git("status", "--porcelain")
    task = rig.submit("T-1", {"a": "1"})
    rig.settle()
    assert task.state is State.LANDED and (project.root / "a").read_text() == "1"
    assert project.git("status", "--porcelain") == before


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ("README.md", {"README.md": "new"}),
        ("untracked", {"untracked": "new"}),
        ("ignored", {"ignored": "new"}),
        ("ignored", {"ignored/inside": "new"}),
        ("folder/ignored", {"folder/tracked": None, "folder": "now a file"}),
    ],
)
def test_landing_waits_for_what_is_in_the_way(gate, project, mine, theirs):
    project.commit({".gitignore": "ignored\n", "folder/tracked": ""})
    rig = gate(target="main")
    path = project.write(mine, "mine")
    task, other = rig.submit("T-1", theirs), rig.submit("T-2", {"b": ""})
    rig.settle()
    assert (task.state, task.cause, task.attempts) == (State.WAITING, Cause.GATE, 0) and mine in task.reason
    assert path.read_text() == "mine" and other.state is State.LANDED and rig.station.retrying
    path.unlink()
    project.git("checkout", "--", ".")
    rig.until(lambda: task.state is State.LANDED)
    assert len(rig.checks()) == 2 and rig.store.notices() == {}


def test_a_branch_that_is_being_rebased_is_left_alone(gate, project):
    project.commit({"a": ""})
    rig = gate(check=None, target="main")
    subprocess.run(["git", "rebase", "--exec", "false", "HEAD~"], cwd=project.root, capture_output=True)
    task = rig.submit("T-1", {"b": ""})
    rig.settle()
    assert "being rebased" in task.reason
    project.git("rebase", "--continue")
    rig.until(lambda: task.state is State.LANDED)
