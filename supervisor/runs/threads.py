"""Threads: each is one conversation, with the home and folder that hold it, and a line of jobs that take turns."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.locks import locked, still_held
from devspace.supervisor.system.repo import Repo, private_dir, write_json

VERSION = 1
LONGEST_NAME = 200


@dataclass
class Thread:
    name: str
    agent: str
    in_place: bool = False
    checkout: str = ""
    subfolder: str = ""
    """Where in the repository its agent works."""
    model: str | None = None
    home: str = ""
    conversation: str = ""
    memory: dict[str, Any] = field(default_factory=dict)
    known_as: list[str] = field(default_factory=lambda: [str(uuid.uuid4())])
    """Every id that callers were given for it. The first serves until the CLI has named a conversation."""
    used: bool = False
    """An agent has worked in it."""
    jobs: list[str] = field(default_factory=list)
    """Their names in `spend`."""
    running: bool = False
    """Still true after the last job was killed outright."""


def key(name: str) -> str:
    """`name` as a file or branch name. Names stay different even where the file system ignores case."""
    safe = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return name if safe == name else f"{safe}_{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}"


def folder_of(repo: Repo, name: str) -> WorkerFolder:
    return WorkerFolder(repo.data_dir / "jobs" / key(name))


def branch_of(name: str) -> str:
    return f"devspace-job/{key(name)}"


def record_file(repo: Repo, name: str) -> Path:
    return repo.state_dir / "threads" / f"{key(name)}.json"


def load(repo: Repo, name: str) -> Thread | None:
    return _read(record_file(repo, name))


def save(repo: Repo, thread: Thread) -> None:
    write_json(record_file(repo, thread.name), asdict(thread) | {"version": VERSION})


def all_threads(repo: Repo) -> Iterator[Thread]:
    """Those that can be read: one damaged record must not hide the rest."""
    for path in sorted((repo.state_dir / "threads").glob("*.json")):
        with contextlib.suppress(DevspaceError):
            if thread := _read(path):
                yield thread


def holding(repo: Repo, conversation: str) -> Thread:
    for thread in all_threads(repo):
        if conversation in thread.known_as:
            return thread
    hint = "Only a conversation that a devspace job began in this repository can be resumed."
    raise DevspaceError(f"No conversation found with session ID: {conversation}", hint, Exit.FAILED)


def _read(path: Path) -> Thread | None:
    try:
        record = json.loads(path.read_bytes())
        if record.pop("version") > VERSION:
            raise DevspaceError(f"{path} was written by a newer devspace.", "Upgrade devspace.")
        return Thread(**record)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        hint = "Delete it to start a new conversation in the thread. Its files are kept."
        raise DevspaceError(f"{path} is damaged.", hint) from None


class Ticket:
    """A place in a thread's line: a numbered file, locked for as long as its holder lives."""

    def __init__(self, repo: Repo, name: str) -> None:
        self._lines = private_dir(repo.state_dir / "lines")
        self._prefix = f"{key(name)}."
        with locked(self._lines):
            self._number = max(self._numbers(), default=0) + 1
            self.descriptor = os.open(self._file(self._number), os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)

    def __enter__(self) -> "Ticket":
        return self

    def __exit__(self, *_: object) -> None:
        with locked(self._lines):
            self._file(self._number).unlink()
            os.close(self.descriptor)

    def is_first(self) -> bool:
        with locked(self._lines):
            return not any(still_held(self._file(number)) for number in self._numbers() if number < self._number)

    def _file(self, number: int) -> Path:
        return self._lines / f"{self._prefix}{number}"

    def _numbers(self) -> list[int]:
        return [int(path.suffix[1:]) for path in self._lines.glob(f"{self._prefix}*")]
