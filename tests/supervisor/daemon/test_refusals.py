"""An operation that is refused changes nothing."""

from pathlib import Path

import pytest

from devspace.supervisor.api.client import Client
from devspace.supervisor.system.errors import DevspaceError
from tests.support.in_process import InProcess
from tests.support.waiting import until

EXTERNAL = "# Release\n\nDeploy to STAGING.\n\n- [ ] [T-1] Deploy it | external | model: small\n  Only the docs.\n"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("old", "new"), [("STAGING", "PRODUCTION"), ("the docs", "the database"), ("small", "large"), ("it |", "all |")]
)
def test_an_approval_of_text_that_has_changed_since_it_was_shown(project, old, new):
    project.shell_agent("true")
    with InProcess(project, EXTERNAL) as supervisor:
        task, sprint = supervisor.store.find("T-1"), supervisor.store.sprints["s"]
        seen = task.digest(sprint)
        project.ledger(EXTERNAL.replace(old, new))
        with pytest.raises(DevspaceError, match="changed since you looked"):
            supervisor.tasks.approve("T-1", seen)
        assert task.needs_approval(sprint) and not task.wanted
        supervisor.tasks.approve("T-1", task.digest(sprint))
        assert not task.needs_approval(sprint)


def test_an_approval_of_a_commit_that_has_been_replaced_since_it_was_shown(project):
    project.shell_agent("echo more >> work.txt")
    project.configure(gate={"review": True})
    client, ledger = Client(project.repo), project.ledger("- [ ] [T-1] One\n")
    project.devspace("run", ledger, expect=4)
    seen = project.task("T-1").digest(project.overview().sprints["s"])
    client.reject("T-1", "More")
    project.devspace("run", ledger, expect=4)
    with pytest.raises(DevspaceError, match="changed since you looked"):
        client.approve("T-1", seen)
    assert (project.task("T-1").cause, project.landed()) == ("review", [])


FAULTS = {
    "no agent called 'nobody'": "- [ ] Two | agent: nobody\n",
    "no-such-program": "- [ ] Two | agent: missing\n",
    "wait for each other": "- [ ] [T-8] Two | depends: T-9\n- [ ] [T-9] Three | depends: T-8\n",
}


def test_a_ledger_that_cannot_run(project):
    def world():
        overview = project.overview()
        files = {path: path.read_bytes() for path in Path(project.root, "sprints").iterdir()}
        return project.git("for-each-ref"), project.git("worktree", "list"), files, overview.sprints, overview.tasks

    project.configure(agents={"missing": {"command": ["no-such-program"]}})
    project.shell_agent("true")
    client = Client(project.repo)
    for fault, lines in FAULTS.items():
        # A task without an id is given one as soon as its ledger is taken in.
        ledger = project.ledger(f"- [ ] One\n{lines}")
        before = world()
        assert fault in project.devspace("run", ledger, expect=2).stderr
        # Only showing a ledger needs no agent to be installed.
        for operation in (client.run,) if "missing" in lines else (client.run, client.load):
            with pytest.raises(DevspaceError, match=fault):
                operation(ledger)
        assert world() == before

    client.load(project.ledger("- [ ] [T-1] One\n"))
    ledger = project.ledger("- [ ] [T-1] One\n- [ ] Two | agent: nobody\n")
    # The sprint is unsettled for a moment while the supervisor reads that edit.
    until(lambda: client.connect_pid() and "nobody" in "".join(project.overview().notices))
    until(lambda: project.task("T-1").reason and project.overview().sprints["s"].settled)
    before = world()
    with pytest.raises(DevspaceError, match="nobody"):
        client.start("s")
    with pytest.raises(DevspaceError, match="nobody"):
        client.spawn("Something", agent="nobody")
    assert world() == before
