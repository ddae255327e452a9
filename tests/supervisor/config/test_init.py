import json

import pytest

from devspace.supervisor.config.detection import Commands, propose
from devspace.supervisor.config.loading import load_config
from devspace.supervisor.config.schema import Config
from tests.tui.cli.dialogue import Dialogue

PACKAGE = {"package.json": json.dumps({"scripts": {"test": "jest"}})}
NPM = PACKAGE | {"package-lock.json": "{}"}


@pytest.mark.parametrize(
    ("files", "setup", "check"),
    [
        (NPM, "npm ci", "npm test"),
        (NPM | {".gitignore": "package-lock.json"}, "npm install --no-package-lock", "npm test"),
        (PACKAGE | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm test"),
        (NPM | {"package.json": '{"scripts": {"test": "echo no test specified && exit 1"}}'}, "npm ci", ""),
        (NPM | {"Makefile": "build:\ntest: build\n"}, "npm ci", "make test"),
        ({"package.json": "[broken"}, "", ""),
        ({"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, "uv sync --all-extras", "uv run pytest"),
        ({"src/a.py": "", "tests/test_a.py": ""}, "", "PYTHONPATH=src python3 -m pytest"),
        (NPM | {"Cargo.toml": ""}, "npm ci", "npm test && cargo test"),
        ({"go.mod": "", "Makefile": "test := 1\n"}, "", "go test ./..."),
    ],
)
def test_proposals(project, files, setup, check):
    for name, text in files.items():
        project.write(name, text)
    assert propose(project.root) == Commands(setup, check)


def test_without_a_terminal_it_asks_nothing_and_writes_one_file(sandbox):
    project = sandbox.project(files=NPM)
    assert "npm test" in project.devspace("init", stdin="2\n").stdout
    config = load_config(project.root)
    assert (config.setup, config.gate.check, config.permissions) == ("npm ci", "npm test", "inherit")
    assert project.git("status", "--porcelain", "--ignored") == "?? devspace.toml"


def test_with_nothing_to_propose_it_says_that_work_lands_unchecked(project):
    assert "unchecked" in project.devspace("init").stdout
    assert load_config(project.root) == Config()


def test_at_a_terminal_it_asks(sandbox):
    project = sandbox.project(files=NPM)
    dialogue = Dialogue(project, "devspace", "init")
    dialogue.answer("[npm test] ", 'sh -c "a \\ b"')
    dialogue.answer("[npm ci] ", "")
    dialogue.answer("[inherit] ", "maybe")
    dialogue.answer("[inherit] ", "2")
    assert dialogue.finish() == 0
    config = load_config(project.root)
    assert (config.setup, config.gate.check, config.permissions) == ("npm ci", 'sh -c "a \\ b"', "unattended")


@pytest.mark.parametrize(("text", "status", "says"), [("# mine\n", 0, "suggest: npm test"), ("wokers=1", 2, "workers")])
def test_an_existing_configuration_is_never_touched(sandbox, text, status, says):
    project = sandbox.project(files=NPM | {"devspace.toml": text})
    done = project.devspace("init", "--permissions", "unattended", expect=status)
    assert says in done.stdout + done.stderr
    assert (project.root / "devspace.toml").read_text() == text


def test_outside_a_repository(project):
    assert "git init" in project.devspace("init", cwd=project.sandbox.home, expect=2).stderr
    assert not (project.sandbox.home / "devspace.toml").exists()
