"""One sprint of 100 tasks on one clone, on four, and on four of which one is killed and one is frozen.

The clones share a bare remote on this disk, and this machine's cores. Each has two workers, and each task sleeps for
two seconds and writes a file. In the last run, a fifth of the way in, one clone loses its supervisor and agents to
SIGKILL, and another's supervisor is suspended until its claims have been taken over. Every run must land each task
exactly once and leave no claim behind. The speed-up is the first run's time over the second's.
"""

import os
import sys
import tempfile
import time
from contextlib import closing
from unittest import mock

from devspace.supervisor.system.repo import slug
from tests.supervisor.machines.clones import Clones
from tests.support.sandbox import Sandbox
from tests.support.waiting import until

TASKS, WORKERS, LEASE = 100, 2, 10
AGENT = "echo $DEVSPACE_TASK >> $OUT/starts; sleep 2; echo $CLONE > $DEVSPACE_TASK"


def disturb(clones: Clones) -> None:
    dead, frozen = clones.projects[:2]
    until(lambda: (clones.origin.sandbox.path / "starts").exists() and starts(clones) > TASKS / 5, timeout=300)
    clones.working(dead)
    clones.kill(dead)
    del clones.runs[dead]
    held = clones.working(frozen)
    clones.freeze(frozen)

    def taken_over() -> bool:
        refs = [f"refs/devspace/shared/s/claims/{slug(task.id)}" for task in held]
        return frozen.root.name not in frozen.git("for-each-ref", "--format=%(contents)", *refs, cwd=clones.bare)

    time.sleep(LEASE)
    until(taken_over, "the frozen clone's claims to be taken over", timeout=300)
    clones.wake(frozen)


def starts(clones: Clones) -> int:
    return len((clones.origin.sandbox.path / "starts").read_text().split())


def run(count: int, disturbed: bool = False) -> tuple[float, bool]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Sandbox(scratch)) as sandbox,
        mock.patch.dict(os.environ, sandbox.env, clear=True),
    ):
        ledger = "".join(f"- [ ] [T-{number}] Task {number}\n" for number in range(TASKS))
        trace = sandbox.path / "git-trace"
        clones = Clones(sandbox, count, ledger, AGENT, WORKERS, LEASE)
        sandbox.env["GIT_TRACE"] = str(trace)
        began = time.monotonic()
        for project in clones.projects:
            clones.start(project)
        if disturbed:
            disturb(clones)
        statuses = [clones.finish(project, timeout=900) for project in clones.runs]
        seconds = time.monotonic() - began
        once = sum(times == 1 for times in clones.landings().values())
        pushes, fetches = (trace.read_text().count(f"built-in: git {verb} ") for verb in ("push", "fetch"))
        label = f"{count} clones, with faults" if disturbed else f"{count} clone{'s' * (count > 1)}"
        print(
            f"  {label:22} {seconds:6.1f} s  {once} landed exactly once (target: {TASKS}), {starts(clones)} started, "
            f"{len(clones.left_over())} claims left, exit {statuses}, {pushes} pushes, {fetches} fetches"
        )
        return seconds, once == TASKS and not clones.left_over() and not any(statuses)


def main() -> int:
    print(f"{TASKS} tasks, {WORKERS} workers a clone, {os.cpu_count()} cores in all:")
    (one, *_), (four, *_), _ = results = [run(1), run(4), run(4, disturbed=True)]
    print(f"  speed-up from one clone to four: {one / four:.2f}")
    return int(not all(sound for _, sound in results))


if __name__ == "__main__":
    sys.exit(main())
