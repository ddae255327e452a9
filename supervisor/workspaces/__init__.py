"""Worktrees with their copies, dependencies, environment and sandbox."""

from collections.abc import Mapping

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git


def _enter_sandbox(folder: WorkerFolder, env: Mapping[str, str], verb: str) -> list[str]:
    # Only now: the guard starts for many of an agent's git commands, and never needs it.
    from devspace.supervisor.workspaces.clone import launcher

    return launcher(folder, env, verb)


Git.enter_sandbox = _enter_sandbox
