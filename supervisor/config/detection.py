"""A first devspace.toml, proposed from the project's own files."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.config.schema import Config
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import ask
from devspace.supervisor.system.repo import CONFIG_FILE


@dataclass(frozen=True)
class Commands:
    setup: str = ""
    check: str = ""


class _Project:
    """The files that a new worktree will have: a lock file that git ignores is not one of them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = set(ask(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").out.split("\0"))

    def has(self, *names: str) -> bool:
        return not self.files.isdisjoint(names)

    def text(self, name: str) -> str:
        path = self.root / name
        return path.read_text("utf-8-sig", errors="replace") if self.has(name) and path.is_file() else ""


def propose(root: Path) -> Commands:
    project = _Project(root)
    found = [detect(project) for detect in _TOOLCHAINS]
    setup = " && ".join(commands.setup for commands in found if commands.setup)
    check = " && ".join(commands.check for commands in found if commands.check)
    return Commands(setup, _recipe(project) or check)


def write_config(root: Path, commands: Commands, permissions: str | None) -> Path:
    """What is not given is written as a comment, so that the user's own config.toml still applies."""
    import tomli_w

    def entry(key: str, value: object, example: object, comment: str) -> str:
        return f"# {comment}\n{'' if value else '# '}{tomli_w.dumps({key: value or example})}"

    defaults = Config()
    budget = "".join(f"# {key} = {value}\n" for key, value in vars(defaults.budget).items())
    parts = [
        entry("workers", None, defaults.workers, "How many agents work at once."),
        entry("agent", None, defaults.agent, "claude, codex, gemini, or a name under [agents]."),
        entry(
            "permissions", permissions, defaults.permissions, '"inherit" asks as your agent does; "unattended" never.'
        ),
        entry("setup", commands.setup, "make deps", "Runs in each new worktree."),
        '# Untracked files that each worktree needs.\n# copy = [".env"]\n',
        "[gate]\n"
        + entry("check", commands.check, "make test", "Work lands only if this passes on the merged commit."),
        f"[budget]\n# A worker pauses at these caps.\n{budget}",
    ]
    path = root / CONFIG_FILE
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(parts))
    except FileExistsError:
        raise DevspaceError(f"{path} exists, and was left as it is.", "Edit it instead.") from None
    return path


def _recipe(project: _Project) -> str:
    """A project's own test recipe knows best how to run its tests."""
    for name, program in (("Makefile", "make"), ("GNUmakefile", "make"), ("justfile", "just"), ("Justfile", "just")):
        for target in ("test", "check"):
            if re.search(rf"(?m)^{target} *:(?!=)", project.text(name)):
                return f"{program} {target}"
    return ""


def _node(project: _Project) -> Commands:
    try:
        package = json.loads(project.text("package.json"))
        script = str(package.get("scripts", {}).get("test", ""))
    except (ValueError, AttributeError):
        return Commands()
    if project.has("pnpm-lock.yaml"):
        setup, check = "pnpm install --frozen-lockfile", "pnpm test"
    elif project.has("yarn.lock"):
        setup, check = f"yarn install --{'immutable' if project.has('.yarnrc.yml') else 'frozen-lockfile'}", "yarn test"
    elif project.has("bun.lock", "bun.lockb"):
        setup, check = "bun install --frozen-lockfile", "bun run test"
    elif project.has("package-lock.json", "npm-shrinkwrap.json"):
        setup, check = "npm ci", "npm test"
    else:
        # Every worker would otherwise write a lock file of its own, and submit it.
        setup, check = "npm install --no-package-lock", "npm test"
    # `npm init` leaves a test script that always fails.
    return Commands(setup, check if script and "no test specified" not in script else "")


def _python(project: _Project) -> Commands:
    manifests = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pytest.ini", "tox.ini")
    named_pytest = project.has("pytest.ini") or any("pytest" in project.text(name) for name in manifests)
    tested = named_pytest or any(re.search(r"(?:^|/)test_[^/]*\.py$|_test\.py$", name) for name in project.files)
    if project.has("uv.lock"):
        setup, check = "uv sync --all-extras", "uv run pytest"
    elif project.has("poetry.lock"):
        setup, check = "poetry install", "poetry run pytest"
    else:
        setup, python = "", "python3"
        if lists := [name for name in ("requirements.txt", "requirements-dev.txt") if project.has(name)]:
            install = f".venv/bin/pip install -q pytest -r {' -r '.join(lists)}"
            setup, python = f"python3 -m venv .venv && echo '*' > .venv/.gitignore && {install}", ".venv/bin/python"
        # Otherwise an editable install would have the check test the user's checkout, not the merged commit.
        in_src = any(name.startswith("src/") and name.endswith(".py") for name in project.files)
        check = f"{'PYTHONPATH=src ' if in_src else ''}{python} -m pytest"
    return Commands(setup, check if tested else "")


def _ruby(project: _Project) -> Commands:
    if not project.has("Gemfile"):
        return Commands()
    runner = "rspec" if project.has(".rspec") else "rake test" if project.has("Rakefile") else ""
    return Commands("bundle install", runner and f"bundle exec {runner}")


def _by_marker(project: _Project) -> Commands:
    markers = {
        "Cargo.toml": Commands(check="cargo test"),
        "go.mod": Commands(check="go test ./..."),
        "gradlew": Commands(check="./gradlew test"),
        "mvnw": Commands(check="./mvnw -B test"),
        "pom.xml": Commands(check="mvn -B test"),
        "mix.exs": Commands("mix deps.get", "mix test"),
        "Package.swift": Commands(check="swift test"),
    }
    return next((commands for marker, commands in markers.items() if project.has(marker)), Commands())


_TOOLCHAINS: tuple[Callable[[_Project], Commands], ...] = (_node, _python, _ruby, _by_marker)
