import pytest

from devspace.supervisor.core.status import AtGate
from devspace.supervisor.core.store import read_log
from devspace.supervisor.gate.history import History, history_of
from devspace.supervisor.system.errors import Exit
from tests.supervisor.gate.rig import add_remote, clone
from tests.supervisor.gate.undoing import LEDGER, Team
from tests.support.tasks import put
from tests.support.trials import first_then_trials


def test_a_reverted_task_waits_whatever_becomes_of_the_store_and_can_land_again(project):
    with Team(project, check="true") as team:
        team.land("T-1", {"a": "1"})
        team.land("T-2", {"b": "2"})
        ticked = team.ledger.read_text()
        said = team.ask(team.undo, "revert", "T-1")
        assert "left on the target: T-2" in said and "Not landed: T-3" in said
        assert team.files() == {"b"} and team.ledger.read_text() == LEDGER.replace("[ ] [T-2]", "[x] [T-2]")
        assert "nothing to revert" in team.ask(team.undo, "revert", "T-1").message
        team.rest()
        assert not any("without the gate" in entry.text for entry in read_log(team.store.db))
    for is_lost in (False, True):
        if is_lost:
            for file in project.repo.state_dir.glob("state.db*"):
                file.unlink()
            team.ledger.write_text(ticked)
        with Team(project, None) as team:
            team.rest()
            assert team.states() == ["Reverted", "Landed", "Ready"] and team.store.find("T-1").needs_person
            assert "[ ] [T-1]" in team.ledger.read_text()
    with Team(project, None) as team:
        team.land("T-1", {"a": "better"})
        team.sprints.load(str(team.ledger))
        assert team.files() == {"a", "b"} and team.states()[0] == "Landed"
        team.ask(team.undo, "revert", "T-1")
        assert team.files() == {"b"}


def revert_by_hand(project, commit):
    """Returns the new commit, which is on no branch."""
    tree = project.sandbox.path / "by-hand"
    project.git("worktree", "add", "-q", "--detach", str(tree), "sprint/s")
    project.git("revert", "--no-edit", "--mainline=1", commit, cwd=tree)
    made = project.git("rev-parse", "HEAD", cwd=tree)
    project.git("worktree", "remove", str(tree))
    return made


def test_a_persons_own_git_revert_unticks_the_task_and_reverting_that_ticks_it_again(project):
    with Team(project) as team:
        team.land("T-1", {"a": "1"})
        landing = team.tip()
        project.git("branch", "-f", "sprint/s", revert := revert_by_hand(project, landing))
        team.until(lambda: "[ ] [T-1]" in team.ledger.read_text())
        assert team.states() == ["Reverted", "Blocked", "Blocked"] and team.store.find("T-1").needs_person
        project.git("branch", "-f", "sprint/s", revert_by_hand(project, revert))
        team.until(lambda: "[x] [T-1]" in team.ledger.read_text())
        assert team.files() == {"a"} and team.store.find("T-1").landed_as == landing
        assert History(project.repo.git, "s").at(team.tip()) == history_of(project.repo.git, "s").at(team.tip())


def test_a_revert_among_a_workers_commits_unticks_nothing(project):
    with Team(project) as team:
        team.land("T-1", {"a": "1"})
        revert = revert_by_hand(project, team.tip())
        put(team.store, team.store.find("T-2"), AtGate(team.commit({"a": "better"}, revert)))
        team.until(lambda: team.store.find("T-2").spec.done)
        assert project.repo.git.is_ancestor(revert, team.tip())
        assert {task for task, _ in History(project.repo.git, "s").at(team.tip())} == {"T-1", "T-2"}


@pytest.mark.parametrize(
    ("later", "why"),
    [({"a": "2"}, "conflicts with T-2 in a.\nRevert T-2 first"), ({"needs-a": ""}, "would fail the check")],
)
def test_a_refused_revert_changes_nothing(project, later, why):
    with Team(project, check="test -e a || test ! -e needs-a") as team:
        team.land("T-1", {"a": "1"})
        team.land("T-2", later)
        before = team.tip(), team.ledger.read_text(), team.states()
        error = team.ask(team.undo, "revert", "T-1")
        assert why in f"{error.message}\n{error.hint}" and "target: T-2" in error.hint and error.status is Exit.FAILED
        assert (team.tip(), team.ledger.read_text(), team.states()) == before


def test_a_reworded_task_is_reverted_and_is_landed_once_the_revert_is_reset_away(project):
    project.write("log", "")
    with Team(project, union=["log"]) as team:
        team.land("T-1", {"a": "1", "log": "one\n"})
        team.land("T-2", {"log": "one\ntwo\n"})
        team.ask(team.undo, "revert", "T-2")
        team.rest()
        project.git("branch", "-f", "sprint/s", "sprint/s^")
        team.until(lambda: team.store.find("T-2").spec.done)
        team.ledger.write_text(team.ledger.read_text().replace("One", "One, reworded"))
        assert "lines in log are still there" in team.ask(team.undo, "revert", "T-1")
        team.sprints.load(str(team.ledger))
        assert team.files() == {"log"} and team.states()[0] == "Reverted"


@pytest.mark.trial
def test_from_the_command_line_with_another_machine(project, sandbox):
    project.shell_agent('echo x >> "$OUT/runs"; echo work > work.txt')
    project.configure(gate={"check": "sleep 0.5", "remote": "origin"})
    ledger = project.ledger("- [ ] [T-1] One\n")
    project.git("add", "-A")
    project.commit({})
    other = clone(sandbox, add_remote(project), "other")
    project.devspace("run", ledger)
    other.devspace("run", "sprints/s.md")
    # Without the task the files are those of the base, whose check may have passed under the old command.
    project.configure(gate={"check": "sleep 0.6", "remote": "origin"})
    assert "checking with `sleep 0.6`" in project.devspace("revert", "T-1").stderr
    for machine in (project, other):
        assert "devspace retry s/T-1" in machine.devspace("run", "sprints/s.md", expect=4).stdout
        assert (machine.root / "sprints/s.md").read_text() == "- [ ] [T-1] One\n"
    project.devspace("retry", "T-1")
    project.devspace("run", ledger)
    assert project.git("show", "origin/sprint/s:work.txt") == "work"
    assert (sandbox.path / "runs").read_text() == "x\nx\n"


@pytest.mark.parametrize("squash", first_then_trials(False, True))
@pytest.mark.parametrize("to_merge", [False, True])
def test_a_task_that_merged_the_source_does_not_take_the_sources_work_out(project, squash, to_merge):
    with Team(project, squash=squash) as team:
        team.land("T-1", {"a": "1"})
        own, theirs = team.commit({"b": "2"}), project.commit({"theirs": ""})
        tree = project.git("merge-tree", "--write-tree", own, theirs)
        task = team.store.find("T-2")
        task.to_merge = theirs * to_merge
        put(team.store, task, AtGate(project.git("commit-tree", "-p", own, "-p", theirs, "-m", "Merge", tree)))
        team.until(lambda: team.store.find("T-2").spec.done)
        assert f"T-2 merged {theirs[:7]}" in team.ask(team.undo, "revert", "T-2").message
        team.ask(team.undo, "revert", "T-1")
        assert "Reverted, and so not in it: T-1.\nNot landed, and so left out: 1 task." in team.ship()
        assert team.files("main") == {"b", "theirs"}
