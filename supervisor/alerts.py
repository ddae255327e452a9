"""The step that runs the user's own command when something needs a person or a sprint ends."""

import subprocess

from devspace.supervisor.context import Context
from devspace.supervisor.model import LogEntry
from devspace.supervisor.store import read_log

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
        sprint = self.store.sprints.get(entry.sprint)
        command = self.ctx.config(sprint.name if sprint else None).alerts.command
        if not command:
            return False
        about = f"{entry.sprint}/{entry.task} {entry.kind}: " if entry.task else ""
        environment = self.ctx.environment(entry.sprint) | {
            "DEVSPACE_EVENT": entry.kind,
            "DEVSPACE_SPRINT": entry.sprint,
            "DEVSPACE_TASK": entry.task,
            "DEVSPACE_MESSAGE": about + entry.text,
        }
        folder = sprint.checkout if sprint else self.ctx.repo.root

        def run() -> None:
            message = f"{about}{entry.text}\n".encode()
            quiet = subprocess.DEVNULL
            argv = ["/bin/sh", "-c", command]
            subprocess.run(argv, cwd=folder, env=environment, input=message, stdout=quiet, timeout=_TIMEOUT, check=True)

        # Only logged: an alert about it would run the same command again.
        def failed(error: Exception) -> None:
            status = (
                f"exited with status {error.returncode}" if isinstance(error, subprocess.CalledProcessError) else ""
            )
            self.store.log("alert", f"alerts.command {status or f'failed: {type(error).__name__}'}")

        self.ctx.background("alert", run, lambda _: None, failed)
        return True
