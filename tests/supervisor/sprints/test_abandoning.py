import pytest

from devspace.supervisor.api.client import Client
from devspace.supervisor.core.status import State
from devspace.supervisor.system.errors import Exit
from tests.supervisor.gate.rig import add_remote
from tests.supervisor.gate.undoing import LEDGER, Team, looks
from tests.support.waiting import until

SAVED = "refs/devspace/saved"


def abandon(team):
    return team.ask(team.undo, "abandon", "s")


def test_the_repository_is_as_before_and_the_ledger_can_be_run_anew(project):
    with Team(project, LEDGER + "- [x] [T-4] Ticked by hand\n") as team:
        team.land("T-1", {"a": "1"})
        tip = team.tip()
        project.git("switch", "-q", "sprint/s")
        assert abandon(team).status is Exit.NEEDS_PERSON and team.states()[:2] == ["Landed", "Ready"]
        project.git("switch", "-q", "main")
        assert f"saved in {SAVED}/s/@branch/1" in abandon(team)
        team.rest()
        assert looks(project) == ("main", "") and project.git("rev-parse", f"{SAVED}/s/@branch/1^") == tip
        assert not project.overview().tasks and "was abandoned" in team.ship().message
        assert abandon(team) == "Abandoned s."
        team.sprints.load(str(team.ledger))
        team.rest()
        assert team.states() == ["Ready", "Blocked", "Blocked", "Landed"] and not team.files()


def test_what_was_shipped_keeps_its_tick(project):
    with Team(project) as team:
        team.land("T-1", {"a": "1"})
        team.land("T-2", {"b": "2"})
        team.ship()
        team.land("T-3", {"c": "3"})
        team.ask(team.undo, "revert", "T-2")
        abandon(team)
        assert looks(project) == ("main", "") and team.files("main") == {"a", "b"}


def test_work_that_landed_on_a_branch_of_the_persons_stays(project):
    with Team(project, target="develop") as team:
        team.land("T-1", {"a": "1"})
        assert "on develop stays there: T-1" in Client(project.repo).what_abandoning_does("s")[0]
        abandon(team)
        assert team.files("develop") == {"a"} and "[x] [T-1]" in team.ledger.read_text()


def test_old_saves_go_only_when_they_are_asked_for(project):
    old = project.repo.git.commit_tree("HEAD^{tree}", [], "Old", {"GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"})
    for name, commit in (("s/T-1/1", old), ("s/T-2/1", "HEAD")):
        project.git("update-ref", f"{SAVED}/{name}", commit)
    assert "s/T-1/1" in project.devspace("clean", "-y").stdout
    assert len(project.git("for-each-ref", SAVED).splitlines()) == 2
    assert "Deleted 1 saved ref" in project.devspace("clean", stdin="y\n").stdout
    assert project.git("for-each-ref", "--format=%(refname)", SAVED) == f"{SAVED}/s/T-2/1"
    assert any(old in entry.text for entry in project.overview().recent)


@pytest.mark.trial
def test_live_workers_lose_nothing_without_a_yes(project):
    project.shell_agent("""
        echo committed > $DEVSPACE_TASK; [ $DEVSPACE_TASK = T-1 ] && exit
        git add -A; git commit -qm Work; echo edited > README.md; echo new > new; echo only > data.private
        touch "$OUT/ready"; sleep 600
    """)
    ledger = project.ledger(LEDGER)
    project.write(".gitignore", "*.private\n")
    project.git("add", "-A")
    project.commit({})
    project.write("notes", "mine")
    before = looks(project), project.git("worktree", "list")
    with project.start("run", ledger) as run:
        until((project.sandbox.path / "ready").exists, "the worker")
        folder = project.worktree("T-2").parent
        assert "--yes" in project.devspace("abandon", ledger, expect=4).stdout and project.task("T-2").is_live
        assert "data.private" in project.devspace("abandon", ledger, stdin="y\n").stdout
        assert run.wait(30) == Exit.NEEDS_PERSON
    assert (looks(project), project.git("worktree", "list")) == before and not project.sandbox.processes("sleep")
    assert (folder / "kept/1/data.private").read_text() == "only\n"
    saved = [project.git("show", f"{SAVED}/s/T-2/1:{name}") for name in ("T-1", "T-2", "README.md", "new")]
    assert saved == ["committed", "committed", "edited", "new"]
    assert project.json("status")["sprints"] == [] and "abandoned" in project.devspace("report", ledger).stdout
    project.devspace("abandon", ledger, "--yes")
    assert not any(folder.parent.iterdir())
    assert "devspace-restored/s/T-2/1" in project.devspace("restore", "T-2").stdout


@pytest.mark.trial
def test_spawned_tasks_leave_no_branch_here_or_on_the_remote(project):
    project.shell_agent("echo work > $DEVSPACE_TASK")
    project.configure(gate={"remote": "origin"})
    bare, before = add_remote(project), looks(project)
    for name in ("A-1", "A-2"):
        project.devspace("spawn", "Work")
        project.wait(name, State.LANDED)
    project.devspace("abandon", "A-1", "--yes")
    project.devspace("ship", "adhoc")
    assert looks(project) == before and project.git("branch", cwd=bare) == "* main"
    project.devspace("revert", "A-2")
    assert project.git("ls-tree", "--name-only", "main", cwd=bare).split() == ["A-2", "README.md"]
    project.devspace("ship", "A-2")
    assert looks(project) == before and project.git("ls-tree", "--name-only", "main", cwd=bare) == "README.md"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("edit", ["", "A note of mine\n"])
def test_the_ids_that_run_gave_go_unless_the_ledger_has_other_edits(project, ending, edit):
    with Team(project, f"\ufeff# Café{ending}- [ ] One{ending}- [ ] [T-5] Two{ending}- [ ] Three{ending}") as team:
        team.land("T-6", {"a": "1"})
        team.rest()
        with team.ledger.open("a") as file:
            file.write(edit)
        abandon(team)
        team.rest()
        assert looks(project)[1].split() == ["M", "sprints/s.md"] * bool(edit)
        assert ("[ ] [T-6] One" in team.ledger.read_text()) == bool(edit) and team.ledger.read_text().endswith(edit)


def add_tasks(team, *texts):
    """The sprint is over its cap, so no agent runs."""
    team.store.sprints["s"].remote_usd = 1e6
    for text in texts:
        team.ask(team.tasks, "add_task", "s", text, None, None)


@pytest.mark.parametrize("ledger", ["- [ ] One\n", "# Plan\r\n- [ ] [T-1] One"])
def test_tasks_that_were_added_leave_the_ledger_and_their_text_is_saved(project, ledger):
    with Team(project, ledger) as team:
        add_tasks(team, "Two (b)\nWith *details*\n\n- [ ] and a list", "Three")
        team.land("T-3", {"c": "3"})
        said = abandon(team)
        team.rest()
    assert "Took T-2, T-3 out" in said and looks(project) == ("main", "")
    saved = project.git("show", said.partition("git show ")[2].split()[0])
    assert all(words in saved for words in ("Two (b)", "With *details*", "and a list", "Three"))


def test_an_added_task_stays_if_it_was_shipped_edited_or_built_on(project):
    with Team(project, "- [ ] [T-1] One\n") as team:
        add_tasks(team, "Shipped")
        team.land("T-2", {"b": "2"})
        team.ship()
        add_tasks(team, "Reworded", "Explained", "Needed", "Unwanted")
        mine = team.ledger.read_text().replace("Reworded", "Better").replace("Explained\n", "Explained\n  Like so\n")
        team.ledger.write_text(mine := f"{mine}- [ ] [T-7] Mine | depends: T-5\n")
        assert "Took T-6 out" in abandon(team)
        assert team.ledger.read_text() == mine.replace("- [ ] [T-6] Unwanted\n", "") and "[x] [T-2] Shipped" in mine
