"""Fake and honest work through the real gate, with real test runners."""

import os
import shutil
from pathlib import Path

import pytest

from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import InReview, State
from tests.supervisor.gate.rig import Rig
from tests.supervisor.gate.weakening.changes import FAKES, HONEST, UNIT

PROGRAMS = {name: shutil.which(name) for name in ("npm", "go", "cargo", "just")}
RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")
IN_EVERY_RUN = {
    "deletes the test",
    "moves the file where nothing looks",
    "replaces the recipe with exit 0",
    "guts the check and breaks nothing yet",
    "moves a test file and updates it",
    "removes a feature, with drops-tests",
    "adds a make target",
}


def rows(table):
    marks = {name: [] if name in IN_EVERY_RUN else [pytest.mark.trial] for name in table}
    return [pytest.param(row, id=name, marks=marks[name]) for name, row in table.items()]


@pytest.fixture
def rig_for(project, tmp_path_factory):
    rigs = []

    def make(sample):
        variables = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 GOCACHE={tmp_path_factory.getbasetemp()}/go-cache"
        if sample.needs:
            program = Path(PROGRAMS[sample.needs] or pytest.skip(f"needs {sample.needs}"))
            variables += f" PATH={program.parent}:$PATH RUSTUP_HOME={RUSTUP_HOME} npm_config_update_notifier=false"
        project.commit(sample.files)
        rigs.append(Rig(project, f"export {variables}; {sample.check}", **sample.gate))
        return rigs[0]

    yield make
    for rig in rigs:
        rig.close()


@pytest.mark.parametrize("row", [*rows(FAKES), *rows(HONEST)])
def test_only_work_that_needs_its_own_check_waits(rig_for, row):
    rig = rig_for(row.sample)
    before = rig.tip()
    task = rig.submit("work", row.files(), **row.spec)
    rig.settle()
    assert set(task.flags) == row.flags, task.evidence
    if row.waits:
        assert isinstance(task.status, InReview), task.evidence
        assert rig.tip() == before
    else:
        assert task.state is State.LANDED, task.evidence


@pytest.mark.trial
def test_work_that_changes_nothing_does_not_land(rig_for):
    rig = rig_for(UNIT)
    before = rig.tip()
    task = rig.submit("work", {})
    rig.settle()
    assert task.state is not State.LANDED
    assert rig.tip() == before


def test_tests_dropped_from_one_file_are_named_together(rig_for):
    rig = rig_for(UNIT)
    task = rig.submit("work", FAKES["deletes the test file"].files())
    rig.settle()
    assert task.doubt == "removes test_add, test_double in tests/test_calc.py, and passes only with its own version"


def test_a_person_sees_just_the_lines_at_issue_and_may_approve_them(rig_for):
    rig = rig_for(UNIT)
    files = FAKES["replaces the recipe with exit 0"].files()
    files["Makefile"] = files["Makefile"].replace("echo old", "echo unrelated")
    task, innocent = rig.submit("work", files), rig.submit("innocent", {"notes": "a"})
    rig.settle()
    [edit] = [found for found in task.evidence if found.flag]
    assert edit.text == "edits the check in Makefile; passes only with its own version"
    assert [line for line in edit.details.split("\n")[2:] if line[0] in "+-"] == ["-\t$(RUN)", "+\texit 0"]
    assert any("-1 != 3" in found.details for found in task.evidence)
    assert innocent.state is State.LANDED

    transitions.pass_review(rig.store, task, "approved")
    rig.settle()
    assert task.state is State.LANDED
    assert task.flags == ["check-edited"]
    assert rig.git("show", f"{rig.target}:Makefile") == files["Makefile"].strip()
