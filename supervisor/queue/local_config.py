"""The configuration for a command that may be run anywhere: in a worktree, or outside any repository."""

from pathlib import Path

from msgspec.structs import replace

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.config.schema import Config
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import CONFIG_FILE, Repo


def config_here() -> Config:
    checkout = _checkout()
    config = load_config(checkout)
    if checkout and config.e2e.pid_file:
        pid_file = checkout / Path(config.e2e.pid_file).expanduser()
        return replace(config, e2e=replace(config.e2e, pid_file=str(pid_file)))
    return config


def _checkout() -> Path | None:
    try:
        repo = Repo.find()
    except FileNotFoundError:
        return None
    except DevspaceError:
        return Path.cwd()
    # The gate's checkout holds a worker's version of the file, and a worktree lacks one that is not tracked.
    borrowed = repo.root.is_relative_to(repo.data_dir) or not (repo.project / CONFIG_FILE).exists()
    return repo.common.parent / repo.subfolder if borrowed and repo.common.name == ".git" else repo.project
