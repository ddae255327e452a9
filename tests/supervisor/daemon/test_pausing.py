"""Paused stays paused, whichever supervisor comes next, and looking starts nothing."""

import pytest

from devspace.supervisor.api.client import Client
from tests.support.agents import NOTES_ITS_START, WRITES_A_FILE, started
from tests.support.waiting import until

LEDGER = "- [ ] [T-1] One\n"


def stays_paused_until_run(project, state="paused"):
    client, before = Client(project.repo), started(project)
    client.pause("s")
    client.stop()
    (project.sandbox.path / "green").touch()
    for looking in (["clean", "--dry-run"], ["status"], ["log"], ["spend"], ["report", "sprints/s.md"]):
        project.devspace(*looking)
        assert not project.supervisor(), looking
    # This does need a supervisor, which leaves again once it has nothing to do.
    project.devspace("clean", "--yes")
    client.load(project.root / "sprints/s.md")
    until(lambda: not project.supervisor(), "the supervisor to leave")
    assert (project.task("T-1").state, project.landed()) == (state, [])

    project.devspace("run", "sprints/s.md")
    assert (project.landed(), started(project)) == (["s/T-1"], before)


@pytest.mark.parametrize(
    ("check", "state"),
    [
        pytest.param("test -e {green}", "waiting", marks=pytest.mark.trial),
        ("until test -e {green}; do sleep 0.05; done", "landing"),
    ],
    ids=["held up by a red target", "being checked"],
)
def test_work_at_the_gate(project, check, state):
    project.shell_agent(NOTES_ITS_START + WRITES_A_FILE)
    project.configure(gate={"check": check.format(green=project.sandbox.path / "green")})
    project.devspace("run", project.ledger(LEDGER), "--detach")
    project.wait("T-1", state)
    stays_paused_until_run(project)


@pytest.mark.trial
def test_work_that_was_finished_after_a_question(project):
    project.shell_agent(f"{NOTES_ITS_START}{WRITES_A_FILE}devspace blocked Why; devspace done; sleep 600")
    project.devspace("run", project.ledger(LEDGER), "--detach")
    until(lambda: (worker := project.task("T-1").worker) and worker.is_done)
    stays_paused_until_run(project, "waiting")


def test_a_persons_own_done_answers_a_question_even_in_a_paused_sprint(project):
    project.shell_agent(f"{WRITES_A_FILE}devspace blocked Why")
    project.devspace("run", project.ledger(LEDGER), expect=4)
    Client(project.repo).pause("s")
    project.devspace("done", cwd=project.worktree("T-1"))
    Client(project.repo).connect_pid()
    project.wait("T-1", "landed")
