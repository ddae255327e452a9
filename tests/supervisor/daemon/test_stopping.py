"""`stop` and `kill` work whatever state the supervisor is in, and the machine stays awake only until then."""

import psutil
import pytest

from devspace.supervisor.api import client
from tests.support.agents import PATIENT, await_start, is_alive, let_go, states
from tests.support.trials import first_then_trials
from tests.support.waiting import until


def start(project):
    project.shell_agent(PATIENT)
    project.devspace("run", project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two\n"), "--detach")
    return await_start(project, "T-1"), await_start(project, "T-2")


@pytest.mark.trial
def test_a_frozen_supervisor_is_replaced(project, monkeypatch):
    monkeypatch.setattr(client, "FROZEN_AFTER", 3)
    first, second = start(project)
    frozen = project.supervisor()
    frozen.suspend()

    assert "Its work is in" in client.Client(project.repo).kill("T-1")
    assert [*map(is_alive, (frozen, first, second))] == [False, False, True]

    project.supervisor().suspend()
    assert "1 task paused" in client.Client(project.repo).stop()
    assert not is_alive(second)


@pytest.mark.parametrize(("command", "outcome"), first_then_trials((["stop"], "paused"), (["kill", "T-1"], "killed")))
def test_a_broken_configuration_prevents_neither(sandbox, project, command, outcome):
    agents = start(project)
    project.kill_supervisor()
    users_config = sandbox.home / ".config/devspace/config.toml"
    users_config.parent.mkdir(parents=True, exist_ok=True)
    users_config.write_text("agent = ")

    project.devspace(*command)

    until(lambda: not project.supervisor(), "the supervisor to end")
    assert not any(map(is_alive, agents))
    assert states(project) == {"T-1": outcome, "T-2": "paused"}
    users_config.unlink()
    let_go(project)
    project.devspace("run", "sprints/s.md", expect=None)
    assert "s/T-2" in project.landed()


def test_with_a_broken_project_file_the_other_workers_go_on_under_their_sprints_rules(project):
    first, second = start(project)
    project.kill_supervisor()
    project.write("devspace.toml", "agent = ")

    project.devspace("kill", "T-1")

    assert [*map(is_alive, (first, second))] == [False, True]
    assert "1 task paused" in project.devspace("stop").stdout
    assert not is_alive(second)
    assert states(project) == {"T-1": "killed", "T-2": "paused"}


def test_the_machine_is_kept_awake_for_as_long_as_the_work(sandbox, project):
    for name in ("caffeinate", "systemd-inhibit"):
        (sandbox.bin / name).write_text(
            f'#!/bin/sh\necho $$ >> "{sandbox.path}/awake"\nfor last; do :; done\nexec $last'
        )
        (sandbox.bin / name).chmod(0o755)
    noted = sandbox.path / "awake"
    noted.touch()

    def holder(number):
        return psutil.Process(int(until(lambda: noted.read_text().split()[number:], "a request to stay awake")[0]))

    start(project)
    first = holder(0)
    project.kill_supervisor()
    until(lambda: not is_alive(first), "it to end with the supervisor")

    watching = client.Client(project.repo).changes(start=True)
    next(watching)
    second = holder(1)
    let_go(project)
    until(lambda: not is_alive(second), "it to end with the work")
    assert project.supervisor() and len(project.landed()) == 2
    watching.close()
