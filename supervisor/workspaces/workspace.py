"""A workspace: a worktree at a commit, with its copied files, its dependencies, environment and sandbox."""

import contextlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.config.schema import Config
from devspace.supervisor.system import nofollow, secrets
from devspace.supervisor.system.folder import FOLDER_VARIABLE, Assignment, WorkerFolder
from devspace.supervisor.system.git import NO_HOOKS, Git, GitError
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.workspaces import by_products, clone, copies, ports, set_up, submodules, worktree
from devspace.supervisor.workspaces.caches import vacate
from devspace.supervisor.workspaces.environment import isolated, worker_environment
from devspace.supervisor.workspaces.folders import stamp
from devspace.supervisor.workspaces.guard.install import install as install_guard
from devspace.supervisor.workspaces.sandbox import confinement
from devspace.supervisor.workspaces.trash import throw_away

_WHOLE_TREE = ("-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false", "-c", "submodule.recurse=false")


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

    def confine(self, due: bool, inherited: Mapping[str, str]) -> None:
        """Before it is opened: settle whether what runs here from now on does so in a sandbox."""
        if due and confinement.is_available():
            private_dir(self.repo.data_dir)
            private_dir(self.folder.path)
            confinement.confine(self.repo, self.folder, self.config, inherited)
        else:
            confinement.release(self.folder)

    def open(self, assignment: Assignment, start: str) -> bool:
        """Make or repair the worktree on the assignment's branch, cut from `start`. True if it was checked out anew."""
        self._make_folder(assignment)
        set_up.fresh_mark(self.folder).unlink(missing_ok=True)
        # What an earlier run left in its clone could shape the files, and so an install that others would be handed.
        is_untouched = not self.folder.has_clone
        if anew := worktree.ensure(self.repo, self.folder, assignment.branch, start, self.config.copy):
            set_up.done_mark(self.folder).unlink(missing_ok=True)
            by_products.forget(self.folder)
            vacate(self.folder, None)
        if anew and is_untouched:
            set_up.fresh_mark(self.folder).touch()
        nofollow.make_folder(self.cwd)
        return anew

    def open_at(
        self, assignment: Assignment, checkout: "Detached", commit: str, copied: list[str], clean: bool
    ) -> None:
        """Make the worktree hold `commit` and the copied files, and nothing else. `clean` empties a sandbox's home."""
        self._make_folder(assignment)
        # What was left in the home by work that `commit` lacks, as by work that went back, must not help it pass.
        last = self.folder.path / "home-of"
        follows = not clean and last.exists() and self.repo.git.is_ancestor(last.read_text(), commit)
        vacate(self.folder, self.folder.worktree, keep_home=follows)
        if self.folder.is_confined:
            nofollow.write(last, commit)
        checkout.move_to(commit)
        copies.bring(self.repo.root, self.folder.worktree, copied)
        nofollow.make_folder(self.cwd)

    def environment(self, inherited: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
        """For every command that runs here, given that of the shell that asked for it."""
        secrets.learn(inherited)
        secrets.learn_folder(self.repo.project)
        secrets.learn_files(self.repo.root, copies.brought(self.folder.worktree))
        if "DEVSPACE_PORT" not in variables:
            variables = {**variables, "DEVSPACE_PORT": str(ports.range_of(self.folder.worktree))}
        environment = worker_environment(isolated(inherited, self.repo, self.folder), self.folder, variables)
        assignment = self.folder.assignment()
        # The guard keeps an agent to its branch. A check has neither.
        return environment | install_guard(self.folder, assignment, environment) if assignment.branch else environment

    def set_up_command(self) -> list[str] | None:
        """What must succeed before an agent starts here, run as the agent is. None if nothing is due."""
        lines = self.config.install or "", self.config.setup or ""
        if not any(lines) or (set_up.done_mark(self.folder).exists() and not set_up.is_outdated(self.folder)):
            return None
        return [sys.executable, "-E", "-P", "-m", set_up.__name__, str(self.folder.path), *lines]

    def _make_folder(self, assignment: Assignment) -> None:
        private_dir(self.repo.data_dir)
        private_dir(self.folder.path)
        self.folder.write_assignment(assignment)


class Detached:
    """A worktree on no branch, which goes from commit to commit and keeps nothing from the one before."""

    def __init__(self, repo: Repo, folder: WorkerFolder) -> None:
        self.repo, self.folder = repo, folder
        self._git_dir = ""
        """Empty until this process has made the worktree: one found there may be in any state."""
        self._stamps: object = None

    def move_to(self, commit: str) -> None:
        tree = self.folder.worktree
        # `git clean` does not reach into submodules, nor undo what a check did to the index or to `.git`.
        if self._git_dir and self._stamps == self._stamp() and not (tree / ".gitmodules").exists():
            with contextlib.suppress(GitError):
                if self.folder.has_clone:
                    self._give_clone(commit, keep_index=True)
                self._reset(commit)
                return
        self.remove()
        if self.folder.is_confined:
            tree.mkdir()
            self._give_clone(commit, keep_index=False)
        else:
            with worktree.registry(self.repo):
                self.repo.git.run(*NO_HOOKS, "worktree", "add", "-ff", "--detach", "--no-checkout", str(tree), commit)
            self._git_dir = Git(tree).run("rev-parse", "--absolute-git-dir")
            submodules.share_keys(self.repo.root, Path(self._git_dir))
        self._reset(commit)

    def _give_clone(self, commit: str, keep_index: bool) -> None:
        clone.open_at(self.repo, self.folder, commit, keep_index)
        worktree.link_up(self.repo, self.folder, self.folder.clone_admin)
        self._git_dir = str(self.folder.clone_admin)

    def remove(self) -> None:
        self._git_dir = ""
        throw_away(self.folder.worktree)
        clone.remove(self.folder)
        with worktree.registry(self.repo):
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
        return self.folder.is_confined, stamp(self.folder.worktree / ".git"), stamp(Path(self._git_dir, "index"))
