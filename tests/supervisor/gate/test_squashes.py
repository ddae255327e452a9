"""A sprint that was squash-merged elsewhere has been shipped, and is not run again."""

import itertools

import pytest

from devspace.supervisor.core.status import State
from devspace.supervisor.sprints.ledgers import Ledgers
from tests.supervisor.gate.rig import add_remote, clone
from tests.support.in_process import without_rounds

PLAN = "- [ ] [T-1] One\n- [ ] [T-2] Two\n- [ ] [T-3] Three\n"
TWO_LANDED = [True, True, False]


def load(rig):
    """As `run` does. Returns which tasks have landed."""
    if len(rig.steps) == 1:
        rig.steps.insert(0, Ledgers(rig.ctx))
    without_rounds(rig.ctx, rig.steps[0].open(rig.project.root / "sprints/s.md", rig.project.repo))
    rig.settle()
    rig.until(lambda: not rig.ctx.jobs)
    return [task.state is State.LANDED for task in rig.store.current()]


@pytest.fixture
def rig(gate, project):
    """T-2 has changed what T-1 wrote, and T-3 is still to do."""
    project.commit({"sprints/s.md": PLAN})
    rig = gate(check=None)
    load(rig)
    for name in ("T-1", "T-2"):
        rig.submit(rig.store.find(name), {"a": name})
        rig.settle()
    rig.until(lambda: (project.root / "sprints/s.md").read_text().count("[x]") == 2 and not rig.ctx.jobs)
    rig.sprint = rig.store.sprints["s"]
    rig.sprint.active = False
    return rig


def squash(project, message, ticked=False):
    if not ticked:
        project.git("checkout", "sprints/s.md")
    project.git("merge", "-q", "--squash", "sprint/s")
    listed = project.git("log", "--reverse", "--format=* %B", "main..sprint/s").replace("\n", "\r\n")
    words = {"git's": ["--no-edit"], "GitHub's": ["--cleanup=verbatim", "-m", f"Cart (#7)\n\n{listed}"]}
    project.git("commit", "-qa", *words.get(message, ["-m", "Cart (#7)"]))
    project.commit({"a": "changed since"})


def cases(*cheap):
    every = itertools.product(("git's", "GitHub's", "none"), ("kept", "deleted"), ("ticked", "unticked"))
    return [pytest.param(*case, marks=() if case in cheap else pytest.mark.trial) for case in every]


@pytest.mark.parametrize(("message", "branch", "ledger"), cases(("none", "deleted", "unticked")))
def test_in_the_clone_that_ran_it(rig, project, message, branch, ledger):
    squash(project, message, ledger == "ticked")
    if branch == "deleted":
        project.git("branch", "-D", "sprint/s")
    assert load(rig) == TWO_LANDED and rig.tip() == project.git("rev-parse", "main")
    assert "dropping commits" not in str(rig.log("gate"))
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    assert load(rig) == TWO_LANDED


@pytest.mark.parametrize(
    ("message", "branch", "ledger"), cases(("GitHub's", "deleted", "unticked"), ("none", "kept", "unticked"))
)
def test_in_a_new_clone(rig, gate, project, message, branch, ledger):
    squash(project, message, ledger == "ticked")
    if branch == "deleted":
        project.git("branch", "-D", "sprint/s")
    other = gate(clone(project.sandbox, add_remote(project), "other"), check=None)
    leaves_no_trace = (message, branch, ledger) == ("none", "deleted", "unticked")
    assert load(other) == load(other) == ([False] * 3 if leaves_no_trace else TWO_LANDED)


def test_a_remotes_branch_that_was_never_merged_counts_for_nothing(rig, gate, project):
    project.commit({"b": ""})
    assert load(gate(clone(project.sandbox, add_remote(project), "other"), check=None)) == [False] * 3


def test_ship_brings_only_what_has_landed_since(rig, project):
    squash(project, "none", ticked=True)
    assert "nothing to ship" in rig.ship()
    rig.submit(rig.store.find("T-3"), {"b": ""})
    rig.settle()
    assert "Shipped" in rig.ship()
    assert (project.root / "a").read_text() == "changed since" and (project.root / "b").exists()


@pytest.mark.parametrize("linear", [False, True])
def test_work_that_takes_shipped_work_back_is_not_taken_for_shipped(gate, project, linear):
    rig = gate(check=None, ledger=None, squash=linear)
    for name, changes in (("T-1", {"a": "1"}), ("T-2", {"a": "2", "b": ""})):
        rig.submit(name, changes)
        rig.settle()
        project.git("checkout", "sprint/s", "--", ".")
        project.commit({}, "Squashed")
    for name, changes in (("T-3", {"b": None}), ("T-4", {"a": "1"})):
        rig.submit(name, changes)
        rig.settle()
        assert "Shipped" in rig.ship() and rig.git("diff", "main", "sprint/s") == ""


def test_a_copy_of_one_landing_does_not_stand_for_the_commit_under_it(gate, project):
    rig = gate(check=None, ledger=None, squash=True)
    project.git("branch", "-f", "sprint/s", rig.commit({"by hand": ""}))
    rig.submit("T-1", {"a": ""})
    rig.settle()
    project.git("cherry-pick", "sprint/s")
    assert "Shipped" in rig.ship() and (project.root / "by hand").exists() and project.landed("main") == ["s/T-1"]
