"""Puts a worker's bare e2e command through the queue."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.queue.runners import Runners
from devspace.supervisor.queue.scripts import RunFinder
from devspace.supervisor.system.shell import simple_commands

PREFIX = "devspace e2e -- "


def through_queue(command: str, settings: E2eSettings, cwd: Path | None = None) -> str | None:
    """The line to run instead, or None if it starts no test run outside the queue.

    Given the folder that it runs in, this also looks behind package scripts and make or just targets.
    """
    if not (runs := list(_finder(settings).runs(command, cwd))):
        return None
    commands = simple_commands(command)
    # A server started for the test needs its port as much as the test does, and `eval` is no program.
    needs_shell = any(found.background for found in commands) or any("eval" in run.wrappers for run in runs)
    if needs_shell and not any(run.background for run in runs):
        return f"{PREFIX}bash -c {shlex.quote(command)}"
    # In place, so that the agent's own shell still does the `cd`, the pipes and the variables.
    for start in sorted({run.start for run in runs}, reverse=True):
        command = command[:start] + PREFIX + command[start:]
    return command


def scripted_runs(settings: E2eSettings, cwd: Path) -> Iterator[str]:
    """Commands such as `npm run e2e` that `through_queue` would rewrite in this project."""
    return _finder(settings).named_runs(cwd)


def _finder(settings: E2eSettings) -> RunFinder:
    named = (found.words for line in (*settings.commands, *settings.runners) for found in simple_commands(line)[-1:])
    return RunFinder(Runners(named))
