"""A commit of a worktree as it is now, for looking at.

Its objects go to a scratch folder. Taken every few seconds all night, they would otherwise fill the user's repository.
"""

import shutil
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system.git import Git, Result
from devspace.supervisor.workspaces.trees import working_state


@dataclass(frozen=True)
class ScratchGit(Git):
    """Reads objects from all of `stores` and writes to the first, which lasts as long as this does."""

    stores: tuple[Path, ...]

    @classmethod
    def over(cls, path: Path, *stores: Path) -> "ScratchGit":
        scratch = Path(tempfile.mkdtemp(prefix="devspace-objects-"))
        git = cls(path, (scratch, *stores))
        weakref.finalize(git, shutil.rmtree, scratch, ignore_errors=True)
        return git

    def attempt(
        self, *args: str, stdin: str = "", env: Mapping[str, str] | None = None, timeout: float = 600
    ) -> Result:
        escaped = (str(store).replace("\\", "\\\\").replace('"', '\\"') for store in self.stores[1:])
        stores = {
            "GIT_OBJECT_DIRECTORY": str(self.stores[0]),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(f'"{store}"' for store in escaped),
        }
        return super().attempt(*args, stdin=stdin, env={**(env or {}), **stores}, timeout=timeout)


def preview(common: Path, worktree: Path) -> tuple[ScratchGit, str]:
    """The commit, and the only git that can read it."""
    git = ScratchGit.over(worktree, common / "objects")
    tree, parents = working_state(git)
    return git, git.commit_tree(tree, parents, "Work in progress")
