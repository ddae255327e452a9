"""Puts a worker's bare e2e command through the queue: by rewriting it, or for an agent with no hooks by shims."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.queue.runners import Runners
from devspace.supervisor.queue.scripts import RunFinder
from devspace.supervisor.system.repo import private_dir
from devspace.supervisor.system.shell import simple_commands

PREFIX = "devspace e2e -- "
_PROGRAMS = ("npm", "npx", "pnpm", "pnpx", "yarn", "bun", "bunx", "make", "just", "playwright", "cypress", "wdio")
# The shell starts the real program, since Python would hand on its own signal and locale settings.
_SHIM = """#!/bin/sh
{ask} "$@" </dev/null && exec {prefix}{real} "$@"
exec {real} "$@"
"""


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


def with_shims(path: str, folder: Path, settings: E2eSettings) -> str:
    """Write stand-ins for the programs that start tests in `folder`, and return `path` with that in front."""
    shutil.rmtree(folder, ignore_errors=True)
    private_dir(folder)
    named = json.dumps([settings.commands, settings.runners])
    for name in _PROGRAMS:
        if real := shutil.which(name, path=path):
            ask = shlex.join([sys.executable, "-E", "-P", "-m", __name__, named, name])
            (folder / name).write_bytes(os.fsencode(_SHIM.format(ask=ask, prefix=PREFIX, real=shlex.quote(real))))
            (folder / name).chmod(0o700)
    return f"{folder}{os.pathsep}{path}"


if __name__ == "__main__":
    commands, runners = map(tuple, json.loads(sys.argv[1]))
    sys.exit(not through_queue(shlex.join(sys.argv[2:]), E2eSettings(commands, runners), Path.cwd()))
