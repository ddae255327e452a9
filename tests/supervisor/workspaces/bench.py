"""A worker's folder, worktree and guard, with no supervisor."""

import contextlib
import os
import shutil
import subprocess

from devspace.supervisor.config.schema import Config
from devspace.supervisor.system.folder import Assignment, WorkerFolder
from devspace.supervisor.system.git import GitError
from devspace.supervisor.system.repo import private_dir
from devspace.supervisor.workspaces import commits, snapshots, transfer, worktree
from devspace.supervisor.workspaces.guard.install import install
from devspace.supervisor.workspaces.sandbox import confinement

REAL_GIT = shutil.which("git")


class Bench:
    confined = False
    """For every worker that a test makes: see the `either_kind` fixture."""

    def __init__(self, project, name="T-1", copy=(), parent="workers"):
        self.project, self.repo, self.copy = project, project.repo, copy
        self.folder = WorkerFolder(project.sandbox.path / parent / name)
        self.tree = self.folder.worktree
        self.key, self.branch = f"s/{name}", f"devspace/s/{name}"
        self.assignment = Assignment(
            self.key, 1, str(project.root), str(self.repo.common), self.branch, "sprint/s", [], ""
        )
        self.env, self._stamps = project.env, None

    def open(self):
        private_dir(self.folder.path)
        if self.confined:
            confinement.confine(self.repo, self.folder, Config(), self.project.env)
        self.folder.write_assignment(self.assignment)
        self.anew = worktree.ensure(self.repo, self.folder, self.branch, "refs/heads/sprint/s", self.copy)
        return self

    def guard(self):
        base = self.project.env | {"PATH": f"{self.folder.bin}{os.pathsep}{self.project.env['PATH']}"}
        self.env = (
            base | install(self.folder, self.assignment, base) | {"REAL": REAL_GIT, "MAIN": str(self.project.root)}
        )
        return self

    def attempt(self, script):
        pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "surrogateescape"}
        named = confinement.Access(variables=["REAL", "MAIN"])
        argv, env = confinement.wrap(self.folder, ["sh", "-ec", script], self.tree, self.env, named)
        self._exchange()
        done = subprocess.run(argv, cwd=self.tree, env=env, **pipes)
        self._exchange()
        return done

    def _exchange(self):
        """As the supervisor does whenever a branch has moved."""
        stamps = transfer.stamps(self.repo, self.folder, self.branch, "sprint/s")
        if stamps != self._stamps:
            with contextlib.suppress(GitError):
                transfer.exchange(self.repo, self.folder, self.branch)
        self._stamps = stamps

    def sh(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.rstrip("\n")

    def files(self):
        """Every file's content and mode, and every link's target."""
        paths = (path for path in self.tree.rglob("*") if ".git" not in path.relative_to(self.tree).parts)
        return {
            path: path.readlink() if path.is_symlink() else (path.read_bytes(), path.stat().st_mode & 0o100)
            for path in paths
            if path.is_symlink() or path.is_file()
        }

    def state(self):
        """All that a restore has to bring back."""
        script = (
            "git rev-parse HEAD; git branch --show-current; git ls-files -s; git rev-parse -q --verify MERGE_HEAD ||:"
        )
        return self.files(), self.sh(script)

    def retire(self, landed=False):
        return snapshots.retire(self.repo, self.folder, self.branch, self.key, landed)

    def restore(self, ref):
        snapshots.restore(self.repo, self.folder, self.branch, ref, self.copy)

    def commit_all(self):
        return commits.commit_all(self.folder, self.branch, "Submit")


def advance_target(project, files):
    """Commit on the target, and leave the user on main."""
    project.git("checkout", "-q", "sprint/s")
    commit = project.commit(files)
    project.git("checkout", "-q", "main")
    return commit


def reachable(project, revision):
    """The path of every file in the history of `revision`."""
    return {line.partition(" ")[2] for line in project.git("rev-list", "--objects", revision).splitlines()}
