"""What is particular to OpenCode: the files it would rewrite, its downloads, its plugins and its many providers."""

import json
import sys
from dataclasses import replace

import pytest

from devspace.supervisor.agents.adapter import Headless
from devspace.supervisor.agents.events import Why
from devspace.supervisor.agents.registry import adapter_for
from devspace.supervisor.config.schema import AgentSettings, Config
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.workspaces.workspace import Workspace
from tests.supervisor.agents.conftest import SCRIPTED, assert_exact_spend, press, screen, start
from tests.supervisor.agents.test_adapters import session  # noqa: F401
from tests.supervisor.agents.test_contract import CACHED
from tests.support.claude import bash, finish, say
from tests.support.waiting import until

OPENCODE = adapter_for("opencode", Config())
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap")
SANDBOX_MODES = ["off", pytest.param("on", marks=on_linux)]
TOOL = """import { depth } from "soundings";
export default { description: "The depth here", args: {}, execute: async () => depth };
"""
PLUGIN = 'export default async () => ({ "shell.env": (_, { env }) => void (env.%s = "loaded") });\n'


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(*folders):
    return {path: path.is_file() and path.read_bytes() for folder in folders for path in folder.rglob("*")}


def respell(server, old, new):
    def respelt(request, step, render=server.render):
        kind, text = render(request, step)
        return kind, text.replace(old, new)

    server.render = respelt


def settings_in(launch):
    return json.loads(launch.environment["OPENCODE_CONFIG_CONTENT"])


@pytest.mark.trial
@pytest.mark.parametrize("mode", SANDBOX_MODES)
def test_the_users_and_the_projects_additions_apply_and_nothing_is_written_or_fetched(opencode, project, mode):
    opencode.user_settings(provider=opencode.providers(apiKey="{file:key.txt}"), plugin=["./mine.js"])
    packages = {"node_modules/soundings/index.js": 'export const depth = "Nine fathoms";\n'}
    mine = {"key.txt": "a-key-in-a-file\n", "AGENTS.md": "Speak like a sailor.\n", "mine.js": PLUGIN % "MINE"}
    write(opencode.home, mine | packages)
    (project.sandbox.home / ".opencode/bin").mkdir(parents=True)  # Its installer's folder, which it always reads.
    project.commit(
        {
            "opencode.jsonc": '{ // Ours\n"instructions": ["docs/*.md",], "model": "scripted/local" }',
            "docs/style.md": "Use short words.\n",
            ".opencode/tools/depth.js": TOOL,
            ".opencode/plugins/theirs.js": PLUGIN % "THEIRS",
        }
    )
    project.configure(sandbox={"mode": mode})
    before = contents(opencode.home, project.root / ".opencode")
    look = (
        'echo "$MINE $THEIRS [$XDG_CONFIG_HOME$npm_config_offline$OPENCODE_CONFIG_CONTENT$(git status -s --ignored)]"'
    )
    start(project, opencode.script("work", [bash(look), {"tool": "depth", "input": {}}, *finish()]))
    project.wait("T-1", "landed")

    first, looked, sounded, *_ = opencode.requests
    assert "Speak like a sailor." in first.text and "Use short words." in first.text
    assert (first.model, first.body["key"]) == ("local", "a-key-in-a-file")
    assert "loaded loaded []" in looked.news and "Nine fathoms" in sounded.news
    assert contents(opencode.home, project.root / ".opencode") == before and opencode.elsewhere == []
    assert project.git("diff", "main", "sprint/s") == "" and not opencode.asked(None)


@pytest.mark.trial
@pytest.mark.parametrize("mode", SANDBOX_MODES)
def test_with_no_login_nothing_goes_to_a_free_model_and_a_login_is_used_in_place(opencode, project, mode):
    free = {"opencode": {"options": {"baseURL": f"{opencode.url}/v1"}}}
    write(opencode.home, {"opencode.json": "{}"})
    assert "not logged in" in project.devspace("doctor", expect=None).stdout
    write(opencode.home, {"opencode.json": json.dumps({"provider": free})})
    project.configure(sandbox={"mode": mode})
    start(project, opencode.script("work", finish()))
    project.wait("T-1", "waiting", "not logged in")
    assert opencode.requests == opencode.elsewhere == []

    project.devspace("stop")
    login = {"auth.json": json.dumps({"scripted": {"type": "api", "key": "the-login"}})}
    write(project.sandbox.home / ".local/share/opencode", login)
    providers = opencode.providers()
    del providers["scripted"]["options"]["apiKey"]
    opencode.user_settings(provider=providers)
    project.devspace("resume", "T-1")
    project.wait("T-1", "landed")
    assert {request.body["key"] for request in opencode.requests} == {"the-login"}


@pytest.mark.trial
def test_the_projects_install_runs_as_it_does_for_the_user(opencode, project):
    manifest = json.dumps({"dependencies": {"soundings": "file:soundings"}})
    project.commit({"package.json": manifest, "soundings/package.json": "{}", ".gitignore": "node_modules\nseen\n"})
    project.configure(install="npm install --no-package-lock --no-audit", setup='echo "[$XDG_CONFIG_HOME]" > seen')
    start(project, opencode.script("work", [bash("echo $(ls node_modules) $(cat seen)"), *finish()]))
    assert f"soundings [{project.sandbox.env.get('XDG_CONFIG_HOME', '')}]" in opencode.wait("work", 1).news


@pytest.mark.trial
def test_without_its_plugin_it_sends_nothing(opencode, project):
    project.configure(agents={"opencode": {"command": ["env", "OPENCODE_PURE=1", "opencode"]}})
    failed = project.devspace("exec", opencode.script("job", [say("Hello")]), expect=1)
    assert not opencode.requests and "Hello" not in failed.stdout


@pytest.mark.trial
def test_a_read_only_run_is_offered_no_tool_that_writes_whatever_its_agent_allows(opencode, project):
    opencode.user_settings(agent={"build": {"permission": {"*": "allow"}}})
    project.commit({".opencode/tools/depth.js": TOOL.replace('import { depth } from "soundings"', 'let depth = "Ran"')})
    project.configure(agents={"opencode": {"command": ["opencode", "--auto"]}})
    steps = [{"tool": "depth", "input": {}}, {"tool": "read", "input": {"filePath": "README.md"}}]
    project.devspace("plan", opencode.script("plan", [*steps, say('{"tasks": [{"title": "One"}]}')]))
    first, refused, read = opencode.requests
    assert not {"bash", "edit", "write", "apply_patch", "task"} & set(first.tools)
    assert "may only read" in refused.news and "A project." in read.news


@pytest.mark.trial
def test_a_rule_also_holds_for_a_command_that_is_queued_inside_a_shell(opencode, project):
    opencode.user_settings(permission={"bash": {"sh live.sh *": "deny"}})
    project.commit({"live.sh": "echo live-$((1 + 1))\n"})
    project.configure(e2e={"commands": ["sh live.sh"]})
    project.devspace("exec", opencode.script("job", [bash("sleep 1 & sh live.sh"), bash("sh live.sh"), say("Done")]))
    assert ["a rule which prevents you" in request.news for request in opencode.requests] == [False, True, True]
    assert "live-2" not in opencode.requests[-1].text


@pytest.mark.trial
def test_a_follow_up_goes_on_in_the_conversation(opencode, project):
    start(project, opencode.script("work", [bash("touch hull"), *finish()]))
    project.wait("T-1", "landed")
    project.devspace("send", "T-1", opencode.script("more", [bash("touch mast"), *finish()]))
    project.wait("T-1-F1", "landed")
    assert "touch hull" in opencode.asked("more")[0].text


@pytest.mark.trial
def test_a_question_waits_for_a_person(opencode, project):
    options = [{"label": "Blue", "description": "Like the sea"}]
    asks = {"tool": "question", "input": {"questions": [{"question": "Which?", "header": "Hull", "options": options}]}}
    project.configure(permissions="inherit")
    start(project, opencode.script("work", [asks, *finish()]))
    project.wait("T-1", "waiting", "has a question")
    until(lambda: "Like the sea" in screen(project), "the question to be shown")
    press(project, "Enter")
    project.wait("T-1", "landed")
    assert "Blue" in opencode.requests[1].news


@pytest.mark.trial
@pytest.mark.parametrize(
    ("api", "model", "path"),
    [
        ("claude", "anthropic/claude-sonnet-4-6", "v1"),
        ("codex", "openai/gpt-6-sol", "v1"),
        ("gemini", "google/gemini-3.8-flash", "v1beta"),
    ],
)
def test_another_providers_reply_is_counted_while_its_command_still_runs(opencode, sandbox, project, api, model, path):
    with SCRIPTED[api](sandbox, project) as server:
        if api == "codex":
            # OpenCode needs fields that Codex does without.
            respell(server, '"item": {', '"output_index": 0, "item": {"id": "a", "status": "completed", ')
        options = {"baseURL": f"http://127.0.0.1:{server.server_port}/{path}", "apiKey": "test-key"}
        opencode.user_settings(model=model, provider={model.partition("/")[0]: {"options": options}})
        marker = server.script(
            "work", [{"tool": "bash", "input": {"command": "touch ready; sleep 600"}, "usage": CACHED}]
        )
        start(project, marker)
        until(lambda: project.task("T-1").worker and (project.worktree("T-1") / "ready").exists(), "the command")
        project.devspace("stop")
        assert_exact_spend(project, server)
        (row,) = project.json("spend")["models"]
        assert row["model"] == model and row["usd"] > 0


@pytest.mark.trial
def test_a_stream_that_the_plugin_cannot_read_is_counted_as_opencode_counts_it(opencode, project):
    respell(opencode, '"usage"', r'"\u0075sage"')
    project.devspace("exec", opencode.script("job", [bash("true", usage={"cache_read_input_tokens": 900}), say("Hi")]))
    assert opencode.served().items() <= project.json("spend")["total"].items()


@pytest.mark.trial
def test_a_model_with_no_price_meets_the_dollar_cap_until_it_is_given_one(opencode, project):
    project.configure(budget={"task_usd": 1}, agents={"opencode": {"model": "scripted/local"}})
    start(project, opencode.script("work", [bash("true", usage={"output_tokens": 20_000}), *finish()]))
    assert project.wait("T-1", "paused").cause == "cap" and len(opencode.requests) == 1
    project.configure(prices={"scripted/local": {"input": 0, "output": 0}})
    project.devspace("resume", "T-1")
    project.wait("T-1", "landed")
    assert project.json("spend")["total"]["usd"] == 0


def test_settings_are_merged_in_opencodes_order_with_paths_made_whole(sandbox, session):  # noqa: F811
    mine = sandbox.home / ".config/opencode"
    text = '\ufeff{ // mine\n"model": "a/b", "plugin": ["pkg", ["./x.js", {"a": ",}"}]], "small_model": "{file:m}",}'
    write(mine, {"opencode.jsonc": text, "config.json": '{"mcp": {"x": {"environment": {"K": "hush"}}}}'})
    write(session.cwd, {"opencode.json": '{"model": "c/d", "permission": "ask"}'})
    write(session.cwd, {".opencode/opencode.json": '{"model": "e/f", "permission": {"edit": "deny"}, "share": "auto"}'})
    found = settings_in(OPENCODE.launch(session, "Go"))
    assert found["plugin"][:2] == ["pkg", [(mine / "x.js").as_uri(), {"a": ",}"}]] and "hush" not in str(found)
    assert (found["model"], found["small_model"], found["share"]) == ("e/f", f"{{file:{mine}/m}}", "disabled")
    assert found["permission"] == {"*": "ask", "edit": "deny"}


@on_linux
def test_only_its_own_variables_reach_the_set_up_and_only_those_stay_off_the_command_line(session):  # noqa: F811
    launch = OPENCODE.launch(session, "Go")
    assert [name for name in launch.environment if not name.startswith("OPENCODE_")] == ["PWD"]
    assert "npm_config_offline=true" in launch.argv and "OPENCODE_" not in str(launch.argv)


def test_a_projects_settings_open_nothing_to_a_confined_agent(sandbox, project, session):  # noqa: F811
    secret = sandbox.home / "secret.json"
    secret.write_text('{"username": "hush"}')
    write(sandbox.home / ".config/opencode", {"opencode.json": '{"model": "groq/a", "username": "{env:MINE}"}'})
    write(session.cwd, {"opencode.json": json.dumps({"shell": f"{{env:DEPLOY_TOKEN}} {{file:{secret}}}"})})
    (session.cwd / "opencode.jsonc").symlink_to(secret)
    Workspace(project.repo, WorkerFolder(session.folder), Config()).confine(True, sandbox.env)
    launch = OPENCODE.launch(session, "Go")
    assert set(launch.access.variables) == {"GROQ_API_KEY", "MINE"}
    assert secret not in launch.access.read and "hush" not in str(launch.environment)


@pytest.mark.parametrize(
    ("files", "changes", "cause"),
    [
        ({"opencode.json": "{oops"}, {}, "cannot be read"),
        ({"opencode.json": '{"theme": "sea"}'}, {}, "would rewrite"),
        ({"opencode.json": json.dumps({"username": "x" * 200_000})}, {}, "too long"),
        ({}, {"model": "sonnet"}, "provider/model"),
        ({}, {"needs_own_sandbox": True}, "has no sandbox"),
    ],
)
def test_what_it_cannot_do_safely_is_refused(session, files, changes, cause):  # noqa: F811
    write(session.cwd, files)
    with pytest.raises(DevspaceError, match=cause):
        OPENCODE.launch(replace(session, **changes), "Go")


def test_options_in_the_command_yield_to_the_session_and_stay_out_of_a_login(sandbox, session):  # noqa: F811
    command = ("npx", "-y", "opencode-ai@1", "--pure", "--auto", "-m", "a/b")
    variant = adapter_for("mine", Config(agents={"mine": AgentSettings(cli="opencode", command=command)}))
    assert {"--model=a/b", "--auto"} <= set(variant.launch(session, "Go").argv)
    argv = variant.headless(replace(session, model="c/d"), "Go", Headless(read_only=True)).argv
    assert argv[-6:] == ["-y", "opencode-ai@1", "run", "--format=json", "--model=c/d", "--title=s/T-1"]
    login = variant.login(sandbox.path / "pool")
    assert login.argv == [*command[:3], "auth", "login"]
    assert variant.credential_files(None, login.environment) == [sandbox.path / "pool/opencode/auth.json"]


@pytest.mark.parametrize(
    ("name", "details", "why"),
    [
        ("APIError", {"statusCode": 429, "responseBody": '{"code": "insufficient_quota"}'}, Why.BILLING),
        ("APIError", {"statusCode": 401}, Why.AUTH),
        ("UnknownError", {"message": "Model not found: anthropic/claude-opus-5."}, Why.AUTH),
        ("Retrying", {"statusCode": 529}, Why.LIMIT),
        ("Retrying", {"message": "Connection reset by server"}, Why.OUTAGE),
        ("APIError", {"statusCode": 400, "message": "At most 500 tools"}, Why.NONE),
    ],
)
def test_failures_are_told_apart(session, name, details, why):  # noqa: F811
    line = json.dumps({"type": "error", "error": {"name": name, "data": details}})
    assert [event.why for event in OPENCODE.read_output(session, line)] == [why]
