"""How soon a conflict between two live workers is shown in a repository of 50,000 files in 5,000 folders.

A real supervisor runs two command agents, which report no progress and so give no hint of when to look. Each time, both
rewrite the same line of another file, in place and uncommitted, and the clock runs until both tasks show that file.
Five times follow a rest of 3 to 8 s, and five more follow each other at once, every other one in a new folder. The
baseline is `git status` in one worktree. Then the CPU of the supervisor and all that it starts, for a minute in which
nothing changes, against the same in a repository of 100 files.
"""

import random
import statistics
import sys
import tempfile
import time

from tests.support.sandbox import Sandbox
from tests.support.waiting import until

FILES, TARGET, IDLE = 50_000, 10, 60
TASKS = ("T-1", "T-2")


def name(number):
    return f"packages/p{number // 500}/m{number // 10}/f{number}.py"


def add_packages(project, files):
    for number in range(files):
        project.write(name(number), f"value = {number % 1000}\n")
    project.git("add", "packages")
    project.git("-c", "gc.auto=0", "commit", "-qm", "Add the packages")


def started(sandbox, files):
    add_packages(project := sandbox.project(f"of-{files}"), files)
    project.shell_agent(f'touch "$OUT/{files}-$DEVSPACE_TASK"; exec sleep 900')
    project.configure(limits={"free_memory_mb": 0})
    project.ledger("".join(f"- [ ] [{task}] Work\n" for task in TASKS))
    project.devspace("run", "sprints/s.md", "--detach")
    until(lambda: all((sandbox.path / f"{files}-{task}").exists() for task in TASKS), project.daemon_log, timeout=300)
    return project


def seconds_to_show(project, path, rest):
    time.sleep(rest)
    for task in TASKS:
        (file := project.worktree(task) / path).parent.mkdir(exist_ok=True)
        file.write_text(f"value = {task!r}\n")
    began = time.monotonic()

    def is_shown():
        return all(path in project.task(one).conflicts.get(other, ()) for one, other in (TASKS, TASKS[::-1]))

    until(is_shown, project.daemon_log, timeout=600)
    return time.monotonic() - began


def seconds_for_status(project):
    worktree, began = project.worktree(TASKS[0]), time.monotonic()
    project.git("--no-optional-locks", "status", "--porcelain", cwd=worktree)
    return time.monotonic() - began


def cpu(project):
    return sum(project.supervisor().cpu_times()[:4])


def measure(sandbox):
    small, large = (started(sandbox, files) for files in (100, FILES))
    chance = random.Random(0)
    waits = [seconds_to_show(large, name(chance.randrange(FILES)), chance.uniform(3, 8)) for _ in range(5)]
    waits += [seconds_to_show(large, f"new{number}/a.py" if number % 2 else name(number), 0) for number in range(5)]
    status = min(seconds_for_status(large) for _ in range(3))
    before = [*map(cpu, (large, small))]
    time.sleep(IDLE)
    return waits, status, [(cpu(one) - used) / IDLE for one, used in zip((large, small), before, strict=True)]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        sandbox = Sandbox(scratch)
        try:
            waits, status, (large, small) = measure(sandbox)
        finally:
            sandbox.close()
    print(f"Shown after {', '.join(f'{wait:.1f}' for wait in waits)} s (target: each within {TARGET})")
    median = statistics.median(waits)
    print(f"The median: {median:.1f} s against {status:.2f} s for git status, ratio {median / status:.0f}")
    print(f"While nothing changes: {large:.2%} of a core, against {small:.2%} with 100 files")
    return 0 if max(waits) <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
