import subprocess

import pytest

from devspace.supervisor.config.schema import Config, GateSettings
from devspace.supervisor.core.status import Cause, State
from devspace.supervisor.gate.target import Branch, Target, open_target
from devspace.supervisor.gate.watch import unfinished_at
from devspace.supervisor.system.errors import DevspaceError
from tests.supervisor.gate.rig import add_remote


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


def test_a_branch_that_tries_the_work_out_does_not_become_the_target(gate, project):
    rig = gate(check=None)
    rig.submit("T-1", {"a": ""})
    rig.settle()
    tip, rig.sprint.active = rig.tip(), False
    project.git("switch", "-qc", "trial", "sprint/s")
    project.commit({"bad": ""})
    assert open_target(project.repo, "s", Config(), rig.sprint).source == "main" and rig.tip() == tip


def test_a_shared_sprints_branch_catches_up_only_once_it_has_been_shipped(gate, project):
    add_remote(project)
    rig = gate(check=None, remote="origin")
    rig.sprint.active = False
    project.commit({"private": ""})
    assert open_target(project.repo, "s", rig.ctx.config(), rig.sprint).base == rig.sprint.base == rig.tip()
    rig.submit("T-1", {"a": ""})
    rig.settle()
    project.git("merge", "-q", "--no-edit", "sprint/s")
    assert open_target(project.repo, "s", rig.ctx.config(), rig.sprint).base == project.git("rev-parse", "HEAD")


def test_an_unfinished_sprints_deleted_branch_is_not_cut_again_without_its_work(gate, project):
    rig = gate(check=None)
    rig.submit("T-1", {"a": ""})
    rig.settle()
    tip = rig.tip()
    project.git("branch", "-D", "sprint/s")
    rig.settle()
    assert unfinished_at(rig.store, rig.sprint) == ""
    rig.add("T-2")
    rig.sprint.active = False
    with pytest.raises(DevspaceError, match="has been deleted") as refusal:
        open_target(project.repo, "s", Config(), rig.sprint, unfinished_at(rig.store, rig.sprint))
    assert f"git branch sprint/s {tip[:12]}" in refusal.value.hint
    project.git("merge", "-q", tip)
    assert open_target(project.repo, "s", Config(), rig.sprint, tip).base == tip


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
    assert path.read_text() == "mine" and other.state is State.LANDED and rig.gate.retrying
    path.unlink()
    project.git("checkout", "--", ".")
    rig.until(lambda: task.state is State.LANDED)
    assert len(rig.checks()) == 2 and rig.store.notices() == {}


@pytest.mark.parametrize(
    ("mine", "theirs", "outcome"),
    [
        ("[x] a|[ ] b|[x] c", "[ ] a|[x] b|[x] c|[ ] é", "[x] a|[x] b|[x] c|[ ] é"),
        ("[x] a|[ ] b|[x] c", "[x] a|[x] c", "[x] a|[x] c"),
        ("[x] a|[ ] b|[x] c", "[ ] reworded|[ ] b|[x] c", None),
        ("[x] a|[ ] reworded|[x] c", "[x] a|[ ] b|[x] c", None),
        ("[ ] a|[ ] b|[ ] c", "[x] a|[ ] b|[x] c", None),
        ("[X] a|[ ] b|[x] c", "[ ] a|[X] b|[x] c|[ ] d", "[X] a|[X] b|[x] c|[ ] d"),
    ],
)
def test_ticks_alone_do_not_stand_in_the_way_of_a_changed_ledger(gate, project, mine, theirs, outcome):
    def ledger(tasks):
        return "".join(f"- {task}\n" for task in tasks.split("|"))

    path = "sprints/s.md"
    old = project.commit({path: ledger("[ ] a|[ ] b|[x] c")})
    new = gate(target="main").commit({path: ledger(theirs)})
    file = project.write(path, ledger(mine))
    assert Branch(project.repo, "main").try_move(old, new, [path]) == bool(outcome)
    assert file.read_text() == ledger(outcome or mine) and project.git("diff", "--cached") == ""


def test_nor_do_statuses_in_another_tools_plan(gate, project):
    def plan(*statuses):
        return "".join(f'"status": "{status}",\n' for status in statuses)

    old = project.commit({"tasks.json": plan("pending", "pending", "pending")})
    new = gate(target="main").commit({"tasks.json": plan("pending", "pending", "done")})
    file = project.write("tasks.json", plan("done", "pending", "pending"))
    assert Branch(project.repo, "main").try_move(old, new, ["tasks.json"])
    assert file.read_text() == plan("done", "pending", "done")


def test_a_branch_that_is_being_rebased_is_left_alone(gate, project):
    project.commit({"a": ""})
    rig = gate(check=None, target="main")
    subprocess.run(["git", "rebase", "--exec", "false", "HEAD~"], cwd=project.root, capture_output=True)
    task = rig.submit("T-1", {"b": ""})
    rig.settle()
    assert "being rebased" in task.reason
    project.git("rebase", "--continue")
    rig.until(lambda: task.state is State.LANDED)
