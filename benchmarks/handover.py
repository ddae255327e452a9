"""The gap between one holder of the e2e lock and the next, against flock(1).

A first holder keeps the lock until 16 waiters have lined up behind it. Each runs the same shell line, which notes the
time, works for 50 ms and notes the time again. A gap runs from one command's last note to the next one's first, so it
includes noticing the end, the scan for outside runs, and starting the command. Rounds of the two tools alternate.
Needs flock(1) and GNU date.
"""

import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import psutil

from tests.support.sandbox import DEVSPACE, Sandbox
from tests.support.waiting import until

WAITERS, ROUNDS, TARGET = 16, 4, 10
TURN = "date +%s%N >> notes; sleep 0.05; date +%s%N >> notes"


def gaps(prefix: list[str], sandbox: Sandbox, lined_up) -> list[float]:
    notes = sandbox.path / "notes"
    notes.write_text("")
    options = {"cwd": sandbox.path, "env": sandbox.env, "stderr": subprocess.DEVNULL}
    first = subprocess.Popen([*prefix, "sh", "-c", "echo; read _"], stdin=-1, stdout=-1, **options)
    first.stdout.readline()
    waiters = [subprocess.Popen([*prefix, "sh", "-c", TURN], **options) for _ in range(WAITERS)]
    until(lambda: lined_up(waiters), "the waiters to line up")
    first.communicate(b"\n")
    assert [waiter.wait() for waiter in waiters] == [0] * WAITERS
    times = [int(note) / 1e6 for note in notes.read_text().split()]
    return [after - before for before, after in pairwise(times)][1::2]


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        sandbox = Sandbox(Path(scratch))

        def asleep(waiters):
            return all(psutil.Process(waiter.pid).status() == psutil.STATUS_SLEEPING for waiter in waiters)

        def queued(_):
            return len(list((sandbox.path / "locks").glob("*.ticket"))) == WAITERS + 1

        baseline, ours = [], []
        try:
            for _ in range(ROUNDS):
                baseline += gaps(["flock", "flock.lock"], sandbox, asleep)
                ours += gaps([DEVSPACE, "e2e", "--"], sandbox, queued)
        finally:
            sandbox.close()
    ratio = statistics.median(ours) / statistics.median(baseline)
    print(f"Median gap between holders, of {len(ours)}, with {len(psutil.pids())} processes on the machine:")
    print(f"  flock(1)      {statistics.median(baseline):6.1f} ms")
    print(f"  devspace e2e  {statistics.median(ours):6.1f} ms")
    print(f"  ratio         {ratio:6.1f}    (target: at most {TARGET})")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
