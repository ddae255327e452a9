"""An operation that waits for git or a file holds up nobody else."""

import shutil

import pytest

from tests.support.waiting import until


@pytest.fixture
def slow_git(project, sandbox):
    """git makes the file `waiting` as it is to make sprint/s, and stands still until there is a file `go`."""
    waiting, go = sandbox.path / "waiting", sandbox.path / "go"
    wrapper = sandbox.bin / "git"
    wrapper.write_text(
        f"""#!/bin/sh
case "$*" in *"open the sprint refs/heads/sprint/s "*)
    touch '{waiting}'; until [ -e '{go}' ]; do sleep 0.02; done;;
esac
exec '{shutil.which("git")}' "$@"
"""
    )
    wrapper.chmod(0o755)
    project.shell_agent("echo work > $DEVSPACE_TASK; devspace done ok")
    return waiting, go


def test_a_sprint_lands_while_another_is_being_opened(project, slow_git):
    waiting, go = slow_git
    project.shell_agent(f"until [ -e '{waiting}' ]; do sleep 0.02; done; echo a > $DEVSPACE_TASK; devspace done ok")
    with project.start("run", project.ledger("- [ ] [O-1] One\n", "other")) as other:
        project.wait("O-1", "running")
        with project.start("run", project.ledger("- [ ] [T-1] One\n")) as slow:
            assert other.wait(60) == 0 and project.landed("sprint/other") == ["other/O-1"]
            assert project.task("T-1") is None
            go.touch()
            assert slow.wait(60) == 0


def test_a_stop_wins_over_a_run_that_is_being_opened(project, slow_git):
    waiting, go = slow_git
    with project.start("run", project.ledger("- [ ] [T-1] One\n")) as slow:
        until(waiting.exists, "git to be asked")
        with project.start("stop") as stop:
            assert slow.wait(60) != 0 and "being stopped" in slow.stdout.read()
            go.touch()
            assert stop.wait(60) == 0
    assert not any(task.worker for task in project.overview().tasks)
