"""Order within a thread, and how a job ends."""

import json
import signal

import pytest

from devspace.supervisor.runs import threads
from tests.supervisor.runs.conftest import run, waits_for
from tests.support.waiting import until

SPEND_FOUR_DOLLARS = """echo '{"id": "1", "model": "claude-opus-5-6", "input": 1000000}' >> "$DEVSPACE_USAGE_FILE" """


def test_follow_ups_run_in_arrival_order_in_one_folder_while_other_threads_go_ahead(shell, sandbox):
    jobs = [shell.start("exec", "--thread=a", f"echo 0 >> order; {waits_for('a')}; echo 0 >> order")]
    until((sandbox.path / "a.began").exists)
    for number in (1, 2, 3):
        jobs.append(shell.start("exec", "--thread=a", f"echo {number} >> order"))
        assert "waiting for the thread's earlier job" in jobs[-1].stdout.readline()
    jobs.pop(2).kill()
    assert run(shell, "--thread=A", "test ! -e order; echo beside")["result"] == "beside"
    (sandbox.path / "a.go").touch()
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert shell.git("show", "devspace-job/a:order").split() == ["0", "0", "1", "3"]


def test_resume_finds_the_thread_and_keeps_its_agent(shell):
    first = run(shell, "echo one > f")
    shell.shell_agent("echo other", name="other")
    second = run(shell, "--resume", first["session_id"], "cat f")
    assert (second["result"], second["session_id"], second["files"]) == ("one", first["session_id"], [])
    refused = shell.devspace("exec", "--resume", first["session_id"], "--agent=other", "hi", expect=2)
    assert "a conversation with sh" in refused.stderr


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_cancels_ends_every_process_and_keeps_the_work(shell, sandbox, number, status):
    job = shell.start("exec", "--output-format=json", f"nohup sleep 600 >/dev/null 2>&1 & touch f; {waits_for('a')}")
    until((sandbox.path / "a.began").exists)
    job.send_signal(number)
    result = json.loads(job.communicate()[0])
    assert (job.returncode, result["subtype"], result["files"]) == (status, "error_during_execution", ["f"])
    assert sandbox.processes() == []


def test_a_killed_caller_leaves_no_process_and_its_work_and_spend_are_picked_up(shell, sandbox):
    job = shell.start("exec", "--thread=t", f"touch f; {waits_for('a')}; {SPEND_FOUR_DOLLARS}; {waits_for('b')}")
    until((sandbox.path / "a.began").exists)
    job.send_signal(signal.SIGSTOP)
    (sandbox.path / "a.go").touch()
    until((sandbox.path / "b.began").exists)
    job.kill()
    until(lambda: not sandbox.processes(), "the job's processes to end")
    result = run(shell, "--thread=t", "true")
    assert shell.git("diff", "--name-only", "main", result["branch"]) == "f"
    assert (result["total_cost_usd"], result["job_cost_usd"]) == (4, 0)


def test_the_timeout_covers_running_and_waiting_for_a_machine_slot(shell, sandbox):
    shell.configure(limits={"machine_workers": 1})
    first = shell.start("exec", waits_for("a"))
    until((sandbox.path / "a.began").exists)
    waited = shell.devspace("exec", "--timeout=0.5", 'touch "$OUT/ran"', expect=1)
    assert "waiting for a free home or slot" in waited.stderr and not (sandbox.path / "ran").exists()
    first.terminate()
    first.communicate()
    shell.configure(limits={"task_timeout": 0.5})
    assert shell.devspace("exec", "sleep 600", expect=1).stdout == "Error: Timed out after 1s\n"


def test_the_configured_cap_stops_a_job_whatever_the_flags_allow(shell):
    shell.configure(budget={"task_usd": 1.0})
    assert (
        run(shell, "--max-budget-usd=50", f"{SPEND_FOUR_DOLLARS}; sleep 600", expect=1)["subtype"]
        == "error_max_budget_usd"
    )


def test_a_job_cannot_start_another(shell):
    assert "cannot start a job" in run(shell, "devspace exec true", expect=1)["result"]


def test_a_record_from_a_newer_version_is_refused_and_left(shell):
    record = threads.record_file(shell.repo, "t")
    threads.write_json(record, {"version": threads.VERSION + 1})
    assert "newer devspace" in shell.devspace("exec", "--thread=t", "true", expect=2).stderr
    assert json.loads(record.read_text()) == {"version": threads.VERSION + 1}


def test_any_thread_name_gives_its_own_valid_branch(project):
    names = ["a", "A", "a b", "a-b", "../x", "-x", "x.lock", "日本語", "中文", "@{", "a" * 200, "a" * 199]
    assert len({threads.key(name).casefold() for name in names}) == len(names)
    for name in names:
        project.git("check-ref-format", f"refs/heads/{threads.branch_of(name)}")


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        (["--allowedTools", "Bash", "hi"], 2, "does not support --allowedTools"),
        (["--max-budget=1", "hi"], 2, "does not support --max-budget"),
        (["--max-turns=0", "hi"], 2, "above zero"),
        (["--output-format=xml", "hi"], 2, "stream-json"),
        (["--agent=nobody", "hi"], 2, "no agent called"),
        (["--image=README.md", "hi"], 2, "not a PNG"),
        (["--resume=", "hi"], 2, "need a value"),
        (["--resume=nothing", "hi"], 1, "No conversation found with session ID: nothing"),
        ([], 2, "no prompt"),
    ],
)
def test_bad_input_is_a_clear_error(shell, args, status, said):
    done = shell.devspace("exec", *args, expect=status)
    assert said in done.stderr and done.stdout == ""
