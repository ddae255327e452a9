"""Runs `install` and `setup` for a worker or a job. A program of its own, to be started just before the agent.

In a confined workspace it stays outside, where the kept installs are, and each of its commands enters the sandbox.
"""

import json
import os
import signal
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

from devspace.supervisor.system import nofollow
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo, write_json
from devspace.supervisor.system.shell import shell_command
from devspace.supervisor.workspaces import by_products
from devspace.supervisor.workspaces.install_inputs import MANIFEST
from devspace.supervisor.workspaces.installs import Install
from devspace.supervisor.workspaces.sandbox.confinement import wrap

_INSTALLED = "installed-from.json"


def done_mark(folder: WorkerFolder) -> Path:
    return folder.path / "set-up"


def fresh_mark(folder: WorkerFolder) -> Path:
    """Exists from when the worktree is checked out until something runs in it."""
    return folder.path / "fresh"


def is_outdated(folder: WorkerFolder) -> bool:
    """Whether a manifest or a lock file has changed since `install` ran, and none of them is in conflict."""
    if not (done_mark(folder).exists() and (note := nofollow.read(folder.notes / _INSTALLED))):
        return False
    installed = json.loads(note)
    manifests = _manifests(folder, installed["line"])
    return manifests != installed["manifests"] and all(" 0\t" in entry for entry in manifests)


def _manifests(folder: WorkerFolder, install: str) -> list[str]:
    """Their entries in the index, with those of the files that the line names."""
    named = {Path(word).name for word in install.split()}
    entries = Git(folder.worktree).paths("ls-files", "-z", "--stage")
    return [one for one in entries if MANIFEST.search(path := one.partition("\t")[2]) or Path(path).name in named]


def _note_installed(folder: WorkerFolder, install: str) -> None:
    write_json(folder.notes / _INSTALLED, {"line": install, "manifests": _manifests(folder, install)})


def _leave_guard(folder: WorkerFolder) -> dict[str, str]:
    """Our own git is not the agent's, so it goes round the guard. Returns the agent's environment."""
    environment = dict(os.environ)
    os.environ.pop("GIT_CONFIG_PARAMETERS", None)
    # Nor may it be a program that the workspace holds, as this process is not confined.
    entries = environment["PATH"].split(os.pathsep)
    outside = (entry for entry in entries if not Path(entry).absolute().is_relative_to(folder.path))
    os.environ["PATH"] = os.pathsep.join(outside)
    return environment


def _run(
    folder: WorkerFolder, script: str, cwd: Path, environment: dict[str, str]
) -> subprocess.CompletedProcess[bytes]:
    argv, environment = wrap(folder, shell_command(script), cwd, environment)
    return subprocess.run(argv, cwd=cwd, env=environment, check=False)


def set_up(folder: WorkerFolder, install: str, setup: str) -> None:
    environment = _leave_guard(folder)

    def run(script: str) -> None:
        _run(folder, script, Path.cwd(), environment).check_returncode()

    fresh = fresh_mark(folder).exists()
    fresh_mark(folder).unlink(missing_ok=True)
    (folder.notes / _INSTALLED).unlink(missing_ok=True)
    with by_products.recorded(folder):
        if install and fresh:
            waiting = cache(lambda: print("devspace: waiting for the same install in another workspace", flush=True))
            if Install(Repo.of(folder.assignment()), folder, install, environment).provide(
                partial(run, install), waiting
            ):
                print("devspace: reused an earlier install", flush=True)
        elif install:
            run(install)
        if setup:
            run(setup)
    if install:
        _note_installed(folder, install)
    done_mark(folder).touch()


def update_dependencies(folder: WorkerFolder) -> bool:
    """Run `install` again if it is outdated. For a process in the workspace's environment. False if it failed."""
    if not is_outdated(folder):
        return True
    install = json.loads(nofollow.read(folder.notes / _INSTALLED))["line"]
    environment, cwd = _leave_guard(folder), folder.worktree / folder.assignment().subfolder
    print("devspace: a manifest or a lock file has changed, so `install` runs again", flush=True)
    with by_products.recorded(folder):
        status = _run(folder, install, cwd, environment).returncode
    if status:
        print(f"devspace: `install` exited with status {status}. Fix the cause, then run: devspace sync", flush=True)
    else:
        _note_installed(folder, install)
    return not status


def _main(folder: WorkerFolder, install: str, setup: str) -> None:
    if done_mark(folder).exists():
        # The agent starts even if this fails: the cause may be its own edit, which it is there to mend.
        update_dependencies(folder)
    else:
        set_up(folder, install, setup)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        _main(WorkerFolder(Path(sys.argv[1])), *sys.argv[2:])
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode if failure.returncode > 0 else 128 - failure.returncode)
    except (DevspaceError, OSError) as error:
        sys.exit(f"devspace: {error}")
