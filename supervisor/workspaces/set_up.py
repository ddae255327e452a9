"""Runs `install` and `setup` for a worker or a job. A program of its own, to be started just as the agent is."""

import os
import signal
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces import by_products
from devspace.supervisor.workspaces.installs import Install
from devspace.supervisor.workspaces.scripts import shell_command


def done_mark(folder: WorkerFolder) -> Path:
    return folder.path / "set-up"


def fresh_mark(folder: WorkerFolder) -> Path:
    """Exists from when the worktree is checked out until something runs in it."""
    return folder.path / "fresh"


def set_up(folder: WorkerFolder, install: str, setup: str) -> None:
    environment = dict(os.environ)
    # Our own git is not the agent's, so it goes round the guard.
    os.environ.pop("GIT_CONFIG_PARAMETERS", None)
    os.environ["PATH"] = environment["PATH"].removeprefix(f"{folder.bin}{os.pathsep}")

    def run(script: str) -> None:
        subprocess.run(shell_command(script), env=environment, check=True)

    fresh = fresh_mark(folder).exists()
    fresh_mark(folder).unlink(missing_ok=True)
    with by_products.recorded(folder):
        if install and fresh:
            waiting = cache(lambda: print("devspace: waiting for the same install in another workspace", flush=True))
            if Install(Repo.of(folder.card()), folder, install, environment).provide(partial(run, install), waiting):
                print("devspace: reused an earlier install", flush=True)
        elif install:
            run(install)
        if setup:
            run(setup)
    done_mark(folder).touch()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        set_up(WorkerFolder(Path(sys.argv[1])), *sys.argv[2:])
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode if failure.returncode > 0 else 128 - failure.returncode)
    except (DevspaceError, OSError) as error:
        sys.exit(f"devspace: {error}")
