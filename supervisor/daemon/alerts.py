"""The step that runs the user's own command when something needs a person or a sprint ends."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

from devspace.supervisor.core.store import read_log
from devspace.supervisor.core.task import LogEntry
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workers.context import Context, log

_TIMEOUT = 30


class Alerts:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.seen: int = self.store.note("alerted", 0)

    def reconcile(self) -> None:
        if self.ctx.busy("alert"):
            return
        for entry in read_log(self.store.db, after=self.seen):
            self.seen = entry.number
            if entry.alert:
                self.store.set_note("alerted", entry.number)
                if self._send(entry):
                    return

    def _send(self, entry: LogEntry) -> bool:
        # A spawned task has a sprint of its own.
        own = f"{entry.sprint}/{entry.task}"
        sprint = self.store.sprints.get(name := own if own in self.store.sprints else entry.sprint)
        command = self.ctx.config(sprint.name if sprint else None).alerts.command
        if not command:
            return False
        about = f"{entry.sprint}/{entry.task} {entry.kind}: " if entry.task else ""
        environment = self.ctx.environment(name) | {
            "DEVSPACE_EVENT": entry.kind,
            "DEVSPACE_SPRINT": entry.sprint,
            "DEVSPACE_TASK": entry.task,
            "DEVSPACE_MESSAGE": about + entry.text,
        }
        folder = sprint.project if sprint else self.ctx.repo.project
        self.ctx.background("alert", lambda: _run(command, folder, environment), lambda _: None, self._failed)
        return True

    def _failed(self, error: Exception) -> None:
        # Only logged: an alert about it would run the same command again.
        self.store.log("alert", f"alerts.command failed: {error}")


def _run(command: str, folder: Path, environment: dict[str, str]) -> None:
    argv, quiet = ["/bin/sh", "-c", command], subprocess.DEVNULL
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            argv, cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=quiet, stderr=errors, process_group=0
        ) as sh,
    ):
        try:
            sh.communicate(f"{environment['DEVSPACE_MESSAGE']}\n".encode(), _TIMEOUT)
        except subprocess.TimeoutExpired:
            os.killpg(sh.pid, signal.SIGKILL)
            raise DevspaceError(f"it was ended after {_TIMEOUT} s") from None
        finally:
            # Not straight into supervisor.log: it may quote the address or token that it posts with.
            errors.seek(0)
            if said := errors.read().decode(errors="replace").strip():
                log.warning("alerts.command said: %s", said)
    if sh.returncode:
        raise DevspaceError(f"exit status {sh.returncode}")
