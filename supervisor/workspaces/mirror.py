"""A thread's worktree: a copy of the checkout as it is, which is kept only once a job has changed something in it."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from devspace.supervisor.system.commits import Committer
from devspace.supervisor.system.folder import Assignment
from devspace.supervisor.system.git import NO_HOOKS, NOT_INTO_NESTED, Git, GitError
from devspace.supervisor.system.repo import write_json
from devspace.supervisor.workspaces import copies, marks, transfer, worktree
from devspace.supervisor.workspaces.caches import vacate
from devspace.supervisor.workspaces.commits import commit_edits
from devspace.supervisor.workspaces.folders import clear_away, is_folder
from devspace.supervisor.workspaces.marks import Mark
from devspace.supervisor.workspaces.trees import Index, git_dir, is_unreadable
from devspace.supervisor.workspaces.workspace import Workspace

LARGEST_UNTRACKED = 100 << 20


class Mirror:
    def __init__(self, workspace: Workspace, branch: str, commit: str = "") -> None:
        """With `commit`, it holds that instead, for a job that only reads."""
        self.workspace, self.branch, self.commit = workspace, branch, commit
        self.repo, self.folder = workspace.repo, workspace.folder
        self.tree = self.folder.worktree
        self._baseline_file = self.folder.path / "baseline.json"

    def open(self, label: str) -> None:
        if self.tree.exists() and not self.used:
            self._remove()  # Left by a job that was killed before it could edit.
        head = self.commit or self.repo.git.run("rev-parse", "HEAD")
        earlier = self.repo.git.resolve(f"refs/heads/{self.branch}")
        target = self.repo.git.current_branch() or head
        assignment = Assignment(
            label, 0, str(self.repo.root), str(self.repo.common), self.branch, target, [], "", self.repo.subfolder
        )
        if self.workspace.open(assignment, head):
            self._baseline_file.unlink(missing_ok=True)
            if not (earlier or self.commit):
                self._mirror()

    @property
    def used(self) -> bool:
        """An agent that may edit has been let in."""
        return self._baseline_file.exists()

    def set_up(self, setup: Callable[[], None]) -> None:
        """Whatever is there afterwards is the baseline: not the work of any job."""
        if not self.used:
            setup()
            write_json(self._baseline_file, asdict(marks.mark(self.tree)))

    def close(self, message: str) -> bool:
        """Commit what jobs have changed, a killed one's too, or remove a worktree with none. True if it is kept."""
        if self.used:
            # Without its link, git would find whatever repository lies above.
            Index(Git(self.tree), git_dir(self.tree) / "index").reveal_edits()
            baseline, now = Mark(**json.loads(self._baseline_file.read_text())), marks.mark(self.tree)
            if (changed := marks.between(self.tree, baseline, now)) or now.commit != baseline.commit:
                self._commit(set(changed), message)
                return True
        self._remove()
        return False

    def sign(self, committer: Committer) -> None:
        """The work is safe on its branch before the signer is asked. Raises SigningFailed."""
        git, ref = self.repo.git, f"refs/heads/{self.branch}"
        others = ("--not", "HEAD", f"--exclude={self.branch}", "--branches", "--remotes")
        if committer.signs and (head := git.resolve(ref)):
            signed = committer.signed(head, *others)
            Git(self.tree).run(*NO_HOOKS, "update-ref", "-m", "devspace: sign", ref, signed, head)
            transfer.publish(self.repo, self.folder, self.branch, signed)

    def _remove(self) -> None:
        self._baseline_file.unlink(missing_ok=True)
        with contextlib.suppress(GitError):
            transfer.publish(self.repo, self.folder, self.branch)
        worktree.unregister(self.repo, self.folder)
        vacate(self.folder, self.tree)
        clear_away(self.tree)
        # A branch that outlived its worktree may hold an earlier job's work.
        ref = f"refs/heads/{self.branch}"
        if self.commit or self.repo.git.is_ancestor(ref, "HEAD") or self._on_another_branch(ref):
            self.repo.git.run(*NO_HOOKS, "update-ref", "-d", ref)

    def _on_another_branch(self, ref: str) -> bool:
        return "\n" in self.repo.git.attempt("for-each-ref", "--count=2", "--contains", ref, "refs/heads").out

    def _mirror(self) -> None:
        """Bring the user's uncommitted edits, still uncommitted."""
        entries = [(code, path) for code, path in self.repo.git.status(NOT_INTO_NESTED) if code != marks.IGNORED]
        # Removals first, so that no copy is written through a link that the user has replaced.
        for code, path in entries:
            if "D" in code and not is_folder(self.tree / path):
                (self.tree / path).unlink(missing_ok=True)
        for code, path in entries:
            source, copy = self.repo.root / path, self.tree / path
            wanted = source.is_file() and (code != "??" or source.stat().st_size <= LARGEST_UNTRACKED)
            if "D" not in code and (wanted or source.is_symlink()):
                if is_folder(copy):
                    shutil.rmtree(copy)
                copy.unlink(missing_ok=True)
                copy.parent.mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    shutil.copy(source, copy, follow_symlinks=False)

    def _commit(self, changed: set[str], message: str) -> None:
        """Only the job's own files: the user's other edits, and copies such as .env, stay off the branch."""
        changed -= copies.brought(self.tree)
        loose = [path for code, path in Git(self.tree).status() if code != marks.IGNORED and path in changed]
        readable = [path for path in loose if not is_unreadable(self.tree / path)]
        commit_edits(
            self.tree, message, partial(self.workspace.environment, os.environ, {}), only=readable, strict=True
        )
        transfer.publish(self.repo, self.folder, self.branch)
