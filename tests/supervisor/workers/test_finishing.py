"""Work that is finished at an awkward moment, or by a person."""

import pytest

from tests.support.agents import PATIENT, await_start, is_alive, let_go, started
from tests.support.waiting import until


def test_work_that_finished_as_it_was_stopped_is_not_done_again(project):
    project.shell_agent(PATIENT)
    ledger = project.ledger("- [ ] [T-1] One\n")
    project.devspace("run", ledger, "--detach")
    agent = await_start(project, "T-1")
    project.kill_supervisor()
    let_go(project)
    until(lambda: not is_alive(agent), "the agent to finish")
    until(lambda: list(project.repo.state_dir.glob("inbox/*.json")), "its result")
    project.devspace("stop")
    project.devspace("run", ledger)
    assert started(project) == ["T-1"]


@pytest.mark.trial
def test_a_message_to_work_that_was_paused_at_the_gate_is_delivered(project):
    out = project.sandbox.path
    project.shell_agent('grep -c "in blue" "$DEVSPACE_PROMPT_FILE" > heard || true')
    project.configure(gate={"check": f"until [ -e {out}/go ]; do sleep 0.05; done"})
    ledger = project.ledger("- [ ] [T-1] Paint\n")
    project.devspace("run", ledger, "--detach")
    project.wait("T-1", "landing")
    project.devspace("stop")
    project.devspace("send", "T-1", "Do it in blue")
    let_go(project)
    project.devspace("run", ledger)
    assert project.git("show", "sprint/s:heard") == "1"


def test_a_person_can_finish_a_failed_task_by_hand(project):
    project.shell_agent("exit 1")
    project.devspace("run", project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n"), expect=1)
    project.devspace("stop")
    worktree = project.worktree("T-1")
    (worktree / "mended.txt").write_text("by hand")
    project.devspace("done", "Mended it", cwd=worktree)
    assert project.wait("T-1", "landed").summary == "Mended it"
    assert project.git("show", "sprint/s:mended.txt") == "by hand"
