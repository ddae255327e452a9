"""Shipping spawned tasks as pull requests, and from a terminal."""

import pytest

from devspace.supervisor.core.status import State
from tests.supervisor.gate.strict import subjects
from tests.tui.cli.dialogue import Dialogue

pytestmark = pytest.mark.trial


def spawn(project, *titles):
    for number, title in enumerate(titles, 1):
        project.devspace("spawn", title)
        project.wait(f"A-{number}", State.LANDED)


def test_each_gets_one_pull_request_of_its_own(project, github):
    project.shell_agent("echo x > $DEVSPACE_TASK")
    hosted = github.host(project)
    spawn(project, "One", "Two", "Three")
    project.devspace("ship", "A-2", "--pr")
    project.devspace("ship", "adhoc", "--pr")
    branches = ["sprint/A-2-two", "sprint/A-1-one", "sprint/A-3-three"]
    assert [pull.sha for pull in hosted.pulls] == [project.git("rev-parse", branch) for branch in branches]
    assert [project.git("diff", "--name-only", "main", branch) for branch in branches] == ["A-2", "A-1", "A-3"]


def test_a_terminal_offers_a_worker_whose_merge_is_no_feature(project):
    project.shell_agent("echo $DEVSPACE_TASK > a")
    project.configure(gate={"squash": True, "message": "$type: $summary"})
    spawn(project, "One")
    project.commit({"a": "theirs\n"})
    for reply in ("n", "y"):
        assert len(project.overview().tasks) == 1
        dialogue = Dialogue(project, "devspace", "ship", "A-1")
        assert "conflicts with main in a" in dialogue.answer("Start that worker now?", reply)
        assert dialogue.finish() == 1
    project.wait("A-1-F1", State.LANDED)
    project.devspace("ship", "A-1")
    assert subjects(project, "-2") == ["feat: one", "chore: merge main into the work"]
