"""`devspace exec` beside the real `claude -p`, given the same arguments and the same scripted model."""

import base64
import json
import subprocess

import pytest

from tests.supervisor.runs.conftest import PNG
from tests.support.claude import bash, say, scripted_claude

OURS_ONLY = {"agent", "thread", "outcome", "files", "folder", "branch", "left_out", "job_cost_usd"}
# Compared by type only: they differ between any two runs.
VARYING = {"session_id", "uuid", "id", "tool_use_id", "duration_ms", "duration_api_ms"}
DOCUMENTED = {
    *("type", "subtype", "is_error", "result", "errors", "session_id", "duration_ms", "duration_api_ms", "num_turns"),
    *("stop_reason", "terminal_reason", "total_cost_usd", "usage", "modelUsage", "permission_denials", "uuid"),
}
CACHED = {
    "cache_read_input_tokens": 3000,
    "cache_creation_input_tokens": 700,
    "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 500},
}


@pytest.fixture
def claude(sandbox, project):
    with scripted_claude(sandbox, project) as server:
        server.user_settings(permissions={"defaultMode": "default", "allow": ["Bash(echo *)"]})
        yield server


def both(project, *args, stdin="", ours=(), theirs=()):
    argv = [project.sandbox.bin / "claude", "-p", *theirs, *args]
    real = subprocess.run(argv, cwd=project.root, env=project.env, input=stdin, capture_output=True, text=True)
    return project.devspace("exec", "-p", *ours, *args, stdin=stdin, expect=real.returncode).stdout, real.stdout


def assert_same(ours, theirs, path="", skip=()):
    """Each of our fields is in theirs, with the same value."""
    if isinstance(ours, dict):
        for name in ours.keys() - OURS_ONLY - set(skip):
            assert name in theirs, f"{path}.{name} is not in {theirs}"
            if name in VARYING:
                assert type(ours[name]) is type(theirs[name]), f"{path}.{name}"
            else:
                assert_same(ours[name], theirs[name], f"{path}.{name}", skip)
    elif isinstance(ours, list):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{path}[{index}]", skip)
    else:
        assert ours == (pytest.approx(theirs) if isinstance(ours, float) else theirs), path


def same_result(ours, theirs, skip=()):
    ours, theirs = json.loads(ours), json.loads(theirs)
    assert ours.keys() - OURS_ONLY == theirs.keys() & DOCUMENTED
    assert ours["modelUsage"].keys() == theirs["modelUsage"].keys()
    assert_same(ours, theirs, skip=skip)
    return ours, theirs


def test_json_and_resume(project, claude):
    first = claude.script("a", [bash("echo hi", usage=CACHED), bash("touch refused"), say("Done: 日本語")])
    ours, theirs = same_result(*both(project, "--output-format", "json", "--model", "sonnet", first))
    assert (ours["num_turns"], ours["usage"]["cache_read_input_tokens"]) == (3, 3000)

    resume = {"ours": ["--resume", ours["session_id"]], "theirs": ["--resume", theirs["session_id"]]}
    second = claude.script("b", [say("Again.")])
    again, _ = same_result(*both(project, "--output-format=json", "--model=sonnet", stdin=second, **resume))
    assert again["session_id"] == ours["session_id"]
    assert all("Done: 日本語" in request.text for request in claude.asked("b"))


@pytest.mark.trial
def test_stream_json_with_an_image_in_the_input(project, claude):
    marker = claude.script("a", [bash("echo hi", text="Looking."), say("Done.")])
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(PNG).decode()}
    content = [{"type": "image", "source": source}, {"type": "text", "text": marker}]
    line = json.dumps({"type": "user", "message": {"role": "user", "content": content}}) + "\n"
    outputs = both(project, "--output-format=stream-json", "--input-format=stream-json", "--verbose", stdin=line)
    (*ours, our_result), (*theirs, their_result) = (output.splitlines() for output in outputs)
    ours, theirs = list(map(json.loads, ours)), list(map(json.loads, theirs))
    assert [message["type"] for message in ours] == ["system", "assistant", "assistant", "user", "assistant"]
    assert_same(ours, theirs, skip=["usage"])
    assert {message["session_id"] for message in ours} == {same_result(our_result, their_result)[0]["session_id"]}
    assert all("image/png" in request.text for request in claude.asked("a"))


def test_text_with_the_prompt_split_between_an_argument_and_stdin(project, claude):
    marker = claude.script("a", [say("Two\nlines")])
    assert both(project, f"{marker} Explain", stdin="this log") == ("Two\nlines\n",) * 2
    assert [f"{marker} Explain\nthis log" in request.text for request in claude.asked("a")] == [True, True]


def test_a_script_that_skips_permissions_may_edit_but_only_its_own_copy(project, claude):
    project.configure(permissions="inherit")
    marker = claude.script("a", [bash("touch made.txt"), say("Made.")])
    result = json.loads(
        project.devspace("exec", "--dangerously-skip-permissions", "--output-format=json", marker).stdout
    )
    assert (result["files"], result["permission_denials"]) == (["made.txt"], [])
    assert not (project.root / "made.txt").exists()


@pytest.mark.trial
def test_max_turns(project, claude):
    marker = claude.script("a", [bash("echo hi", repeat=True)])
    ours, _ = same_result(*both(project, "--output-format=json", "--max-turns=2", marker))
    assert (ours["subtype"], len(claude.asked("a"))) == ("error_max_turns", 4)
    ours, theirs = both(project, "--max-turns=1", marker)
    assert ours.rstrip("\n") == theirs


@pytest.mark.trial
def test_max_budget(project, claude):
    marker = claude.script("a", [bash("echo hi", repeat=True)])
    # Claude Code leaves the response that crossed the budget out of `usage`, though not out of `modelUsage`.
    ours, _ = same_result(*both(project, "--output-format=json", "--max-budget-usd=0.001", marker), skip=["usage"])
    assert (ours["subtype"], ours["usage"]["input_tokens"]) == ("error_max_budget_usd", 200)


@pytest.mark.trial
def test_an_api_error(project, claude):
    ours, _ = same_result(*both(project, "--output-format=json", claude.script("a", [{"status": 400}])))
    assert (ours["is_error"], ours["result"]) == (True, "API Error: 400 scripted failure")
