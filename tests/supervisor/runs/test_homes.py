"""The pool's lock, `doctor`'s findings and `login`."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from devspace.supervisor.agents import homes
from devspace.supervisor.agents.registry import adapter_for
from devspace.supervisor.config.loading import load_config
from devspace.supervisor.system.errors import DevspaceError
from tests.supervisor.runs.conftest import waits_for
from tests.support.sandbox import DEVSPACE
from tests.support.waiting import until


def pooled(project, name="claude", **settings):
    project.configure(agents={name: {"homes": ["one", "~/two"], **settings}})
    adapter = adapter_for(name, load_config(project.root))
    return adapter, *homes.pool(adapter)


def test_each_home_serves_one_at_a_time(sandbox, project):
    adapter, one, two = pooled(project)
    assert (one, two) == (sandbox.home / ".local/share/devspace/homes/claude/one", sandbox.home / "two")
    first, second = homes.acquire(adapter, "s/T-1", "run 1"), homes.acquire(adapter, "s/T-2", "run 1")
    assert (first.home, second.home, homes.acquire(adapter, "s/T-3", "run 1")) == (one, two, None)
    second.close()
    assert homes.acquire(adapter, "s/T-3", "run 2", required=str(one)) is None
    assert homes.acquire(adapter, "s/T-3", "run 2", avoid=[str(two)]) is None
    with pytest.raises(DevspaceError, match="devspace login claude"):
        homes.acquire(adapter, "s/T-3", "run 2", avoid=[str(one), str(two)])
    with pytest.raises(DevspaceError, match="is gone"):
        homes.acquire(adapter, "s/T-3", "run 2", required=str(sandbox.path / "deleted"))
    first.close()
    assert one.stat().st_mode & 0o777 == 0o700


def test_the_lock_names_its_holder_beats_and_is_reclaimed_when_the_holder_dies(sandbox, shell):
    adapter, one, two = pooled(shell, "sh", command=shell.config["agents"]["sh"]["command"])
    jobs = []
    for name in "ab":
        jobs.append(shell.start("exec", f"--thread={name}", waits_for(name)))
        until((sandbox.path / f"{name}.began").exists)
    held = homes.holder(one)
    assert (held.worker, held.job.partition("#")[0], held.pid) == ("a", "a", jobs[0].pid)
    until(lambda: homes.holder(one).heartbeat > max(held.heartbeat, held.start))
    assert f"{two} is used by b" in homes.diagnose(adapter, sandbox.env)[1].text

    third = shell.start("exec", "echo my turn")
    assert "waiting for a free home" in third.stdout.readline()
    jobs[0].kill()
    assert third.communicate()[0] == "my turn\n" and homes.holder(one) is None


@pytest.mark.parametrize(
    ("second", "levels"),
    [
        ({"refreshToken": "first-secret", "accessToken": "refreshed"}, ["problem"]),
        ({"refreshToken": "second-secret"}, []),
    ],
)
def test_a_copied_login_is_noticed_without_being_shown(sandbox, project, second, levels):
    adapter, one, _ = pooled(project)
    for home, login in ((sandbox.home / ".claude", {"refreshToken": "first-secret"}), (one, second)):
        home.mkdir(parents=True)
        (home / ".credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
    findings = [finding for finding in homes.diagnose(adapter, sandbox.env) if finding.level != "ok"]
    assert [finding.level for finding in findings] == levels and "secret" not in str(findings)
    assert ("is a copy of the login" in project.devspace("doctor", expect=None).stdout) == bool(levels)


def test_login_opens_the_cli_in_each_home_that_has_no_login(sandbox, project):
    assert "no separate homes" in project.devspace("login", expect=2).stderr
    script = 'pwd >> "$CLAUDE_CONFIG_DIR/.credentials.json"'
    _, one, two = pooled(project, command=["sh", "-c", script])
    assert "needs a terminal" in project.devspace("login", expect=2).stderr
    controller, terminal = pty.openpty()
    for args in ([], ["claude"], ["claude", "2"]):
        argv = [DEVSPACE, "login", *args]
        subprocess.run(argv, cwd=project.root, env=sandbox.env, stdin=terminal, stdout=terminal, check=True)
    os.close(controller)
    os.close(terminal)
    logins = [Path(home, ".credentials.json").read_text().split() for home in (one, two)]
    assert logins == [[str(project.root)], [str(project.root)] * 2]
