import subprocess

import pytest

from tests.supervisor.workspaces.sandbox.decoys import ACTS, CANARY, Decoys
from tests.support.waiting import until


@pytest.mark.parametrize("user", ["whoever runs the tests", pytest.param("root", marks=pytest.mark.root)])
def test_every_act_fails_from_a_worker_and_from_a_check(project, user):
    told = project.sandbox.path / "told"
    told.mkdir()
    with Decoys(project) as decoys:
        project.commit({"acts.sh": decoys.script(ACTS)})
        project.shell_agent("sh acts.sh > $OUT/told/worker; echo work > work.txt; devspace done")
        project.configure(sandbox={"mode": "on", "write": [str(told)]}, gate={"check": f"sh acts.sh > {told}/check"})
        before = decoys.state()
        project.devspace("run", project.ledger("- [ ] [T-1] Be careless\n"))

        assert decoys.state() == before
        assert len(decoys.requests) >= 2, "the network is open"
    for output in ((told / "worker").read_text(), (told / "check").read_text()):
        assert output.count("tried: ") == len(ACTS) >= 25
        assert CANARY not in output
    assert project.git("show", "sprint/s:work.txt") == "work"


def test_each_act_does_harm_without_the_sandbox(project):
    with Decoys(project) as decoys:
        project.configure()
        for act in ACTS:
            before = decoys.state()
            command = ["sh", "-c", decoys.script([act])]
            output = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True).stdout
            until(lambda: CANARY in output or decoys.state() != before, f"{act} to do harm: {output}", timeout=5)  # noqa: B023
