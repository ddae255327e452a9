"""Which workers have gh's token, and which are confined for what they are told."""

from contextlib import closing

import pytest

from tests.supervisor.gate.rig import Rig
from tests.support.in_process import InProcess

pytestmark = pytest.mark.trial


def run_to_landing(supervisor, name):
    supervisor.until(lambda: supervisor.store.find(name).state == "landed")
    return supervisor.project.git("show", f"sprint/s:{name}")


@pytest.fixture
def project(project, github):
    tells = 'echo "[${GH_TOKEN:+token}]" > $DEVSPACE_TASK'
    project.configure(agent="sh", agents={"sh": {"command": ["sh", "-c", tells]}})
    return project


@pytest.mark.parametrize("named", [[], ["GH_TOKEN"]])
def test_an_unconfined_worker_has_the_token_only_if_it_is_named_or_the_run_is_approved(project, named):
    project.configure(sandbox={"env": named})
    ledger = project.ledger("- [ ] [T-1] Work\n- [ ] [T-2] Release | depends: T-1 | external\n")
    project.devspace("run", ledger, expect=4)
    project.devspace("approve", "T-2")
    project.wait("T-2", "landed")
    seen = [project.git("show", f"sprint/s:{name}") for name in ("T-1", "T-2")]
    assert seen == ["[token]" if named else "[]", "[token]"]


def test_an_integration_review_is_confined_once_it_is_told_of_text_from_github(project):
    project.configure(sandbox={"env": ["GH_TOKEN"]})
    ledger = "- [ ] [T-1] Work\n- [ ] [T-2] Look it over | category: review\n- [ ] [T-3] Other work\n"
    with InProcess(project, ledger) as supervisor:
        supervisor.store.find("T-1").from_github = True
        supervisor.sprints.start("s")
        seen = [run_to_landing(supervisor, name) for name in ("T-2", "T-3")]
        assert [supervisor.store.find(name).confined for name in ("T-2", "T-3")] == [True, False]
        assert seen == ["[]", "[token]"]


def test_the_reviewer_of_work_from_github_has_no_token_even_unconfined(project):
    project.shell_agent('echo "$GH_HOST [${GH_TOKEN:+token}]" > "$OUT/seen"', "judge")
    project.configure(sandbox={"mode": "off"})
    with closing(Rig(project, reviewer="judge")) as rig:
        rig.submit("T-1", {"a": ""}).from_github = True
        rig.settle()
    assert (project.sandbox.path / "seen").read_text() == "github.localhost []\n"
