"""Stand-ins on the PATH of an agent that has no hooks, which put its test runs through the queue."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.queue.rewrite import PREFIX, through_queue
from devspace.supervisor.system.repo import private_dir

_PROGRAMS = ("npm", "npx", "pnpm", "pnpx", "yarn", "bun", "bunx", "make", "just", "playwright", "cypress", "wdio")
# The shell starts the real program, since Python would hand on its own signal and locale settings.
_SHIM = """#!/bin/sh
{ask} "$@" </dev/null && exec {prefix}{real} "$@"
exec {real} "$@"
"""


def with_shims(path: str, folder: Path, settings: E2eSettings) -> str:
    """Write them in `folder`, and return `path` with that in front."""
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
