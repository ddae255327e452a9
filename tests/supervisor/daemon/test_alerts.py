import psutil
import pytest

from devspace.supervisor.daemon import alerts
from devspace.supervisor.system.errors import DevspaceError
from tests.support.agents import is_alive
from tests.support.waiting import until


def test_a_command_that_hangs_is_ended_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(alerts, "_TIMEOUT", 1)
    with pytest.raises(DevspaceError, match="ended after"):
        alerts._run("sleep 600 & echo $! > child; wait", tmp_path, {"DEVSPACE_MESSAGE": "hello"})
    child = int((tmp_path / "child").read_text())
    until(lambda: not (psutil.pid_exists(child) and is_alive(psutil.Process(child))), "its child to end")
