"""After a ship, a ledger's branch leaves the remote's branches, and no clone misses it."""

import threading

import pytest

from devspace.supervisor.api.overview import reading
from devspace.supervisor.core.status import State
from devspace.supervisor.core.store import read_log
from devspace.supervisor.gate.remote import Rejected, Remote
from tests.supervisor.gate.rig import clone, landed_keys, script, shared_refs
from tests.supervisor.gate.undoing import Team
from tests.supervisor.machines.clones import Clones
from tests.support.waiting import until

pytestmark = pytest.mark.trial

ONE = "- [ ] [T-1] One\n"


@pytest.fixture
def team(project, bare):
    with Team(project, ONE, remote="origin") as team:
        team.land("T-1", {"a": "1"})
        yield team


def branches(project, bare):
    return project.git("branch", "--format=%(refname:short)", cwd=bare).split()


def remote_of(project, source="main"):
    remote = Remote(project.repo, "origin", threading.Event())
    remote.environment, remote.sources["sprint/s"] = project.env, source
    return remote


def add_task(project, name):
    with (project.root / "sprints/s.md").open("a") as ledger:
        ledger.write(f"- [ ] [{name}] Task {name}\n")


@pytest.mark.parametrize("squash", [False, True])
def test_no_clone_runs_a_shipped_task_again_and_later_tasks_land(sandbox, squash):
    agent = "echo $DEVSPACE_TASK >> $OUT/runs; echo $CLONE > $DEVSPACE_TASK"
    clones = Clones(sandbox, 2, ONE, agent, workers=1, lease=60)
    first, asleep = clones.projects
    gate = {"remote": "origin", "check": "true", "squash": squash}
    for project in clones.projects:
        project.configure(gate=gate)
    before = first.git("branch", "-a")
    first.devspace("run", "sprints/s.md")
    if not squash:
        first.git("commit", "--allow-empty", "-qm", "Make the shipment a merge")
    first.devspace("ship", "s")
    assert first.git("branch", "-a") == before and branches(first, clones.bare) == ["main"]

    new = clone(sandbox, clones.bare, "new")
    new.configure(gate=gate)
    new.shell_agent(f"CLONE=new\n{agent}")
    for project in (asleep, new):
        project.devspace("run", "sprints/s.md")
    assert branches(first, clones.bare) == ["main"]

    for project, name in ((new, "T-2"), (first, "T-3")):
        project.git("pull", "-q", "--ff-only")
        add_task(project, name)
        project.devspace("run", "sprints/s.md")
        assert clones.landings()[f"s/{name}"] == 1 and clones.left_over() == []
        project.devspace("ship", "s")
        assert branches(first, clones.bare) == ["main"] and len(clones.left_over()) == 1
    assert (sandbox.path / "runs").read_text().split() == ["T-1", "T-2", "T-3"]
    keys = first.git("log", "--format=%(trailers:key=Devspace-Task,valueonly)", "main", cwd=clones.bare).split()
    assert sorted(keys) == ["s/T-1", "s/T-2", "s/T-3"]


@pytest.mark.parametrize("squash", [False, True])
def test_a_clone_that_slept_with_the_task_at_the_gate_does_not_land_it(sandbox, squash):
    clones = Clones(sandbox, 2, ONE, "echo $CLONE > $DEVSPACE_TASK", workers=1, lease=3)
    late, first = clones.projects
    gate = {"remote": "origin", "lease": 3, "squash": squash}
    wait = f"touch {sandbox.path}/checking; until test -e {sandbox.path}/go; do sleep 0.1; done"
    late.configure(gate=gate | {"check": wait})
    first.configure(gate=gate | {"check": "true"})
    clones.start(late)
    until((sandbox.path / "checking").exists, timeout=60)
    clones.freeze(late)
    try:
        first.devspace("run", "sprints/s.md")
        first.devspace("ship", "s")
    finally:
        (sandbox.path / "go").touch()
        clones.wake(late)
    assert clones.finish(late) == 0 and branches(first, clones.bare) == ["main"]
    assert landed_keys(late, "sprint/s") == landed_keys(first, "main", clones.bare) == ["s/T-1"]


def test_a_push_that_was_prepared_before_the_ship_cannot_hide_what_landed(sandbox, project, bare, team):
    other = clone(sandbox, bare, "other")
    remote, tip, unrelated = remote_of(other), team.tip(), other.git("rev-parse", "HEAD")
    team.ship()
    kept = shared_refs(project, bare)
    for _ in ("unaware", "aware"):
        with pytest.raises(Rejected):
            remote.push_branch("sprint/s", "", unrelated, dict)
        assert branches(project, bare) == ["main"] and shared_refs(project, bare) == kept
        assert remote.fetch("sprint/s") == tip
    remote.push_branch("sprint/s", tip, tip, dict)
    assert branches(project, bare) == ["main", "sprint/s"] and shared_refs(project, bare) == []


def test_the_rename_is_no_purge_and_the_ref_brings_no_purged_history_back(sandbox, project, bare, team):
    witness, elsewhere = remote_of(clone(sandbox, bare, "witness")), remote_of(clone(sandbox, bare, "other"), "topic")
    tip = witness.fetch("sprint/s")
    team.ship()
    assert witness.fetch("sprint/s") == elsewhere.fetch("sprint/s") == tip and not witness.rewrites.dropped_from(tip)
    project.git("update-ref", "refs/heads/main", f"{tip}^", cwd=bare)
    new = clone(sandbox, bare, "new")
    newcomer, clean = remote_of(new), new.git("rev-parse", "HEAD")
    assert [one.fetch("sprint/s") for one in (witness, elsewhere, newcomer)] == ["", "", ""]
    assert witness.rewrites.dropped_from(tip)
    newcomer.push_branch("sprint/s", "", clean, dict)
    assert project.git("for-each-ref", "--contains", tip, cwd=bare) == ""


def test_a_remote_that_refuses_the_ref_keeps_the_branch(project, bare):
    script(bare / "hooks/update", "case $1 in refs/devspace/shipped/*) exit 1;; esac")
    with Team(project, ONE, remote="origin") as team:
        team.land("T-1", {"a": "1"})
        assert "The copy on origin stays" in team.ship()
    assert branches(project, bare) == ["main", "sprint/s"] and shared_refs(project, bare) == []


class Shipping:
    """A clone that runs and ships the sprint, and one that sleeps through that."""

    AGENT = "echo $DEVSPACE_TASK >> $OUT/runs; cat T-* > seen || true; echo work > $DEVSPACE_TASK"

    def __init__(self, sandbox, ledger=ONE, **gate):
        self.sandbox, self.gate = sandbox, {"remote": "origin", "check": "true", **gate}
        self.clones = Clones(sandbox, 2, ledger, self.AGENT, workers=1, lease=60)
        self.first, self.asleep = self.clones.projects
        for project in self.clones.projects:
            project.configure(gate=self.gate)

    def newcomer(self):
        new = clone(self.sandbox, self.clones.bare, "new")
        new.configure(gate=self.gate)
        new.shell_agent(self.AGENT)
        return new

    def ship(self, project):
        project.devspace("ship", "s")
        assert "sprint/s" not in project.git("branch", "-a") and "sprint/s" not in branches(project, self.clones.bare)

    def ship_another(self, project, name):
        project.git("checkout", "-q", "sprints")
        project.git("pull", "-q", "--ff-only")
        add_task(project, name)
        project.devspace("run", "sprints/s.md")
        self.ship(project)
        assert "work" in (project.root / "seen").read_text() and (project.root / name).exists()

    @property
    def runs(self):
        return (self.sandbox.path / "runs").read_text().split()


def alerts(project):
    with reading(project.repo) as db:
        return [entry.text for entry in read_log(db) if entry.alert and entry.kind == "gate"]


def test_later_tasks_build_on_the_originals_of_a_branch_that_was_shipped_as_copies(sandbox):
    team = Shipping(sandbox, squash=True)
    first, asleep = team.first, team.asleep
    first.devspace("run", "sprints/s.md")
    original = first.git("rev-parse", "sprint/s")
    first.git("commit", "--allow-empty", "-qm", "Move on")
    team.ship(first)
    asleep.devspace("run", "sprints/s.md")
    # The copies now conflict with the originals.
    first.write("T-1", "more work\n")
    first.git("commit", "-qm", "Edit it", "T-1")
    first.git("push", "-q")
    team.ship_another(new := team.newcomer(), "T-2")
    for project, name in ((first, "T-3"), (asleep, "T-4")):
        team.ship_another(project, name)
    assert team.runs == ["T-1", "T-2", "T-3", "T-4"] and (asleep.root / "T-1").read_text() == "more work\n"
    assert landed_keys(asleep, "main") == ["s/T-1", "s/T-2", "s/T-3", "s/T-4"]
    assert first.git("for-each-ref", "--contains", original, "refs/devspace/shipped", cwd=team.clones.bare)
    assert not any(map(alerts, (first, asleep, new)))


@pytest.mark.parametrize("fate", ["stays", "merged", "squashed"])
def test_a_branch_that_was_shipped_to_a_topic_branch_goes_and_counts_wherever_that_went(sandbox, fate):
    team = Shipping(sandbox)
    first, asleep = team.first, team.asleep
    first.git("switch", "-qc", "topic")
    first.devspace("run", "sprints/s.md")
    original = first.git("rev-parse", "sprint/s")
    team.ship(first)
    if fate != "stays":
        first.git("switch", "-q", "main")
        first.git("merge", "-q", "--no-commit", "--squash" if fate == "squashed" else "--no-ff", "topic")
        first.git("commit", "-qm", "Take the topic")
        first.git("push", "-q", "origin", "main", ":topic")
        first.git("branch", "-D", "topic")
    asleep.devspace("run", "sprints/s.md")
    assert team.runs == ["T-1"]
    if fate != "stays":
        team.ship_another(first, "T-2")
    team.ship_another(asleep, "T-3")
    assert len(team.runs) == len(set(team.runs)) and not alerts(first) + alerts(asleep)
    # A squash may have been a purge.
    assert asleep.repo.git.is_ancestor(original, "main") == (fate != "squashed")


@pytest.mark.parametrize("squashed", [False, True])
def test_the_branch_goes_after_a_kill_and_a_revert_and_neither_task_runs_elsewhere(sandbox, squashed):
    team = Shipping(sandbox, f"{ONE}- [ ] [T-2] Two\n- [ ] [T-3] Three\n")
    first, asleep = team.first, team.asleep
    first.shell_agent("echo $DEVSPACE_TASK >> $OUT/runs; echo work > $DEVSPACE_TASK; [ $DEVSPACE_TASK != T-3 ]")
    first.devspace("run", "sprints/s.md", expect=1)
    first.devspace("kill", "T-3")
    first.devspace("revert", "T-2")
    team.ship(first)
    if squashed:
        first.git("reset", "-q", "--soft", asleep.git("rev-parse", "HEAD"))
        first.git("commit", "-qm", "All in one")
        first.git("push", "-qf")
    runs = team.runs
    assert "devspace retry s/T-2" in asleep.devspace("run", "sprints/s.md", expect=None).stdout and team.runs == runs
    asleep.devspace("retry", "T-2")
    asleep.wait("T-2", State.LANDED)
    team.ship(asleep)
    assert team.runs == [*runs, "T-2"] and sorted(path.name for path in asleep.root.glob("T-*")) == ["T-1", "T-2"]


def test_abandon_saves_and_removes_the_ref(project, bare, team):
    tip = team.tip()
    team.ship()
    assert "kept of the shipped sprint/s" in team.ask(team.undo, "abandon", "s")
    assert shared_refs(project, bare) == [] and project.git("for-each-ref", "refs/devspace/fetched") == ""
    assert project.git("rev-parse", "refs/devspace/saved/s/@remote/1^") == tip
