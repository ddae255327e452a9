import json
from dataclasses import replace

import pytest

from devspace.supervisor.config.detection.proposal import propose


def package(test="jest", build=None, **fields):
    scripts = {name: script for name, script in {"test": test, "build": build}.items() if script}
    return json.dumps({"scripts": scripts, **fields})


def ci(*lines, **job):
    return {".github/workflows/ci.yml": json.dumps({"jobs": {"a": {"steps": [{"run": one} for one in lines], **job}}})}


@pytest.fixture
def proposed(project):
    def proposed(files, subfolder=""):
        for name, text in files.items():
            project.write(name, text)
        return propose(replace(project.repo, subfolder=subfolder))

    return proposed


PACKAGE = {"package.json": package()}
NPM = PACKAGE | {"package-lock.json": "{}"}
BUILT = NPM | {"package.json": package(build="tsc", name="it", main="dist/a.js")}
MEMBERS = {
    "package.json": package(None, workspaces=["packages/*"]),
    "packages/app/package.json": package(build="tsc", name="app", dependencies={"core": "*"}),
    "packages/core/package.json": package(None, "tsc", name="core", main="dist/a.js"),
    "packages/core/fixture/package.json": package(),
}
TESTS = {"tests/test_a.py": ""}
LIBRARY = '[build-system]\n[project]\nname = "a"\n'
EXTRAS = f"{LIBRARY}optional-dependencies = {{docs = [], dev = [], tests = [], fast = []}}\n"
VENV = "python3 -m venv .venv && echo '*' > .venv/.gitignore"
PIP = f"{VENV} && .venv/bin/python -m pip install -q"
PYTEST = ". .venv/bin/activate && python -m pytest"
UV = {"pyproject.toml": "[tool.pytest]", "uv.lock": 'name = "pytest"'}
UV_PYTEST = "uv run --locked python -m pytest"


@pytest.mark.parametrize(
    ("files", "install", "check"),
    [
        (NPM, "npm ci", "npm test"),
        (NPM | {".gitignore": "package-lock.json"}, "npm install --no-package-lock", "npm test"),
        (PACKAGE | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm test"),
        (PACKAGE | {"yarn.lock": ""}, "yarn install --frozen-lockfile && yarn check --integrity", "yarn test"),
        (PACKAGE | {"yarn.lock": "__metadata:"}, "yarn install --immutable", "yarn test"),
        (PACKAGE | {"bun.lock": ""}, "bun install --frozen-lockfile", "bun run test"),
        (NPM | {"yarn.lock": ""} | ci("npm test"), "npm ci", "npm test"),
        (NPM | {"package.json": package("echo no test specified && exit 1")}, "npm ci", ""),
        (NPM | {"package.json": package("jest --watch")}, "npm ci", ""),
        (NPM | {"package.json": package("jest --watchAll=false")}, "npm ci", "npm test"),
        (NPM | {"package.json": package("react-scripts test")}, "npm ci", "export CI=true && npm test"),
        (NPM | MEMBERS, "npm ci", "(cd packages/app && npm test)"),
        (MEMBERS | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm -r run test"),
        (NPM | {"Makefile": "build:\ntest: build\n"}, "npm ci", "make test"),
        (NPM | {"Makefile": "test:\n"} | ci("npm test"), "npm ci", "npm test"),
        ({"package.json": "[broken"}, "", ""),
        ({"package.json": '{"scripts": 1, "workspaces": 2}'}, "npm install --no-package-lock", ""),
        (UV, "uv sync --locked", UV_PYTEST),
        (UV | {"uv.lock": ""}, "uv sync --locked", "uv run --locked --with pytest python -m pytest"),
        (UV | TESTS | {"pyproject.toml": EXTRAS}, "uv sync --locked --all-extras", UV_PYTEST),
        (
            UV | TESTS | {"pyproject.toml": "dependency-groups = {dev = [], test = [], docs = []}"},
            "uv sync --locked --group=test",
            UV_PYTEST,
        ),
        (UV | {"Makefile": "test:\n\tpytest"}, "uv sync --locked", "uv run --locked make test"),
        ({"src/a.py": ""} | TESTS, f"{PIP} pytest", ". .venv/bin/activate && PYTHONPATH=src python -m pytest"),
        ({"pyproject.toml": EXTRAS} | TESTS, f"{PIP} -e '.[tests]' pytest", PYTEST),
        (
            {"pyproject.toml": EXTRAS, "tox.ini": "[testenv]\nextras = fast\ndeps =\n mock\n py2: six"} | TESTS,
            f"{PIP} -e '.[fast]' mock pytest",
            PYTEST,
        ),
        (
            {"pyproject.toml": EXTRAS} | TESTS | ci("pip install -U pip '.[fast]'", "pytest -m 'not net' tests"),
            f"{PIP} -e '.[fast]' pytest",
            f"{PYTEST} -m 'not net' tests",
        ),
        (
            {"pyproject.toml": f"{LIBRARY}[dependency-groups]\ndev = []"} | TESTS,
            f"{PIP} 'pip>=25.1' && .venv/bin/python -m pip install -q -e . --group=dev pytest",
            PYTEST,
        ),
        ({"pyproject.toml": '[project]\nname = "app"\ndependencies = ["b>1"]'} | TESTS, f"{PIP} 'b>1' pytest", PYTEST),
        (
            {"requirements.txt": "", "requirements-dev.txt": "", "requirements-docs.txt": ""} | TESTS,
            f"{PIP} -r requirements.txt -r requirements-dev.txt pytest",
            PYTEST,
        ),
        ({"setup.py": "", "test.py": ""}, f"{PIP} -e . pytest", f"{PYTEST} test.py"),
        (
            {"manage.py": "", "requirements.txt": "", "a/tests.py": ""},
            f"{PIP} -r requirements.txt",
            ". .venv/bin/activate && python manage.py test",
        ),
        (NPM | {"Cargo.toml": ""}, "npm ci", "npm test && cargo test"),
        ({"Cargo.toml": "[workspace]", "Cargo.lock": ""}, "", "cargo test --workspace --locked"),
        (NPM | {"tools/test.py": ""}, "npm ci", "npm test"),
        ({"go.mod": "", "Makefile": "test := 1\n"}, "", "go test ./..."),
        (
            {
                f"{folder}/{name}": text
                for folder, files in {"my web": NPM, "docs": NPM, "api": UV | TESTS}.items()
                for name, text in files.items()
            },
            "(cd 'my web' && npm ci) && (cd api && uv sync --locked)",
            f"(cd 'my web' && npm test) && (cd api && {UV_PYTEST})",
        ),
    ],
)
def test_install_and_check(proposed, files, install, check):
    proposal = proposed(files)
    assert (proposal.install, proposal.check) == (install, check)


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        (BUILT | {"test/a.js": "require('../src/a')"}, ""),
        (BUILT | {"test/a.js": "require('../dist/a')"}, "npm run build"),
        (BUILT | {"a.test.js": "import a from 'it'"}, "npm run build"),
        (BUILT | ci("npm ci", "npm run build", "npm test"), "npm run build"),
        (BUILT | ci("npm ci", "npm test", "npm run build"), ""),
        (BUILT | {".gitlab-ci.yml": "test:\n  script:\n    - npm run build\n    - npm test"}, "npm run build"),
        (BUILT | {".github/workflows/ci.yml": "a: [broken"}, ""),
        ({"package.json": package("node --test gen/", "tool -o gen"), ".gitignore": "/gen/\n"}, "npm run build"),
        ({"package.json": package("npm run build && node dist/test.js", "tsc")}, ""),
        (MEMBERS, "(cd packages/core && npm run build)"),
        (
            MEMBERS | {"packages/app/test.js": "read('dist/a')"},
            "(cd packages/core && npm run build) && (cd packages/app && npm run build)",
        ),
        (BUILT | {"test/a.js": "click('Log out')"}, ""),
    ],
)
def test_a_needed_build_is_the_setup(proposed, files, setup):
    assert proposed(files).setup == setup


def test_a_member_of_a_workspace_is_installed_from_the_top(proposed):
    proposal = proposed(MEMBERS | {"pnpm-lock.yaml": ""}, "packages/app")
    assert proposal.install == "(cd ../.. && pnpm install --frozen-lockfile)"
    assert (proposal.setup, proposal.check) == ("(cd ../.. && pnpm -r run build)", "pnpm test")


def test_a_uv_workspace(proposed):
    lock = 'name = "pytest"\nsource = { editable = "libs/a" }'
    files = {"pyproject.toml": "[tool.uv.workspace]", "uv.lock": lock, "libs/a/pyproject.toml": LIBRARY}
    whole = proposed(files | {"libs/a/tests/test_a.py": ""})
    assert (whole.install, whole.check) == (
        "uv sync --locked --all-packages --all-extras",
        f"(cd libs/a && {UV_PYTEST})",
    )
    assert proposed({}, "libs/a").install == "uv sync --locked"


def test_poetry_leaves_the_active_environment_out(proposed):
    manifest = "[tool.poetry.group.test]\noptional = true\n[tool.poetry.group.docs]\noptional = true"
    proposal = proposed({"pyproject.toml": manifest, "poetry.lock": "pytest"} | TESTS)
    assert proposal.install.startswith("env -u VIRTUAL_ENV") and proposal.install.endswith("--with=test")
    assert proposal.check == PYTEST


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({}, "No way to run"),
        ({"package.json": "{"}, "package.json cannot be read"),
        ({"pyproject.toml": "="}, "pyproject.toml cannot be read"),
        (NPM | {"yarn.lock": ""}, "yarn is a guess"),
        (NPM | ci("npm test", services={"postgres": {}}), "starts postgres"),
        (NPM | ci("npx playwright install", "npm test"), "`npx playwright install`"),
        ({"package.json": package("playwright test")}, "needs a browser"),
        ({"Pipfile": ""} | TESTS, "Pipfile is not read"),
        ({"Package.swift": ""}, "swift is not on PATH"),
        ({".gitmodules": '[submodule "a"]\n\tpath = data'}, "submodule data is empty"),
    ],
)
def test_it_says_what_it_could_not_work_out(proposed, files, says, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda _: None)
    assert says in "\n".join(proposed(files).doubts)
