"""What must be in place before any worker starts. Each `require` raises DevspaceError with the fix."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import PurePosixPath

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import OLDEST_VERSION, ask
from devspace.supervisor.system.repo import Repo, data_home, nearest_existing, slug

OLDEST_TMUX = (3, 2)
DISK_IS_FULL = "The disk is full. Nothing is lost, and work carries on once there is room."
_LEAST_FREE_BYTES = 4 << 20


def disk_is_full(repo: Repo) -> bool:
    places = map(nearest_existing, (repo.common, repo.data_dir))
    return any(shutil.disk_usage(place).free < _LEAST_FREE_BYTES for place in places)


def require_ready(repo: Repo) -> None:
    require_git()
    require_commit(repo)
    require_tmux()
    if not os.access(folder := nearest_existing(data_home()), os.W_OK | os.X_OK):
        hint = "Make it writable, or set XDG_DATA_HOME to a folder that is."
        raise DevspaceError(f"Worktrees go in {data_home()}, but {folder} cannot be written.", hint)


def require_git() -> str:
    """Returns its name and version."""
    return _require_program("git", "--version", OLDEST_VERSION)


def require_tmux() -> str:
    """Returns its name and version."""
    return _require_program("tmux", "-V", OLDEST_TMUX)


def require_commit(repo: Repo) -> None:
    if not ask(repo.root, "rev-parse", "--verify", "--quiet", "HEAD^{commit}").ok:
        hint = 'Workers start from a commit. Make the first: git add -A && git commit --allow-empty -m "Start"'
        raise DevspaceError(f"{repo.root} has no commits yet.", hint)


def require_branches_for(repo: Repo, sprint: str) -> None:
    require_free_name(repo, f"devspace/{slug(sprint)}/ID")


def require_free_name(repo: Repo, branch: str) -> None:
    """Refuse a branch that git cannot make because another is named like one of its folders, or lies below it."""
    above = [f"refs/heads/{folder}" for folder in PurePosixPath(branch).parents[:-1]]
    below = f"refs/heads/{branch}/"
    refs = ask(repo.root, "for-each-ref", "--format=%(refname)", *above, below).out.split("\n")
    if found := next((ref for ref in refs if ref in above or ref.startswith(below)), None):
        name = found.removeprefix("refs/heads/")
        rename = shlex.join(["git", "branch", "-m", name, f"my-{name}"])
        raise DevspaceError(
            f"Your branch {name} is in the way: git cannot make {branch} beside it.", f"Rename it: {rename}"
        )


def _require_program(name: str, version_flag: str, oldest: tuple[int, int]) -> str:
    installer = "brew" if sys.platform == "darwin" else "sudo apt"
    hint = f"Install {name} {oldest[0]}.{oldest[1]} or later, for example with: {installer} install {name}"
    if not shutil.which(name):
        raise DevspaceError(f"{name} is not installed, or not on PATH.", hint)
    done = subprocess.run([name, version_flag], stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        raise DevspaceError(f"{name} does not run: {done.stderr.strip() or f'exit status {done.returncode}'}", hint)
    # A build from a development branch, such as "tmux master", has no number.
    number = re.search(r"(\d+)\.(\d+)", done.stdout)
    if number and (int(number[1]), int(number[2])) < oldest:
        raise DevspaceError(f"{done.stdout.strip()} is too old.", hint)
    return done.stdout.strip()
