"""What devspace costs while its workers are idle and the screen is open, in a pseudo-terminal of 200x50.

Command agents sleep after one edit and one turn of a real model, priced from the price list. Every process is counted
but the agents themselves: the screen, the supervisor, the tmux server, the runner in each pane, bubblewrap and anything
else that was started.

CPU     Their time, with that of the children they have waited for, over 30 s. That begins when every agent has started,
        and the first looks at their changes are over: 15 s have passed with no git at work.
memory  The sum of their proportional set sizes (PSS) after that, which divides a shared page among those that map it.
        Any other Python on the machine, this one included, takes a share of the libraries. So a second sum is
        shown, in which our processes bear the whole of each file that they map, even the C library.

Name numbers of workers to run only those: `python -m benchmarks.idle 10`.
"""

import sys
import time
from collections import Counter

import psutil

from benchmarks.screen import Pty, ledger_of, report, scratch_project
from devspace.supervisor.api.client import Client
from tests.support.waiting import until

TARGETS = {10: (1, 100), 100: (4, 400)}
"""For each number of workers: percent of a core, and MB."""
SETTLE, SPAN = 15, 30
IDLER = """
    printf '{"id": "%s", "model": "claude-sonnet-4-5", "output": 500}\\n' "$DEVSPACE_TASK" >> "$DEVSPACE_USAGE_FILE"
    echo "$DEVSPACE_TASK" | tee "$DEVSPACE_TASK.txt" "$OUT/$DEVSPACE_TASK"
    exec sleep 3600
"""


def our_processes(project, screen, workers):
    """Each with the name of its kind."""
    names = {task.worker.run.pid: "runners" for task in project.overview().tasks}
    names |= {screen.process.pid: "screen", project.supervisor().pid: "supervisor"}
    marked = project.sandbox.processes()
    found = {*marked, *(child for pid in names for child in psutil.Process(pid).children(recursive=True))}
    agents = [process for process in found if process.cmdline() == ["sleep", "3600"]]
    assert len(agents) == workers
    assert names.keys() <= {process.pid for process in marked}
    return {one: names.get(one.pid, one.name().partition(":")[0]) for one in found if one not in agents}


def have_settled(*parents):
    """Their children take no more time than an occasional capture of a pane does."""
    before = sum(sum(parent.cpu_times()[2:4]) for parent in parents)
    time.sleep(SETTLE)
    return sum(sum(parent.cpu_times()[2:4]) for parent in parents) - before < 0.025


def cpu_seconds(processes):
    seconds = Counter()
    for process, name in processes.items():
        # The kernel's count in nanoseconds: a hundred runners' ticks of 10 ms would each round down to nothing.
        seconds[name] += time.clock_gettime(~process.pid << 3 | 2) + sum(process.cpu_times()[2:4])
    return seconds


def megabytes(processes):
    """PSS by kind, and the most that other programs' share of the same files may hide."""
    pss, ours, whole, private = Counter(), Counter(), Counter(), Counter()
    for process, name in processes.items():
        for mapped in process.memory_maps():
            pss[name] += mapped.pss / 1e6
            if mapped.path.startswith("/"):
                private[mapped.path] += mapped.anonymous
                whole[mapped.path] = max(whole[mapped.path], mapped.rss - mapped.anonymous)
                ours[mapped.path] += mapped.pss
    return pss, sum(max(whole[path] + private[path] - ours[path], 0) for path in ours) / 1e6


def measure(workers, confined):
    with scratch_project(IDLER) as project:
        project.configure(workers=workers, sandbox={"mode": "on" if confined else "off"})
        project.take_evidence()
        ledger = ledger_of(project, workers)
        screen = Pty(project)
        Client(project.repo).run(ledger)
        until(lambda: len(list(project.sandbox.path.glob("T-*"))) == workers, "the workers", timeout=600)
        until(lambda: have_settled(psutil.Process(screen.process.pid), project.supervisor()), "rest", timeout=600)
        processes = our_processes(project, screen, workers)
        before, began = cpu_seconds(processes), time.monotonic()
        time.sleep(SPAN)
        span = time.monotonic() - began
        cpu = {name: (seconds - before[name]) / span * 100 for name, seconds in cpu_seconds(processes).items()}
        pss, shared = megabytes(our_processes(project, screen, workers))
        overview = project.overview()
        for task in overview.tasks:
            assert task.state == "running" and task.worker.confined is confined and overview.spend[task.serial].usd
    what, (most_cpu, most_memory) = f"{workers} {'confined' if confined else 'idle'} workers", TARGETS[workers]
    yield report(f"CPU, {what}", sum(cpu.values()), "%", most_cpu, _shares(cpu, 2))
    detail = f"{_shares(pss, 1)}; {pss.total() + shared:.1f} with nothing shared"
    yield report(f"memory, {what}", pss.total(), "MB", most_memory, detail)


def _shares(amounts, digits):
    return ", ".join(f"{name} {amount:.{digits}f}" for name, amount in amounts.items())


def main() -> int:
    if sys.platform != "linux":
        print("Only Linux tells a process's proportional set size.")
        return 0
    counts = list(map(int, sys.argv[1:])) or TARGETS
    results = [missed for workers in counts for confined in (False, True) for missed in measure(workers, confined)]
    return int(any(results))


if __name__ == "__main__":
    sys.exit(main())
