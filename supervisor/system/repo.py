"""The user's repository, and where devspace keeps things for it."""

import hashlib
import json
import os
import re
import stat
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import Assignment, WorkerFolder, write_whole
from devspace.supervisor.system.git import Git, ask

CONFIG_FILE = "devspace.toml"


@dataclass(frozen=True)
class Repo:
    root: Path
    """The user's checkout."""
    common: Path
    """The git directory that all its worktrees share."""
    subfolder: str = ""
    """Where in the checkout the project is, if its devspace.toml is not at the top."""

    @classmethod
    def find(cls, start: Path | None = None) -> "Repo":
        """The repository around `start`. Inside a worker's worktree, that is still the user's checkout."""
        folder = start or Path.cwd()
        # What git would say there is up to the worker.
        if confined := Git(folder.resolve()).confined_to:
            return cls.of(confined.assignment())
        found = ask(folder, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
        if not found.ok:
            if "not a git repository" in found.err:
                raise DevspaceError(f"{folder} is not in a git repository.", "Go to your project, or run: git init")
            raise DevspaceError(f"git cannot work in {folder}: {found.err}")
        root, common = (Path(line).resolve() for line in found.out.split("\n")[-2:])
        worker = WorkerFolder(root.parent)
        if worker.worktree == root and worker.assignment_file.exists():
            return cls.of(worker.assignment())
        return cls(root, common).at(folder)

    @classmethod
    def of(cls, assignment: Assignment) -> "Repo":
        return cls(Path(assignment.checkout), Path(assignment.common), assignment.subfolder)

    def at(self, folder: Path) -> "Repo":
        """With the project that `folder` is in: the nearest one above it that has a devspace.toml."""
        inside = (path for path in (folder.resolve(), *folder.resolve().parents) if path.is_relative_to(self.root))
        project = next((path for path in inside if os.path.lexists(path / CONFIG_FILE)), None)
        return replace(self, subfolder="/".join(project.relative_to(self.root).parts)) if project else self

    @property
    def project(self) -> Path:
        """The folder that holds devspace.toml and sprints/."""
        return self.root / self.subfolder

    @property
    def git(self) -> Git:
        return Git(self.root)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(bytes(self.common)).hexdigest()[:12]

    @cached_property
    def state_dir(self) -> Path:
        """The store, the supervisor's lock and log, and the inbox."""
        return self.common / "devspace"

    @property
    def data_dir(self) -> Path:
        """Worker folders and the gate's checkout: outside the user's checkout."""
        name = self.common.parent.name if self.common.name == ".git" else self.common.name
        return data_home() / f"{slug(name)}-{self.id}"

    @property
    def socket(self) -> Path:
        return runtime_dir() / f"{self.id}.sock"

    @property
    def tmux_socket(self) -> Path:
        return runtime_dir() / f"{self.id}.tmux"


def data_home() -> Path:
    return _data_home(os.environ.get("XDG_DATA_HOME"), os.environ.get("HOME"))


@cache
def _data_home(named: str | None, _home: str | None) -> Path:
    """Resolving it is slow for something that every round asks for."""
    return Path(named or Path.home() / ".local/share").resolve() / "devspace"


def runtime_dir() -> Path:
    """This user's sockets. Fixed and short: every command must find them, and a socket's path has 104 bytes."""
    folder = Path(f"/tmp/devspace-run-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise DevspaceError(f"{folder} is not a private folder of yours.", "Remove it, then try again.")
    return folder


def private_dir(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def write_json(path: Path, value: object) -> None:
    write_whole(private_dir(path.parent) / path.name, json.dumps(value))


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """Changes whenever the file does."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


def nearest_existing(folder: Path) -> Path:
    return folder if os.path.exists(folder) else nearest_existing(folder.parent)  # noqa: PTH110


def slug(name: str) -> str:
    """`name` as one part of a branch name or path. Different names stay different."""
    safe = re.sub(r"[^\w.-]+|\.{2,}|^[.-]|\.lock$|\.$", "_", name)[:60]
    return safe if safe == name else f"{safe}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:6]}"
