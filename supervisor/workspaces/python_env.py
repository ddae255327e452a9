"""The Python environment that the user's shell runs, and a workspace's own that is laid over it.

The overlay is a virtual environment that sees the user's packages, takes whatever is installed, and finds the project
in the worktree wherever the user's finds it in the checkout. Making one copies no package and starts no program.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from devspace.supervisor.workspaces.folders import stamp
from devspace.supervisor.workspaces.redirection import Redirection

_PROBE = """
import sys; sys.path[:] = filter(None, sys.path)
import json, os, site, sysconfig
base = getattr(sys, "_base_executable", sys.executable)
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
sites = user + site.getsitepackages()
print(json.dumps({
    "prefix": sys.prefix,
    "is_venv": sys.prefix != sys.base_prefix,
    "executable": sys.executable,
    "base": os.path.realpath(base),
    "version": "%d.%d.%d" % sys.version_info[:3],
    "library": sysconfig.get_path("purelib", "posix_prefix", {"base": "."}),
    "sites": sorted(sites, key=lambda path: (sys.path + sites).index(path)),
    "scripts": [sysconfig.get_path("scripts")] + [os.path.join(site.getuserbase(), "bin") for _ in user],
}))
"""
_CHOOSE_PYTHON = ("HOME", "PATH", "PYENV_VERSION", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE")
# Both a shell script and Python, as a first line cannot hold a long path or one with a space.
_LAUNCHER = """#!/bin/sh
'''exec' {python} "$0" "$@"
' '''
import runpy
runpy.run_path({script!r}, run_name="__main__")
"""
_ACTIVATE = 'VIRTUAL_ENV={0}\nPATH="$VIRTUAL_ENV/bin:$PATH"\nexport VIRTUAL_ENV PATH\n'
# How the .pth file of a namespace package asks which folder it is in.
_OWN_FOLDER = "sys._getframe(1).f_locals['sitedir']"


@dataclass(frozen=True)
class Python:
    found: str
    """As the shell finds it, which may be a version manager's shim."""
    prefix: str
    is_venv: bool
    executable: str
    base: str
    """The interpreter itself."""
    version: str
    library: str
    """Where site-packages is in a virtual environment."""
    sites: list[str]
    scripts: list[str]

    def site_entries(self) -> Iterator[Path]:
        for site in filter(Path.is_dir, map(Path, self.sites)):
            yield from sorted(entry for entry in site.iterdir() if entry.name != "__pycache__")


def users_python(environment: Mapping[str, str], project: Path) -> Python | None:
    """That of the active virtual environment, or else the first on PATH."""
    active = [f"{environment['VIRTUAL_ENV']}/bin"] if environment.get("VIRTUAL_ENV") else []
    folders = [*active, *filter(os.path.isabs, environment.get("PATH", os.defpath).split(os.pathsep))]
    found = (shutil.which(f"{folder}/{name}") for folder in folders for name in ("python3", "python"))
    if not (program := next(filter(None, found), None)):
        return None
    return ask_python(program, environment, project)


def ask_python(program: str, environment: Mapping[str, str], project: Path) -> Python | None:
    """None if it does not run."""
    chosen = {name: value for name, value in environment.items() if name in _CHOOSE_PYTHON or "PYENV" in name}
    return _ask(program, project, tuple(chosen.items()), stamp(program) + stamp(project / ".python-version"))


@lru_cache(32)
def _ask(program: str, project: Path, variables: tuple[tuple[str, str], ...], _stamps: str) -> Python | None:
    try:
        argv = [program, "-B", "-c", _PROBE]
        done = subprocess.run(argv, cwd=project, env=dict(variables), input=b"", capture_output=True, timeout=60)
        return Python(program, **json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError):
        return None


def lay_over(python: Python, overlay: Path, redirection: Redirection, path: str) -> None:
    """Make the overlay, unless it is there. `path` is the user's PATH."""
    if (overlay / "pyvenv.cfg").exists():
        return
    shutil.rmtree(overlay, ignore_errors=True)
    site, programs = overlay / python.library, overlay / "bin"
    site.mkdir(parents=True)
    programs.mkdir()
    if not (overlay / "lib64").exists():
        (overlay / "lib64").symlink_to("lib")
    for name in ("python", "python3", f"python{python.version.rpartition('.')[0]}"):
        (programs / name).symlink_to(python.base)
    _write(programs / "activate", _ACTIVATE.format(shlex.quote(str(overlay))))
    _link_packages(python, site, redirection)
    _link_programs(python, programs, path)
    # Which packages show through is part of what an install's result depends on.
    _write(overlay / "underneath", "\n".join(map(str, [python.base, *python.site_entries()])))
    settings = {"home": Path(python.base).parent, "include-system-site-packages": "false", "version": python.version}
    _write(overlay / "pyvenv.cfg", "".join(f"{key} = {value}\n" for key, value in settings.items()))


def _link_packages(python: Python, site: Path, redirection: Redirection) -> None:
    lines = list(python.sites)
    for entry in python.site_entries():
        if os.path.lexists(site / entry.name):
            continue
        if entry.suffix == ".pth" and entry.is_file() and not entry.name.startswith("."):
            for line in map(str.rstrip, _read(entry).splitlines()):
                if line.startswith(("import ", "import\t")):
                    lines.append(redirection.text(line).replace(_OWN_FOLDER, repr(str(entry.parent))))
                elif line and not line.startswith("#"):
                    lines.append(redirection.path(str(entry.parent / line)))
        elif entry.is_symlink() and (ours := redirection.path(str(entry))) != str(entry):
            (site / entry.name).symlink_to(ours)
        elif entry.name.startswith("_") and entry.suffix == ".py" and entry.is_file():
            # The import hook of an editable install. Ours is found first.
            hook = redirection.text(_read(entry))
            if hook != _read(entry):
                _write(site / entry.name, hook)
    # Named to be read last, so that what is installed in the overlay comes first.
    _write(site / "zz-devspace.pth", "\n".join(lines) + "\n")


def _link_programs(python: Python, programs: Path, path: str) -> None:
    """A console script such as pytest names the user's interpreter, so each gets a twin that names ours."""
    own = {*python.scripts, str(Path(python.found).parent)}
    # The overlay goes first on PATH, where it must not hide a program that the user's shell prefers.
    folders_before = takewhile(lambda folder: folder.rstrip("/") not in own, path.split(os.pathsep))
    earlier = os.pathsep.join(folders_before) if own.intersection(path.split(os.pathsep)) else ""
    folders = b"|".join(re.escape(os.fsencode(folder)) for folder in {*own, str(Path(python.executable).parent)})
    names_it = re.compile(rb"#!(/bin/sh\n'''exec')? ?['\"]?(%b)/(python|pypy)" % folders)
    # A system's own packages put their scripts beside the interpreter.
    places = dict.fromkeys([*reversed(python.scripts), str(Path(python.executable).parent)])
    for script in (entry for folder in places for entry in Path(folder).glob("*")):
        twin = programs / script.name
        if os.path.lexists(twin) or not script.is_file() or not os.access(script, os.R_OK | os.X_OK):
            continue
        with script.open("rb") as file:
            is_python = names_it.match(file.read(4096))
        if (is_python or python.is_venv) and not shutil.which(script.name, path=earlier):
            if is_python:
                _write(twin, _LAUNCHER.format(python=shlex.quote(str(programs / "python")), script=str(script)))
                twin.chmod(0o755)
            else:
                twin.symlink_to(script)


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes())


def _write(path: Path, text: str) -> None:
    path.write_bytes(os.fsencode(text))
