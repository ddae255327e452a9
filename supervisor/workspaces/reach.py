"""Refuses commands that reach the user's checkout or environment by its full path, which no workspace can redirect."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from devspace.supervisor.config.schema import Config
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import CONFIG_FILE, Repo
from devspace.supervisor.system.shell import simple_commands
from devspace.supervisor.workspaces.copies import INCLUDE_FILE, copied_files
from devspace.supervisor.workspaces.python_env import Python, ask_python, users_python
from devspace.supervisor.workspaces.redirection import Redirection, checkouts, within

_FULL_PATH = r"""(?<![\w.$/}})*])(?:{names}|~(?=/)|\$HOME|\$\{{HOME\}}|(?=/))[^\s:;,'"=&|()<>]*"""
_INSTALLS = re.compile(r"\b(pip[\d.]*|poetry|uv pip) +(un)?install\b|\buv (pip )?sync\b.*--active|setup\.py +develop")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_ONLY_READ = frozenset({"cp", "rsync", "cat"})


def require_isolation(repo: Repo, config: Config, environment: Mapping[str, str]) -> None:
    """Raises, with the line to write, if a check could judge the user's files or set-up could change their packages."""
    lines = {"install": config.install, "setup": config.setup, "check": config.gate.check}
    for key, line in lines.items():
        if line:
            _screen_line(repo, key, line, environment)
    if config.copy or (repo.root / INCLUDE_FILE).exists():
        _require_no_copied_environment(repo, config)
    if config.gate.check and not (config.install or config.setup):
        _require_no_installed_copy(repo, config.gate.check, environment)
        _require_own_tools(repo, config, environment)


def _require_no_copied_environment(repo: Repo, config: Config) -> None:
    for path in map(Path, copied_files(repo, config.copy)):
        if path.name == "pyvenv.cfg":
            raise DevspaceError(
                f"{path.parent} would be copied into each worktree, but its scripts would still use and change yours.",
                f"Take it out of `copy` or {INCLUDE_FILE}. {_to_install(repo)}",
            )


def _to_install(repo: Repo) -> str:
    from devspace.supervisor.config.detection.proposal import propose  # Only an error needs it.

    return _to_write("install", propose(repo).install or "THE COMMAND THAT INSTALLS THE DEPENDENCIES")


def _require_no_installed_copy(repo: Repo, check: str, environment: Mapping[str, str]) -> None:
    finds_source = "PYTHONPATH" in environment or re.search(r"\b(PYTHONPATH|uv|tox|nox|hatch)\b", check)
    if finds_source or not (repo.project / "src").is_dir() or not _is_python(repo):
        return
    python = users_python(environment, repo.project)
    if python and (copy := next(_installed_copies(python, repo), None)):
        raise DevspaceError(
            f"{python.prefix} holds a copy of this project ({copy}), and the check would test that.",
            _to_write("install", "python -m pip install --no-deps -e ."),
        )


def _require_own_tools(repo: Repo, config: Config, environment: Mapping[str, str]) -> None:
    """A search path is redirected to the worktree, which lacks what git does not track."""
    programs = (command.words[0] for command in simple_commands(config.gate.check or ""))
    found = (shutil.which(name, path=environment.get("PATH")) for name in programs if "/" not in name)
    folders = [Path(program).parent for program in found if program]
    folders += map(Path, environment.get("NODE_PATH", "").split(os.pathsep))
    for folder in (folder.resolve() for folder in folders if folder.is_absolute() and folder.exists()):
        is_environment = any((folder.parent / mark).exists() for mark in _ENVIRONMENT_MARKS)
        if not folder.is_relative_to(repo.root) or is_environment or _is_project_file(repo, folder):
            continue
        name = str(folder.relative_to(repo.root)).removesuffix("/.bin")
        if not any(path.startswith(f"{name}/") for path in copied_files(repo, config.copy)):
            hint = f"In {CONFIG_FILE} write: copy = {json.dumps([*config.copy, name])}"
            if name.endswith("node_modules"):
                hint = _to_install(repo)
            raise DevspaceError(f"`check` relies on {folder}, which only your checkout has.", hint)


def _screen_line(repo: Repo, key: str, line: str, environment: Mapping[str, str]) -> None:
    for text, path in _full_paths(repo, line, environment):
        if prefix := _endangered_environment(repo, path, line, environment):
            bin_folder = re.escape(text[: text.rfind("/bin/") + 5] if "/bin/" in text else text)
            mended = re.sub(rf"(\.|source) +{bin_folder}activate *(&&|;|\n) *|{bin_folder}", "", line)
            raise _environment_refusal(f"`{key}`", text, prefix, _to_write(key, mended))
        if _is_only_read(text, line):
            continue
        if "node_modules" in path.parts and within(path, checkouts(repo)):
            message = f"`{key}` names {text}, so it would use and change the packages in your checkout."
            raise DevspaceError(message, f"Use the worktree's own. {_to_install(repo)}")
        if _is_project_file(repo, path):
            mended = line.replace(text, os.path.relpath(path, repo.project))
            raise DevspaceError(
                f"`{key}` names {text}, so it would use your checkout in place of the work.", _to_write(key, mended)
            )
    for script in _scripts(repo, line):
        content = re.sub(r"(?m)^\s*#(?!!).*", "", script.read_text(errors="replace"))
        for text, path in _full_paths(repo, content, environment):
            if prefix := _endangered_environment(repo, path, content, environment):
                hint = f"In {script.name}, name the program alone, such as `python`, and commit that."
                raise _environment_refusal(f"{script.name}, which `{key}` runs,", text, prefix, hint)


def _environment_refusal(who: str, text: str, prefix: Path, hint: str) -> DevspaceError:
    return DevspaceError(
        f"{who} names {text}, so it would test your checkout or change your packages, whatever the work is.",
        f"Activate {prefix} before you start: each workspace then gets its own layer over it. {hint}",
    )


def _to_write(key: str, line: str) -> str:
    table = ", under [gate]," if key == "check" else ""
    return f"In {CONFIG_FILE}{table} write: {key} = {json.dumps(line, ensure_ascii=False)}"


def _full_paths(repo: Repo, script: str, environment: Mapping[str, str]) -> Iterator[tuple[str, Path]]:
    names = "|".join(re.escape(str(checkout)) for checkout in checkouts(repo))
    for text in dict.fromkeys(re.findall(_FULL_PATH.format(names=names), script)):
        path = Path(re.sub(r"^(~|\$HOME|\$\{HOME\})", lambda _: environment.get("HOME", "/"), text))
        # Not the last part: an environment's python is a link to the system's.
        if os.path.exists(path):  # noqa: PTH110
            yield text, path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _endangered_environment(repo: Repo, path: Path, script: str, environment: Mapping[str, str]) -> Path | None:
    """The Python environment that `path` is a program of, if that leads to the checkout or is installed into."""
    prefix = path.parent.parent if path.parent.name == "bin" else path.parent if path.name == "bin" else path
    if not any(os.path.exists(prefix / mark) for mark in _ENVIRONMENT_MARKS):  # noqa: PTH110
        if not re.fullmatch(r"python[\d.]*|pytest", path.name) or not _is_python(repo):
            return None
        python = ask_python(
            str(path if path.name != "pytest" else path.with_name("python3")), environment, repo.project
        )
        return prefix if python and " -m venv" not in script and _leads_to_checkout(python, repo) else None
    if path.name.startswith(("uv", "poetry")) or not (path.is_dir() or _runs_python(path)):
        return None
    python = ask_python(str(prefix / "bin/python"), environment, repo.project)
    installs = _INSTALLS.search(script) and " -m venv" not in script
    return prefix if installs or (python and _leads_to_checkout(python, repo)) else None


def _runs_python(program: Path) -> bool:
    if program.name.startswith(("python", "activate")):
        return True
    with program.open("rb") as file:
        return file.read(2) == b"#!"


def _leads_to_checkout(python: Python, repo: Repo) -> bool:
    prefix = Path(python.prefix).resolve()
    probe = Redirection(checkouts(repo), repo.data_dir, (prefix,) if within(prefix, checkouts(repo)) else ())
    hooks = (entry for entry in python.site_entries() if entry.suffix == ".pth" or entry.match("_*edit*.py"))
    texts = (hook.read_text(errors="replace") for hook in hooks if hook.is_file())
    return any(probe.text(text) != text for text in texts) or any(_installed_copies(python, repo))


def _installed_copies(python: Python, repo: Repo) -> Iterator[str]:
    """Packages that were installed from the checkout, and not as editable."""
    for entry in python.site_entries():
        if (record := entry / "direct_url.json").is_file():
            origin = json.loads(record.read_bytes())
            source = Path(unquote(urlsplit(origin["url"]).path)).resolve()
            if "dir_info" in origin and not origin["dir_info"].get("editable") and within(source, checkouts(repo)):
                yield entry.stem


def _is_python(repo: Repo) -> bool:
    return any((repo.project / name).exists() for name in ("pyproject.toml", "setup.py"))


def _is_project_file(repo: Repo, path: Path) -> bool:
    """Tracked, or a folder with something tracked in it."""
    checkout = within(path, checkouts(repo))
    return bool(checkout and Git(checkout).attempt("ls-files", "--", f":(literal){path}").out)


def _is_only_read(text: str, line: str) -> bool:
    users = [command for command in simple_commands(line) if any(text in word for word in command.words)]
    return bool(users) and all(command.program in _ONLY_READ for command in users)


def _scripts(repo: Repo, line: str) -> Iterator[Path]:
    """The project's own shell scripts and recipes that a line runs."""
    for word in dict.fromkeys(re.findall(r"[\w./-]+", line)):
        name = {"make": "Makefile", "just": "justfile"}.get(word, word)
        script = repo.project / name
        if (name != word or name.endswith(".sh")) and not name.startswith("/") and os.path.isfile(script):  # noqa: PTH113
            yield script
