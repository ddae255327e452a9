"""Questions to Codex itself, over `codex app-server`. None of them reaches a model."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from devspace.supervisor.agents.logs import Json, as_object, as_text, parse
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line

_PATIENCE = 120
_HINT = "Check Codex's config.toml, and run `devspace doctor` to see whether this version of Codex is a tested one."


class AppServer:
    def __init__(self, process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        self._process, self._errors = process, errors

    def ask(self, method: str, **params: object) -> Json:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with contextlib.suppress(BrokenPipeError):
            requests.write(json.dumps({"id": method, "method": method, "params": params}).encode() + b"\n")
            requests.flush()
        for reply in map(parse, replies):
            if reply.get("id") != method:
                continue
            if "error" in reply:
                message = as_text(as_object(reply["error"]).get("message"))
                raise DevspaceError(f"Codex refused {method}: {one_line(message, 500)}", _HINT)
            return as_object(reply.get("result"))
        self._errors.seek(0)
        said = one_line(mask(self._errors.read().decode(errors="replace"))[-500:], 500)
        # Not bad input: a second try may work, as when several start at once in a new home.
        raise DevspaceError(f"Codex ended without answering {method}. {said}", _HINT, Exit.FAILED)


@contextlib.contextmanager
def app_server(argv: list[str], cwd: Path, environment: Mapping[str, str]) -> Iterator[AppServer]:
    with tempfile.TemporaryFile() as errors:
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            [*argv, "app-server"], cwd=cwd, env=environment, stdin=pipe, stdout=pipe, stderr=errors, process_group=0
        )
        deadline = threading.Timer(_PATIENCE, _kill, [process])
        deadline.start()
        try:
            server = AppServer(process, errors)
            server.ask("initialize", clientInfo={"name": "devspace", "version": "1"})
            yield server
        finally:
            process.communicate()  # It ends with its input.
            deadline.cancel()


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
