import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "unneeded"),
    [
        ("cli.status", ["config.schema", "spend.meter", "spend.breakdown", "system.tmux"]),
        ("cli.inside", ["core.task", "config.schema"]),
        (
            "screen.app",
            ["workspaces.environment", "workspaces.sync", "spend.breakdown", "agents.adapter", "queue.view"],
        ),
    ],
)
def test_looking_does_not_load_what_only_acting_needs(module, unneeded):
    code = f"import sys, devspace.tui.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {f"devspace.supervisor.{name}" for name in unneeded} & set(loaded)
