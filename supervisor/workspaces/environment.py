"""The environment that a worker, a job or a check runs in."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.config.schema import KNOWN_AGENTS
from devspace.supervisor.system.folder import FOLDER_VARIABLE, WorkerFolder, write_whole
from devspace.supervisor.system.git import without_repository
from devspace.supervisor.system.repo import Repo, data_home, private_dir
from devspace.supervisor.workspaces.python_env import Python, lay_over, users_python
from devspace.supervisor.workspaces.redirection import Redirection, checkouts

# These describe the terminal and folder of the command that started the sprint, not the worker's.
_NOT_INHERITED = frozenset({"TMUX", "TMUX_PANE", "PWD", "OLDPWD", "COLUMNS", "LINES"})
# Each would have a tool write where the user's own builds and packages are.
_LEAD_AWAY = re.compile(
    r"CARGO_(BUILD_)?(TARGET|BUILD)_DIR"
    r"|PIP_(TARGET|PREFIX|ROOT|PYTHON)|UV_(PROJECT_ENVIRONMENT|SYSTEM_PYTHON)|npm_config_local_prefix|INIT_CWD|_"
)
# The user's own state and logins, wherever they are kept.
_NEVER_REDIRECTED = re.compile(
    "|".join(
        ["HOME|TMPDIR|SHELL|SSH_AUTH_SOCK|(XDG|DEVSPACE)_.*", *(cli.home_variable for cli in KNOWN_AGENTS.values())]
    )
)
_PYTHON_FILE = re.compile(r".*\.py|pyproject\.toml|.*requirements.*\.txt|Pipfile")
_PYTHON_DEPTH = 4


def isolated(inherited: Mapping[str, str], repo: Repo, folder: WorkerFolder) -> dict[str, str]:
    """The shell's environment, with nothing in it that leads to the user's checkout or writes to their packages."""
    python = users_python(inherited, repo.project) if _needs_python(inherited, folder) else None
    redirection = _redirection(inherited, repo, folder, python)
    environment = {
        name: value if _NEVER_REDIRECTED.fullmatch(name) else redirection.text(value)
        for name, value in without_repository(inherited).items()
        if not _LEAD_AWAY.fullmatch(name)
    }
    environment |= _tool_settings(inherited, repo, folder)
    if not python:
        return environment
    overlay, path = overlay_of(folder), environment.get("PATH") or os.defpath
    lay_over(python, overlay, redirection, inherited.get("PATH", ""))
    replaced = Path(python.prefix, "bin").resolve() if python.is_venv else None
    rest = [entry for entry in path.split(os.pathsep) if Path(entry).resolve() != replaced]
    environment["PATH"] = os.pathsep.join([str(overlay / "bin"), *rest])
    # An agent's shell may read a start-up file that puts the user's own pip first again.
    environment |= {"PIP_REQUIRE_VIRTUALENV": "1", "PIP_USER": "0"}
    # uv and Poetry install into the active environment, though not into conda's base.
    if inherited.get("VIRTUAL_ENV") or (inherited.get("CONDA_PREFIX") and inherited.get("CONDA_DEFAULT_ENV") != "base"):
        environment["VIRTUAL_ENV"] = str(overlay)
    for name in ("UV_PROJECT_ENVIRONMENT", "UV_PYTHON"):
        if python.is_venv and name in inherited and (repo.project / inherited[name]).is_relative_to(python.prefix):
            environment[name] = str(overlay)
    if "UV_SYSTEM_PYTHON" in inherited:
        environment["VIRTUAL_ENV"] = str(overlay)
    return environment


def overlay_of(folder: WorkerFolder) -> Path:
    return folder.path / "python"


def _needs_python(inherited: Mapping[str, str], folder: WorkerFolder) -> bool:
    if inherited.get("VIRTUAL_ENV") or inherited.get("CONDA_PREFIX") or overlay_of(folder).exists():
        return True
    return _has_python_files(folder.worktree, _PYTHON_DEPTH)


def _has_python_files(folder: Path, depth: int) -> bool:
    _, inner, files = next(os.walk(folder), ("", [], []))
    below = (folder / name for name in inner if depth and name[0] != "." and name != "node_modules")
    return any(map(_PYTHON_FILE.fullmatch, files)) or any(_has_python_files(path, depth - 1) for path in below)


def _redirection(inherited: Mapping[str, str], repo: Repo, folder: WorkerFolder, python: Python | None) -> Redirection:
    # A job that a worker starts inherits paths into that worker's worktree.
    caller = [WorkerFolder(Path(inherited[FOLDER_VARIABLE])).worktree] if inherited.get(FOLDER_VARIABLE) else []
    sources = (*caller, *checkouts(repo))
    environments = [inherited.get("CONDA_PREFIX"), python and python.prefix]
    spared = [repo.common, data_home(), *(Path(prefix).resolve() for prefix in environments if prefix)]
    # What holds a checkout, as /usr holds /usr/src/app, is no reason to spare it.
    inside = (path for path in spared if not any(source.is_relative_to(path) for source in sources))
    return Redirection(sources, folder.worktree, tuple(inside))


def _tool_settings(inherited: Mapping[str, str], repo: Repo, folder: WorkerFolder) -> dict[str, str]:
    project = folder.worktree / repo.subfolder
    name = re.sub(r"[^a-z0-9]+", "-", folder.path.name.lower()).strip("-")[:30]
    settings = {
        # Compose names a project after its folder, and every workspace's is called "worktree".
        "COMPOSE_PROJECT_NAME": f"devspace-{name}-{hashlib.sha256(bytes(folder.path)).hexdigest()[:8]}",
        "POETRY_VIRTUALENVS_IN_PROJECT": "true",
        "PIPENV_VENV_IN_PROJECT": "1",
        # In a cache that worktrees share, a pass that a worker got by patching node_modules is replayed to the gate.
        "TURBO_CACHE_DIR": ".turbo/cache",
    }
    # Lerna reads this too, and its users do not ignore .nx.
    if any((place / "nx.json").exists() for place in (project, folder.worktree)):
        settings["NX_CACHE_DIRECTORY"] = ".nx/cache"
    # With hard links, an edit to an installed file would also be one to the shared cache and to the user's own copy.
    if sys.platform == "linux" or "UV_LINK_MODE" in inherited:
        settings["UV_LINK_MODE"] = "copy"
    if any((place / "pnpm-lock.yaml").exists() for place in (project, folder.worktree)):
        settings |= {f"{tool}_config_package_import_method": "clone-or-copy" for tool in ("npm", "pnpm")}
    # In a shared target folder, Cargo takes another worktree's newer build for this one's.
    cargo = Path(inherited.get("CARGO_HOME") or Path(inherited.get("HOME", "/"), ".cargo"), "config.toml")
    if os.access(cargo, os.R_OK) and re.search(rb"(?m)^[\w. ]*target-dir", cargo.read_bytes()):
        settings["CARGO_TARGET_DIR"] = str(project / "target")
    return settings


def worker_environment(base: Mapping[str, str], folder: WorkerFolder, variables: Mapping[str, str]) -> dict[str, str]:
    """`base` with `devspace` on its PATH and the mark by which the folder's processes are found."""
    command = private_dir(folder.bin) / "devspace"
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -E -P -m devspace.tui.cli.main "$@"\n'
    if not command.exists() or command.read_text() != script:
        write_whole(command, script, 0o700)
    inherited = {name: value for name, value in base.items() if name not in _NOT_INHERITED}
    path = f"{folder.bin}{os.pathsep}{base.get('PATH') or os.defpath}"
    return inherited | {"PATH": path, FOLDER_VARIABLE: str(folder.path), **variables}


def with_additions(environment: Mapping[str, str], additions: Mapping[str, str]) -> dict[str, str]:
    """An empty addition removes the variable."""
    return {name: value for name, value in {**environment, **additions}.items() if additions.get(name) != ""}
