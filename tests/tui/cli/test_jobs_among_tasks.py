import threading
from contextlib import closing

import pytest

from devspace.supervisor.core.store import connect
from devspace.supervisor.runs.registry import RunningJob, registered
from devspace.tui.cli.arguments import complete_tasks_and_jobs


@pytest.fixture
def job(project, sandbox):
    job = RunningJob(
        name="job-1",
        role="job",
        agent="claude",
        title="Tidy up",
        sprint="",
        started_at=0,
        folder="",
        socket=str(sandbox.path / "job.sock"),
    )
    with closing(connect(project.repo)) as db, registered(project.repo, db, job, threading.Event()):
        yield job


@pytest.mark.parametrize("words", [["attach"], ["send", "hello"], ["log"]])
def test_a_command_for_tasks_says_what_can_be_done_with_a_job(project, job, words):
    said = project.devspace(words[0], job.name, *words[1:], expect=2).stderr
    assert "job-1 is a job, not a task" in said and "devspace kill job-1" in said


def test_kill_completes_a_running_job(project, job, monkeypatch):
    monkeypatch.chdir(project.root)
    assert complete_tasks_and_jobs(None, None, "jo") == ["job-1"]
