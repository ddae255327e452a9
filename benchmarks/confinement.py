"""What the sandbox adds to a worker's start.

Two repositories each have a supervisor, one with `sandbox.mode = "on"` and one with "off". Tasks are spawned in each in
turn, and timed from the request to the first line of the agent, a shell script. That includes the private clone, the
search for toolchains on this machine's own PATH, and bubblewrap. Each is killed before the next
begins. Medians of 15, after one that warms both up.
"""

import os
import statistics
import sys
import tempfile
import time
from unittest import mock

from devspace.supervisor.api.client import Client
from tests.support.sandbox import Sandbox
from tests.support.waiting import until

TARGET_MS = 100
ROUNDS = 15


def prepared(sandbox, mode):
    project = sandbox.project(mode, {f"src/{number}.txt": f"{number}\n" for number in range(200)})
    (out := sandbox.path / f"out-{mode}").mkdir()
    project.shell_agent(f"date +%s.%N > {out}/$DEVSPACE_TASK; exec sleep 600")
    project.configure(sandbox={"mode": mode, "write": [str(out)]}, limits={"free_memory_mb": 0})
    return project, out


def start_one(project, out):
    client, began = Client(project.repo), time.time()
    key = client.spawn("Wait", None, None)
    stamp = out / key.rpartition("/")[2]
    seconds = float(until(lambda: stamp.exists() and stamp.read_text().strip(), "the agent to start")) - began
    assert project.task(key).worker.confined is (project.config["sandbox"]["mode"] == "on")
    client.kill(key)
    until(lambda: not project.task(key).workspace, "its worktree to go")
    return seconds * 1000


def main():
    if sys.platform != "linux":
        print("Only Linux has this sandbox.")
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        sandbox = Sandbox(scratch)
        sandbox.env["PATH"] += os.pathsep + os.environ["PATH"]
        try:
            with mock.patch.dict(os.environ, sandbox.env, clear=True):
                both = [prepared(sandbox, mode) for mode in ("on", "off")]
                samples = [[start_one(*one) for one in both] for _ in range(ROUNDS + 1)][1:]
        finally:
            sandbox.close()
    confined, plain = map(statistics.median, zip(*samples, strict=True))
    added = confined - plain
    print("The quickest of each: {:.0f} ms against {:.0f} ms".format(*map(min, zip(*samples, strict=True))))
    print(
        f"A worker's start: {confined:.0f} ms against {plain:.0f} ms, {added:.0f} ms more (target: at most {TARGET_MS})"
    )
    return 0 if added <= TARGET_MS else 1


if __name__ == "__main__":
    sys.exit(main())
