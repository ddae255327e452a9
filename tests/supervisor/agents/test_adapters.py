"""What the Codex and Gemini adapters decide without their CLIs running."""

import json
import subprocess
import time

import pytest

from devspace.supervisor.agents.adapter import Headless, Moment, Session
from devspace.supervisor.agents.cli import take_option
from devspace.supervisor.agents.codex.output import loosened, strict
from devspace.supervisor.agents.events import Kind, Why
from devspace.supervisor.agents.gemini.home import session_dir
from devspace.supervisor.agents.registry import adapter_for
from devspace.supervisor.config.schema import KNOWN_AGENTS, AgentSettings, Config
from devspace.supervisor.system.errors import DevspaceError
from tests.support.sandbox import ROOT

CODEX, GEMINI = (adapter_for(name, Config()) for name in ("codex", "gemini"))


@pytest.fixture
def session(sandbox, project):
    folder = sandbox.path / "worker"
    (folder / "worktree").mkdir(parents=True)
    (sandbox.home / ".gemini").mkdir()
    (sandbox.home / ".gemini/trustedFolders.json").write_text(json.dumps({str(project.root): "TRUST_FOLDER"}))
    paths = (folder, folder / "worktree", project.root, project.repo.common)
    return Session("s/T-1", *paths, None, ("/no/such/hook",), Config(), sandbox.env)


def append(path, *records, **style):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(record, **style) + "\n" for record in records)


def gemini_settings(session):
    return json.loads((session_dir(session) / "settings.json").read_text())


def test_geminis_login_is_linked_and_a_copy_that_it_saves_is_removed(sandbox, session):
    theirs, ours = sandbox.home / ".gemini/oauth_creds.json", session_dir(session) / "oauth_creds.json"
    theirs.write_text("the login")
    GEMINI.launch(session, "Go")
    assert ours.readlink() == theirs

    ours.with_suffix(".tmp").write_text("the login, refreshed")
    ours.with_suffix(".tmp").replace(ours)
    GEMINI.follow(session)
    assert ours.readlink() == theirs and theirs.read_text() == "the login"


def test_geminis_settings_are_read_as_people_save_them(sandbox, session):
    text = '\ufeff{ // mine\r\n"ui": {"theme": "http://a/*b*/"}, /* off */ "mcpServers": {"x": {"env": {"K": "hush"}}}}'
    (sandbox.home / ".gemini/settings.json").write_text(text)
    GEMINI.launch(session, "Go")
    assert gemini_settings(session)["ui"] == {"theme": "http://a/*b*/"} and "hush" not in str(gemini_settings(session))
    assert (session_dir(session) / "settings.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("home/.gemini/settings.json", "{oops", "cannot be read"),
        ("home/.gemini/settings.json", '{"tools": {"sandbox": "docker"}}', "inside a sandbox"),
        ("worker/worktree/.gemini/settings.json", '{"hooksConfig": {"enabled": false}}', "turns hooks off"),
        ("home/.gemini/trustedFolders.json", "{}", "does not trust"),
    ],
)
def test_gemini_is_never_started_without_its_hooks(sandbox, session, file, text, cause):
    (sandbox.path / file).parent.mkdir(exist_ok=True)
    (sandbox.path / file).write_text(text)
    with pytest.raises(DevspaceError, match=cause):
        GEMINI.headless(session, "Go", Headless())


def test_trust_that_the_user_takes_back_is_taken_from_the_worktree_too(sandbox, project, session):
    assert GEMINI.launch(session, "Go").argv[-1] == "--prompt-interactive=Go"
    rules = {str(project.root): "DO_NOT_TRUST"}
    (sandbox.home / ".gemini/trustedFolders.json").write_text(json.dumps(rules))
    launch = GEMINI.launch(session, "Go")
    assert launch.typed == "Go" and not any("Go" in word for word in launch.argv)


def test_a_gemini_hook_that_cannot_run_stops_the_agent(session):
    GEMINI.launch(session, "Go")
    for name in ("BeforeAgent", "BeforeModel", "BeforeTool"):
        command = gemini_settings(session)["hooks"][name][-1]["hooks"][0]["command"]
        assert json.loads(subprocess.run(["bash", "-c", command], capture_output=True).stdout)["continue"] is False


def test_geminis_telemetry_is_read_in_whole_records_and_does_not_pile_up(session):
    file = session_dir(session) / "telemetry.json"
    GEMINI.launch(session, "Go")

    def response(role, tokens):
        return {"attributes": {"event.name": "gemini_cli.api_response", "role": role, "input_token_count": tokens}}

    def counted():
        return [event.usage.input for event in GEMINI.follow(session)]

    append(file, response("main", 1), {"filler": "x" * (17 << 20)}, response("utility_compressor", 2), indent=2)
    whole = file.read_bytes()
    file.write_bytes(whole[:-10])
    assert counted() == []
    file.write_bytes(whole)
    assert counted() == [2]
    assert counted() == [] and file.stat().st_size == 0
    append(file, response("utility_router", 3), indent=2)
    assert counted() == [3]


def test_codex_is_charged_only_for_what_follows_its_first_hook(session):
    log = session.folder / "rollout.jsonl"

    def used(name):
        counts = {"input_tokens": 1000, "cached_input_tokens": 400, "cache_write_input_tokens": 100}
        return {"type": "token_usage_record", "payload": {"response_id": name, "usage": counts}}

    append(log, used("earlier"))
    CODEX.read_hook(session, {"hook_event_name": "SessionStart", "session_id": "a", "transcript_path": str(log)})
    append(log, used("ours"))
    (event,) = CODEX.follow(session)
    assert (event.usage.input, event.usage.cache_read, event.usage.cache_write_5m) == (500, 400, 100)


def test_codex_gets_no_message_through_a_command_that_outlives_its_turn(session):
    def moment(name, **fields):
        return CODEX.read_hook(session, {"hook_event_name": name, "session_id": "a", "turn_id": "1", **fields}).moment

    moment("Stop")
    assert moment("PostToolUse") is Moment.OTHER
    moment("PreModelRequest", kind="sampling")
    assert moment("PostToolUse") is Moment.AFTER_TOOL


@pytest.mark.parametrize(
    ("message", "why"),
    [
        ("You've hit your usage limit.", Why.LIMIT),
        ("unexpected status 401 Unauthorized", Why.AUTH),
        ("stream disconnected before completion: error sending request", Why.OUTAGE),
        ("unexpected status 502 Bad Gateway", Why.OUTAGE),
        ("Invalid value for 'input'", Why.NONE),
    ],
)
def test_codexs_failures_are_told_apart(session, message, why):
    (event,) = CODEX.read_output(session, json.dumps({"type": "turn.failed", "error": {"message": message}}))
    assert (event.kind, event.why, event.text) == (Kind.FAILED, why, message)


@pytest.mark.parametrize(
    ("message", "why"),
    [
        ("[API Error: exception TypeError: fetch failed sending request]", Why.OUTAGE),
        ("request to https://oauth2.example/token failed, reason: getaddrinfo EAI_AGAIN", Why.OUTAGE),
        ('{"error":{"code":500,"message":"Internal error"}}', Why.OUTAGE),
        ('{"error":{"code":400,"message":"At most 500 tools"}}', Why.NONE),
    ],
)
def test_geminis_outages_are_told_apart(session, message, why):
    ending = {"type": "result", "status": "error", "error": {"message": message}}
    assert [event.why for event in GEMINI.read_output(session, json.dumps(ending))] == [why]


def test_geminis_output_gives_whole_messages_and_the_time_of_a_reset(session):
    pieces = [{"type": "message", "role": "assistant", "content": text} for text in ("Hel", "lo")]
    ending = {"type": "result", "status": "error", "error": {"message": "Your quota will reset after 1h2m3s."}}
    said, failed = (event for line in [*pieces, ending] for event in GEMINI.read_output(session, json.dumps(line)))
    assert said.text == "Hello" and failed.why is Why.LIMIT
    assert failed.resets_at - time.time() == pytest.approx(3723, abs=60)


def test_a_schema_is_made_strict_for_codex_and_its_answer_fits_the_original():
    item = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "string"}}, "required": ["a"]}
    schema = {"type": "object", "properties": {"items": {"type": "array", "items": item}}, "required": ["items"]}
    tight = strict(schema)["properties"]["items"]["items"]
    assert tight["required"] == ["a", "b"] and tight["additionalProperties"] is False
    assert tight["properties"] == {"a": {"type": "string"}, "b": {"anyOf": [{"type": "string"}, {"type": "null"}]}}
    assert loosened({"items": [{"a": "x", "b": None}]}, schema) == {"items": [{"a": "x"}]}


@pytest.mark.parametrize("name", ["codex", "gemini", "opencode"])
def test_doctor_names_a_missing_cli_and_an_untested_version(sandbox, project, name):
    def first_finding():
        return adapter_for(name, Config()).diagnose(project.root, {**sandbox.env, "PATH": str(sandbox.bin)}, None)[0]

    assert first_finding().level == "problem" and "npm install -g" in first_finding().fix
    (sandbox.bin / name).write_text("#!/bin/sh\necho 9.9.9\n")
    (sandbox.bin / name).chmod(0o755)
    assert first_finding().level == "warning" and "9.9.9 is untested" in first_finding().text


def test_the_manual_has_the_shortfalls_that_doctor_shows():
    table = (ROOT / "docs/agents.md").read_text().partition("## Guarantees")[2].partition("\n## ")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines() if line.startswith("| ")]
    for column, cli in enumerate(KNOWN_AGENTS, 1):
        assert {row[0]: row[column] for row in rows[1:] if row[column] != "yes"} == adapter_for(
            cli, Config()
        ).shortfalls


@pytest.mark.parametrize(
    ("command", "rest", "value"),
    [
        ("codex -p cheap --search", "codex --search", "cheap"),
        ("codex -pcheap", "codex", "cheap"),
        ("tools/start --profile=cheap", "tools/start", "cheap"),
        ("codex --profiles", "codex --profiles", ""),
        ("npx -p @openai/codex@1 codex", "npx -p @openai/codex@1 codex", ""),
    ],
)
def test_an_option_is_taken_from_the_cli_and_not_from_its_launcher(command, rest, value):
    assert take_option(command.split(), "-p|--profile") == (tuple(rest.split()), value)


def test_the_sessions_model_and_mode_replace_those_in_geminis_command(sandbox, session):
    (sandbox.home / ".gemini/trustedFolders.json").unlink()
    command = ("npx", "-y", "@google/gemini-cli", "--skip-trust", "-y", "-m", "flash")
    variant = adapter_for("mine", Config(agents={"mine": AgentSettings(cli="gemini", command=command)}))
    assert variant.launch(session, "Go").argv[1:7] == list(command[1:])
    session.model = "pro"
    argv = variant.headless(session, "Go", Headless(read_only=True)).argv
    assert argv[1:4] == list(command[1:4]) and not {"-y", "-m", "flash"} & set(argv[4:])
    assert {"--model=pro", "--approval-mode=default"} <= set(argv)
