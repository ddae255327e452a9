"""The environment that a worker, a job or a check runs in."""

import os
import shlex
import sys
from collections.abc import Mapping

from devspace.supervisor.system.folder import FOLDER_VARIABLE, WorkerFolder
from devspace.supervisor.system.repo import private_dir

# These describe the terminal and folder of the command that started the sprint, not the worker's.
_NOT_INHERITED = frozenset({"TMUX", "TMUX_PANE", "PWD", "OLDPWD", "COLUMNS", "LINES"})


def worker_environment(base: Mapping[str, str], folder: WorkerFolder, variables: Mapping[str, str]) -> dict[str, str]:
    """`base` with `devspace` on its PATH and the mark by which the folder's processes are found."""
    command = private_dir(folder.bin) / "devspace"
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -E -P -m devspace.tui.cli.main "$@"\n'
    if not command.exists() or command.read_text() != script:
        draft = command.with_name(f".devspace-{os.urandom(4).hex()}")
        draft.write_text(script)
        draft.chmod(0o700)
        draft.replace(command)
    inherited = {name: value for name, value in base.items() if name not in _NOT_INHERITED}
    path = f"{folder.bin}{os.pathsep}{base.get('PATH') or os.defpath}"
    return inherited | {"PATH": path, FOLDER_VARIABLE: str(folder.path), **variables}


def with_additions(environment: Mapping[str, str], additions: Mapping[str, str]) -> dict[str, str]:
    """An empty addition removes the variable."""
    return {name: value for name, value in {**environment, **additions}.items() if additions.get(name) != ""}
