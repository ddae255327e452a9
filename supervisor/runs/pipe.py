"""A process on pipes, and its output line by line."""

import os
import selectors
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

TICK = 0.1
"""The longest wait for output, in seconds."""
_KEPT_ERRORS = 4000
_LONGEST_LINE = 64 << 20


class Piped:
    def __init__(self, argv: list[str], cwd: Path, environment: Mapping[str, str], stdin: str = "") -> None:
        with tempfile.TemporaryFile() as source:
            source.write(stdin.encode(errors="replace"))
            source.seek(0)
            self.process = subprocess.Popen(
                argv,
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

    def watch(self, bell: socket.socket) -> None:
        """Let a byte on this socket cut the wait for output short."""
        self._selector.register(bell, selectors.EVENT_READ)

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
            # A pipe holds less than this, so one read empties it.
            if not (data := os.read(key.fd, 1 << 20)):
                self._selector.unregister(key.fileobj)
            elif key.data is not None:
                key.data.extend(data)
        del self._errors[:-_KEPT_ERRORS]
        del self._output[:-_LONGEST_LINE]
