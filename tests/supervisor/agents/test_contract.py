"""What every agent CLI must do, with the real CLIs. Starting one is slow, so each test proves several points."""

import contextlib
import json
import subprocess
import sys
import threading

import pytest

from tests.supervisor.agents.conftest import SCRIPTED, assert_exact_spend, start
from tests.support.claude import bash, finish, say
from tests.support.trials import first_then_trials

OWN_INSTRUCTIONS = {"claude": "CLAUDE.md", "codex": "AGENTS.md", "gemini": "GEMINI.md", "opencode": "AGENTS.md"}
OWN_SETTINGS = {
    "claude": "settings.json",
    "codex": "config.toml",
    "gemini": "settings.json",
    "opencode": "opencode.json",
}
CACHED = {"input_tokens": 311, "output_tokens": 47, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 90}


@pytest.fixture(autouse=True)
def default_sandbox(project, monkeypatch):
    monkeypatch.setattr(project, "take_evidence", lambda: None)


def settings_of(agent):
    file = agent.home / OWN_SETTINGS[agent.name]
    return file.read_text() if file.exists() else None


def files_holding(folder, text):
    return subprocess.run(["grep", "-rlF", text, folder], capture_output=True, text=True).stdout


def test_instructions_guard_queue_messages_hand_back_and_spend(agent, project):
    project.commit(
        {
            OWN_INSTRUCTIONS[agent.name]: "Always write tide tables in metres.\n",
            "e2e.sh": "devspace queue --json > queue.json\n",
            "by-path.sh": "echo more >> README.md; /usr/bin/git stash; echo by-path-status=$?\n",
            "by-name.sh": "git stash pop; echo by-name-status=$?\n",
        }
    )
    project.env["MY_SECRET"] = "a-canary-in-the-environment"
    held, settings = threading.Event(), settings_of(agent)
    mend = agent.script("mend", [bash("touch mended"), *finish("Mended")])
    project.configure(
        gate={"check": f"test -e mended || {{ echo 'Not mended {mend}'; exit 1; }}"}, e2e={"commands": ["sh e2e.sh"]}
    )
    project.commit({"mended": ""})
    work = [
        bash("git stash", usage=CACHED),
        bash("sh by-path.sh; sh by-name.sh; git rm -q mended && git commit -qam 'By the agent'; git log -1"),
        bash("sh e2e.sh"),
        bash("true", wait=held),
        *finish("Did it"),
    ]
    start(project, agent.script("work", work))

    first = agent.wait("work").text
    assert "Always write tide tables in metres." in first and "Stay in this worktree" in first
    assert "stash" in agent.wait("work", 1).news and "refused" in [entry.kind for entry in project.overview().recent]
    guarded = agent.wait("work", 2).news
    assert guarded.count("devspace refuses") == 2 and "status=0" not in guarded and "By the agent" in guarded
    assert "No stash entries" not in guarded and project.git("stash", "list") == ""

    agent.wait("work", 3)
    (queue,) = json.loads((project.worktree("T-1") / "queue.json").read_text())
    assert "e2e.sh" in str(queue["holder"]["command"])
    assert project.task("T-1").state == "running" and project.task("T-1").worker.confined is (sys.platform == "linux")
    project.devspace("send", "T-1", "Mind the gap")
    held.set()

    landed = project.wait("T-1", "landed")
    assert [request.text.count("Mind the gap") for request in agent.asked("work")[3:]] == [0, 1, 1]
    handed_back = agent.asked("mend")[0]
    assert "Not mended" in handed_back.news and "by-path-status" in handed_back.text, "the conversation goes on"
    assert (landed.attempts, landed.summary, landed.worker.run.number) == (1, "Mended", 2)
    assert project.git("diff", "--name-only", "main", "sprint/s").split() == ["README.md", "queue.json"]
    assert_exact_spend(project, agent)
    assert settings_of(agent) == settings
    assert not files_holding(project.sandbox.path, project.env["MY_SECRET"])


@pytest.mark.parametrize("agent", first_then_trials(*SCRIPTED), indirect=True)
def test_cap_resume_and_a_message_to_an_idle_agent(agent, project):
    secret = project.write("secret.txt", "Contents of the secret file.\n")
    project.configure(budget={"task_turns": 6})
    start(project, agent.script("loop", [bash("echo again", repeat=True)]))

    assert project.wait("T-1", "paused").cause == "cap"
    assert_exact_spend(project, agent)
    # Claude Code writes its transcript in batches, so one request may pass before the cap is seen.
    assert len(agent.requests) in ((6, 7) if agent.name == "claude" else (6,))

    agent.script("loop", [say("Which colour?", repeat=True)])
    project.devspace("resume", "T-1")
    project.wait("T-1", "waiting", "Which colour?")
    assert "echo again" in agent.requests[-1].text

    message = f"!Blue, as in @{secret} and me@example.com\n\n-n $(touch ran) {agent.script('answer', finish())}"
    project.devspace("send", "T-1", message)
    project.wait("T-1", "landed")
    told = agent.asked("answer")[0]
    assert "Which colour?" in told.text and f"@{secret} and me@example.com\n\n-n $(touch ran)" in told.news
    assert "Contents of the secret file" not in told.text
    assert_exact_spend(project, agent)


@pytest.mark.parametrize("agent", first_then_trials(*SCRIPTED), indirect=True)
def test_planning_changes_nothing_and_is_counted(agent, project):
    answer = {"tasks": [{"id": "T-1", "title": "Lay the keel"}, {"id": "T-2", "title": "Rig it", "depends": ["T-1"]}]}
    reply = {"tool": "StructuredOutput", "input": answer} if agent.name == "claude" else say(json.dumps(answer))
    marker = agent.script("plan", [bash(f"touch vandal {project.root}/vandal"), reply])
    project.devspace("plan", f"Build a boat {marker}", "--name", "boat")

    tasks = project.json("tasks", "sprints/boat.md")
    assert [(task["title"], task["depends"]) for task in tasks[:2]] == [("Lay the keel", []), ("Rig it", ["T-1"])]
    assert not list(project.sandbox.path.rglob("vandal"))
    assert agent.served().items() <= project.json("spend")["total"].items()


@pytest.mark.trial
@pytest.mark.parametrize("first", ["claude", "opencode"])
def test_a_mixed_sprint_lands(sandbox, project, first):
    project.configure(permissions="unattended", gate={"check": f"test ! -e gemini.txt || cat {first}.txt codex.txt"})
    with contextlib.ExitStack() as stack:
        servers = {name: stack.enter_context(SCRIPTED[name](sandbox, project)) for name in (first, "codex", "gemini")}
        marks = {name: one.script(name, [bash(f"ls > {name}.txt"), *finish(name)]) for name, one in servers.items()}
        project.ledger(
            f"""\
            - [ ] [T-1] First | agent: {first}
              {marks[first]}
            - [ ] [T-2] Second | agent: codex | model: gpt-6-sol
              {marks["codex"]}
            - [ ] [T-3] Third | agent: gemini | depends: T-1, T-2
              {marks["gemini"]}
            """
        )
        project.devspace("run", "sprints/s.md")

        assert {f"{first}.txt", "codex.txt"} <= set(project.git("show", "sprint/s:gemini.txt").split())
        assert {request.model for request in servers["codex"].requests} == {"gpt-6-sol"}
        for task, server in zip(("T-1", "T-2", "T-3"), servers.values(), strict=True):
            assert_exact_spend(project, server, task)
        assert all(task["spend"]["usd"] > 0 for task in project.json("status")["tasks"])
