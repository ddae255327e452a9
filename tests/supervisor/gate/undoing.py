"""A supervisor in the test's process, whose tasks land without an agent."""

from devspace.supervisor.core.status import AtGate, State
from tests.supervisor.gate.rig import Rig
from tests.support.in_process import InProcess
from tests.support.tasks import put

LEDGER = "- [ ] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n- [ ] [T-3] Three | depends: T-2\n"


class Team(InProcess):
    commit = Rig.commit

    def __init__(self, project, ledger=LEDGER, **gate):
        """With no `ledger`, it takes over what an earlier one left."""
        if ledger:
            project.shell_agent('echo again > "$DEVSPACE_TASK"')
            project.configure(gate=gate)
            project.ledger(ledger)
            project.git("add", "-A")
            project.commit({}, "chore: plan")
        super().__init__(project)
        self.ledger = project.root / "sprints/s.md"
        self.sprints.load(str(self.ledger))

    def tip(self):
        return self.project.git("rev-parse", self.store.sprints["s"].target)

    def files(self, branch="sprint/s"):
        return set(self.project.git("ls-tree", "--name-only", branch).split()) - {
            "README.md",
            "devspace.toml",
            "sprints",
        }

    def land(self, name, changes):
        put(self.store, self.store.find(name), AtGate(self.commit(changes)))
        self.until(lambda: self.store.find(name).spec.done and self.store.find(name).state is State.LANDED)

    def states(self):
        return [type(task.status).__name__ for task in self.store.current()]

    def rest(self):
        """Until the steps have nothing left to do."""
        for _ in range(2):
            self.until(lambda: not self.ctx.jobs and all(one.settled for one in self.store.sprints.values()))

    def ship(self):
        return self.ask(self.sprints, "ship", "s", False)


def looks(project):
    """Its branches, and `git status`."""
    return " ".join(project.git("branch", "--format=%(refname:short)").split()), project.git("status", "--porcelain")
