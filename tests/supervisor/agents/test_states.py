"""Dialogs, interruptions, failures and crashes with the real CLIs. claude/ has Claude Code's."""

import contextlib
import json
import socket
import struct
import threading
import time

import psutil
import pytest

from devspace.supervisor.system.repo import Repo
from tests.supervisor.agents.conftest import assert_exact_spend, press, screen, start
from tests.support.claude import bash, finish, say
from tests.support.waiting import until

pytestmark = pytest.mark.trial


def asking(agent, command):
    """A command that needs approval in the CLI's default mode."""
    escalated = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    return {"tool": "Bash", "input": {"command": command} | (escalated if agent.name == "codex" else {})}


def shown(project, text):
    until(lambda: text in screen(project), lambda: f"{text!r} in\n{screen(project)}")


def test_inherit_asks_for_approval_but_not_to_submit(other, project):
    project.configure(permissions="inherit")
    if other.name == "opencode":
        other.user_settings(permission={"bash": "ask"})
    start(project, other.script("work", [asking(other, "touch refused")]))
    assert project.wait("T-1", "waiting", "touch refused").cause == "prompt"
    # After an Esc that comes just before its dialog, Codex ignores every later one.
    shown(project, "esc to cancel" if other.name == "codex" else "touch refused")
    until(lambda: press(project, "Escape") or "interrupted" in project.task("T-1").reason, "the refusal to be seen")

    steps = [asking(other, "touch allowed"), bash("devspace sync"), *finish()]
    project.devspace("send", "T-1", other.script("again", steps))
    project.wait("T-1", "waiting", "touch allowed")
    until(lambda: press(project, "Enter") or len(other.asked("again")) > 1, "the approval to be taken")
    project.wait("T-1", "landed")
    assert project.git("diff", "--name-only", "main", "sprint/s") == "allowed"
    assert_exact_spend(project, other)


def test_esc_during_a_reply_is_noticed(other, project):
    start(project, other.script("work", [say("Never sent", wait=threading.Event())]))
    other.wait("work")
    if other.name == "opencode":
        shown(project, "esc interrupt")
        press(project, "Escape")
    shown(project, "esc again" if other.name == "opencode" else "esc to")
    press(project, "Escape")
    project.wait("T-1", "waiting", "interrupted")


@pytest.mark.parametrize("other", ["codex", "gemini"], indirect=True)
def test_an_untrusted_folder_waits_for_a_person_and_runs_nothing(other, project):
    other.prepare_home(trusted=False)
    before = {file: file.read_text() for file in other.home.glob("*.*")}
    assert "does not trust" in project.devspace("doctor", expect=None).stdout
    start(project, other.script("work", [bash("touch made"), *finish()]))
    project.wait("T-1", "waiting", "start-up dialog")
    assert "trust" in screen(project).lower() and not other.requests
    assert {file: file.read_text() for file in before} == before

    press(project, "Enter")
    project.wait("T-1", "landed")
    assert_exact_spend(project, other)


def test_a_limit_parks_the_worker_until_it_lifts(other, project):
    lifts = int(time.time()) + 3600
    body = {
        "codex": {"type": "usage_limit_reached", "message": "The usage limit has been reached", "resets_at": lifts},
        "gemini": {"code": 429, "message": "You have exhausted your capacity. Your quota will reset after 1h0m0s."},
        "opencode": {"message": "Rate limit reached"},
    }[other.name]
    window = {"x-codex-primary-used-percent": 100, "x-codex-primary-reset-at": lifts}
    window = {"retry-after": 3600} if other.name == "opencode" else window
    start(project, other.script("work", [bash("touch made"), {"status": 429, "body": body, "headers": window}]))
    parked = project.wait("T-1", "paused", "limit")
    assert parked.cause == "limit" and abs(parked.not_before - lifts) < 120

    until(lambda: not project.task("T-1").worker.run.live, "the agent to be ended")
    other.script("work", [bash("false"), *finish()])
    project.devspace("resume", "T-1")
    project.wait("T-1", "landed")
    assert project.git("diff", "--name-only", "main", "sprint/s") == "made"
    assert_exact_spend(project, other)


def test_a_lost_connection_is_waited_out_and_uses_no_restart(agent, project):
    def reset(connection, _):
        connection.recv(1000)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()

    if agent.name == "gemini":
        agent.user_settings(general={"maxAttempts": 1})
    agent.process_request = reset
    start(project, agent.script("work", finish()))
    project.wait("T-1", "paused", "the network or the provider is down")

    del agent.process_request
    assert project.wait("T-1", "landed").worker.setbacks.crashes == 0


@pytest.mark.parametrize("agent", ["claude", "opencode"], indirect=True)
def test_an_empty_account_is_not_called_a_missing_login(agent, project):
    refusal = {"status": 400, "error": "Your credit balance is too low to access the Anthropic API."}
    start(project, agent.script("work", [refusal]))
    project.wait("T-1", "waiting", "out of credit")


def test_codex_is_priced_at_its_service_tier(codex, project):
    codex.user_settings(service_tier="fast", model="gpt-6-sol")
    start(project, codex.script("work", finish()))
    project.wait("T-1", "landed")
    assert_exact_spend(project, codex)
    project.devspace("exec", "--agent", "codex", codex.script("job", [say("Done")]))

    assert {request.body["service_tier"] for request in codex.requests} == {"priority"}
    (row,) = project.json("spend")["models"]
    assert (row["model"], row["input_usd"]) == ("gpt-6-sol:fast", pytest.approx(row["input"] * 4e-6))


def test_a_message_whose_request_fails_is_not_lost(other, project):
    start(project, other.script("work", [bash("devspace blocked 'Which colour?'"), say("Waiting")]))
    until(lambda: project.task("T-1").worker and project.task("T-1").worker.run.idle, "the turn to end")
    project.devspace("send", "T-1", "Blue " + other.script("told", [bash("true", status=400, times=1), *finish()]))
    project.wait("T-1", "landed")
    assert other.requests[-1].text.count("Blue [[") == 1 and "Which colour?" in other.requests[-1].text


def test_a_passing_error_restarts_the_worker_and_a_bad_login_waits(other, project):
    refused = {"status": 401, "error": "API key not valid"}
    start(project, other.script("work", [bash("true", status=400, times=1), refused]))
    project.wait("T-1", "waiting", "not logged in")
    assert project.task("T-1").worker.run.number == 2
    assert not any(entry.kind == "reminded" for entry in project.overview().recent)


def test_a_killed_agent_goes_on_with_its_whole_conversation_every_time(other, project):
    def step(request):
        return bash(f"echo step-$((1000 + {request.turn})); touch ready-{request.turn}; sleep 600")

    start(project, other.script("work", [step] * 6 + finish()))
    for turn in range(6):
        until(lambda turn=turn: (project.worktree("T-1") / f"ready-{turn}").exists(), f"step {turn}")
        assert all(f"1000 + {earlier}" in other.asked("work")[-1].text for earlier in range(turn))
        if turn % 2:
            project.devspace("stop")
            project.devspace("resume", "T-1")
        else:
            for process in psutil.Process(project.task("T-1").worker.run.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
    project.wait("T-1", "landed")
    assert_exact_spend(project, other)


def test_without_a_supervisor_the_agent_is_held(other, project):
    held = threading.Event()
    start(project, other.script("work", [bash("touch made", wait=held), *finish()]))
    other.wait("work")
    psutil.Process(project.overview().supervisor).kill()
    held.set()

    def hook_is_waiting():
        return any(time.time() - hook.create_time() > 3 for hook in project.sandbox.hooks())

    until(hook_is_waiting, "a hook to wait")
    assert len(other.requests) == 1 and not (project.worktree("T-1") / "made").exists()
    project.devspace("run", "sprints/s.md")
    assert project.task("T-1").worker.run.number == 1
    assert_exact_spend(project, other)


def test_a_loop_that_reaches_no_tool_still_stops_at_the_cap(other, project):
    project.configure(budget={"task_turns": 4})
    start(project, other.script("work", [{"tool": "no_such_tool", "input": {}, "repeat": True}]))
    assert project.wait("T-1", "paused").cause == "cap"
    assert_exact_spend(project, other)
    assert len(other.requests) == 4


def test_a_subagent_is_guarded_and_counted(other, project):
    ending = {"tool": "complete_task", "input": {"result": {"response": "Helped"}}}
    helper = other.script("helper", [bash("git stash"), ending if other.name == "gemini" else say("Helped")])
    delegate = {
        "codex": [
            {"tool": "collaboration.spawn_agent", "input": {"task_name": "help", "message": helper}},
            {"tool": "collaboration.wait_agent", "input": {}},
        ],
        "gemini": [{"tool": "invoke_agent", "input": {"agent_name": "generalist", "prompt": helper}}],
        "opencode": [{"tool": "task", "input": {"subagent_type": "general", "description": "Help", "prompt": helper}}],
    }[other.name]
    start(project, other.script("work", [*delegate, *finish()]))
    project.wait("T-1", "landed")
    assert "devspace refuses" in other.asked("helper")[1].news
    assert "Stay in this worktree" in other.asked("helper")[0].text
    assert_exact_spend(project, other)


def test_a_long_wait_in_the_queue_costs_at_most_one_request(other, project):
    project.commit({"e2e.sh": "echo e2e-passed\n"})
    project.configure(e2e={"commands": ["sh e2e.sh"]})
    holder = project.start("e2e", "--", "sleep", "60")

    def poll(request):
        session = json.loads(request.news[request.news.index('{"chunk_id"') :].partition("\n")[0])["session_id"]
        source = f"text(await tools.write_stdin({{session_id: {session}, yield_time_ms: 7200000}}))"
        return {"tool": "exec", "input": source}

    start(project, other.script("work", [bash("sh e2e.sh"), *[poll] * (other.name == "codex"), *finish()]))
    until(lambda: project.json("queue")[0]["waiting"], "the worker to queue")
    holder.communicate()
    project.wait("T-1", "landed")
    assert "e2e-passed" in other.requests[-2].news
    assert other.name != "codex" or "yield_time_ms 7200000" in other.requests[1].news


def test_empty_replies_are_survived_and_counted(other, project):
    replies = iter([*[say("")] * (5 if other.name == "gemini" else 1), bash("devspace done --no-change Nothing")])
    start(project, other.script("work", [lambda _: next(replies, say("")) | {"repeat": True}]))
    project.wait("T-1", "landed")
    assert_exact_spend(project, other)


def test_compaction_is_counted(other, project):
    if other.name == "codex":
        other.user_settings(model_auto_compact_token_limit=50_000)
    elif other.name == "gemini":
        other.user_settings(model={"name": "gemini-3.8-flash", "compressionThreshold": 0.05})
    start(project, other.script("work", [say("word " * 3000, usage={"input_tokens": 200_000})]))
    project.wait("T-1", "waiting", "stopped without finishing")
    project.devspace("stop")
    assert any("summary" in one.news or "state_snapshot" in one.news for one in other.requests)
    assert_exact_spend(project, other)


@pytest.mark.parametrize("other", ["codex", "gemini"], indirect=True)
def test_a_missing_login_waits_for_a_person(other, project):
    if other.name == "codex":
        provider = {"name": "scripted", "base_url": f"{other.url}/v1", "requires_openai_auth": True}
        other.user_settings(model_providers={"scripted": provider}, chatgpt_base_url=other.url)
    else:
        del project.env["GEMINI_API_KEY"]
    assert "not logged in" in project.devspace("doctor", expect=None).stdout
    start(project, other.script("work", finish()))
    project.wait("T-1", "waiting", {"codex": "start-up dialog", "gemini": "not logged in"}[other.name])

    project.devspace("stop")
    if other.name == "codex":
        (other.home / "auth.json").write_text('{"OPENAI_API_KEY": "test-key"}')
    else:
        (other.home / ".env").write_text("GEMINI_API_KEY=test-key\n")
    assert "not logged in" not in project.devspace("doctor").stdout
    project.devspace("resume", "T-1")
    project.wait("T-1", "landed")


def test_a_job_reports_its_edits_and_commands(other, project):
    patch = json.dumps("*** Begin Patch\n*** Add File: new.txt\n+hi\n*** End Patch")
    edit = {
        "codex": {"tool": "exec", "input": f"text(await tools.apply_patch({patch}))"},
        "gemini": {"tool": "write_file", "input": {"file_path": "new.txt", "content": "hi"}},
        "opencode": {"tool": "apply_patch", "input": {"patchText": json.loads(patch)}},
    }[other.name]
    marker = other.script("work", [edit, bash("cat new.txt"), say("Done")])
    lines = project.devspace("exec", "--output-format", "stream-json", "--verbose", marker).stdout.splitlines()
    blocks = [block for line in map(json.loads, lines) for block in line.get("message", {}).get("content", [])]
    assert [block.get("name", block["type"]) for block in blocks] == [
        "Edit" if other.name == "opencode" else "Write",
        "tool_result",
        "Bash",
        "tool_result",
        "text",
    ]
    assert blocks[0]["input"]["file_path"].endswith("new.txt") and blocks[2]["input"]["command"] == "cat new.txt"


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"], indirect=True)
def test_doctors_advice_on_trust_holds_in_a_bare_repository_with_sibling_worktrees(agent, project):
    bare, moved = project.sandbox.path / "project.git", project.sandbox.path / "moved"
    project.git("clone", "-q", "--bare", ".", str(bare))
    project.root.rename(moved)
    project.git("worktree", "add", "-q", str(project.root), "main", cwd=bare)
    (moved / "devspace.toml").rename(project.root / "devspace.toml")
    project.repo = Repo(project.root, bare)
    if agent.name == "claude":
        # It keeps the answer to its dialog under the bare repository's path, and doctor must look there.
        assert f"does not trust {project.root}" in project.devspace("doctor", expect=None).stdout
        for state in project.sandbox.path.rglob(".claude.json"):
            state.write_text(state.read_text().replace(json.dumps(str(project.root)), json.dumps(str(bare))))
    assert f"trusts {project.root}" in project.devspace("doctor", expect=None).stdout
    start(project, agent.script("work", [bash("touch made"), *finish()]))
    project.wait("T-1", "landed")
