"""A confined process has pids of its own, so it asks a process outside to watch for runs and to keep the pid file.

That one is started for each connection (see workspaces/sandbox/relay_listener.py), and `outside.serve` is its work. A
request is a line with a verb and a pid. The reply is a line of JSON.
"""

import contextlib
import json
import os
import socket
from pathlib import Path
from typing import Any

from devspace.supervisor.queue.folder import socket_prefix
from devspace.supervisor.queue.lock_queue import LockQueue, Standing
from devspace.supervisor.queue.tickets import Entry
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import SOCKET_INSIDE

ANSWERS_WITHIN = 60


class Relay:
    """Stands in for a `RunDetector` and its `PidFile`."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self.pid_file = self

    @classmethod
    def connect(cls, lock_folder: Path) -> "Relay | None":
        """Each sandbox that runs for this workspace has a socket, and any of them serves."""
        for bell in SOCKET_INSIDE.parent.glob(f"{socket_prefix(lock_folder)}*.bell"):
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(ANSWERS_WITHIN)
            with contextlib.suppress(OSError):
                # First, so that no connection is ever left for the process that the next caller rings for.
                with open(os.open(bell, os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe:  # noqa: PTH123
                    pipe.write(b"\n")
                connection.connect(str(bell.with_suffix("")))
                return cls(connection)
            connection.close()
        return None

    def runs(self, _queue: LockQueue, _standing: Standing) -> list[Entry]:
        return [Entry(**run) for run in self._ask("runs")]

    def take(self) -> bool:
        return bool(self._ask("take"))

    def hand_to(self, pid: int) -> None:
        with contextlib.suppress(DevspaceError):
            self._ask("hand-to", pid)

    def give_back(self, pid: int) -> None:
        with contextlib.suppress(DevspaceError):
            self._ask("give-back", pid)

    def _ask(self, verb: str, pid: int = 0) -> Any:
        try:
            self._connection.sendall(f"{verb} {pid}\n".encode())
            with self._connection.makefile("rb") as stream:
                reply = json.loads(stream.readline())
        except (OSError, ValueError):
            message = "The process that watches for test runs outside the sandbox gave no answer."
            raise DevspaceError(message, "The command did not run. Try it again.") from None
        if "error" in reply:
            raise DevspaceError(*reply["error"])
        return reply["answer"]
