"""Clones of one bare remote that all run the same sprint through the installed command."""

import subprocess
from collections import Counter

import psutil

from devspace.supervisor.system.processes import end_all
from tests.supervisor.gate.rig import add_remote, clone, landed_keys, shared_refs
from tests.support.sandbox import DEVSPACE
from tests.support.waiting import until


class Clones:
    def __init__(self, sandbox, count, ledger, agent, workers, lease):
        self.origin = sandbox.project("origin", {"sprints/s.md": ledger})
        self.bare = add_remote(self.origin)
        self.projects = [clone(sandbox, self.bare, f"clone-{number}") for number in range(count)]
        self.runs = {}
        for project in self.projects:
            project.configure(workers=workers, gate={"remote": "origin", "check": "true", "lease": lease})
            project.shell_agent(f"CLONE={project.root.name}\n{agent}")

    def start(self, project):
        # To a file: a pipe that nobody reads would fill up.
        with (project.sandbox.path / f"{project.root.name}.out").open("a") as output:
            command = [DEVSPACE, "run", "sprints/s.md"]
            self.runs[project] = subprocess.Popen(command, cwd=project.root, env=project.env, stdout=output)

    def finish(self, project, timeout=240):
        return self.runs[project].wait(timeout)

    def working(self, project):
        """Waits until the clone has an agent at work, and returns its tasks that have one."""
        return until(
            lambda: [task for task in project.overview().tasks if task.at_work and task.worker.run.launched_at]
        )

    def kill(self, project):
        """As a power cut would: the command, the supervisor, and then the agents."""
        for process in [self.runs[project], self._supervisor(project)]:
            process.kill()
        self.runs[project].wait()
        for task in project.overview().tasks:
            if task.worker:
                end_all(task.worker.folder, grace=0)

    def freeze(self, project):
        self._supervisor(project).suspend()

    def wake(self, project):
        self._supervisor(project).resume()

    def landings(self):
        return Counter(landed_keys(self.origin, "sprint/s", self.bare))

    def left_over(self):
        return shared_refs(self.origin, self.bare)

    def _supervisor(self, project):
        return psutil.Process(project.overview().supervisor)
