"""The user's settings for git and the package managers, as a sandbox's home shows them: with no credential."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
import tomli_w

from devspace.supervisor.config.schema import Config
from devspace.supervisor.system.git import ask, without_repository
from devspace.supervisor.system.secrets import is_credential

GitEntries = list[tuple[str, str]]
"""Keys as git lists them, in the order that it reads them."""

# They say where packages come from. Each is given with the variable that may name another file.
_COPIED = {
    ".npmrc": "NPM_CONFIG_USERCONFIG",
    ".config/pip/pip.conf": "PIP_CONFIG_FILE",
    **dict.fromkeys((".pip/pip.conf", ".config/uv/uv.toml", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc"), ""),
    **dict.fromkeys((".cargo/config.toml", ".config/go/env", ".config/git/ignore", ".config/git/attributes"), ""),
}
# Includes have been read already, and the keys for signing stay outside.
_NOT_FOR_GIT = re.compile(r"(credential|include|includeif|sendemail|gpg)\..*|.*\.(extraheader|gpgsign|cookiefile)")
_LOGIN_IN_URL = re.compile(r"(?<!ssh://)(?<=://)[^/]*@|\?.*")
_GIT_FILES = ("core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "http.sslcainfo")


def tool_files(environment: Mapping[str, str], home: Path) -> Iterator[tuple[str, Path, str]]:
    """Each file's path in a sandbox's home, the user's own file, and its whole text."""
    settings_folder = Path(environment.get("XDG_CONFIG_HOME") or home / ".config")
    for name, variable in _COPIED.items():
        usual = settings_folder / name.removeprefix(".config/") if name.startswith(".config/") else home / name
        source = Path(environment.get(variable) or usual)
        with contextlib.suppress(OSError):
            yield name, source, os.fsdecode(source.read_bytes())


def queue_settings(config: Config) -> str:
    # A pid means nothing across a sandbox's edge, so the pid file is kept from outside.
    e2e = {"commands": config.e2e.commands, "runners": config.e2e.runners}
    locks = {name: msgspec.structs.asdict(lock) for name, lock in config.locks.items()}
    locks = {name: {key: value for key, value in lock.items() if value} for name, lock in locks.items()}
    return tomli_w.dumps({"e2e": e2e, "locks": locks})


def git_settings(checkout: Path, environment: Mapping[str, str], home: Path) -> tuple[str, list[Path]]:
    """The user's global ones as they apply in the checkout, and the files that they name."""
    return for_sandbox(git_entries(checkout, environment, "--global"), home)


def git_entries(checkout: Path, environment: Mapping[str, str], *scope: str) -> GitEntries:
    listed = ask(checkout, "config", *scope, "--includes", "--list", "-z", env=without_repository(environment)).out
    entries = (entry.partition("\n") for entry in listed.split("\0") if entry)
    return [(key, value if has_value else "true") for key, has_value, value in entries]


def for_sandbox(entries: GitEntries, home: Path) -> tuple[str, list[Path]]:
    """A file of those that hold no credential, and the files that they name. A remote keeps its bare address."""
    bare = ((key, _LOGIN_IN_URL.sub("", value) if key.endswith("url") else value) for key, value in entries)
    kept = [(key, value) for key, value in bare if not (_NOT_FOR_GIT.fullmatch(key) or is_credential(key, value))]
    files = [home / value.removeprefix("~/") for key, value in kept if key in _GIT_FILES and value[:1] in ("~", "/")]
    return git_file(kept), files


def git_file(entries: GitEntries) -> str:
    return "".join(_git_entry(key, value) for key, value in entries)


def _git_entry(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    return f"[{section}{dot and ' ' + _quoted(subsection)}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
