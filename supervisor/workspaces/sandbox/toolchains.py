"""Finds what the programs on a PATH need to read, without taking in the rest of the home around them."""

import contextlib
import os
import site
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from devspace.supervisor.system.repo import file_stamp
from devspace.supervisor.workspaces.sandbox.variables import CERTIFICATES

SYSTEM = ("/usr", "/etc", "/opt", "/sys", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix", "/snap", "/gnu")
_PACKAGE = Path(__file__).resolve().parents[3]
_LIBRARIES = ("lib", "lib64", "libexec", "pyvenv.cfg")
# Shims lead to these, or tools look there. One that ends in * is shown entry by entry, so that more can be added.
_KEPT_IN = {
    "NVM_DIR": ".nvm",
    "VOLTA_HOME": ".volta",
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "SDKMAN_DIR": ".sdkman",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "MISE_GLOBAL_CONFIG_FILE": ".config/mise/config.toml",
    "ASDF_TOOL_VERSIONS_FILENAME": ".tool-versions",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python/[!.]*",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright/[!.]*",
    "PUPPETEER_CACHE_DIR": ".cache/puppeteer/*/*",
    "CYPRESS_CACHE_FOLDER": ".cache/Cypress/*",
}
_NAME_A_PATH = (*CERTIFICATES, "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "DOTNET_ROOT", "PIP_FIND_LINKS")


def needed_by(environment: Mapping[str, str], home: Path) -> list[Path]:
    """Beyond the system's own folders."""
    folders = [Path(entry) for entry in environment.get("PATH", os.defpath).split(os.pathsep)]
    found = [Path("/etc/resolv.conf").resolve()]
    found += (Path(environment[name]) for name in (*_NAME_A_PATH, *_KEPT_IN) if environment.get(name))
    found += (path for pattern in _KEPT_IN.values() for path in home.glob(pattern))
    return [*_existing(found, home), *_for_programs(tuple(folders), home, tuple(map(file_stamp, folders)))]


@lru_cache(8)
def _for_programs(folders: tuple[Path, ...], home: Path, _stamps: object) -> list[Path]:
    """Most of the search, which gives the same for each worker until a program is installed."""
    return _existing([*_own_files(), *_with_installations([*folders], home)], home)


def named_in(command: Iterable[str], home: Path) -> list[Path]:
    """What a configured command needs beyond the PATH: the files that it names, each with its installation."""
    files = [Path(word) for word in command if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113
    programs = [file.parent for file in files if file.parent.name == "bin"]
    installations = [_installation(file.resolve(), home) for file in files]
    return _existing([*files, *installations, *_with_installations(programs, home)], home)


def _own_files() -> Iterator[Path]:
    """`devspace done` and the hooks run inside."""
    import devspace

    yield from map(Path, (sys.prefix, sys.base_prefix, *site.getsitepackages(), *devspace.__path__))
    yield from (_PACKAGE / name for name in ("supervisor", "tui", "templates"))


def _with_installations(folders: list[Path], home: Path) -> Iterator[Path]:
    """Each folder of programs, what is installed around it, and the same for wherever its links lead."""
    waiting, seen = [folder for folder in folders if folder.is_absolute()], set()
    while waiting:
        if (folder := waiting.pop()) in seen or (_is_system(folder) and not folder.is_relative_to("/usr/local")):
            continue
        seen.add(folder)
        yield folder
        if folder.name in ("bin", "sbin", "shims"):
            yield from _around(folder, home)
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            links = [Path(entry.path) for entry in entries if entry.is_symlink()]
            # The first hop too, which may be a link that a version manager moves.
            hops = {hop for link in links for hop in (link.parent / link.readlink(), os.path.realpath(link))}
            for program in (Path(os.path.normpath(hop)) for hop in hops):
                yield _installation(program, home)
                waiting += [program.parent] if program.parent.name == "bin" else []


def _around(programs: Path, home: Path) -> list[Path]:
    """A folder with libraries is an installation, unless it also serves other ends. Others keep logins beside `bin`."""
    top = programs.parent
    libraries = [top / name for name in _LIBRARIES if os.path.lexists(top / name)]
    is_shared = (home / ".local").is_relative_to(top) or os.path.lexists(top / ".git")
    return libraries if is_shared or not libraries else [top]


def _installation(program: Path, home: Path) -> Path:
    if "node_modules" in program.parts:
        return Path(*program.parts[: program.parts.index("node_modules") + 1])
    is_installed = program.parent.name == "bin" and _around(program.parent, home) == [program.parent.parent]
    return program.parent.parent if is_installed else program


def _existing(paths: Iterable[Path], home: Path) -> list[Path]:
    """Each as it is named and as it resolves, since programs go by both."""
    named = {path for path in paths if path.is_absolute() and os.access(path, os.R_OK)}
    both = {Path(form(path)) for path in named for form in (os.path.normpath, os.path.realpath)}
    return sorted(path for path in both if not _is_system(path) and not home.is_relative_to(path.resolve()))


def _is_system(path: Path) -> bool:
    return "/".join(str(path).split("/")[:2]) in SYSTEM
