import json
import shutil
import sys
from pathlib import Path

import pytest

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.config.schema import Config
from tests.tui.cli.dialogue import Dialogue

PACKAGE = {"package.json": json.dumps({"scripts": {"test": "jest"}})}
NPM = PACKAGE | {"package-lock.json": "{}"}


def test_without_a_terminal_it_asks_nothing_and_writes_one_file(sandbox):
    project = sandbox.project(files=NPM)
    assert "npm test" in project.devspace("init", stdin="2\n").stdout
    config = load_config(project.root)
    assert (config.install, config.gate.check, config.permissions) == ("npm ci", "npm test", "inherit")
    assert project.git("status", "--porcelain", "--ignored") == "?? devspace.toml"


def test_with_nothing_to_propose_it_says_that_work_lands_unchecked(project):
    assert "unchecked" in project.devspace("init").stdout
    assert load_config(project.root) == Config()


@pytest.mark.parametrize(
    ("installed", "own", "chosen"),
    [("opencode", "", "opencode"), ("opencode claude", "", "claude"), ("opencode", 'agent = "codex"', "codex")],
)
def test_it_chooses_an_agent_that_is_installed_unless_the_user_has_chosen(sandbox, project, installed, own, chosen):
    (sandbox.bin / "git").symlink_to(shutil.which("git"))
    for name in installed.split():
        (sandbox.bin / name).touch(mode=0o755)
    (sandbox.home / ".config/devspace").mkdir(parents=True)
    (sandbox.home / ".config/devspace/config.toml").write_text(own)
    project.env["PATH"] = f"{sandbox.bin}:{Path(sys.executable).parent}"
    assert f"agent        {chosen}" in project.devspace("init").stdout
    assert ('\nagent = "' in (project.root / "devspace.toml").read_text()) == (chosen == "opencode")


def test_at_a_terminal_it_asks(sandbox):
    project = sandbox.project(files=NPM)
    dialogue = Dialogue(project, "devspace", "init")
    dialogue.answer("[npm test] ", 'sh -c "a \\ b"')
    dialogue.answer("[npm ci] ", "")
    dialogue.answer("[inherit] ", "maybe")
    dialogue.answer("[inherit] ", "2")
    dialogue.answer("[yes] ", "n")
    assert dialogue.finish() == 0
    config = load_config(project.root)
    assert (config.install, config.gate.check, config.permissions) == ("npm ci", 'sh -c "a \\ b"', "unattended")


@pytest.mark.parametrize(("text", "status", "says"), [("# mine\n", 0, "suggest: npm test"), ("wokers=1", 2, "workers")])
def test_an_existing_configuration_is_never_touched(sandbox, text, status, says):
    project = sandbox.project(files=NPM | {"devspace.toml": text})
    done = project.devspace("init", "--permissions", "unattended", expect=status)
    assert says in done.stdout + done.stderr
    assert (project.root / "devspace.toml").read_text() == text


def test_outside_a_repository(project):
    assert "git init" in project.devspace("init", cwd=project.sandbox.home, expect=2).stderr
    assert not (project.sandbox.home / "devspace.toml").exists()


def test_it_offers_the_trial(sandbox):
    project = sandbox.project(files={"Makefile": "test:\n\tpython3 app.py\n", "app.py": ""})
    dialogue = Dialogue(project, "devspace", "init", "--permissions", "inherit")
    for question in ("[make test] ", "[none] ", "[yes] "):
        dialogue.answer(question, "")
    dialogue.expect("check turns red with 1 Python file broken")
    assert dialogue.finish() == 0


def test_in_a_subfolder_with_a_manifest_that_folder_is_the_project(sandbox):
    project = sandbox.project(files={f"apps/web/{name}": text for name, text in (NPM | {"src/a.js": ""}).items()})
    assert "The project is apps/web" in project.devspace("init", cwd=project.root / "apps/web/src").stdout
    assert project.git("status", "--porcelain") == "?? apps/web/devspace.toml"
    assert load_config(project.root / "apps/web").install == "npm ci"


def test_a_cache_is_written(sandbox):
    project = sandbox.project(files={"Cargo.toml": "", ".gitignore": "/target"})
    project.devspace("init")
    assert load_config(project.root).cache == ("target",)
