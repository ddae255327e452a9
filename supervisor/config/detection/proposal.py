"""A first devspace.toml, proposed from the project's manifests, lock files and CI."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from msgspec.structs import asdict

from devspace.supervisor.config.detection import history, node, python
from devspace.supervisor.config.detection.ci import job_running
from devspace.supervisor.config.detection.project import Project, Proposal, Unreadable, chain, run_in
from devspace.supervisor.config.schema import KNOWN_AGENTS, Config
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import CONFIG_FILE, Repo
from devspace.supervisor.system.shell import simple_commands

_BY_MARKER = {
    "go.mod": Proposal(check="go test ./..."),
    "gradlew": Proposal(check="./gradlew test"),
    "mvnw": Proposal(check="./mvnw -B test"),
    "pom.xml": Proposal(check="mvn -B test"),
    "mix.exs": Proposal("mix deps.get", check="mix test"),
    "Package.swift": Proposal(check="swift test"),
}
_RECIPES = {"Makefile": "make", "GNUmakefile": "make", "justfile": "just", "Justfile": "just"}
ASIDE = re.compile(
    r"(?:^|/)(?:\.[^/]+|docs?|website|examples?|samples?|demos?|templates?|bench(?:marks?)?|scripts|vendor|third_party"
    r"|node_modules|fixtures|testdata|tests?|__tests__|specs?|e2e)/"
)
"""Folders that do not hold the product."""


def locate_project(folder: Path) -> Repo:
    """Without a devspace.toml yet, the project is the nearest folder that has a manifest."""
    repo = Repo.find(folder)
    if (repo.project / CONFIG_FILE).exists() or not folder.resolve().is_relative_to(repo.root):
        return repo
    here = Project.read(repo.root, str(folder.resolve().relative_to(repo.root)))
    manifests = [name for names in _TOOLCHAINS.values() for name in names]
    found = (one.folder for one in here.upwards() if one.has(*manifests) and not ASIDE.search(f"{one.folder}/"))
    return replace(repo, subfolder=nearest) if (nearest := next(found, ".")) != "." else repo


def propose(repo: Repo) -> Proposal:
    project = Project.read(repo.root, repo.subfolder)
    parts = [part for detect in _TOOLCHAINS for part in _parts(project, detect)]
    proposal = Proposal(
        chain(part.install for part in parts),
        chain(part.setup for part in parts),
        chain(part.check for part in parts),
        tuple(folder for part in parts for folder in part.cache),
    )
    doubts = [doubt for part in parts for doubt in part.doubts]
    if recipe := _recipe(project, has_check=bool(proposal.check)):
        # Settings such as `. .venv/bin/activate &&` come before a program that runs the rest, such as `uv run`.
        wrappers = sorted((part.wrapper for part in parts), key=lambda wrapper: not wrapper.endswith("&& "))
        proposal = replace(proposal, check="".join(wrappers) + recipe)
    for name in re.findall(r"(?m)^\s*path *= *(.*\S)", project.text(".gitmodules")):
        if not (repo.project / name / ".git").exists():
            doubts.append(f"The submodule {name} is empty. If the tests need it, run: git submodule update --init")
    if not proposal.check:
        doubts.append("No way to run this project's tests was found.")
    squash, message = history.propose(project)
    doubts += _missing_programs(proposal)
    return replace(proposal, doubts=tuple(dict.fromkeys(doubts)), squash=squash, message=message)


def write_config(root: Path, proposal: Proposal, permissions: str | None, agent: str | None = None) -> Path:
    """What is not given is written as a comment, so that the user's own config.toml still applies."""
    import tomli_w

    def entry(key: str, value: object, example: object, comment: str) -> str:
        line = tomli_w.dumps({key: value}) if value else f"# {key} = {json.dumps(example)}\n"
        return f"# {comment}\n{line}"

    defaults = Config()
    budget = "".join(f"# {key} = {value}\n" for key, value in asdict(defaults.budget).items())
    parts = [
        entry("workers", None, defaults.workers, "How many agents work at once."),
        entry("agent", agent, defaults.agent, f"{', '.join(KNOWN_AGENTS)}, or a name under [agents]."),
        entry(
            "permissions", permissions, defaults.permissions, '"inherit" asks as your agent does; "unattended" never.'
        ),
        entry("install", proposal.install, "make deps", "Runs again only when a manifest or a lock file changes."),
        entry("setup", proposal.setup, "make build", "Runs in each new worktree, and before each check."),
        entry("cache", proposal.cache, ["build"], "Ignored folders that are kept from one check to the next."),
        entry("copy", None, [".env"], "Untracked files that each worktree needs."),
        "[gate]\n"
        + entry("check", proposal.check, "make test", "Work lands only if this passes on the merged commit.")
        + entry("squash", proposal.squash, False, "true: one commit for each task, and no merge commits.")
        + entry("message", proposal.message, "$id: $title", "Each commit's subject. Also $type, $summary, $sprint."),
        f"[budget]\n# A worker pauses at these caps.\n{budget}",
    ]
    path = root / CONFIG_FILE
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(parts))
    except FileExistsError:
        raise DevspaceError(f"{path} exists, and was left as it is.", "Edit it instead.") from None
    return path


def _parts(project: Project, detect: Callable[[Project], Proposal]) -> list[Proposal]:
    """The project itself. If that has no tests in this toolchain, then folders such as backend/ and apps/web/."""
    own = _attempt(project, detect)
    inner: dict[str, Proposal] = {}
    for folder in () if own.check else project.folders_with(*_TOOLCHAINS[detect]):
        passed_over = folder.count("/") > 1 or ASIDE.search(f"{folder}/") or folder.partition("/")[0] in inner
        if not passed_over and (part := _attempt(project.at(folder), detect)).check:
            install, setup, check = (run_in(folder, command) for command in (part.install, part.setup, part.check))
            inner[folder] = Proposal(
                install, setup, check, tuple(f"{folder}/{name}" for name in part.cache), part.doubts
            )
    # That it has no tests of its own is then no doubt.
    return [replace(own, doubts=()) if inner and own.install else own, *inner.values()]


def _attempt(project: Project, detect: Callable[[Project], Proposal]) -> Proposal:
    try:
        return detect(project)
    except Unreadable as error:
        return Proposal(doubts=(str(error),))


def _recipe(project: Project, has_check: bool) -> str:
    """A project's own recipe knows best how to run its tests, unless its CI does without it."""
    for name, program in _RECIPES.items():
        for target in ("test", "check"):
            if recipe := re.search(rf"(?m)^{target} *:(?!=).*(\n[ \t].*)*", project.text(name)):
                unused = (
                    job_running(project, r"test|tox|nox").test
                    and not job_running(project, rf"\b{program} .*{target}").test
                )
                # These make environments of their own, again for every check.
                if not (has_check and (unused or re.search(r"\b(tox|nox|docker)\b", recipe[0]))):
                    return f"{program} {target}"
    return ""


def _missing_programs(proposal: Proposal) -> Iterator[str]:
    for command in simple_commands(chain([proposal.install, proposal.check])):
        # `python` is the one in the new .venv.
        for program in {*command.words[:1]} - {"cd", ".", "export", "python"}:
            if "/" not in program and not shutil.which(program):
                yield f"{program} is not on PATH. Install it, or change the commands that use it."


def _rust(project: Project) -> Proposal:
    if not project.has("Cargo.toml"):
        return Proposal()
    manifest = project.data("Cargo.toml")
    top = next((above for above in project.upwards() if "workspace" in above.data("Cargo.toml")), project)
    check = f"cargo test{' --workspace' * ('workspace' in manifest)}{' --locked' * top.has('Cargo.lock')}"
    return Proposal(check=check, cache=("target",) if top is project and project.ignores("target") else ())


def _ruby(project: Project) -> Proposal:
    if not project.has("Gemfile"):
        return Proposal()
    # Bundler would otherwise install among the user's own gems.
    wrapper = f"export BUNDLE_PATH=vendor/bundle{' BUNDLE_FROZEN=true' * project.has('Gemfile.lock')} && "
    runner = "rspec" if project.has(".rspec") else "rake test" if project.has("Rakefile") else ""
    return Proposal(f"{wrapper}bundle install", check=runner and f"{wrapper}bundle exec {runner}", wrapper=wrapper)


def _by_marker(project: Project) -> Proposal:
    return next((proposal for marker, proposal in _BY_MARKER.items() if project.has(marker)), Proposal())


_TOOLCHAINS: dict[Callable[[Project], Proposal], tuple[str, ...]] = {
    node.propose: node.MANIFESTS,
    python.propose: python.MANIFESTS,
    _rust: ("Cargo.toml",),
    _ruby: ("Gemfile",),
    _by_marker: tuple(_BY_MARKER),
}
