"""How many check runs 16 branches need when they reach the gate together, against one at a time, which takes 16.

The real gate lands real branches on a target that has just passed, and the check itself notes each run. With one red
branch, each of its 16 places is tried and the worst is reported; then three with a check that names the file at fault.
Also shown, with no target: how long one task takes to land with a check that does nothing, beside `git merge` of it.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from unittest import mock

from devspace.supervisor.core.status import Running, State
from tests.supervisor.gate.rig import NO_BAD_FILE, Rig
from tests.support.sandbox import Sandbox
from tests.support.tasks import put

BRANCHES, GREEN_TARGET, RED_TARGET = 16, 4, 11


@contextmanager
def gate(**settings: object) -> Iterator[Rig]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Sandbox(scratch)) as sandbox,
        mock.patch.dict(os.environ, sandbox.env, clear=True),
        closing(Rig(sandbox.project(), **settings)) as rig,
    ):
        yield rig


def check_runs(red: int | None, names_it: bool = False) -> int:
    with gate(check=NO_BAD_FILE + " >/dev/null" * (not names_it)) as rig:
        rig.submit("earlier", {"earlier": ""})
        rig.settle()
        tasks = [rig.submit(f"T-{n}", {"bad" if n == red else f"file-{n}": ""}) for n in range(BRANCHES)]
        rig.settle()
        assert [task.state is State.LANDED for task in tasks] == [n != red for n in range(BRANCHES)]
        return len(rig.checks()[1:])


def landing_times() -> tuple[float, float]:
    ours, plain = [], []
    with gate() as rig:
        rig.project.configure(gate={"check": "true"})
        put(rig.store, rig.add("keeps-the-checkout"), Running())
        for n in range(BRANCHES):
            task = rig.submit(f"T-{n}", {f"file-{n}": ""})
            began = time.time()
            rig.settle()
            ours.append(task.since - began)
            began = time.time()
            rig.git("merge", "--no-ff", "--no-edit", task.submitted)
            plain.append(time.time() - began)
    return statistics.median(ours), statistics.median(plain)


def main() -> int:
    green, red = check_runs(None), [check_runs(place) for place in range(BRANCHES)]
    print(f"Check runs for {BRANCHES} branches that arrive together (one at a time: {BRANCHES}):")
    print(f"  all green  {green:3}    (target: at most {GREEN_TARGET})")
    print(f"  one red    {max(red):3}    (target: at most {RED_TARGET}; the best place took {min(red)})")
    print(f"  named      {max(check_runs(place, names_it=True) for place in (0, 7, 15)):3}    (by the check's output)")
    ours, plain = landing_times()
    print(f"One landing, median: {ours * 1000:.0f} ms, {ours / plain:.1f} times a plain `git merge`")
    return int(green > GREEN_TARGET or max(red) > RED_TARGET)


if __name__ == "__main__":
    sys.exit(main())
