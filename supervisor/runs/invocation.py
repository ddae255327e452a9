"""What a runner is to do, and the commands by which it and the agent's hooks reach their owner."""

import marshal
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from devspace.supervisor.runs.server import Request
from devspace.supervisor.system.folder import FOLDER_VARIABLE

_SUPERVISOR = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Invocation:
    """It holds the environment, so it goes over the socket and never to a disk or a command line."""

    argv: list[str]
    cwd: str
    environment: dict[str, str]
    inbox: str
    """Where it leaves word of how each step ended."""
    setup: list[str] | None = None
    owner: int | None = None
    """The pid of a process that it must not outlive."""
    in_sandbox: dict[str, str] | None = None
    """If `argv` enters a sandbox, the environment for that. `setup` stays outside, and has `environment`."""

    def send(self, request: Request, locks: Iterable[int | None]) -> None:
        """The runner shares `locks`, so that nobody takes over a slot, home or thread in which an agent still runs."""
        request.reply(marshal.dumps(msgspec.to_builtins(self)), [lock for lock in locks if lock is not None])


def runner_command(folder: Path | str, socket: Path, serial: int = 0, run: int = 0) -> list[str]:
    return ["/usr/bin/env", f"{FOLDER_VARIABLE}={folder}", *_bare_script("runs/runner.py", socket, serial, run)]


def runner_environment(inherited: Mapping[str, str]) -> dict[str, str]:
    """Only what Python and tmux need to start. Any process of the user's can read it."""
    needed = ("HOME", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH")
    return {name: inherited[name] for name in needed if name in inherited}


def hook_command(socket: Path, serial: int = 0, run: int = 0) -> tuple[str, ...]:
    return _bare_script("agents/hook.py", socket, serial, run)


def _bare_script(name: str, *arguments: object) -> tuple[str, ...]:
    """Run by path and without site-packages, which starts several times faster than a module."""
    return (sys.executable, "-I", "-S", f"{_SUPERVISOR}/{name}", *map(str, arguments))
