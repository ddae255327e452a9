"""A project as a new worktree will have it, and what can be proposed for one."""

import posixpath
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from devspace.supervisor.system.git import ask
from devspace.supervisor.system.text import one_line

_DECODERS: dict[str, Callable[[str], object]] = {".json": msgspec.json.decode, ".toml": msgspec.toml.decode}


@dataclass(frozen=True)
class Proposal:
    install: str = ""
    setup: str = ""
    check: str = ""
    cache: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """What could not be worked out, as sentences for the user."""
    wrapper: str = ""
    """Goes before a command that needs what `install` installed."""
    squash: bool = False
    message: str = ""


@dataclass(frozen=True)
class Project:
    """One folder of a repository. A file that git ignores, such as a local lock file, is not part of it."""

    root: Path
    all_files: frozenset[str]
    folder: str = "."

    @classmethod
    def read(cls, root: Path, folder: str) -> "Project":
        listed = ask(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").out.split("\0")
        return cls(root, frozenset(filter(None, listed))).at(folder)

    def at(self, folder: str) -> "Project":
        return replace(self, folder=self.path(folder))

    def path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))

    def way_to(self, other: "Project") -> str:
        return posixpath.relpath(self.root / other.folder, self.root / self.folder)

    def upwards(self) -> Iterator["Project"]:
        """This folder, then each one above it."""
        yield self
        if self.folder != ".":
            yield from self.at("..").upwards()

    @cached_property
    def files(self) -> list[str]:
        prefix = "" if self.folder == "." else f"{self.folder}/"
        return sorted(name.removeprefix(prefix) for name in self.all_files if name.startswith(prefix))

    def folders_with(self, *names: str) -> list[str]:
        """Those below this one."""
        parts = (name.rpartition("/") for name in self.files)
        return sorted({folder for folder, _, name in parts if folder and name in names})

    def has(self, *names: str) -> bool:
        return any(self.path(name) in self.all_files for name in names)

    def ignores(self, folder: str) -> bool:
        return ask(self.root, "check-ignore", "-q", "--", f"./{self.path(folder)}/").ok

    def text(self, name: str) -> str:
        path = self.root / self.path(name)
        return path.read_text("utf-8-sig", errors="replace") if self.has(name) and path.is_file() else ""

    def data(self, name: str) -> dict[str, Any]:
        """A JSON, TOML or YAML file. Empty if there is none."""
        decode = _DECODERS.get(posixpath.splitext(name)[1], msgspec.yaml.decode)
        try:
            return table(decode(text)) if (text := self.text(name)) else {}
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise Unreadable(f"{self.path(name)} cannot be read: {one_line(str(error))}") from None


class Unreadable(Exception):
    pass


def table(value: object, *keys: str) -> dict[str, Any]:
    """The table at `keys`. Empty where the file has anything else."""
    if not isinstance(value, dict):
        return {}
    return table(value.get(keys[0]), *keys[1:]) if keys else value


def texts(value: object) -> list[str]:
    """A value that may be one text or a list of them."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def chain(commands: Iterable[str]) -> str:
    return " && ".join(dict.fromkeys(filter(None, commands)))


def run_in(folder: str, command: str) -> str:
    if not command or folder == ".":
        return command
    return f"(cd {shlex.quote(f'./{folder}' if folder.startswith('-') else folder)} && {command})"
