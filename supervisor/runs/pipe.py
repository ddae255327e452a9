"""One process of a job: its output line by line, and the hook calls that arrive while it runs."""

import contextlib
import json
import os
import selectors
import socket
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Json
from devspace.supervisor.agents.hook import AGENT_VARIABLE
from devspace.supervisor.runs.limits import TICK

_KEPT_ERRORS = 4000
# The hook ends this pid if nobody answers it, and only the process itself knows its pid before it starts.
_NAME_PID = f'export {AGENT_VARIABLE}=$$; exec "$@"'


class Piped:
    def __init__(self, argv: list[str], cwd: Path, environment: Mapping[str, str], stdin: str = "") -> None:
        with tempfile.TemporaryFile() as source:
            source.write(stdin.encode(errors="replace"))
            source.seek(0)
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", _NAME_PID, "devspace", *argv],
                cwd=cwd,
                env={**environment, "PWD": str(cwd)},
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # Ctrl-C reaches only us, and nothing can prompt on the caller's terminal.
                start_new_session=True,
            )
        self._selector = selectors.DefaultSelector()
        self._output, self._errors = bytearray(), bytearray()
        for pipe, buffer in ((self.process.stdout, self._output), (self.process.stderr, self._errors)):
            assert pipe
            self._selector.register(pipe, selectors.EVENT_READ, buffer)

    @property
    def errors(self) -> str:
        """The end of its standard error."""
        return self._errors.decode(errors="replace").strip()

    def watch(self, hooks: "HookSocket") -> None:
        """Let a hook call cut the wait for output short."""
        self._selector.register(hooks.listener, selectors.EVENT_READ)

    def lines(self, wait: float = TICK) -> list[str]:
        """The whole lines that have arrived."""
        if all(key.data is None for key in self._selector.get_map().values()):
            wait = min(wait, 0.01)  # With both pipes closed, it is about to exit.
        self._read(wait)
        end = self._output.rfind(b"\n") + 1
        whole = self._output[:end].decode(errors="replace")
        del self._output[:end]
        return whole.split("\n")[:-1]

    def last_lines(self) -> list[str]:
        """What is left once its processes have been ended."""
        self.process.kill()
        self.process.wait()
        lines = self.lines(0) + ([self._output.decode(errors="replace")] if self._output else [])
        self._selector.close()
        for pipe in filter(None, (self.process.stdout, self.process.stderr)):
            pipe.close()
        return lines

    def _read(self, wait: float) -> None:
        for key, _ in self._selector.select(wait):
            if key.data is None:
                continue
            # A pipe holds less than this, so one read empties it.
            if data := os.read(key.fd, 1 << 20):
                key.data.extend(data)
            else:
                self._selector.unregister(key.fileobj)
        del self._errors[:-_KEPT_ERRORS]


class HookSocket:
    """Speaks the supervisor's side of `agents.hook`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen(128)
        self.listener.setblocking(False)
        self._held: list[socket.socket] = []

    def serve(self, answer: Callable[[Json], str | None]) -> None:
        """Answer one call, if any is waiting. None keeps the hook waiting."""
        try:
            connection, _ = self.listener.accept()
        except BlockingIOError:
            return
        self._held.append(connection)
        connection.settimeout(10)
        try:
            with connection.makefile("rb") as request:
                request.readline()
                payload = json.load(request)
        except (OSError, ValueError):
            payload = None
        reply = answer(payload) if isinstance(payload, dict) else ""
        if reply is not None:
            with self._held.pop(), contextlib.suppress(OSError):
                connection.sendall(reply.encode() + b"\0")

    def close(self) -> None:
        for connection in (self.listener, *self._held):
            connection.close()
        self.path.unlink(missing_ok=True)
