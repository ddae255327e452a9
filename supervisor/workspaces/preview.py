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
from devspace.supervisor.workspaces.by_products import OwnWork
from devspace.supervisor.workspaces.copies import brought
from devspace.supervisor.workspaces.trees import git_dir, merging, private_index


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


def working_state(git: Git) -> tuple[str, list[str]]:
    """The tree of all files as they are now, and the parents that a commit of it would have."""
    directory, copied = git_dir(git.path), brought(git.path)
    parents = [git.run("rev-parse", "HEAD"), *merging(directory)]
    with private_index(git, directory) as index:
        OwnWork(git).add_to(index, copied)
        return index.tree(without=copied), parents


def preview(common: Path, worktree: Path) -> tuple[ScratchGit, str]:
    """The commit, and the only git that can read it."""
    git = ScratchGit.over(worktree, common / "objects")
    tree, parents = working_state(git)
    return git, git.commit_tree(tree, parents, "Work in progress")
