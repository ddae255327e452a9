"""Jobs and planner runs are shown, capped and stopped like any other run."""

import threading
from contextlib import closing

import pytest

from devspace.supervisor.core.store import connect
from devspace.supervisor.runs.registry import RunningJob, registered
from tests.supervisor.runs.conftest import waits_for
from tests.support.claude import scripted_claude
from tests.support.in_process import InProcess
from tests.support.trials import first_then_trials
from tests.support.waiting import until


def spends(dollars):
    usage = f'{{"id": "\'$$\'", "model": "claude-opus-5-6", "input": {int(dollars * 250_000)}}}'
    return f"echo '{usage}' >> \"$DEVSPACE_USAGE_FILE\"\n"


@pytest.mark.parametrize(
    ("command", "role", "ending"),
    first_then_trials(
        (["exec", "Tidy up"], "job", "stop"),
        (["exec", "--thread=t", "Tidy up"], "job", "kill"),
        (["plan", "Tidy up"], "planner", "stop"),
        (["plan", "Tidy up"], "planner", "kill"),
    ),
)
def test_it_is_shown_while_it_runs_and_can_be_stopped(project, sandbox, command, role, ending):
    project.shell_agent(f"touch work.txt\n{spends(2)}{waits_for('a')}")
    with project.start(*command) as caller:
        until(lambda: any(totals.turns for totals in project.overview().job_spend.values()), "its spend to be seen")
        (job,) = project.json("status")["jobs"]
        assert (job["role"], job["title"], job["spend"]["usd"]) == (role, "Tidy up", 2)
        assert job["name"] in project.devspace("status").stdout
        assert f"{job['name']} running" in project.devspace("log").stdout

        project.devspace("kill", "", expect=2)
        assert job["name"] in project.devspace(ending, *[job["name"]] * (ending == "kill")).stdout
        assert not sandbox.processes("sh")
        caller.communicate()
    assert caller.returncode and not sandbox.processes() and not project.overview().jobs
    assert [entry.kind for entry in project.overview().recent] == ["running", "cancelled"]
    assert ("work.txt" in project.git("log", "--all", "--format=", "--name-only")) == (role == "job")


def test_stop_also_ends_a_job_that_waits_for_its_turn(shell, sandbox):
    with shell.start("exec", "--thread=t", waits_for("a")) as first:
        until((sandbox.path / "a.began").exists)
        with shell.start("exec", "--thread=t", 'touch "$OUT/ran"') as second:
            until(lambda: len(shell.overview().jobs) == 2)
            shell.devspace("stop")
            assert first.wait() and second.wait() and not (sandbox.path / "ran").exists()


def test_a_job_whose_caller_was_killed_is_not_shown(shell, sandbox):
    with shell.start("exec", waits_for("a")) as caller:
        until((sandbox.path / "a.began").exists)
        caller.kill()
    until(lambda: not sandbox.processes(), "its processes to end")
    assert (shell.overview().jobs, shell.devspace("stop").stdout) == ([], "Nothing is running.\n")


def test_the_planner_stops_at_the_sprints_cap(sandbox, project):
    with scripted_claude(sandbox, project) as claude:
        project.configure(budget={"sprint_usd": 1})
        read = {"tool": "Read", "input": {"file_path": "README.md"}, "usage": {"output_tokens": 30_000}, "repeat": True}
        refused = project.devspace("plan", f"Add a cart {claude.script('plan', [read])}", expect=1)
        requests = len(claude.asked("plan"))
    spent = project.json("spend")["total"]["usd"]
    assert "budget.sprint_usd" in refused.stderr
    assert spent * (requests - 1) / requests < 1 <= spent


def test_the_cap_covers_all_the_planners_answers_and_all_its_tries_at_one_sprint(project):
    project.shell_agent(f"{spends(0.6)}echo No plan yet")
    project.configure(budget={"sprint_usd": 1})
    for _ in range(2):
        assert "budget.sprint_usd" in project.devspace("plan", "Add a cart", expect=1).stderr
        assert project.json("spend")["total"]["usd"] == pytest.approx(1.2)
    assert not (project.root / "sprints").exists()


def test_the_supervisor_is_woken_with_news_for_screens_as_a_job_begins_and_ends(project, sandbox):
    job = RunningJob("job-1", "job", "sh", "Tidy up", "", 0, "", str(sandbox.path / "job.sock"))
    with InProcess(project) as supervisor, closing(connect(project.repo)) as db:

        def news_once_woken():
            until(supervisor.ctx.calls.qsize, "a call")
            supervisor.until(supervisor.ctx.calls.empty, rounds=False)
            return supervisor._news()

        supervisor._round()
        before = supervisor._news()
        with registered(project.repo, db, job, threading.Event()):
            during = news_once_woken()
        assert before != during != news_once_woken()
