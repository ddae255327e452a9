"""A run's end, when its task has moved on meanwhile."""

import pytest

from devspace.supervisor.core.status import ENDED, Asking, AtDialog
from devspace.supervisor.core.worker import Exited, Phase, Run
from devspace.supervisor.workers.launcher import new_worker
from tests.support.agents import WRITES_A_FILE
from tests.support.in_process import InProcess
from tests.support.tasks import put


@pytest.fixture
def supervisor(project):
    project.shell_agent(WRITES_A_FILE)
    with InProcess(project, "- [ ] [T-1] One\n") as supervisor:
        yield supervisor


def being_ended(supervisor, status, exited=None):
    task = supervisor.store.find("T-1")
    task.worker = new_worker(supervisor.ctx.repo, task)
    task.worker.run = Run(1, Phase.ENDING, exited=exited)
    task.worker.files.worktree.mkdir(parents=True)
    return put(supervisor.store, task, status)


@pytest.mark.parametrize("action", [("retry",), ("resume", None, None)])
def test_the_exit_status_of_an_earlier_run_does_not_fail_the_next(supervisor, action):
    task = being_ended(supervisor, Asking(), Exited(1))
    getattr(supervisor.tasks, action[0])("T-1", *action[1:])
    supervisor.until(lambda: task.state in ENDED)
    assert supervisor.project.landed() == ["s/T-1"], task.reason


def test_a_dialog_does_not_outlive_its_agent(supervisor):
    task = being_ended(supervisor, AtDialog())
    supervisor.until(lambda: not task.is_live)
    assert isinstance(task.status, Asking) and "resume" in task.reason
