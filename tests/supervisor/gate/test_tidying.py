"""After a ship, nothing of the sprint is left but its work."""

import pytest

from devspace.supervisor.core.status import State
from devspace.supervisor.core.store import read_log
from devspace.supervisor.gate.tidying import put_away
from devspace.supervisor.sprints.report import build_report, standing
from devspace.supervisor.workspaces.diffs import file_diffs
from tests.supervisor.gate.rig import script
from tests.supervisor.gate.strict import COMMIT_MSG, add_strict_remote, sign_with_ssh
from tests.supervisor.gate.undoing import Team, looks
from tests.support.trials import first_then_trials
from tests.support.waiting import until

ONE = "- [ ] [T-1] One\n"


@pytest.mark.parametrize("squash", first_then_trials(False, True))
def test_the_branch_goes_with_the_last_shipment_and_comes_back_for_a_revert(project, squash):
    with Team(project, f"{ONE}- [ ] [T-2] Two\n", squash=squash) as team:
        team.land("T-1", {"a": "1"})
        project.commit({"mine": ""})
        assert "sprint/s stays, for T-2" in team.ship()
        team.land("T-2", {"b": "2"})
        assert "Deleted the branch sprint/s" in team.ship()
        assert looks(project) == ("main", "") and team.files("main") == {"a", "b", "mine"}
        assert "nothing to ship" in team.ship()

        project.git("switch", "-qc", "old", project.git("rev-list", "-1", "--grep=plan", "main"))
        team.ask(team.sprints, "run", str(team.ledger), None)
        team.rest()
        project.git("checkout", "-qf", "main")
        project.git("branch", "-D", "old")
        team.ask(team.sprints, "run", str(team.ledger), None)
        team.rest()
        assert looks(project) == ("main", "") and team.states() == ["Landed", "Landed"]
        assert "Shipped into main" in standing(build_report(project.repo, "s"))

        assert "main still has the task's work until" in team.ask(team.undo, "revert", "T-1")
        team.ship()
        assert looks(project) == ("main", "") and team.files("main") == {"b", "mine"}
        assert team.states() == ["Reverted", "Landed"] and "[ ] [T-1]" in team.ledger.read_text()
        assert not any("without the gate" in entry.text for entry in read_log(team.store.db))


def test_a_revert_is_shipped_though_the_landing_went_as_a_copy(project):
    with Team(project, squash=True) as team:
        team.land("T-1", {"a": "1"})
        team.land("T-2", {"b": "2"})
        project.commit({"mine": ""})
        team.ship()
        team.ask(team.undo, "revert", "T-1")
        team.ship()
        assert team.files("main") == {"b", "mine"}


def test_a_checkout_of_another_branch_is_left_clean(project):
    with Team(project, "- [ ] One\n") as team:
        project.git("switch", "-qc", "other")
        team.land("T-1", {"a": "1"})
        team.ship()
        team.until(lambda: "another version" in str(team.store.notices()))
        assert looks(project) == ("main other", "")
        project.git("switch", "-q", "main")
        team.until(lambda: not team.store.notices())
        assert team.states() == ["Landed"] and team.ledger.read_text() == "- [x] [T-1] One\n"


def test_a_shipment_that_was_reset_away_can_be_made_again(project):
    with Team(project, ONE) as team:
        before = team.tip()
        team.land("T-1", {"a": "1"})
        team.ship()
        project.git("reset", "-q", "--hard", before)
        team.ledger.write_text(ONE.replace("[ ]", "[x]"))
        assert team.ship().startswith("Shipped") and team.files("main") == {"a"} and looks(project) == ("main", "")


def test_a_branch_that_is_checked_out_or_was_named_by_the_person_stays(project, sandbox):
    with Team(project, ONE) as team:
        team.land("T-1", {"a": "1"})
        project.git("worktree", "add", "-q", str(sandbox.path / "look"), "sprint/s")
        assert "stays. It is checked out" in team.ship()
    other = sandbox.project("other")
    with Team(other, ONE, target="develop") as team:
        team.land("T-1", {"a": "1"})
        team.ship()
    assert looks(project)[0] == "main sprint/s" and looks(other)[0] == "develop main"


def test_work_that_was_turned_down_is_saved_before_its_branch_goes(project):
    with Team(project, ONE) as team:
        team.land("T-1", {"a": "1"})
        tip = team.tip()
        assert put_away(team.store, team.store.sprints["s"])
        team.until(lambda: not team.store.sprints["s"].to_tidy)
        assert looks(project)[0] == "main" and project.git("for-each-ref", "--contains", tip, "refs/devspace/saved")
        assert team.ship().startswith("Shipped") and team.files("main") == {"a"}


def test_only_a_source_that_moved_is_offered_a_worker(project):
    with Team(project, ONE, check="test ! -e bad && ! { test -e a && test -e clash; }") as team:
        team.land("T-1", {"a": "1"})
        head = project.commit({"clash": ""})
        assert "devspace ship s --resolve" in team.ship().hint
        assert team.store.sprints["s"].unshippable.source_tip == head
        project.commit({"bad": ""})
        assert "--resolve" not in team.ship().hint and not team.store.sprints["s"].unshippable


@pytest.mark.trial
@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize("moved", [{"a": "theirs\n"}, {"clash": ""}])
def test_a_worker_resolves_a_shipment_and_more_work_follows(project, moved, squash):
    project.shell_agent("case $DEVSPACE_TASK in T-1) echo ours > a;; T-2) cat a > b;; *) echo both > a;; esac")
    project.configure(gate={"check": "sleep 0.3; test ! -e clash || ! grep -s ours a", "squash": squash})
    ledger = project.ledger(ONE)
    project.git("add", "-A")
    project.commit({})
    project.write("notes", "mine")
    before = looks(project)
    project.devspace("run", ledger)
    project.commit(moved)
    assert "T-1-F1 merges main into sprint/s" in project.devspace("ship", ledger, "--resolve", expect=1).stdout
    project.wait("T-1-F1", State.LANDED)
    assert "checking with" in project.devspace("ship", ledger).stderr
    assert (project.root / "a").read_text() == "both\n" and looks(project) == before
    project.devspace("run", ledger)
    assert looks(project) == before
    ledger.write_text(ledger.read_text() + "- [ ] [T-2] Two\n")
    project.devspace("run", ledger)
    project.devspace("ship", ledger)
    assert (project.root / "b").read_text() == "both\n" and looks(project) == before
    assert not squash or not project.git("rev-list", "--merges", "main")


@pytest.mark.trial
def test_a_remote_that_wants_signed_linear_conventional_commits_takes_a_resolution_and_a_revert(project):
    sign_with_ssh(project)
    script(project.root / ".git/hooks/commit-msg", COMMIT_MSG)
    project.shell_agent("case $DEVSPACE_TASK in T-1) echo ours > a;; T-2) echo more > b;; *) echo both > a;; esac")
    project.configure(gate={"remote": "origin", "squash": True, "message": "$type: $summary", "check": "true"})
    ledger = project.ledger(f"{ONE}- [ ] [T-2] Two\n")
    project.git("add", "-A")
    project.commit({}, "chore: plan")
    bare, before = add_strict_remote(project), looks(project)
    project.devspace("run", ledger)
    project.commit({"a": "theirs\n"}, "feat: theirs")
    project.devspace("ship", ledger, "--resolve", expect=1)
    until(lambda: all(task.state is State.LANDED for task in project.overview().tasks), project.overview)
    project.devspace("ship", ledger)
    assert looks(project) == before and project.git("show", "main:a", "main:b", cwd=bare) == "both\nmore"
    project.devspace("revert", "T-2")
    project.devspace("ship", ledger)
    assert looks(project) == before and "b" not in project.git("ls-tree", "--name-only", "main", cwd=bare).split()
    assert project.git("show", "main:a", cwd=bare) == "both" and not (bare / "refused").exists()
    assert "devspace retry s/T-2" in project.devspace("run", ledger, expect=4).stdout


@pytest.mark.trial
def test_a_killed_task_is_restored_after_the_rest_was_shipped(project):
    project.shell_agent('echo work > $DEVSPACE_TASK; [ $DEVSPACE_TASK = T-1 ] || [ -e "$OUT/go" ] || sleep 600')
    ledger = project.ledger(f"{ONE}- [ ] [T-2] Two\n")
    project.devspace("run", ledger, "--detach")
    project.wait("T-1", State.LANDED)
    until((project.worktree("T-2") / "T-2").exists, "its work")
    project.devspace("kill", "T-2")
    project.devspace("ship", ledger)
    assert looks(project)[0] == "main"
    assert [diff.path for diff in file_diffs(project.repo, project.task("T-2"), "sprint/s")] == ["T-2"]
    (project.sandbox.path / "go").touch()
    project.devspace("restore", "T-2")
    project.devspace("run", ledger)
    project.devspace("ship", ledger)
    assert looks(project)[0] == "main" and (project.root / "T-2").exists()


@pytest.mark.trial
def test_a_task_spawned_on_a_detached_head_ships_into_a_branch_that_holds_its_start(project):
    project.shell_agent("echo work > $DEVSPACE_TASK")
    project.git("branch", "old")
    project.commit({"newer": ""})
    project.git("switch", "-q", "--detach")
    project.devspace("spawn", "Work")
    project.wait("A-1", State.LANDED)
    assert "Left out: adhoc/A-1 (for no branch)" in project.devspace("ship", "adhoc").stdout
    for place in ("--detach", "old", "sprint/A-1-work"):
        project.git("switch", "-q", place)
        assert "git switch -c NAME" in project.devspace("ship", "A-1", expect=2).stderr
    project.git("switch", "-qc", "blocked", "main")
    in_the_way = project.root / "A-1"
    in_the_way.write_text("mine")
    project.devspace("ship", "A-1", expect=4)
    in_the_way.unlink()
    project.git("switch", "-q", "main")
    project.commit({"later": ""})
    assert "into main" in project.devspace("ship", "A-1").stdout
    assert in_the_way.read_text() == "work\n" and looks(project)[0] == "blocked main old"


@pytest.mark.trial
def test_the_progress_of_shipping_spawned_tasks_names_each(project):
    project.shell_agent("echo work > $DEVSPACE_TASK")
    hold = project.sandbox.path / "hold"
    project.configure(gate={"check": f"while test -e {hold}-$(ls A-* | tail -1); do sleep 0.05; done"})
    for name in ("A-1", "A-2"):
        project.devspace("spawn", "Work")
        project.wait(name, State.LANDED)
        hold.with_name(f"hold-{name}").touch()
    with project.start("ship", "adhoc") as ship:
        for name in ("A-1", "A-2"):
            assert f"adhoc/{name}: checking with" in next(line for line in ship.stdout if "checking" in line)
            hold.with_name(f"hold-{name}").unlink()
        assert ship.wait(30) == 0
