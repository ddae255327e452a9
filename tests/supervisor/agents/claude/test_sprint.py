"""Sprints with the real Claude Code in real tmux panes."""

import json
import threading

import pytest

from tests.supervisor.agents.claude.driving import one_task, run, shown, start
from tests.support.claude import bash, finish, say, scripted_claude, subagent

CACHING = {
    "input_tokens": 1000,
    "output_tokens": 500,
    "cache_read_input_tokens": 30_000,
    "cache_creation_input_tokens": 10_000,
    "cache_creation": {"ephemeral_5m_input_tokens": 4000, "ephemeral_1h_input_tokens": 6000},
}


def write(project, task, name, text):
    return lambda _: {"tool": "Write", "input": {"file_path": str(project.worktree(task) / name), "content": text}}


@pytest.mark.trial
def test_three_tasks_with_a_dependency_land_and_the_tokens_shown_are_those_served(project, claude):
    project.commit({"CLAUDE.md": "Indent with tabs.\n"})
    first = claude.script("a", [bash("echo a > a.txt", text="Writing.", usage=CACHING), *finish("Made the apple")])
    second = claude.script("b", [write(project, "T-2", "b.txt", "b\n"), bash("git add -A; git commit -m b"), *finish()])
    third = claude.script("c", [bash("cat a.txt b.txt > c.txt"), *finish()])
    project.configure(gate={"check": "test -f README.md"})
    ledger = project.ledger(f"""\
        - [ ] [T-1] Apple
          {first}
        - [ ] [T-2] Banana
          Peel it first. {second}
        - [ ] [T-3] Salad | depends: T-1, T-2
          {third}
        """)

    run(project)

    assert project.git("show", "sprint/s:c.txt") == "a\nb"
    assert project.git("diff", "--name-only", "main", "sprint/s").split() == ["a.txt", "b.txt", "c.txt"]
    assert ledger.read_text().count("[x]") == 3
    for task, script in (("T-1", "a"), ("T-2", "b"), ("T-3", "c")):
        assert shown(project, task) == claude.served(script)
    assert [request.script for request in claude.requests if not request.script] == [], "no title is asked for"
    assert project.json("spend", "T-1")["total"]["usd"] == pytest.approx(0.088 + 2 * 0.0008)
    told = claude.asked("a")[0].text
    assert told.count("Indent with tabs.") == told.count("How to finish") == 1
    assert "Peel it first" not in told
    assert "Made the apple" in claude.asked("c")[0].text


@pytest.mark.trial
def test_instructions_reach_subagents_beside_agents_md_and_the_persons_things_are_left_alone(sandbox):
    project = sandbox.project("C# [beta] (2)", {"AGENTS.md": "Indent with tabs.\n"})
    (sandbox.home / "private.md").write_text("A private note.")
    sandbox.env |= {"XDG_DATA_HOME": str(sandbox.path / "data [1] (it's)")}
    # As if a Claude Code session in bare mode had started devspace.
    sandbox.env |= {"CLAUDECODE": "1", "CLAUDE_CODE_CHILD_SESSION": "1", "CLAUDE_CODE_SIMPLE": "1"}
    with scripted_claude(sandbox, project) as claude:
        project.configure(permissions="unattended")
        claude.user_settings(disableAllHooks=True)
        general, explorer = claude.script("general", [say("Seen.")]), claude.script("explorer", [say("Seen.")])
        helpers = [subagent(general), subagent(explorer, subagent_type="Explore")]
        work = [bash("mkdir src; cd src"), write(project, "T-1", "a.txt", "a"), bash("git add -A; git commit -m a")]
        marker = claude.script("a", [{"tools": helpers}, *work, *finish()])
        sandbox.env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
        one_task(project, f"Tell @~/private.md about it. {marker}")

        run(project)

        assert project.git("diff", "--name-only", "main", "sprint/s") == "a.txt"
        for script in ("a", "general", "explorer"):
            assert claude.asked(script)[0].text.count("How to finish") == 1
        for script in ("a", "general"):
            assert "Indent with tabs." in claude.asked(script)[0].text
        assert "A private note." not in claude.asked("a")[0].text
        assert shown(project) == claude.served()
        assert json.loads((claude.home / "settings.json").read_text()) == {"disableAllHooks": True}


@pytest.mark.trial
def test_a_red_check_goes_back_to_the_same_conversation(project, claude):
    steps = [bash("echo bad > a.txt"), *finish(), bash("echo good > a.txt"), *finish()]
    one_task(project, claude.script("a", steps))
    project.configure(gate={"check": "! grep -H bad a.txt"})

    run(project)

    assert project.git("show", "sprint/s:a.txt") == "good"
    assert "a.txt:bad" in claude.wait("a", 3).news
    assert len({request.session for request in claude.requests}) == 1
    spend = project.json("spend")
    assert (spend["total"]["turns"], spend["hand_backs"]["turns"]) == (6, 3)


@pytest.mark.trial
def test_an_agent_that_stops_is_reminded_once_and_long_messages_arrive_once(project, claude):
    go_on = threading.Event()
    steps = [say("Hm."), say("Which colour?"), bash("true", wait=go_on), *finish()]
    one_task(project, claude.script("a", steps))
    run(project, expect=4)
    assert "Which colour?" in project.wait("T-1", "waiting").reason
    assert [request.turn for request in claude.requests] == [0, 1]
    assert "devspace done" in claude.requests[1].news

    to_idle = "/blue\n" + "".join(f"!line {number} of 'one' $(message); \\\n" for number in range(130)) + "end"
    to_busy = "".join(f'- row {number} of "another" `message`\n' for number in range(130)) + "end"
    assert min(len(to_idle), len(to_busy)) > 4000
    project.devspace("send", "T-1", to_idle)
    claude.wait("a", 2)
    project.devspace("send", "T-1", "--", to_busy)
    go_on.set()

    project.wait("T-1", "landed")
    assert claude.requests[-1].text.count(to_idle) == claude.requests[-1].text.count(to_busy) == 1


def test_only_the_configured_mcp_servers_start(sandbox, project, claude):
    def server(name):
        return {"command": "touch", "args": [str(sandbox.path / name)]}

    project.commit({".mcp.json": json.dumps({"mcpServers": {"projects": server("projects")}})})
    state = sandbox.home / ".claude.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"mcpServers": {"own": server("own")}}))
    project.configure(mcp={"listed": {"command": ["touch", str(sandbox.path / "listed")]}})
    one_task(project, claude.script("a", [{"tool": "EnterWorktree", "input": {"name": "away"}}, *finish()]))

    run(project)

    assert [name for name in ("projects", "own", "listed") if (sandbox.path / name).exists()] == ["listed"]
    assert "No such tool" in claude.wait("a", 1).news


@pytest.mark.trial
def test_a_conversation_that_never_reached_the_disk_starts_afresh(sandbox, project, claude):
    marker = claude.script("a", [bash("true", wait=threading.Event())])
    one_task(project, marker)
    start(project)
    lost = claude.wait("a").session
    project.devspace("stop")
    for transcript in sandbox.home.rglob("projects/*/*.jsonl"):
        transcript.write_text('{"type":"mode","mode":"normal"}\n')

    claude.script("a", finish())
    project.devspace("send", "T-1", marker)
    run(project)

    assert claude.requests[-1].session != lost
    assert "Do the thing" in claude.requests[-1].text
