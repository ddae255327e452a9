"""Judges a shell command that an agent is about to run."""

from pathlib import Path

from devspace.supervisor.agents.adapter import Verdict
from devspace.supervisor.config.schema import Config
from devspace.supervisor.queue.rewrite import through_queue
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.shell import simple_commands
from devspace.supervisor.workspaces.guard.screen import refusal


def screen(command: str, cwd: Path, config: Config, folder: WorkerFolder | None) -> Verdict:
    if folder and (reason := refusal(command, cwd, folder.card())):
        return Verdict(deny=reason)
    if queued := through_queue(command, config.e2e):
        return Verdict(command=queued)
    # Repeating a command that takes its turn already gives it the time that the wait needs.
    return Verdict(command=command if _takes_a_turn(command) else "")


def _takes_a_turn(command: str) -> bool:
    return "devspace" in command and any(
        len(found.words) > 1 and Path(found.words[0]).name.startswith("devspace") and found.words[1] in ("e2e", "lock")
        for found in simple_commands(command)
    )
