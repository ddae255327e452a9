"""Checking out another branch changes nothing about a sprint."""

import pytest

from devspace.supervisor.core.store import read_log
from tests.support.in_process import InProcess, without_rounds

OLD = "[gate]\ncheck = 'old'\n[budget]\nsprint_usd = 900\n"
NEW = "[gate]\ncheck = 'new'\nreview = true\n[budget]\nsprint_usd = 5\n"
PLAN = "- [ ] [T-1] One\n- [ ] [T-2] Two\n"


class Desk:
    """The branch `old` has other rules and another ledger."""

    def __init__(self, project):
        self.project = project
        project.commit({"devspace.toml": OLD, "sprints/s.md": "- [ ] [T-9] Nine\n"})
        project.git("branch", "old")
        project.commit({"devspace.toml": NEW, "sprints/s.md": PLAN})
        self.supervisor = InProcess(project, PLAN)

    def restart(self):
        self.supervisor.__exit__()
        self.supervisor = InProcess(self.project)

    def look(self):
        supervisor = self.supervisor
        supervisor._round()
        supervisor.until(lambda: not supervisor.dispatch.ledgers.is_changing(supervisor.store.sprints["s"]))
        config = supervisor.ctx.config("s")
        assert supervisor.ctx.config() == config
        return (
            config.gate.check,
            config.gate.review,
            config.budget.sprint_usd,
            [t.id for t in supervisor.store.current()],
        )

    def changes(self):
        return [entry.text for entry in read_log(self.supervisor.store.db) if " changed " in entry.text]


@pytest.fixture
def desk(project):
    desk = Desk(project)
    yield desk
    desk.supervisor.__exit__()


KEPT = ("new", True, 5, ["T-1", "T-2"])


@pytest.mark.parametrize("switch", ["switch -q old", "switch -q --detach old", "switch -q --orphan none"])
def test_another_branch_changes_nothing_even_across_a_restart(desk, project, switch):
    project.git(*switch.split())
    assert desk.look() == KEPT
    desk.restart()
    assert desk.look() == KEPT
    project.git("switch", "-q", "main")
    assert desk.look() == KEPT and not desk.supervisor.store.notices()


def test_an_edit_changes_only_its_own_keys_and_a_new_run_takes_all(desk, project):
    desk.restart()
    project.git("switch", "-q", "old")
    project.write("devspace.toml", OLD.replace("900", "7"))
    assert desk.look() == ("new", True, 7, ["T-1", "T-2"])
    assert "an edit changed budget.sprint_usd from 5.0 to 7.0" in desk.changes()
    without_rounds(
        desk.supervisor.ctx, desk.supervisor.dispatch.ledgers.open(project.root / "sprints/s.md", project.repo)
    )
    assert desk.look() == ("old", False, 7, ["T-9"])
    assert 'a new run changed gate.check from "new" to "old"' in desk.changes()


def test_an_edit_outlasts_a_stash_and_a_branch_with_the_file_as_it_was(desk, project):
    project.git("branch", "before")
    project.write("devspace.toml", NEW.replace("'new'", "'newer'"))
    project.write("sprints/s.md", f"{PLAN}- [ ] [T-3] Three\n")
    edited = ("newer", True, 5, ["T-1", "T-2", "T-3"])
    assert desk.look() == edited
    for command in (
        "stash -q",
        "switch -q before",
        "switch -q main",
        "stash pop -q",
        "commit -qam Edit",
        "switch -q before",
    ):
        project.git(*command.split())
        assert desk.look() == edited, command


def test_edits_are_followed_on_a_new_branch_and_when_committed_unseen(desk, project):
    project.git("switch", "-qc", "feature")
    project.commit({"devspace.toml": NEW.replace("5", "6"), "sprints/s.md": "- [ ] [T-1] One\n"})
    assert desk.look() == ("new", True, 6, ["T-1"])


def test_a_switch_that_is_under_way_is_not_taken_for_an_edit(desk, project):
    lock = project.write(".git/index.lock", "")
    project.write("devspace.toml", OLD)
    desk.supervisor.ctx.refresh_configs()
    assert desk.supervisor.ctx.config("s").gate.check == "new"
    lock.unlink()
    assert desk.look()[0] == "old"
