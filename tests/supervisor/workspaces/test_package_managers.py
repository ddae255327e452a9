"""Whole sprints on small projects with the real package managers: broken work goes back, and sound work lands."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from devspace.supervisor.system.folder import SOCKET_INSIDE
from tests.supervisor.workspaces.places import contents
from tests.support.sandbox import ROOT

pytestmark = pytest.mark.trial

TOOLS = ROOT / ".tools/managers"
CARGO = shutil.which("cargo")
RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")
IN_A_SANDBOX = f"test -d {SOCKET_INSIDE.parent}"
BACKENDS = {
    "setuptools": "setuptools.build_meta",
    "hatchling": "hatchling.build",
    "poetry-core": "poetry.core.masonry.api",
}


@pytest.fixture
def project(sandbox):
    """With no network: all that is installed comes from the project or from the downloaded wheels."""
    for program in ("python/bin/uv", "python/bin/poetry", "node_modules/.bin/pnpm"):
        (sandbox.bin / Path(program).name).symlink_to((TOOLS / program).resolve(strict=True))
    wheels = str(TOOLS / "wheels")
    sandbox.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels, "PIP_CONFIG_FILE": os.devnull}
    sandbox.env |= {"UV_OFFLINE": "1", "UV_NO_CONFIG": "1", "UV_FIND_LINKS": wheels, "npm_config_offline": "true"}
    return sandbox.project()


def sh(project, script):
    done = subprocess.run(["sh", "-ec", script], cwd=project.root, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def require_right_sprint(project, source, check, users, habit="true", **settings):
    """`users` is the folder of the user's own packages, and `habit` what each worker runs first."""
    before = contents(users)
    project.shell_agent(
        f"""{habit}
        if test $DEVSPACE_TASK = T-1; then echo ')(' >> {source}; else echo >> {source}; fi
        git commit -qam Work"""
    )
    project.configure(gate={"check": check, "attempts": 1}, **settings)
    project.ledger(f"- [ ] T-1 Break it | files: {source}\n- [ ] T-2 Tidy it | files: {source}\n")
    project.devspace("run", "sprints/s.md", "--workers", "1", expect=1)
    broken, sound = project.task("T-1"), project.task("T-2")
    assert project.landed() == ["s/T-2"], (broken, sound)
    assert "fails the check" in broken.reason and before and contents(users) == before
    assert project.git("diff", "--name-only", "main", "sprint/s") == source
    project.devspace("ship", "sprints/s.md")


def python_project(project, backend, package="src/app"):
    system = f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{BACKENDS[backend]}"\n'
    project.commit(
        {
            "pyproject.toml": f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n{system}',
            f"{package}/__init__.py": "",
            "tests/test_app.py": "def test_it():\n    import app\n",
            ".gitignore": "__pycache__\n",
        }
    )
    return f"{package}/__init__.py"


def activate(project, folder, packages):
    sh(project, f"{sys.executable} -m venv {folder}; {folder}/bin/pip install -q {packages}")
    project.env |= {"VIRTUAL_ENV": str(folder), "PATH": f"{folder}/bin:{project.env['PATH']}"}
    return folder


@pytest.mark.parametrize(
    ("package", "settings"),
    [
        ("src/app", {"habit": "pip install -q -e . hatchling; pip uninstall -qy pytest"}),
        ("app", {"habit": "uv pip install -q -e ."}),
        ("src/app", {"install": "pip install -q -e ."}),
        ("src/app", {"install": "pip install -q ."}),
    ],
)
def test_pip_with_an_active_environment(project, sandbox, package, settings):
    source = python_project(project, "setuptools", package)
    project.commit({".gitignore": "__pycache__\n*.egg-info\nbuild\n"})
    users = activate(project, sandbox.path / "env", "pytest -e .")
    require_right_sprint(project, source, "pytest", users, **settings)


def test_pip_with_an_environment_of_its_own(project):
    source = python_project(project, "setuptools")
    users = activate(project, project.root / ".venv", "pytest -e .")
    install = "python3 -m venv .venv\n.venv/bin/pip install -q pytest -e ."
    require_right_sprint(project, source, ".venv/bin/pytest", users, install=install)


@pytest.mark.parametrize("settings", [{"install": "uv sync"}, {"habit": "uv run python -c ''"}])
def test_uv_with_a_lock_that_is_out_of_date(project, settings):
    source = python_project(project, "hatchling")
    sh(project, "uv add -q --dev pytest; git add -A; sed -i.bak 's/^version = .1./version = \"2\"/' pyproject.toml")
    project.git("commit", "-qam", "Lock")
    users = project.root / ".venv"
    project.env |= {"VIRTUAL_ENV": str(users), "UV_PROJECT_ENVIRONMENT": str(users)}
    require_right_sprint(project, source, "uv run pytest", users, **settings)


@pytest.mark.parametrize(("key", "active"), [("setup", True), ("install", True), ("install", False)])
def test_poetry(project, sandbox, key, active):
    source = python_project(project, "poetry-core")
    if active:
        users = activate(project, sandbox.path / "env", "pytest")
    else:
        users = sandbox.home / ".cache/pypoetry/virtualenvs"
        project.env["POETRY_VIRTUALENVS_PATH"] = str(users)
    sh(project, "poetry install -q; git add poetry.lock; git commit -qm Lock")
    check = "poetry run pytest" if active else "poetry run python -c 'import app'"
    require_right_sprint(project, source, check, users, **{key: "poetry install"})


@pytest.mark.parametrize(("manager", "install"), [("npm", "npm ci"), ("pnpm", "pnpm install --frozen-lockfile")])
def test_javascript_workspaces(project, manager, install):
    wanted = {"lib": "workspace:*" if manager == "pnpm" else "1.0.0"}
    root = {"name": "app", "workspaces": ["packages/*"], "dependencies": wanted, "scripts": {"test": "lib"}}
    project.commit(
        {
            "package.json": json.dumps(root),
            "pnpm-workspace.yaml": "packages: ['packages/*']\n",
            "packages/lib/package.json": json.dumps({"name": "lib", "version": "1.0.0", "bin": "cli.js"}),
            "packages/lib/cli.js": "#!/usr/bin/env node\nrequire('lib')\n",
            "packages/lib/index.js": "exports.one = 1\n",
            ".gitignore": "node_modules\n",
        }
    )
    sh(project, f"{manager} install; git add -A; git commit -qm Lock")
    users = project.root / "node_modules"
    project.env |= {"NODE_PATH": str(users), "PATH": f"{users}/.bin:{project.env['PATH']}"}
    counted = f'{install} && echo >> "$HOME/installs"'
    require_right_sprint(project, "packages/lib/index.js", f"{manager} test && lib", users, install=counted)
    assert (project.sandbox.home / "installs").read_text() == "\n\n", "once for the sprint, and once to ship"


def require_confined_sprint(project, *arguments, **settings):
    require_right_sprint(project, *arguments, **settings)
    assert project.task("T-2").worker.confined


def test_uv_confined(confined, project):
    source = python_project(project, "hatchling")
    sh(project, "uv add -q --dev pytest; git add -A; git commit -qm Lock")
    check, wheels = f"{IN_A_SANDBOX} && uv run pytest", {"read": [str(TOOLS / "wheels")]}
    settings = {"install": "uv sync", "habit": "uv run pytest", "sandbox": wheels}
    require_confined_sprint(project, source, check, project.root / ".venv", **settings)


def test_npm_confined(confined, project):
    root = {"name": "app", "dependencies": {"dep": "file:dep-1.0.0.tgz"}, "scripts": {"test": "dep && node index.js"}}
    project.write("dep/package.json", json.dumps({"name": "dep", "version": "1.0.0", "bin": "cli.js"}))
    project.write("dep/cli.js", "#!/usr/bin/env node\n")
    project.commit({"package.json": json.dumps(root), "index.js": "require('dep/cli')\n", ".gitignore": "node_modules"})
    sh(project, "npm pack -s ./dep; rm -r dep; npm install -s; git add -A; git commit -qm Lock")
    check, users = f"{IN_A_SANDBOX} && npm test", project.root / "node_modules"
    require_confined_sprint(project, "index.js", check, users, install="npm ci", habit="npm test")


def test_cargo_with_a_shared_target_folder(project, sandbox):
    users = sandbox.path / "target"
    project.env |= {"PATH": f"{project.env['PATH']}:{Path(CARGO).parent}", "RUSTUP_HOME": RUSTUP_HOME}
    project.env["CARGO_TARGET_DIR"] = str(users)
    manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    project.commit({"Cargo.toml": manifest, "src/lib.rs": "#[test]\nfn it_runs() {}\n", ".gitignore": "target\n"})
    sh(project, "cargo test --lib")
    require_right_sprint(project, "src/lib.rs", "cargo test --lib", users, habit="cargo check", cache=["target"])
