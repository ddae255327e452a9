"""A remote that is force-pushed to purge a key."""

import re

import pytest

from devspace.supervisor.core.status import State
from devspace.supervisor.gate.target import Obstacle
from tests.supervisor.gate.rig import add_remote, script


@pytest.fixture
def purge(project):
    """Takes the last commit, which holds the file `key`, off the remote's main."""
    project.commit({"key": "k"})
    leak, bare = project.git("rev-parse", "HEAD"), add_remote(project)
    project.git("fetch", "-q", "origin")

    def rewrite(replace=True):
        tree = f"{leak}^^{{tree}}"
        tip = project.git("commit-tree", "-m", "Clean", "-p", f"{leak}^", tree) if replace else f"{leak}^"
        project.git("--git-dir", str(bare), "fetch", "-q", str(project.root), f"+{project.git('rev-parse', tip)}:main")

    rewrite.bare, rewrite.leak = bare, leak
    rewrite.is_there = lambda: leak in project.git("rev-list", "--all", cwd=bare)
    return rewrite


def follow(project, advice):
    project.git(*re.search(r"git ((?:reset|rebase) [^)\n]*)", advice)[1].split())


@pytest.mark.parametrize(("replace", "fetched"), [(True, False), (False, False), (True, True)])
def test_work_waits_across_a_restart_and_then_lands_without_the_history(gate, project, purge, replace, fetched):
    rig = gate(check=None, remote="origin", target="main")
    rig.submit("T-1", {"a": "a"})
    purge(replace)
    if fetched:
        project.git("fetch", "-q", "origin")
    for _ in range(2):
        task = rig.store.find("T-1")
        rig.turn()
        rig.until(lambda task=task: task.state is State.WAITING and not rig.gate.busy)
        assert "force-pushed" in task.reason and task.attempts == 0 and not purge.is_there()
        project.git("reflog", "expire", "--expire=now", "--all")
        rig.close()
        rig.start()
    follow(project, task.reason)
    rig.until(lambda: rig.store.find("T-1").state is State.LANDED)
    assert "a" in rig.files() and "key" not in rig.files() and not purge.is_there()


def test_a_branch_that_is_set_back_during_the_check_is_not_moved_forward_again(gate, sandbox, purge):
    check = script(sandbox.path / "purge", f"git --git-dir {purge.bare} update-ref refs/heads/main {purge.leak}^")
    rig = gate(check=str(check), remote="origin", target="main")
    task = rig.submit("T-1", {"a": "a"})
    rig.until(lambda: task.state is State.WAITING)
    assert "force-pushed" in task.reason and not purge.is_there()


def test_a_sprints_own_branch_does_not_bring_back_what_its_source_dropped(gate, project, purge):
    rig = gate(check=None, remote="origin")
    purge()
    task = rig.submit("T-1", {"a": "a"})
    rig.until(lambda: task.state is State.WAITING)
    assert "origin/main was force-pushed" in task.reason and not purge.is_there()


@pytest.mark.trial
def test_shipping_does_not_either(gate, project, purge):
    rig = gate(check=None, remote="origin")
    rig.submit("T-1", {"a": "a"})
    rig.settle()
    purge()
    for branch in ("main", "sprint/s"):
        refusal = rig.ship()
        assert isinstance(refusal, Obstacle) and f"and {branch} holds history" in refusal.message
        assert purge.leak not in project.git("rev-list", "main", cwd=purge.bare)
        follow(project, refusal.hint)
    project.git("push", "-qf", "origin", "sprint/s")
    assert rig.ship().startswith("Shipped") and not purge.is_there()
    assert "a" in rig.files("main") and "key" not in rig.files("main")


def test_a_pull_request_is_not_pushed_either(gate, project, purge):
    rig = gate(check=None)
    purge()
    with pytest.raises(Obstacle, match="force-pushed"):
        rig.sharing.remote("s", "origin").publish("sprint/s")
    assert not purge.is_there()


def test_history_that_a_person_puts_back_holds_nothing_up(gate, project, purge):
    rig = gate(check=None, remote="origin", target="main")
    purge(replace=False)
    task = rig.submit("T-1", {"a": "a"})
    rig.until(lambda: task.state is State.WAITING)
    project.git("push", "-q", "origin", "main")
    rig.until(lambda: task.state is State.LANDED)
