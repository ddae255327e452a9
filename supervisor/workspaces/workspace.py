"""A workspace: a worktree at a commit, with its copied files, its dependencies and its environment."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.config.schema import Config
from devspace.supervisor.system.folder import Card, WorkerFolder
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.workspaces import worktree
from devspace.supervisor.workspaces.environment import worker_environment
from devspace.supervisor.workspaces.guard.install import install as install_guard


@dataclass(frozen=True)
class Workspace:
    """Everything here may be slow, so it belongs in a background thread."""

    repo: Repo
    """As seen from the user's checkout."""
    folder: WorkerFolder
    config: Config

    @property
    def cwd(self) -> Path:
        """Where commands run: the folder that holds devspace.toml."""
        return self.folder.worktree / self.repo.subfolder

    def open(self, card: Card, start: str) -> bool:
        """Make or repair the worktree on the card's branch, cut from `start`. True if it was checked out anew."""
        private_dir(self.repo.data_dir)
        private_dir(self.folder.path)
        self.folder.write_card(card)
        if anew := worktree.ensure(self.repo, self.folder, card.branch, start, self.config.copy):
            self._set_up_mark.unlink(missing_ok=True)
        self.cwd.mkdir(parents=True, exist_ok=True)
        return anew

    def environment(self, inherited: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
        """For every command that runs here, given that of the shell that asked for it."""
        environment = worker_environment(inherited, self.folder, variables)
        return environment | install_guard(self.folder, self.folder.card(), environment)

    def set_up_command(self) -> list[str] | None:
        """What must succeed before an agent starts here, run as the agent is. None once it has."""
        if not self.config.setup or self._set_up_mark.exists():
            return None
        return ["/bin/sh", "-c", '/bin/sh -c "$1" && : > "$2"', "setup", self.config.setup, str(self._set_up_mark)]

    @property
    def _set_up_mark(self) -> Path:
        return self.folder.path / "set-up"
