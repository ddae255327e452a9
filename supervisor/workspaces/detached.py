"""A worktree on no branch, which goes from commit to commit and keeps nothing from the one before."""

import contextlib
from pathlib import Path

from devspace.supervisor.system.folder import FOLDER_VARIABLE, WorkerFolder
from devspace.supervisor.system.git import NO_HOOKS, Git, GitError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces import submodules
from devspace.supervisor.workspaces.folders import clear_away, stamp
from devspace.supervisor.workspaces.worktree import registry

_WHOLE_TREE = ("-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false", "-c", "submodule.recurse=false")


class Detached:
    def __init__(self, repo: Repo, folder: WorkerFolder) -> None:
        self.repo, self.folder = repo, folder
        self._git_dir = ""
        """Empty until this process has made the worktree: one found there may be in any state."""
        self._stamps: object = None

    def move_to(self, commit: str) -> None:
        worktree = self.folder.worktree
        # `git clean` does not reach into submodules, nor undo what a check did to the index or to `.git`.
        if self._git_dir and self._stamps == self._stamp() and not (worktree / ".gitmodules").exists():
            with contextlib.suppress(GitError):
                self._reset(commit)
                return
        self.remove()
        with registry(self.repo):
            self.repo.git.run(*NO_HOOKS, "worktree", "add", "-ff", "--detach", "--no-checkout", str(worktree), commit)
        self._git_dir = Git(worktree).run("rev-parse", "--absolute-git-dir")
        submodules.share_keys(self.repo.root, Path(self._git_dir))
        self._reset(commit)

    def remove(self) -> None:
        self._git_dir = ""
        clear_away(self.folder.worktree)
        with registry(self.repo):
            self.repo.git.attempt("worktree", "remove", "--force", "--force", str(self.folder.worktree))

    def _reset(self, commit: str) -> None:
        git = Git(self.folder.worktree)
        # Named outright, so that git can never fall back on a repository further up.
        settings = (f"--git-dir={self._git_dir}", f"--work-tree={git.path}", *NO_HOOKS, *_WHOLE_TREE)
        mark = {FOLDER_VARIABLE: str(self.folder.path)}
        git.run(*settings, "clean", "-qffdx", env=mark)
        git.run(*settings, "checkout", "--quiet", "--force", "--detach", commit, env=mark)
        submodules.update(self.repo.root, git.path)
        self._stamps = self._stamp()

    def _stamp(self) -> object:
        return stamp(self.folder.worktree / ".git"), stamp(Path(self._git_dir, "index"))
