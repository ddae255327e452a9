"""Real Playwright and Chromium. scripts/trial-tools.sh installs them."""

import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.queue.outside import find_runs
from tests.support.sandbox import DEVSPACE, ROOT
from tests.support.waiting import until

pytestmark = [pytest.mark.trial, pytest.mark.timeout(900)]
MODULES = ROOT / ".tools/playwright/node_modules"
SUITE = ["npx", "--offline", "playwright", "test"]
QUEUED = [DEVSPACE, "e2e", "--", *SUITE]
# The port is taken, another worktree's server answers, or that server stops in the middle of the test.
COLLISION = re.compile("already used|EADDRINUSE|Received.*/(one|two|three)|ERR_CONNECTION_(REFUSED|RESET)")


def test_three_worktrees_collide_on_one_port_without_the_queue_and_pass_with_it(sandbox):
    assert MODULES.exists() and shutil.which("chromium"), "Run scripts/trial-tools.sh first."
    files = {path.name: path.read_text() for path in Path(__file__).with_name("playwright").iterdir()}
    project = sandbox.project(files=files)
    worktrees = [sandbox.path / name for name in ("one", "two", "three")]
    for worktree in worktrees:
        project.git("worktree", "add", "-q", str(worktree))
        (worktree / "node_modules").symlink_to(MODULES)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = sandbox.env | {"SHOP_PORT": str(port), "CHROMIUM": shutil.which("chromium")}
    del environment["TMPDIR"]  # Chromium puts a socket there, and the sandbox's path is too long for one.

    def start(argv, worktree):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(argv, cwd=worktree, env=environment, text=True, **pipes)

    def results(runs):
        return [(run.communicate()[0], run.returncode) for run in runs]

    def passed(outcomes):
        return all(status == 0 and "1 passed" in output for output, status in outcomes)

    bare = results([start(SUITE, worktree) for worktree in worktrees])
    collided = [output for output, status in bare if status]
    assert collided
    for output in collided:
        assert COLLISION.search(output), output

    queued = results([start(QUEUED, worktree) for worktree in worktrees])
    assert passed(queued), queued
    assert sum("Waiting for e2e" in output for output, _ in queued) >= 2

    outsider = start(SUITE, worktrees[0])
    until(lambda: any(run.cwd == str(worktrees[0]) for run in find_runs(E2eSettings())), "the scan to find it")
    mixed = results([outsider, *(start(QUEUED, worktree) for worktree in worktrees[1:])])
    assert passed(mixed), mixed
    assert any("outside the queue" in output for output, _ in mixed)
    print(f"{len(collided)} of 3 failed without the queue:", [COLLISION.search(text)[0] for text in collided])


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has this sandbox")
def test_a_confined_worker_and_its_check_serve_on_their_own_ports_and_drive_chromium(sandbox):
    assert MODULES.exists() and shutil.which("chromium"), "Run scripts/trial-tools.sh first."
    files = {path.name: path.read_text() for path in Path(__file__).with_name("playwright").iterdir()}
    project = sandbox.project(files=files | {".gitignore": "node_modules\ntest-results\n"})
    suite = f"SHOP_PORT=$DEVSPACE_PORT CHROMIUM={shutil.which('chromium')} devspace e2e -- {' '.join(SUITE)}"
    project.shell_agent(f"{suite} > result.txt; devspace done")
    confined = {"mode": "on", "read": [str(MODULES)]}
    project.configure(setup=f"ln -s {MODULES} node_modules", gate={"check": suite}, sandbox=confined)
    project.devspace("run", project.ledger("- [ ] T-1 Test the shop\n"))
    assert project.task("T-1").worker.confined
    assert "1 passed" in project.git("show", "sprint/s:result.txt")
