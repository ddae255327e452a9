"""A supervisor's memory, open files, threads and child processes over 2,000 tasks.

Four workers each write a file and a summary of 2 kB, which land through a gate with a trivial check. The supervisor is
sampled five times a second. The medians of the last tenth of the sprint are compared with those of its second tenth,
once it is warm.
"""

import contextlib
import statistics
import sys
import tempfile
import time

import psutil

from tests.support.sandbox import Sandbox
from tests.support.waiting import until

TASKS = 2000
AGENT = f"""
    echo "$DEVSPACE_TASK" > "$(echo "$DEVSPACE_TASK" | tail -c 3).txt"
    devspace done "$DEVSPACE_TASK {"It now does what the task asks for, too. " * 50}"
"""
# Memory takes a step or two of a megabyte as the process warms up. The counts vary by a few with what is in flight.
MOST_GROWTH = {"memory (MB)": 3, "open files": 10, "threads": 4, "children": 3}


def sample(process):
    return process.memory_info().rss / 1e6, process.num_fds(), process.num_threads(), len(process.children())


def main(sandbox):
    project = sandbox.project()
    project.shell_agent(AGENT)
    project.configure(gate={"check": "true"})
    ledger = project.ledger("".join(f"- [ ] [T-{n}] Task {n}\n" for n in range(TASKS)))
    began = time.monotonic()
    project.devspace("run", ledger, "--detach")
    supervisor = until(project.supervisor)
    tenths = [[] for _ in range(10)]
    while (done := ledger.read_text().count("[x]")) < TASKS:
        assert supervisor.is_running(), project.devspace("status").stdout[-2000:]
        with contextlib.suppress(psutil.Error):
            tenths[done * 10 // TASKS].append(sample(supervisor))
        time.sleep(0.2)
    assert len(set(project.landed())) == TASKS
    print(f"{TASKS} tasks landed in {time.monotonic() - began:.0f} s")
    print("memory in each tenth (MB):", *(f"{statistics.median(row[0] for row in rows):.1f}" for rows in tenths))
    flat = True
    for column, (name, slack) in enumerate(MOST_GROWTH.items()):
        early, late = (statistics.median(row[column] for row in tenths[n]) for n in (1, 9))
        print(f"{name}: {early:.3g} early, {late:.3g} late (at most {early + slack:.3g})")
        flat &= late <= early + slack
    return flat


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Sandbox(folder)) as box:
        sys.exit(not main(box))
