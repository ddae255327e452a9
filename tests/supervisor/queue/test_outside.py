import json
import os
import shlex
import time
import uuid
from unittest import mock

import pytest

from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.queue.outside import find_runs
from devspace.supervisor.queue.pid_file import PidFile
from devspace.supervisor.queue.runners import Runners
from tests.supervisor.queue.conftest import STEP, in_turn
from tests.support.waiting import until

RUNS = """
node /p/node_modules/.bin/playwright test --workers 1
/usr/bin/node --max-old-space-size=4096 -r dotenv/config /p/node_modules/@playwright/test/cli.js test
node /p/node_modules/playwright/cli.js test
npm exec playwright test
/usr/bin/env node /usr/bin/npx playwright test
node /usr/lib/node_modules/npm/bin/npx-cli.js -y playwright@1.50 test
/bin/sh -e /p/node_modules/.bin/playwright test
node /p/node_modules/cypress/bin/cypress run --spec a.cy.js
/home/u/.cache/Cypress/13.0.0/Cypress/Cypress --no-sandbox -- --run-project /p
node /p/node_modules/@wdio/cli/bin/wdio.js run wdio.conf.js
node /p/node_modules/.bin/wdio wdio.conf.js
python3.12 /venv/bin/pytest -q tests/e2e/test_cart.py
python -m pytest tests/e2e
"""
NOT_RUNS = """
claude -p 'run playwright test and fix it'
node /usr/bin/gemini playwright test
vim playwright test
grep -r playwright test
tail -f /tmp/wdio
node /p/node_modules/.bin/playwright-mcp --headless
npm exec @playwright/mcp@latest
node /p/node_modules/@playwright/mcp/cli.js test
node /p/node_modules/.bin/playwright run-test-mcp-server
node /p/node_modules/@playwright/test/cli.js test-server -c playwright.config.ts
node /p/node_modules/.bin/playwright show-report
node /p/node_modules/.bin/playwright test --list
npx cypress open
npx wdio config
npm install wdio
sh -c 'playwright test'
bash -lc wdio
node -e wdio
python /venv/bin/devspace e2e -- npx playwright test
python -m pytest tests/e2e_helpers
"""


@pytest.mark.parametrize("line", [*RUNS.strip().split("\n"), *NOT_RUNS.strip().split("\n")])
def test_a_run_is_told_by_its_shape(line):
    assert Runners([["pytest", "tests/e2e"]]).match(shlex.split(line)) == (line in RUNS.split("\n"))


@pytest.fixture
def runner(desk):
    """A runner that only this test knows of."""
    name = f"runner-{uuid.uuid4().hex}"
    desk.script(name, STEP)
    desk.configure(e2e={"runners": [name]})
    return name


def ours(desk, *runners):
    return [run.pid for run in find_runs(E2eSettings(runners=runners)) if run.cwd == str(desk.path)]


def test_the_scan_finds_a_known_runner_but_not_a_mention(desk):
    desk.script("playwright", STEP)
    desk.spawn(["step", "mention", "playwright", "test"], "mention")
    desk.wait_for("start mention")
    real = desk.spawn(["playwright", "test"], "test")
    desk.wait_for("start test")
    found = ours(desk)
    desk.finish("test")
    assert found == [real.pid]


def test_a_run_is_not_missed_while_npx_hides_its_arguments(desk, runner):
    script = f"""process.title = "npm"; require("fs").writeFileSync("events", "hidden");
        setTimeout(() => (process.title = "npm exec {runner}"), 500); setTimeout(() => 0, 60000)"""
    npx = desk.spawn(["node", "-e", script], "npx")
    desk.wait_for("hidden")
    assert ours(desk, runner) == [npx.pid]


def test_the_first_in_line_waits_for_an_outside_run(desk, runner):
    outside = desk.spawn([runner, "out"], "out")
    desk.wait_for("start out")
    waiter = desk.wait_in_line("a", lock="e2e")
    assert f"{runner} out` (pid {outside.pid}," in desk.said("a")
    assert outside.pid in [run.pid for run in desk.queue("e2e").outside]
    assert "outside the queue" in desk.run("e2e", "--no-wait", "--", "true", expect=3).stderr
    then = time.strftime("%H:%M:%S")
    desk.finish("a", "out")
    assert waiter.wait() == 0
    assert desk.events == in_turn("out", "a")
    holders = json.loads(desk.run("queue", "--at", then, "--json").stdout)[0]["holders"]
    assert (outside.pid, True) in [(holder["pid"], holder["outside"]) for holder in holders]


def test_a_queued_runner_and_its_server_are_not_outside_runs(desk, runner):
    holder = desk.hold("a", lock="e2e", command=["sh", "-c", f"{runner} server & {runner} a"])
    desk.wait_for("start server")
    assert ours(desk, runner) == []
    desk.finish("a")
    holder.wait()
    assert ours(desk, runner) == []
    assert "end server" not in desk.events


def test_a_runner_may_call_the_queue_itself(desk, runner):
    desk.script(runner, '#!/bin/sh\ndevspace e2e -- step "$1"\nexit $?\n')
    desk.hold("a", lock="e2e")
    callers = [desk.spawn([runner, name], name) for name in "bc"]
    until(lambda: len(desk.queue("e2e").waiting) == 2)
    desk.finish(*"abc")
    assert [caller.wait(60) for caller in callers] == [0, 0]


def test_noclobber_scripts_take_part_through_the_pid_file(desk):
    desk.configure(e2e={"pid_file": "e2e.pid"})
    legacy = 'set -C; until echo $$ > e2e.pid; do sleep 0.03; done 2>/dev/null; set +C; step "$0"'
    # The first leaves its file behind, as after a crash.
    desk.spawn(["sh", "-c", legacy, "old"], "old")
    desk.wait_for("start old")
    desk.wait_in_line("a", lock="e2e")
    desk.finish("old", "later")
    desk.wait_for("start a")
    assert desk.pid("e2e") == desk.pid("a")
    later = desk.spawn(["sh", "-c", legacy, "later"], "later")
    desk.finish("a")
    assert later.wait() == 0
    assert desk.events == in_turn("old", "a", "later")


def test_a_pid_that_may_not_be_signalled_is_alive(tmp_path):
    pid_file = PidFile(str(tmp_path / "e2e.pid"))
    pid_file.path.write_text("99999999\r\n")
    with mock.patch("os.kill", side_effect=PermissionError):
        assert (pid_file.owner(), pid_file.take()) == (99999999, False)
    pid_file.give_back(os.getpid())
    assert pid_file.path.exists()
    assert (pid_file.owner(), pid_file.take(), pid_file.owner()) == (None, True, os.getpid())


def test_a_turn_is_taken_in_a_sandbox_that_refuses_the_list_of_processes(desk):
    refuse = "import psutil\ndef refuse(): raise PermissionError(1, 'sysctl')\npsutil.pids = psutil._ppid_map = refuse"
    desk.quick_clocks(refuse)
    assert desk.run("e2e", "--", "sh", "-c", "echo ran; exit 7", expect=7).stdout == "ran\n"

    desk.configure(locks={"e2e": {"max_hold": 0.5}})
    assert "Traceback" not in desk.run("e2e", "--", "sleep", "100", expect=3).stderr
