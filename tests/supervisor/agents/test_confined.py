"""Each real CLI in the sandbox: its login, its settings and its conversation. And its own sandbox, as on macOS."""

import json
import sys
import threading
import tomllib
from dataclasses import replace

import pytest
import tomli_w

from devspace.supervisor.agents.codex.overrides import sandbox_settings
from devspace.supervisor.agents.codex.sandbox import write_config
from devspace.supervisor.agents.gemini.home import session_dir
from devspace.supervisor.agents.registry import adapter_for
from devspace.supervisor.api.doctor import examine
from devspace.supervisor.config.schema import Config
from devspace.supervisor.runs.agent import Agent
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.workspaces.sandbox import confinement
from devspace.supervisor.workspaces.workspace import Workspace
from tests.supervisor.agents.conftest import assert_exact_spend, press, screen, start
from tests.supervisor.agents.test_adapters import session  # noqa: F401
from tests.support.claude import bash, finish, say
from tests.support.waiting import until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap")
LOGINS = {"claude": ".credentials.json", "codex": "auth.json", "gemini": "oauth_creds.json"}
LOGINS["opencode"] = "../../.local/share/opencode/auth.json"
SETTINGS = {"claude": "settings.json", "codex": "config.toml", "gemini": "settings.json", "opencode": "opencode.json"}
UNATTENDED = Config(permissions="unattended")


@on_linux
@pytest.mark.trial
def test_the_login_is_the_users_own_file_and_a_conversation_crosses_the_wall(agent, project):
    login, settings = (agent.home / LOGINS[agent.name]).resolve(), agent.home / SETTINGS[agent.name]
    login.parent.mkdir(parents=True, exist_ok=True)
    login.write_text('{"OPENAI_API_KEY": "test-key"}')
    if not settings.exists():
        settings.write_text("{}")
    (agent.home / "history.jsonl").write_text('{"display": "an earlier prompt"}\n')
    before = settings.read_text()
    project.commit(
        {"look.sh": f"stat -c inode=%i {login}; cat {agent.home}/history.jsonl; echo spoilt >> {settings}; touch work"}
    )
    start(project, agent.script("look", [bash("sh look.sh"), say("Which colour?", repeat=True)]))

    seen = agent.wait("look", 1).news
    assert f"inode={login.stat().st_ino}" in seen and "an earlier prompt" not in seen
    assert project.wait("T-1", "waiting", "Which colour?").worker.confined and settings.read_text() == before
    copies = project.task("T-1").worker.files.path.rglob(login.name)
    assert not [copy for copy in copies if not copy.is_symlink() and copy.stat().st_size]

    for mode, steps in (("off", [say("Which shade?", repeat=True)]), ("auto", finish())):
        project.configure(sandbox={"mode": mode})
        until(lambda: f"to {json.dumps(mode)}" in project.devspace("log").stdout.replace("'", '"'), "the edit")  # noqa: B023
        project.devspace("send", "T-1", agent.script(mode, steps))
        if (agent.name, mode) == ("claude", "off"):
            # The worktree keeps the clone that the confined run could write, which is rightly not trusted outside.
            project.wait("T-1", "waiting", "Trust")
            press(project, "Down")
            until(lambda: "❯ Yes" in screen(project), "the choice to move")
            press(project, "Enter")
        assert "Which colour?" in agent.wait(mode).text
        if mode == "off":
            assert not project.wait("T-1", "waiting", "Which shade?").worker.confined
    assert "Which shade?" in agent.wait("auto").text and project.wait("T-1", "landed").worker.confined
    assert_exact_spend(project, agent)


@on_linux
@pytest.mark.trial
def test_a_worker_whose_login_was_replaced_outside_is_restarted(codex, project):
    login, replaced = codex.home / "auth.json", threading.Event()
    login.write_text('{"OPENAI_API_KEY": "the first"}')

    def step(request):
        is_first_run = project.task("T-1").worker.run.number == 1
        return {"status": 401, "error": "Expired", "wait": replaced} if is_first_run else bash(f"cp {login} seen")

    start(project, codex.script("work", [step, *finish()]))
    codex.wait("work")
    login.with_suffix(".new").write_text('{"OPENAI_API_KEY": "the second"}')
    login.with_suffix(".new").replace(login)
    replaced.set()
    project.wait("T-1", "landed")
    assert "the second" in project.git("show", "sprint/s:seen")


@on_linux
@pytest.mark.trial
def test_a_job_in_place_edits_the_checkout_and_only_reads_git(agent, project):
    head = project.git("rev-parse", "HEAD")
    prompt = agent.script(
        "edit", [bash("touch made; git commit --allow-empty -m Made; git log --format=%H"), say("Done")]
    )
    before = {*project.root.iterdir()}
    assert project.devspace("exec", "--in-place", prompt).stdout == "Done\n"
    assert head in agent.wait("edit", 1).news and project.git("rev-parse", "HEAD") == head
    assert {*project.root.iterdir()} == {*before, project.root / "made"}


def test_codexs_settings_are_copied_without_their_keys(sandbox, session):  # noqa: F811
    provider = {"experimental_bearer_token": "hush-1", "http_headers": {"api-key": "hush-2"}}
    config = {"model_providers": {"own": provider}, "mcp_servers": {"own": {"command": "x", "env": {"KEY": "hush-3"}}}}
    (sandbox.home / ".codex").mkdir()
    (sandbox.home / ".codex/config.toml").write_text(tomli_w.dumps(config))

    variables, copy = write_config(session), (session.folder / "codex/config.toml").read_text()
    provider = tomllib.loads(copy)["model_providers"]["own"]
    assert "hush" not in copy
    assert [variables[provider["env_key"]], variables[provider["env_http_headers"]["api-key"]]] == ["hush-1", "hush-2"]


@on_linux
def test_claudes_state_is_copied_without_a_key_or_a_program(sandbox, project, session):  # noqa: F811
    projects = {str(project.root): {"hasTrustDialogAccepted": True, "mcpServers": {"own": {}}}, "/elsewhere": {}}
    state = {"primaryApiKey": "a-console-key-of-more-than-20-letters", "mcpServers": {"own": {}}, "projects": projects}
    (sandbox.home / ".claude.json").write_text(json.dumps(state))
    project.write(".claude/settings.local.json", '{"permissions": {"deny": ["Bash(make deploy)"]}}')
    Workspace(project.repo, WorkerFolder(session.folder), Config()).confine(True, sandbox.env)

    invocation, _ = Agent(adapter_for("claude", Config()), session).launch("Go", session.folder, sandbox.env)
    copy = json.loads((session.folder / "claude/.claude.json").read_text())
    assert copy.keys() == {"projects", "customApiKeyResponses"}
    assert copy["projects"] == {str(session.cwd): {"hasTrustDialogAccepted": True}}
    assert invocation.in_sandbox["ANTHROPIC_API_KEY"] == state["primaryApiKey"] not in " ".join(invocation.argv)
    assert "Bash(make deploy)" in (session.folder / "claude-settings.json").read_text()


def test_without_bubblewrap_each_cli_turns_on_its_own_sandbox(sandbox, project, session):  # noqa: F811
    environment = sandbox.env | {"DEPLOY_TOKEN": "a", "SSH_AUTH_SOCK": "b", "ANTHROPIC_API_KEY": "c", "APP_MODE": "d"}
    session = replace(session, config=UNATTENDED, environment=environment, needs_own_sandbox=True)

    invocation, _ = Agent(adapter_for("claude", UNATTENDED), session).launch("Go", session.folder, environment)
    assert environment.keys() - invocation.environment.keys() == {"DEPLOY_TOKEN", "SSH_AUTH_SOCK"}
    own = json.loads((session.folder / "claude-settings.json").read_text())["sandbox"]
    assert (
        own["enabled"]
        and not own["allowUnsandboxedCommands"]
        and str(session.common) in own["filesystem"]["allowWrite"]
    )

    adapter_for("gemini", UNATTENDED).launch(session, "Go")
    assert json.loads((session_dir(session) / "settings.json").read_text())["security"]["toolSandboxing"]

    project.git("init", "-q", str(session.cwd))
    assert sandbox_settings(session, {"sandbox_mode": "danger-full-access"}, False)["sandbox_mode"] == "workspace-write"
    chosen = sandbox_settings(session, {"default_permissions": ":danger-full-access"}, False)
    assert chosen["permissions.devspace"]["extends"] == ":workspace"


def test_without_bubblewrap_doctor_says_what_is_left_open(project, monkeypatch):
    monkeypatch.setattr(confinement, "is_available", lambda: False)
    project.shell_agent("touch work")
    project.configure(sandbox={"mode": "on"})
    (found,) = (one for one in examine(project.root) if one.text.startswith("sandbox"))
    assert found.level == "warning" and "check and verify are not sandboxed" in found.text
