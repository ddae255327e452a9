"""Workers' workspaces and a checker, with no supervisor."""

import subprocess

from devspace.supervisor.config.schema import Config, GateSettings
from devspace.supervisor.gate.checks import Checker, Setting
from devspace.supervisor.system.folder import Assignment, WorkerFolder
from devspace.supervisor.workspaces import commits, snapshots, transfer
from devspace.supervisor.workspaces.copies import named_files
from devspace.supervisor.workspaces.sandbox.confinement import wrap
from devspace.supervisor.workspaces.workspace import Workspace


class Place:
    """A worker's workspace, cut from main."""

    def __init__(self, project, name="T-1", env=None, confined=False, **settings):
        self.project, self.name, self.branch = project, name, f"devspace/s/{name}"
        self.folder = WorkerFolder(project.repo.data_dir / "workers/s" / name)
        self.tree = self.folder.worktree
        self.workspace = Workspace(project.repo, self.folder, Config(**settings))
        assignment = Assignment(
            f"s/{name}", 1, str(project.root), str(project.repo.common), self.branch, "main", [], ""
        )
        self.workspace.confine(confined, project.env | (env or {}))
        self.workspace.open(assignment, project.git("rev-parse", "main"))
        self.env = self.workspace.environment(project.env | (env or {}), {})

    def start_set_up(self):
        return subprocess.Popen(self.workspace.set_up_command(), cwd=self.tree, env=self.env)

    def set_up(self):
        assert self.start_set_up().wait() == 0
        return self

    def sh(self, script):
        argv, env = wrap(self.folder, ["sh", "-ec", script], self.tree, self.env)
        done = subprocess.run(argv, cwd=self.tree, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def exchange(self):
        transfer.exchange(self.project.repo, self.folder, self.branch)

    def submit(self):
        return commits.commit_all(self.folder, self.branch, "Submit")

    def land(self):
        snapshots.retire(self.project.repo, self.folder, self.branch, f"s/{self.name}", landed=True)


class Checks:
    def __init__(self, project, check, env=None, confined=False, **settings):
        self.project, self.checker = project, Checker(project.repo, project.repo.data_dir / "gate")
        config = Config(gate=GateSettings(check=check), **settings)
        copied = named_files(project.repo, config.copy)
        self.setting = Setting(config, project.env | (env or {}), project.repo, copied, confined)
        self.steps = []

    def verdict(self, commit="main", **options):
        commit, self.steps = self.project.git("rev-parse", commit), []
        return self.checker.run(commit, self.setting, on_step=self.steps.append, **options)

    def require_green(self, commit="main", **options):
        assert (verdict := self.verdict(commit, **options)).passed, verdict


def candidate(project, files, parent="main"):
    """A commit on no branch. A file whose text is None is deleted."""
    project.git("checkout", "-q", "--detach", parent)
    for name in (name for name, text in files.items() if text is None):
        project.git("rm", "-q", name)
    commit = project.commit({name: text for name, text in files.items() if text is not None})
    project.git("checkout", "-q", "main")
    return commit


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path: path.read_bytes() for path in files}
