"""kill -9 of the supervisor at each step of starting and landing a task."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agents import NOTES_ITS_START, started
from tests.support.waiting import until

STEPS = 150
"""More than one task takes. A test below keeps that true."""
AGENT = """
echo "$DEVSPACE_TASK" >> work.txt
echo '{"id": "only", "model": "m", "output": 7}' >> "$DEVSPACE_USAGE_FILE"
"""


def run_with_crash(project, fatal):
    """Returns how many steps the first supervisor took."""
    project.shell_agent(NOTES_ITS_START + AGENT)
    project.configure(gate={"check": "test -f README.md"})
    ledger = project.ledger("- [ ] [T-1] One\n")
    count = project.sandbox.path / "steps"
    crashing = [sys.executable, Path(__file__).with_name("crashing.py"), str(fatal), count]
    subprocess.run([*crashing, project.root, project.repo.common], env=project.env, check=True, capture_output=True)

    project.devspace("run", ledger)

    assert project.landed() == ["s/T-1"]
    assert project.git("show", "sprint/s:work.txt") == "T-1"
    assert started(project) == ["T-1"]
    assert ledger.read_text() == "- [x] [T-1] One\n"
    assert project.json("status")["tasks"][0]["spend"]["output"] == 7
    until(lambda: not project.worktree("T-1").exists(), "the worktree to be removed")
    assert not project.overview().notices
    assert "Traceback" not in project.daemon_log()
    return int(count.read_text() or 0)


@pytest.mark.trial
def test_the_steps_are_all_covered(project):
    assert 40 < run_with_crash(project, fatal=0) <= STEPS


@pytest.mark.parametrize("fatal", sorted(random.Random(8).sample(range(1, 100), 3)))
def test_a_crash_at_a_sampled_step(project, fatal):
    run_with_crash(project, fatal)


@pytest.mark.trial
@pytest.mark.parametrize("fatal", range(1, STEPS + 1))
def test_a_crash_at_every_step(project, fatal):
    run_with_crash(project, fatal)
