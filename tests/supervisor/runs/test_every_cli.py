"""One script, unchanged, on each of the real CLIs."""

import base64
import json
import re

import pytest

from devspace.supervisor.agents.homes import holder
from tests.supervisor.runs.conftest import PNG, run
from tests.support.claude import bash, say, scripted_claude
from tests.support.codex import scripted_codex
from tests.support.gemini import scripted_gemini
from tests.support.opencode import scripted_opencode
from tests.support.trials import first_then_trials

SERVERS = {"claude": scripted_claude, "codex": scripted_codex, "gemini": scripted_gemini, "opencode": scripted_opencode}


@pytest.fixture
def model(request, sandbox, project):
    project.configure(agent=request.param, permissions="unattended")
    with SERVERS[request.param](sandbox, project) as server:
        yield server


def read_image(request):
    return {"tool": "read_file", "input": {"file_path": re.findall(r"/\S+\.png", request.news)[-1]}}


@pytest.mark.parametrize("model", first_then_trials(*SERVERS), indirect=True)
def test_a_job_with_an_image_and_a_follow_up_that_meets_its_cap(sandbox, project, model):
    (sandbox.path / "my shot").write_bytes(PNG)
    edit = bash("echo made | tee made.txt", text="Writing.", usage={"cache_read_input_tokens": 900})
    # Gemini's model has to ask for an image.
    look = [read_image] if project.config["agent"] == "gemini" else []
    marker = model.script("a", [*look, edit, bash("git stash -u"), say("All done.")])
    flags = ("--output-format=stream-json", "--verbose", "--image", sandbox.path / "my shot")
    done = project.devspace("exec", "-p", *flags, "--append-system-prompt=Be brief, sailor.", stdin=marker)
    init, *middle, result = map(json.loads, done.stdout.splitlines())
    blocks = [message["message"]["content"][0] for message in middle]
    assert (init["type"], init["subtype"], init["session_id"]) == ("system", "init", result["session_id"])
    assert [block["text"] for block in blocks if block["type"] == "text"] == ["Writing.", "All done."]
    call = next(block for block in blocks if block.get("name") == "Bash")
    assert call["input"]["command"] == "echo made | tee made.txt"
    assert "made" in next(block["content"] for block in blocks if block.get("tool_use_id") == call["id"])
    assert (result["subtype"], result["result"], result["files"]) == ("success", "All done.", ["made.txt"])
    assert [denial["tool_input"]["command"] for denial in result["permission_denials"]] == ["git stash -u"]
    served, usage = model.served(), result["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["cache_read_input_tokens"], result["num_turns"]) == (
        served["input"],
        served["output"],
        served["cache_read"],
        3 + len(look),
    )
    assert base64.b64encode(PNG).decode() in model.asked("a")[-1].text and "sailor" in model.asked("a")[0].text
    assert project.git("status", "--porcelain") == "?? devspace.toml"

    marker = model.script("b", [bash("cat made.txt", repeat=True)])
    capped = run(project, "--resume", result["session_id"], "--max-turns=2", marker, expect=1)
    assert (capped["subtype"], capped["session_id"]) == ("error_max_turns", result["session_id"])
    assert len(model.asked("b")) == 2 and "All done." in model.asked("b")[0].text
    assert "made" in model.asked("b")[1].news and capped["usage"]["input_tokens"] == 200
    assert sandbox.processes() == []


# Claude Code and Gemini CLI back off for many seconds before they give up on a login.
@pytest.mark.trial
@pytest.mark.parametrize("model", SERVERS, indirect=True)
def test_a_fresh_job_leaves_a_home_that_is_not_logged_in_and_a_resumed_one_stays(sandbox, project, model):
    homes = [sandbox.path / "one", sandbox.path / "two"]
    for home in homes:
        model.prepare_home(home)
    project.configure(agents={project.config["agent"]: {"homes": list(map(str, homes))}})

    def logged_in_to_the_second(_request):
        return say("Hello.") if holder(homes[1]) else {"status": 401, "error": "API key not valid"}

    done = project.devspace(
        "exec", "--output-format=stream-json", "--thread=t", model.script("a", [logged_in_to_the_second])
    )
    messages = list(map(json.loads, done.stdout.splitlines()))
    assert [message["type"] for message in messages] == ["system", "assistant", "result"]
    assert f"trying another home, as {homes[0]} failed" in done.stderr

    used = []
    marker = model.script("b", [lambda _: used.append([bool(holder(home)) for home in homes]) or {"status": 401}])
    assert run(project, "--thread=t", marker, expect=1)["session_id"] == messages[0]["session_id"]
    assert used and all(held == [False, True] for held in used)


@pytest.mark.trial
@pytest.mark.parametrize("model", ["codex"], indirect=True)
def test_a_fresh_job_leaves_a_home_in_which_the_cli_cannot_start(sandbox, project, model):
    broken, sound = sandbox.path / "broken", sandbox.path / "sound"
    model.prepare_home(sound)
    broken.mkdir()
    (broken / "config.toml").write_text("model = [")
    project.configure(agents={"codex": {"homes": [str(broken), str(sound)]}})
    done = project.devspace("exec", model.script("a", [say("Hello.")]))
    assert done.stdout == "Hello.\n" and f"{broken} failed" in done.stderr
