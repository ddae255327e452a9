import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "unneeded"),
    [
        ("tui.cli.status", ["config.schema", "spend.meter", "spend.breakdown", "system.tmux"]),
        ("tui.cli.inside", ["core.task", "config.schema"]),
        (
            "tui.screen.app",
            ["workspaces.environment", "workspaces.sync", "spend.breakdown", "agents.adapter", "queue.view"],
        ),
        ("supervisor.agents.claude.adapter", ["queue.lock_queue", "queue.rewrite"]),
        ("supervisor.daemon.main", ["github.client", "github.issues", "gate.weakening.analysis"]),
    ],
)
def test_starting_does_not_load_what_may_never_be_needed(module, unneeded):
    code = f"import sys, devspace.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {f"devspace.supervisor.{name}" for name in unneeded} & set(loaded)
