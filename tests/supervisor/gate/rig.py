"""Drives the gate's own steps in this process, with branches standing in for workers."""

import contextlib
import queue
import time
from pathlib import Path

from devspace.supervisor.core import messages
from devspace.supervisor.core.status import AtGate, Ready, State
from devspace.supervisor.core.store import Store, connect, read_log
from devspace.supervisor.core.task import Spec, Sprint
from devspace.supervisor.gate.gate import Gate
from devspace.supervisor.gate.target import open_target
from devspace.supervisor.github.pull_requests import Offering
from devspace.supervisor.machines.sharing import Sharing
from devspace.supervisor.sprints.report import as_markdown, build_report
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workspaces.trees import private_index
from tests.support.sandbox import Project
from tests.support.tasks import put, worker_at

NO_BAD_FILE = "! ls bad* 2>/dev/null"


class Rig:
    def __init__(self, project, check=NO_BAD_FILE, ledger="sprints/s.md", setup=None, copy=(), **gate):
        self.project = project
        self.git = project.git
        self.runs = project.sandbox.path / f"{project.root.name}-check-runs"
        self.settings = gate
        project.configure(copy=list(copy), **({"setup": setup} if setup else {}))
        project.take_evidence()
        self.configure(check)
        self.start()
        target = open_target(project.repo, "s", self.ctx.config(), None)
        self.target = target.branch
        ledger = ledger and str(project.root / ledger)
        self.sprint = Sprint(
            "s", str(project.root), ledger, target.branch, target.source, target.base, active=True, paused=False
        )
        self.store.save_sprint(self.sprint)

    def configure(self, check):
        """Each run of the check is recorded: its commit, and whether it passed."""
        record = f'echo "$commit $status" >> {self.runs}; exit $status'
        recorded = f"commit=$(git rev-parse HEAD); ({check}); status=$?; {record}"
        self.project.configure(gate=self.settings | ({"check": recorded} if check else {}))

    def start(self):
        """As a new supervisor would."""
        self.store = Store(connect(self.project.repo))
        self.ctx = Context(self.project.repo, self.store)
        self.sharing = Sharing(self.ctx)
        self.gate = Gate(self.ctx, self.sharing)
        self.steps = [self.gate]

    def close(self):
        self.ctx.stopping.set()
        self.until(lambda: not self.ctx.jobs)
        self.store.db.close()

    def commit(self, files, parent=None, message="Work"):
        """A commit on `parent` (the target by default) with these files written, or deleted if None."""
        git, parent = self.project.repo.git, parent or self.tip()
        with private_index(git) as index:
            index.run("read-tree", parent)
            for name, text in files.items():
                blob = git.run("hash-object", "-w", "--stdin", stdin=text or "")
                mode = "0" if text is None else "100644"
                index.run("update-index", "-z", "--index-info", stdin=f"{mode} {blob}\t{name}\0")
            return git.run("commit-tree", "-p", parent, index.tree(), stdin=message)

    def add(self, name, **spec):
        task = self.store.add("s", Spec(name, f"Do {name}", **spec), len(self.store.tasks))
        put(self.store, task, Ready())
        return task

    def submit(self, task, changes, parent=None, **spec):
        task = self.add(task, **spec) if isinstance(task, str) else task
        task.worker = task.worker or worker_at(self.project.sandbox.path / task.id, f"devspace/s/{task.id}")
        task.status = AtGate(self.commit(changes, parent, f"Work on {task.id}"))
        task.since = time.time()
        self.store.save(task)
        return task

    def turn(self, wait=0.02):
        self.ctx.refresh_configs()
        for step in self.steps:
            step.reconcile()
        with contextlib.suppress(queue.Empty):
            self.ctx.calls.get(timeout=wait).run()
            while True:
                self.ctx.calls.get_nowait().run()
        for step in self.steps:
            step.reconcile()

    def until(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, [(task.id, task.state, task.reason) for task in self.store.current()]
            self.turn()

    def settle(self):
        self.turn(0)
        self.until(lambda: not self.gate.busy and all(t.state is not State.LANDING for t in self.store.current()))

    def ship(self, pull_request=False):
        results = []
        report = lambda: as_markdown(build_report(self.project.repo, "s"))  # noqa: E731
        offer = Offering(self.ctx, "s", report) if pull_request else None
        self.gate.ship(self.sprint, offer, results.append)
        self.until(lambda: results)
        return results[0]

    def tip(self):
        return self.git("rev-parse", f"refs/heads/{self.target}")

    def files(self, revision=None):
        return set(self.git("ls-tree", "-r", "--name-only", revision or self.target).split("\n"))

    def told(self, task):
        return messages.take(self.store, task, f"test {time.time_ns()}")

    def log(self, kind):
        return [entry.text for entry in read_log(self.store.db) if entry.kind == kind]

    def checks(self):
        """(commit, passed) for each run of the check."""
        lines = self.runs.read_text().splitlines() if self.runs.exists() else []
        return [(line.split()[0], line.split()[1] == "0") for line in lines]

    def stops(self):
        """Every commit that the target has been moved to."""
        return self.git("reflog", "--format=%H", f"refs/heads/{self.target}").split()[:-1]


def landed_keys(project, revision, cwd=None):
    """As any script would read them, oldest first."""
    trailers = "--format=%(trailers:key=Devspace-Task,valueonly)"
    return project.git("log", "--first-parent", "--reverse", trailers, revision, cwd=cwd).split()


def add_remote(project):
    bare = project.sandbox.path / "remote.git"
    project.git("clone", "-q", "--bare", str(project.root), str(bare))
    project.git("remote", "add", "origin", str(bare))
    return bare


def script(path: Path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def clone(sandbox, bare, name):
    project = Project(sandbox, sandbox.path / name)
    project.git("clone", "-q", str(bare), name, cwd=sandbox.path)
    return project


def shared_refs(project, bare):
    return project.git("for-each-ref", "--format=%(refname)", "refs/devspace", cwd=bare).split()
