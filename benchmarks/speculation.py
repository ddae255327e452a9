"""What `gate.parallel` gains when checks are slow. The real gate lands real branches, with a check that waits 5 s.

Twelve tasks arrive a second apart. The ideal is the last arrival plus one check. Then four arrive together, one of them
faulty, with a check whose output names no file; each of the four places is tried, and the worst is reported.
"""

import sys
import time

from benchmarks.merge_queue import gate
from devspace.supervisor.core.status import State
from tests.supervisor.gate.rig import NO_BAD_FILE

CHECK, ARRIVALS, PARALLEL = 5, 12, 4
ARRIVALS_TARGET, HEARS_TARGET = 1.2, 2.5
SLOW = f"sleep {CHECK}; {NO_BAD_FILE} >/dev/null"


def arrivals(parallel: int) -> float:
    with gate(check=SLOW, parallel=parallel) as rig:
        tasks, began = [], time.time()
        for n in range(ARRIVALS):
            rig.until(lambda n=n: time.time() >= began + n)
            tasks.append(rig.submit(f"T-{n}", {f"file-{n}": ""}))
        rig.settle()
        assert all(task.state is State.LANDED for task in tasks)
        return (max(task.since for task in tasks) - began) / (ARRIVALS - 1 + CHECK)


def hears_after(parallel: int, faulty: int) -> float:
    with gate(check=SLOW, parallel=parallel) as rig:
        tasks = [rig.submit(f"T-{n}", {"bad" if n == faulty else f"file-{n}": ""}) for n in range(4)]
        began = time.time()
        rig.settle()
        assert [task.state is State.LANDED for task in tasks] == [n != faulty for n in range(4)]
        return (tasks[faulty].since - began) / CHECK


def measure(parallel: int) -> bool:
    finished, heard = arrivals(parallel), max(hears_after(parallel, faulty) for faulty in range(4))
    print(f"With gate.parallel = {parallel}:")
    print(f"  {ARRIVALS} arrivals land in {finished:.2f} times the ideal")
    print(f"  a faulty worker among four hears after {heard:.2f} check lengths")
    return finished <= ARRIVALS_TARGET and heard <= HEARS_TARGET


if __name__ == "__main__":
    measure(1)
    is_met = measure(PARALLEL)
    print(f"Targets with {PARALLEL}: {ARRIVALS_TARGET} and {HEARS_TARGET}")
    sys.exit(not is_met)
