"""Exact spend, caps and limits, with the real Claude Code."""

import threading
import time

import pytest

from tests.supervisor.agents.claude.driving import (
    agents,
    ended,
    kill_supervisor,
    one_task,
    run,
    shown,
    start,
    type_line,
)
from tests.support.claude import bash, finish, say, subagent
from tests.support.trials import first_then_trials
from tests.support.waiting import until

DIME = {"input_tokens": 20_000, "output_tokens": 1000}
"""$0.10 on the default model."""
LOOP = bash("echo again >> work.txt", usage=DIME, repeat=True)


def test_totals_equal_what_was_served_across_a_subagent_a_kill_and_a_resume(sandbox, project, claude):
    helper = claude.script(
        "helper", [bash("true", text="Looking.", usage={"cache_read_input_tokens": 777}), say("Ok.")]
    )
    hang = bash(f"touch {sandbox.path}/hanging; sleep 600", usage={"cache_creation_input_tokens": 5000})
    steps = [bash("echo a > a.txt"), subagent(helper, model="haiku"), hang, *finish()]
    sandbox.env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
    one_task(project, claude.script("a", steps))
    start(project)
    until((sandbox.path / "hanging").exists, "the command to start")
    until(lambda: shown(project) == claude.served(), "the reply to be logged")

    kill_supervisor(project)
    for agent in agents(sandbox):
        agent.kill()
    run(project)

    assert project.git("show", "sprint/s:a.txt") == "a"
    assert shown(project) == claude.served()
    assert len({request.session for request in claude.requests}) == 1
    assert [row["model"] for row in project.json("spend")["models"]] == ["claude-haiku-5-5", "claude-opus-5-6"]


@pytest.mark.trial
def test_compaction_is_counted_once_at_the_configured_price_and_clear_loses_nothing(project, claude):
    project.configure(prices={"claude-opus-5-6": {"input": 1, "output": 1}})
    one_task(project, claude.script("a", [bash("devspace blocked 'Now what?'"), say("Waiting.", repeat=True)]))
    run(project, expect=4)
    claude.wait("a", 1)
    until(lambda: project.task("T-1").worker.run.idle, "the turn to end")

    type_line(project, "/compact")
    until(lambda: project.json("spend")["total"]["reported_usd"], "the status line's figure")
    before = project.task("T-1").worker.conversation.id
    type_line(project, "/clear")
    until(lambda: project.task("T-1").worker.conversation.id != before, "a new conversation")
    type_line(project, claude.script("b", finish()))
    project.wait("T-1", "landed")
    ended(project)

    served, total = claude.served(), project.json("spend")["total"]
    assert served["turns"] > total["turns"] == 4
    assert (total["input"], total["output"]) == (served["input"], served["output"])
    assert total["usd"] == pytest.approx((served["input"] + served["output"]) / 1e6)


@pytest.mark.parametrize(
    ("budget", "reason"),
    first_then_trials(
        ({"task_usd": 0.5}, "cap of $0.50"), ({"task_turns": 5}, "cap of 5 turns"), ({"sprint_usd": 0.5}, "sprint")
    ),
)
def test_an_endless_loop_stops_at_each_cap_and_goes_on_after_resume(sandbox, project, claude, budget, reason):
    project.configure(budget=budget)
    one_task(project, claude.script("a", [LOOP]))

    run(project, expect=4)

    project.wait("T-1", "paused", reason)
    ended(project)
    spent = claude.served()
    assert 5 <= spent["turns"] <= 6
    assert shown(project) == spent
    assert not agents(sandbox)
    assert sum("80%" in entry.text and entry.alert for entry in project.overview().recent) == 1
    work = (project.worktree("T-1") / "work.txt").read_text()

    claude.script("a", [LOOP] * spent["turns"] + finish())
    assert "Granted" in project.devspace("resume", "T-1").stdout
    project.wait("T-1", "landed")
    assert project.git("show", "sprint/s:work.txt") == work.strip()
    assert len({request.session for request in claude.requests}) == 1
    assert claude.requests[-1].text.count("echo again") == spent["turns"]
    assert shown(project) == claude.served()


@pytest.mark.trial
def test_a_subagents_loop_stops_at_the_turn_cap_on_an_unpriced_model(project, claude):
    # Left to stand, these would turn off the transcript and the hooks.
    claude.user_settings(env={"CLAUDE_CODE_SKIP_PROMPT_HISTORY": "1", "CLAUDE_CODE_SIMPLE": "1"})
    project.configure(budget={"task_turns": 6})
    marker = claude.script("a", [subagent(claude.script("helper", [LOOP])), say("Waiting.", repeat=True)])
    one_task(project, marker, " | model: house-model-1")

    run(project, expect=4)

    project.wait("T-1", "paused", "6 turns")
    ended(project)
    assert 6 <= claude.served()["turns"] <= 8
    assert shown(project) == claude.served()
    assert project.json("status")["tasks"][0]["spend"]["usd"] is None


@pytest.mark.trial
def test_the_cap_holds_even_where_hooks_are_turned_off(project, claude):
    project.configure(budget={"task_turns": 2}, agents={"claude": {"command": ["claude", "--bare"]}})
    one_task(project, claude.script("a", [bash("sleep 1", repeat=True)]))
    start(project)

    assert not project.wait("T-1", "paused", "2 turns").worker.run.heard_from


def test_nothing_starts_past_the_sprints_cap(project, claude):
    project.configure(workers=1, budget={"sprint_usd": 0.2})
    first, second = claude.script("a", [LOOP]), claude.script("b", finish())
    project.ledger(f"- [ ] [T-1] One\n  {first}\n- [ ] [T-2] Two\n  {second}\n")

    run(project, expect=4)

    project.wait("T-2", "ready", "cap")
    assert not claude.asked("b")


def test_without_a_supervisor_the_agent_is_held_and_a_broken_hook_stops_it(sandbox, project, claude):
    go_on = threading.Event()
    project.configure(budget={"task_turns": 8})
    one_task(project, claude.script("a", [LOOP, LOOP | {"wait": go_on}]))
    start(project)
    claude.wait("a", 1)

    kill_supervisor(project)
    go_on.set()
    (hook,) = until(sandbox.hooks, "a hook to wait")
    time.sleep(1)  # time for several turns, were it not held
    assert len(claude.requests) == 2
    hook.kill()
    until(lambda: [other for other in sandbox.hooks() if other != hook], "the next hook to wait")
    assert len(claude.requests) == 2
    assert (project.worktree("T-1") / "work.txt").read_text() == "again\n"

    run(project, expect=4)
    project.wait("T-1", "paused", "8 turns")
    ended(project)
    assert shown(project) == claude.served()


@pytest.mark.trial
def test_a_usage_limit_parks_the_worker_until_the_reset(sandbox, project, claude):
    sandbox.env |= {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "made-up"}
    resets = []

    def limited(_):
        resets.append(int(time.time()) + 6)
        limit = {"status": "rejected", "reset": resets[0], "representative-claim": "five_hour"}
        headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
        return {"status": 429, "headers": headers} if time.time() < resets[0] else bash("true")

    project.configure(gate={"attempts": 1})
    one_task(project, claude.script("a", [bash("echo a > a.txt"), limited, *finish()]))
    start(project)

    parked = project.wait("T-1", "paused", "limit")
    assert parked.not_before == pytest.approx(resets[0], abs=1.5)
    assert project.wait("T-1", "landed").attempts == 0
    assert [request.status for request in claude.requests].count(429) == 1
    assert len({request.session for request in claude.requests}) == 1
    assert shown(project) == claude.served()


@pytest.mark.trial
def test_a_rate_limit_is_not_sat_out_in_the_clis_own_back_off(project, claude):
    one_task(project, claude.script("a", [{"status": 429}]))
    start(project)

    project.wait("T-1", "paused", "429")

    assert len(claude.requests) == 3


@pytest.mark.trial
def test_a_stalled_worker_is_flagged_but_not_one_in_the_e2e_queue(sandbox, project, claude):
    project.configure(limits={"stall": 3})
    sandbox.env["BASH_DEFAULT_TIMEOUT_MS"] = "1000"
    release = sandbox.path / "release"
    holder = project.start("e2e", "--", "sh", "-c", f"until test -e {release}; do sleep 0.1; done")
    until(lambda: any(queue["holder"] for queue in project.json("queue")), "the lock to be taken")
    go_on = threading.Event()
    queued = claude.script("a", [bash("devspace e2e -- echo my-turn-came | tr - ' '"), *finish()])
    stuck = claude.script("b", [bash("true", wait=go_on), *finish()])
    project.ledger(f"- [ ] [T-1] One\n  {queued}\n")
    start(project)
    until(lambda: project.json("queue")[0]["waiting"], "the worker to join the queue")
    project.ledger(f"- [ ] [T-1] One\n  {queued}\n- [ ] [T-2] Two\n  {stuck}\n")

    claude.wait("b")
    project.wait("T-2", "running", "stalled")
    assert "stalled" not in project.task("T-1").reason
    assert len(claude.asked("a")) == 1, "waiting costs no request, even past the CLI's own time limit"
    release.touch()
    go_on.set()
    holder.communicate()

    project.wait("T-1", "landed")
    assert "my turn came" in claude.wait("a", 1).news
