import json
import shutil

import pytest

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.config.schema import McpServer
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.preflight import require_ready
from tests.support.claude import scripted_claude


def only_these_programs(sandbox, *names):
    for name in names:
        (sandbox.bin / name).symlink_to(shutil.which(name))
    sandbox.env["PATH"] = str(sandbox.bin)


def problems(project, **options):
    findings = json.loads(project.devspace("doctor", "--json", expect=2, **options).stdout)
    found = [finding for finding in findings if finding["level"] == "problem"]
    assert all(finding["fix"] for finding in found)
    return "\n".join(f"{finding['text']} {finding['fix']}" for finding in found)


def test_a_sound_set_up_passes_and_nothing_is_started(project):
    project.configure(agents={"unused": {"command": ["no-such-program"]}})
    project.shell_agent("true")
    shown = project.devspace("doctor").stdout
    assert all(part in shown for part in ("git version", "tmux", "sh is a command agent", "lands unchecked"))
    assert "warning  The agent 'unused' cannot start" in shown
    assert not project.repo.state_dir.exists()


def test_every_problem_is_listed_with_its_fix(sandbox, project):
    project.git("checkout", "-q", "--orphan", "empty")
    project.configure(gate={"remote": "origin"})
    project.ledger("- [ ] A | agent: codex\n- [x] B | agent: gemini")
    only_these_programs(sandbox, "git")
    found = problems(project)
    assert all(
        part in found for part in ("install tmux", "no commits", "git remote add", "claude-code", "openai/codex")
    )
    assert "gemini" not in found


def test_no_git(sandbox, project):
    only_these_programs(sandbox, "tmux")
    assert "git is not installed" in problems(project)


def test_no_repository_and_a_broken_configuration(sandbox, project):
    project.write("devspace.toml", "wokers = 2")
    assert "Did you mean `workers`" in problems(project)
    assert "not in a git repository" in problems(project, cwd=sandbox.home)


def test_the_real_claude_code_is_asked_about_trust(sandbox, project):
    with scripted_claude(sandbox, project, trusted=False) as claude:
        untrusted = project.devspace("doctor", "--json", expect=None).stdout
        assert any(f["level"] != "ok" and "trust" in f["text"] and f["fix"] for f in json.loads(untrusted))
        claude.prepare_home()
        assert not any(f["level"] != "ok" and "trust" in f["text"] for f in project.json("doctor"))
        assert not claude.requests


def test_an_old_git_is_refused(sandbox, project):
    require_ready(project.repo)
    (sandbox.bin / "git").write_text("#!/bin/sh\necho git version 2.9.5\n")
    (sandbox.bin / "git").chmod(0o755)
    with pytest.raises(DevspaceError, match=r"2\.9\.5 is too old"):
        require_ready(project.repo)


def test_an_mcp_server_of_the_project_gets_the_lines_that_add_it(project):
    project.shell_agent("true")
    servers = {
        "my.db": {"command": "db", "args": ['a "b"'], "env": {"KEY": "hush"}},
        "docs": {"url": "http://localhost/m"},
    }
    project.commit({".mcp.json": json.dumps({"mcpServers": servers})})
    fixes = [finding["fix"] for finding in project.json("doctor") if "MCP" in finding["text"]]
    assert "KEY" in fixes[0] and "hush" not in fixes[0]
    with (project.root / "devspace.toml").open("a") as file:
        file.writelines(fix.partition("\n")[2].partition("It also")[0] + "\n" for fix in fixes)
    assert load_config(project.root).mcp == {
        "my.db": McpServer(("db", 'a "b"')),
        "docs": McpServer(url="http://localhost/m"),
    }
    assert "MCP" not in project.devspace("doctor").stdout
