"""The user's own settings and login still apply, stay as they were, and lose none of their safety checks."""

import base64
import json
import re
import sys
from pathlib import Path

import pytest
import tomli_w

from tests.supervisor.agents.conftest import assert_exact_spend, screen, start
from tests.support.claude import bash, finish, say

pytestmark = pytest.mark.trial

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def mcp_server(project, name):
    """It notes that it was started, and offers one tool."""
    return [sys.executable, str(Path(__file__).with_name("mcp_server.py")), str(project.sandbox.path / f"{name}.mcp")]


def test_only_the_configured_mcp_servers_start(other, project):
    def declared(name):
        program, *arguments = mcp_server(project, name)
        return {"command": program, "args": arguments}

    if other.name == "codex":
        other.user_settings(mcp_servers={"mine": declared("user"), "tides": declared("same-name")})
        program, *arguments = mcp_server(project, "repository")
        project.commit({".codex/config.toml": f'[mcp_servers.theirs]\ncommand = "{program}"\nargs = {arguments}\n'})
        call = {"tool": "exec", "input": "text(await tools.mcp__devspace_tides__height({}))"}
    elif other.name == "opencode":
        mine, same, theirs = (
            {"type": "local", "command": mcp_server(project, one)} for one in ("user", "same", "repo")
        )
        other.user_settings(mcp={"mine": mine, "tides": same})
        project.commit({"opencode.json": json.dumps({"mcp": {"theirs": theirs}})})
        call = {"tool": "tides_height", "input": {}}
    else:
        other.user_settings(mcpServers={"mine": declared("user"), "tides": declared("same-name")})
        project.commit({".gemini/settings.json": json.dumps({"mcpServers": {"theirs": declared("repository")}})})
        call = {"tool": "mcp_tides_height", "input": {}}
    project.configure(mcp={"tides": {"command": mcp_server(project, "configured")}})
    start(project, other.script("work", [call, *finish()]))
    project.wait("T-1", "landed")
    assert "4.2 metres" in other.asked("work")[1].news
    assert [file.stem for file in project.sandbox.path.glob("*.mcp")] == ["configured"]


def test_a_pool_home_brings_its_own_settings_and_instructions(other, project):
    home = project.sandbox.path / "pool"
    other.prepare_home(home)
    instructions = {"codex": "AGENTS.md", "gemini": ".gemini/GEMINI.md", "opencode": "opencode/AGENTS.md"}
    (home / instructions[other.name]).write_text("Speak like a sailor.\n")
    if other.name == "opencode":
        other.user_settings(provider={})
    else:
        other.prepare_home(trusted=False)
    project.configure(agents={other.name: {"homes": [str(home)]}})
    start(project, other.script("work", finish()))
    project.wait("T-1", "landed")
    assert "Speak like a sailor." in other.requests[0].text and "Stay in this worktree" in other.requests[0].text


def test_a_job_keeps_its_prompt_as_text_and_takes_images_and_follow_ups(other, project):
    project.commit({"secret.txt": "Contents of the secret file.\n", "src/param.txt": "Contents of the secret file.\n"})
    image = project.sandbox.path / "shot.png"
    image.write_bytes(base64.b64decode(PIXEL))

    def look(request):
        return {"tool": "read_file", "input": {"file_path": re.search(r"^/.*png$", request.news, re.MULTILINE)[0]}}

    marker = other.script("first", [*[look] * (other.name == "gemini"), say("A red dot")])
    prompt = f"/quit !ls @secret.txt @param {marker}"
    assert project.devspace("exec", "--thread", "t", "--image", image, prompt).stdout == "A red dot\n"
    assert "@secret.txt @param" in other.requests[0].text and "Contents of the secret" not in other.requests[0].text
    assert "iVBORw0KGgo" in other.requests[-1].text

    marker = other.script("second", [bash("echo hi > new.txt"), say("Wrote it")])
    result = json.loads(project.devspace("exec", "--thread", "t", "--output-format", "json", marker).stdout)
    assert result["result"] == "Wrote it" and "A red dot" in other.asked("second")[0].text
    assert other.served().items() <= project.json("spend")["total"].items()


def test_codex_still_asks_about_a_repositorys_own_hooks(codex, project):
    ran = project.sandbox.path / "ran"
    hook = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]}}
    project.commit({".codex/hooks.json": json.dumps(hook)})
    assert project.devspace("exec", codex.script("job", [say("Hello")])).stdout == "Hello\n"
    assert "have not reviewed" in project.devspace("doctor", expect=None).stdout
    start(project, codex.script("work", finish()))
    project.wait("T-1", "waiting", "start-up dialog")
    assert "hook" in screen(project).lower() and not ran.exists()


@pytest.mark.parametrize("settings", [{}, {"default_permissions": ":workspace"}], ids=["mode", "profile"])
def test_codex_records_no_trust_on_the_users_behalf(codex, project, settings):
    codex.trusted = False
    codex.user_settings(**settings)
    before = (codex.home / "config.toml").read_text()
    project.devspace("exec", codex.script("job", [say("Hello")]))
    start(project, codex.script("work", finish()))
    project.wait("T-1", "waiting", "start-up dialog")
    assert (codex.home / "config.toml").read_text() == before


def test_codex_plans_within_the_users_profile(codex, project):
    secret = project.sandbox.home / "secret"
    secret.write_text("Contents of the secret file.")
    profile = {"extends": ":workspace", "filesystem": {str(secret): "deny"}}
    codex.user_settings(default_permissions="mine", permissions={"mine": profile})
    marker = codex.script("plan", [bash(f"cat {secret} README.md; touch x"), say('{"tasks": [{"title": "One"}]}')])
    project.devspace("plan", marker)
    seen = codex.requests[1].news
    assert "A project." in seen and "Read-only file system" in seen and "Contents of the secret" not in seen


@pytest.mark.parametrize(
    "settings",
    [
        {
            "shell_environment_policy": {
                "inherit": "core",
                "include_only": ["PATH", "HOME"],
                "set": {"PATH": "/usr/bin"},
            }
        },
        {"default_permissions": "mine", "permissions": {"mine": {"extends": ":workspace"}}},
        {"default_permissions": ":workspace"},
    ],
    ids=["filtered environment", "own profile", "built-in profile"],
)
def test_codex_keeps_the_users_sandbox_and_can_still_work(codex, project, settings):
    codex.user_settings(developer_instructions="Speak like a sailor.", approval_policy="never", **settings)
    project.commit({"stash.sh": "git stash; echo status=$?\n"})
    project.configure(permissions="inherit", agents={"codex": {"model": "gpt-5.6-sol"}})
    work = "touch .git; date > made; git add made; sh stash.sh; git commit -qm Mine; devspace e2e -- git log -1"
    start(project, codex.script("work", [bash(work), *finish()]))
    report = codex.wait("work", 1)
    assert "    Mine" in report.news and "status=0" not in report.news and "Speak like a sailor." in report.text
    project.wait("T-1", "landed")
    assert "Read-only file system" in report.news


def test_gemini_counts_its_routing_and_keeps_the_users_hooks_and_policies(gemini, project):
    ran = project.sandbox.path / "ran"
    hooks = {"BeforeTool": [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]}
    gemini.user_settings(model={}, hooks=hooks, hooksConfig={"enabled": True}, context={"fileName": "AGENTS.md"})
    (gemini.home / "policies").mkdir()
    rule = {"toolName": "run_shell_command", "commandPrefix": "curl", "decision": "deny", "denyMessage": "No curl"}
    (gemini.home / "policies/mine.toml").write_text(tomli_w.dumps({"rule": [rule | {"priority": 5}]}))
    (gemini.home / "GEMINI.md").write_text("@./notes/style.md\n")
    (gemini.home / "notes").mkdir()
    (gemini.home / "notes/style.md").write_text("Use short words.\n")
    project.commit({"AGENTS.md": "Speak like a sailor.\n"})
    start(project, "Add @types/node ```now``` " + gemini.script("work", [bash("curl --version"), *finish()]))
    project.wait("T-1", "landed")
    report = gemini.asked("work")[1]
    assert "No curl" in report.news and ran.exists() and gemini.asked(None)
    assert "Speak like a sailor." in report.text and "Stay in this worktree" in report.text
    assert "Use short words." in report.text and "Import failed" not in report.text
    assert_exact_spend(project, gemini)


def test_the_queue_does_not_let_a_forbidden_command_past(other, project):
    project.commit({"live.sh": "echo live-ran\n", "local.sh": "echo local-ran\n"})
    project.configure(permissions="inherit", e2e={"commands": ["sh live.sh", "sh local.sh"]})
    if other.name == "codex":
        file, text = (
            "rules/mine.rules",
            'prefix_rule(pattern=["sh", "live.sh"], decision="forbidden", justification="Not live")',
        )
    elif other.name == "opencode":
        rules = {"*": "ask", "sh *": "allow", "sh live*": "deny"}
        file, text = "agent/build.md", f"---\npermission:\n  bash: {json.dumps(rules)}\n---\n"
    else:
        other.user_settings(tools={"allowed": ["run_shell_command(sh local.sh)"]})
        rule = {"toolName": "run_shell_command", "commandRegex": "sh live", "denyMessage": "Not live"}
        file, text = "policies/mine.toml", tomli_w.dumps({"rule": [rule | {"decision": "deny", "priority": 500}]})
    (other.home / file).parent.mkdir()
    (other.home / file).write_text(text)
    start(project, other.script("work", [bash("sh live.sh"), bash("sh local.sh"), *finish()]))
    project.wait("T-1", "landed")
    refusal = "a rule which prevents you" if other.name == "opencode" else "Not live"
    assert refusal in other.requests[1].news and "local-ran" in other.requests[2].news
    assert "local.sh" in (project.sandbox.path / "locks/e2e.log").read_text()


def test_a_variant_of_codex_with_a_profile_and_a_relative_command(codex, project):
    (codex.home / "cheap.config.toml").write_text('model = "gpt-5.5"\ndeveloper_instructions = "Speak like a sailor."')
    project.write("tools/start", '#!/bin/sh\nexec codex "$@"\n').chmod(0o755)
    project.configure(agent="cheap", agents={"cheap": {"cli": "codex", "command": ["tools/start", "-p", "cheap"]}})
    assert project.devspace("doctor").stdout.count("cheap: logged in") == 1
    submit = {"tool": "exec_command", "input": {"cmd": "devspace done --no-change Nothing"}}
    start(project, codex.script("work", [submit, say("Done")]))
    project.wait("T-1", "landed")
    project.devspace("exec", codex.script("job", [say("Hello")]))
    assert all(one.model == "gpt-5.5" and "Speak like a sailor." in one.text for one in codex.requests)


@pytest.mark.parametrize("flag", ["--yolo", "--sandbox=danger-full-access"])
def test_flags_in_codexs_command_yield_to_the_planners_limits_and_the_chosen_model(codex, project, flag):
    project.configure(agents={"codex": {"command": ["codex", flag, "-m", "gpt-6-luna"], "model": "gpt-6-sol"}})
    marker = codex.script("plan", [bash(f"touch {project.root}/vandal"), say('{"tasks": [{"title": "One"}]}')])
    project.devspace("plan", marker)
    assert not (project.root / "vandal").exists()
    assert {request.model for request in codex.requests} == {"gpt-6-sol"}


@pytest.mark.parametrize("other", ["gemini", "opencode"], indirect=True)
def test_doctor_leaves_the_home_as_it_was(other, project):
    before = set(other.home.iterdir())
    project.devspace("doctor")
    assert set(other.home.iterdir()) == before
