"""Python, with uv, Poetry or pip. Each gets a .venv in the worktree, whatever environment the user has active."""

import configparser
import contextlib
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from devspace.supervisor.config.detection.ci import Job, Words, is_literal, job_running, option_values
from devspace.supervisor.config.detection.project import Project, Proposal, chain, run_in, table, texts

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile")

_ACTIVATE = ". .venv/bin/activate && "
# Poetry installs into whichever environment is active, and otherwise leaves one in its cache for each worktree.
_POETRY = "env -u VIRTUAL_ENV -u CONDA_PREFIX POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true poetry"
_RUNS_TESTS = r"\b(pytest|unittest|tox|nox|coverage run|manage\.py test|(make|just) (test|check))(?![\w-])"
_TEST_FILE = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests?)\.py$")
_FOR_TESTS = re.compile(r"(?<![a-z])test(s|ing)?(?![a-z])")
_FOR_DEVELOPERS = re.compile(r"(?<![a-z])dev(el|elop|elopment)?(?![a-z])")
_REQUIREMENTS = re.compile(r"(tests?/)?[\w.-]*requirements[\w.-]*\.txt|requirements/[\w.-]+\.txt")
_REQUIREMENT = re.compile(r"[A-Za-z][\w-]*(\[[\w,-]+\])?([<>=!~]=?[\w.*,<>=!]+)?")
_CI_TOOLS = re.compile(r"(pip|pipx|uv|poetry|pipenv|hatch|pdm|tox|nox|wheel|build|twine|coveralls|codecov)\b")
_UNREAD = ("pdm.lock", "Pipfile", "pixi.lock", "environment.yml", "environment.yaml")


@dataclass
class _Needs:
    """What the tests need beside the project."""

    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    all_extras: bool = True
    """Tests often import optional parts, so all are installed unless the project says which."""

    def take(self, words: Words) -> None:
        """From the arguments of `pip install`, `uv sync` or `poetry install`."""
        self.files += option_values(words, "-r", "--requirement")
        self.groups += _split(option_values(words, "--group", "--with"))
        self.extras += _split(option_values(words, "--extra", "--extras", "-E"))
        self.extras += _split(found[1] for word in words if (found := re.fullmatch(r"\./?\[([\w, -]+)\]", word)))
        for previous, word in zip(("", *words), words, strict=False):
            plain = not previous.startswith("-") or previous in ("-U", "--upgrade", "-q")
            if plain and is_literal(word) and _REQUIREMENT.fullmatch(word) and not _CI_TOOLS.match(word):
                self.packages.append(word)


def propose(project: Project) -> Proposal:
    manifest, job = project.data("pyproject.toml"), job_running(project, _RUNS_TESTS)
    tests = _test_command(project, job)
    # Beside another toolchain's manifest, a stray test.py does not make a Python project.
    if not (project.has(*MANIFESTS) or (tests and not project.has("package.json", "Cargo.toml", "go.mod"))):
        return Proposal()
    needs = _stated_needs(project, manifest, job)
    if lock := _uv_lock(project):
        proposal = _uv(project, manifest, needs, lock, tests)
    elif project.has("poetry.lock") or table(manifest, "tool", "poetry", "dependencies"):
        proposal = _poetry(project, manifest, needs, job, tests)
    else:
        proposal = _pip(project, manifest, needs, tests)
    doubts = () if proposal.check else (f"No Python tests were found in {project.root / project.folder}.",)
    return replace(proposal, doubts=(*proposal.doubts, *doubts, *job.doubts))


def _test_command(project: Project, job: Job) -> str:
    inner = tuple(f"{folder}/" for folder in project.folders_with("pyproject.toml", "setup.py", "manage.py"))
    inner += tuple(f"{name}/" for name in project.folders_with("requirements.txt") if not _FOR_TESTS.search(name))
    files = [name for name in filter(_TEST_FILE.search, project.files) if not name.startswith(inner)]
    settings = "".join(map(project.text, ("pyproject.toml", "setup.cfg", "tox.ini")))
    configured = project.has("pytest.ini", "pytest.toml") or re.search(r"(?m)^\[(tool[.:])?pytest", settings)
    if project.has("manage.py") and not (configured or project.has("conftest.py") or "pytest" in job.test):
        return "python manage.py test"
    if not (files or configured):
        return ""
    given = job.test[job.test.index("pytest") + 1 :] if "pytest" in job.test else ()
    folders = {name[: found.start()] for name in files for found in re.finditer("/", name)}
    pairs = zip(("", *given), given, strict=False)
    takes_value = ("--cov", "--ignore", "--deselect", "--rootdir", "--ignore-glob", "-k", "-m", "-p")
    paths = [word for previous, word in pairs if previous not in takes_value and word.rstrip("/") in (*folders, *files)]
    # pytest does not look in a file called test.py or tests.py unless told to.
    if not paths and "python_files" not in settings and all(re.search(r"(^|/)tests?\.py$", name) for name in files):
        paths = files
    options = [word for name in ("-m", "--ignore") for value in option_values(given, name) for word in (name, value)]
    return shlex.join(["python", "-m", "pytest", *options, *paths])


def _stated_needs(project: Project, manifest: dict[str, Any], job: Job) -> _Needs:
    """By the CI job that runs the tests, and by tox."""
    needs = _Needs()
    for words in (*job.before, job.test):
        if found := re.match(r"(?:\S+ -m |uv )?(?:\S*pip3? install|uv sync|poetry (?:install|sync))", " ".join(words)):
            needs.take(words[len(found[0].split()) :])
        elif words[:2] == ("uv", "run"):
            needs.extras += option_values(words, "--extra")
            needs.groups += option_values(words, "--group")
    tox = {key: value.split("\n") for key, value in _section(project, "tox.ini", "testenv").items()}
    tox |= table(manifest, "tool", "tox", "env_run_base") or table(project.data("tox.toml"), "env_run_base")
    # A line with a colon or a brace holds only for some of tox's environments.
    deps, extras, groups = (
        [line for line in texts(tox.get(key)) if not re.search("[:{;]", line.replace("{toxinidir}/", ""))]
        for key in ("deps", "extras", "dependency_groups")
    )
    for line in deps:
        line = line.replace("{toxinidir}/", "").partition("#")[0].replace(" ", "")
        needs.take(("-r", line[2:]) if line.startswith("-r") else (line,))
    needs.extras += _split(extras)
    needs.groups += _split(groups)
    lines = list(map(" ".join, (*job.before, job.test)))
    stated = needs.extras or any(re.match(r"uv (sync|run)|poetry (install|sync)", line) for line in lines)
    needs.all_extras = not stated or any("--all-extras" in line for line in lines)
    return needs


def _uv_lock(project: Project) -> str:
    """A member of a workspace shares the lock at its top."""
    for above in project.upwards() if project.has("pyproject.toml") else ():
        lock = above.text("uv.lock") or (" " if above.has("uv.lock") else "")
        if lock and (above is project or f'= "{above.way_to(project)}" }}' in lock):
            return lock
    return ""


def _uv(project: Project, manifest: dict[str, Any], needs: _Needs, lock: str, tests: str) -> Proposal:
    settings, extras = table(manifest, "tool", "uv"), _extras(project, manifest)
    members = [name for name in project.folders_with("pyproject.toml") if f'= "{name}" }}' in lock]
    members = members if "workspace" in settings else []
    options = ["--all-packages"] if members else []
    if not needs.all_extras or "conflicts" in settings:
        options += [f"--extra={name}" for name in _chosen(extras, needs.extras)]
    elif extras or members:
        options.append("--all-extras")
    defaults = texts(settings.get("default-groups", "dev"))
    groups = _chosen(table(manifest, "dependency-groups"), needs.groups)
    options += [f"--group={name}" for name in groups if name not in defaults and defaults != ["all"]]
    # --locked here too, or uv would quietly bring a stale lock up to date.
    wrapper = "uv run --locked "
    run = wrapper + ("" if 'name = "pytest"' in lock or "manage.py" in tests else "--with pytest ")
    checks = [tests and run + tests]
    if not tests:
        checks = [run_in(name, run + own) for name in members if (own := _test_command(project.at(name), Job()))]
    return Proposal(shlex.join(["uv", "sync", "--locked", *options]), check=chain(checks), wrapper=wrapper)


def _poetry(project: Project, manifest: dict[str, Any], needs: _Needs, job: Job, tests: str) -> Proposal:
    settings, extras = table(manifest, "tool", "poetry"), _extras(project, manifest)
    options = (
        ["--all-extras"]
        if extras and needs.all_extras
        else [f"--extras={name}" for name in _chosen(extras, needs.extras)]
    )
    optional = [name for name, group in table(settings, "group").items() if table(group).get("optional")]
    options += [f"--with={name}" for name in _chosen(optional, needs.groups)]
    if any("--no-root" in words for words in job.before):
        options.append("--no-root")
    install = f"{_POETRY} {shlex.join(['install', '--no-interaction', *options])}"
    if "pytest" in tests and "pytest" not in project.text("poetry.lock") and "pytest" not in str(settings):
        install += " && .venv/bin/python -m pip install -q pytest"
    return Proposal(install, check=tests and _ACTIVATE + tests, wrapper=_ACTIVATE)


def _pip(project: Project, manifest: dict[str, Any], needs: _Needs, tests: str) -> Proposal:
    lists = list(filter(_REQUIREMENTS.fullmatch, project.files))
    offered = (_extras(project, manifest), list(table(manifest, "dependency-groups")), lists)
    stated = (needs.extras, needs.groups, [name.removeprefix("./") for name in needs.files if project.has(name)])
    # What is there for developers is often far more than the tests need, so it comes last.
    for pattern in (_FOR_TESTS, _FOR_DEVELOPERS):
        named = ([name for name in names if pattern.search(name)] for names in offered)
        extras, groups, files = (list(dict.fromkeys(said or found)) for said, found in zip(stated, named, strict=True))
        if extras or groups or files:
            break
    base = [name for name in ("requirements.txt", "requirements/base.txt") if project.has(name) and not stated[2]]
    words = [word for name in dict.fromkeys([*base, *files]) for word in ("-r", name)]
    installable = project.has("setup.py") or {"project", "build-system"} & manifest.keys()
    if installable and table(manifest, "tool", "uv").get("package") is not False and _has_package(project, manifest):
        # Editable, so that the check imports the worktree's source and not a copy made when `install` last ran.
        words += ["-e", f".[{','.join(extras)}]" if extras else "."]
    else:
        own = table(manifest, "project")
        words += texts(own.get("dependencies"))
        words += [item for name in extras for item in texts(table(own, "optional-dependencies").get(name))]
        if tests and any(name.startswith("src/") and name.endswith(".py") for name in project.files):
            tests = f"PYTHONPATH=src {tests}"
    words += [*(f"--group={name}" for name in groups), *needs.packages, *(["pytest"] if "pytest" in tests else [])]
    steps = ["python3 -m venv .venv", "echo '*' > .venv/.gitignore"]
    pip = ".venv/bin/python -m pip install -q"
    if groups:
        steps.append(f"{pip} 'pip>=25.1'")  # The first with --group.
    steps.append(f"{pip} {shlex.join(_once(words))}" if words else "")
    doubts = (
        f"{project.path(name)} is not read: `install` uses pip, and may lack what it lists."
        for name in _UNREAD
        if project.has(name)
    )
    return Proposal(chain(steps), check=tests and _ACTIVATE + tests, doubts=tuple(doubts), wrapper=_ACTIVATE)


def _has_package(project: Project, manifest: dict[str, Any]) -> bool:
    """An application may have a [project] table only to list its dependencies, and then cannot be built."""
    name = re.sub(r"[-.]", "_", str(table(manifest, "project").get("name", ""))).lower()
    named = project.has(f"{name}/__init__.py", f"{name}.py") or any(one.startswith("src/") for one in project.files)
    return named or project.has("setup.py") or "build-system" in manifest or "setuptools" in table(manifest, "tool")


def _extras(project: Project, manifest: dict[str, Any]) -> list[str]:
    # setup.py is a program, and is not run: only the usual names are looked for in it.
    in_code = re.findall(r"""['"](tests?|testing|dev)['"]\s*:""", project.text("setup.py"))
    tables = table(manifest, "project", "optional-dependencies"), table(manifest, "tool", "poetry", "extras")
    return [*tables[0], *tables[1], *_section(project, "setup.cfg", "options.extras_require"), *in_code]


def _chosen(offered: Iterable[str], stated: list[str]) -> list[str]:
    return [name for name in offered if name in stated or _FOR_TESTS.search(name) or name == "dev"]


def _section(project: Project, file: str, name: str) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error):
        parser.read_string(project.text(file))
        return dict(parser.items(name))
    return {}


def _split(values: Iterable[str]) -> list[str]:
    return [name for value in values for name in re.findall(r"[\w.-]+", value)]


def _once(words: list[str]) -> Iterator[str]:
    return (word for at, word in enumerate(words) if word == "-r" or word not in words[:at])
