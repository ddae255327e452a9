"""Landing tasks beside thousands of others, against landing them alone.

Four workers each write a file that lands through a gate with a trivial check. The clock starts once the ledgers have
been read and the first four workers are at work, and stops when 40 tasks have landed and been ticked. The cases take
turns, and the best of three times counts. The supervisor's own CPU time is given too, since other work on the machine
disturbs it less, with what it had used when the clock started, and its memory at the end.

Finished tasks are copies of the record of one that has really landed, and a new supervisor starts beside them. A sprint
that is shared through a bare remote on this disk is held against itself alone.
"""

import contextlib
import dataclasses
import sys
import tempfile
import time

from msgspec.structs import replace

from devspace.supervisor.core.store import Store, connect
from tests.supervisor.gate.rig import add_remote
from tests.support.sandbox import Sandbox
from tests.support.waiting import until

TASKS, WAITING, FINISHED, WORKERS, ROUNDS, TARGET = 40, 5000, 10_000, 4, 3, 1.2


def others(fields):
    return "".join(f"- [ ] [W-{n}] Other {n} | {fields}\n" for n in range(WAITING))


def held_elsewhere(project):
    project.devspace("run", project.ledger(others("external"), "other"), "--detach")
    return ""


@contextlib.contextmanager
def stopped_store(project):
    project.devspace("stop")
    with contextlib.closing(connect(project.repo)) as db, (store := Store(db)).transaction():
        yield store


def finished_sprint(project):
    project.devspace("run", ledger := project.ledger("- [ ] [W-1] Other\n", "other"))
    with stopped_store(project) as store:
        task = store.find("W-1")
        for n in range(2, FINISHED + 1):
            store.save(replace(task, serial=n, position=n - 1, spec=dataclasses.replace(task.spec, id=f"W-{n}")))
    ledger.write_text("".join(f"- [x] [W-{n}] Other\n" for n in range(1, FINISHED + 1)))
    project.devspace("run", ledger)
    project.devspace("stop")
    return ""


def shipped_spawns(project):
    project.devspace("spawn", "Other")
    project.wait("A-1", "landed")
    project.devspace("ship", "A-1")
    with stopped_store(project) as store:
        task, sprint = store.find("A-1"), store.sprints["adhoc/A-1"]
        for n in range(2, FINISHED + 1):
            store.save_sprint(replace(sprint, name=(name := f"adhoc/A-{n}"), target=f"{sprint.target}-{n}"))
            store.save(replace(task, serial=n, sprint=name, spec=dataclasses.replace(task.spec, id=f"A-{n}")))
    return ""


# Each prepares the project, and returns what the sprint's own ledger gains.
CASES = {
    "alone": lambda _: "",
    "5,000 blocked": lambda _: "- [ ] [H-1] Needs approval | external\n" + others("depends: H-1"),
    "5,000 held in another sprint": held_elsewhere,
    "5,000 waiting for a worker": lambda _: others("priority: low"),
    "10,000 finished in another sprint": finished_sprint,
    "10,000 spawned and shipped": shipped_spawns,
}


def measure(sandbox, prepare, shared):
    project = sandbox.project()
    project.shell_agent("""
        case $DEVSPACE_TASK in T-*)
            touch "$OUT/started-$DEVSPACE_TASK"
            until [ -e "$OUT/go" ]; do sleep 0.05; done
        esac
        echo "$DEVSPACE_TASK" > "$DEVSPACE_TASK.txt"
    """)
    project.configure(workers=WORKERS, gate={"check": "true"})
    if shared:
        add_remote(project)
        project.configure(gate={"check": "true", "remote": "origin"})
    ledger = project.ledger("".join(f"- [ ] [T-{n}] Task {n}\n" for n in range(TASKS)) + prepare(project))
    project.devspace("run", ledger, "--detach")
    until(lambda: len(list(sandbox.path.glob("started-*"))) == WORKERS)
    supervisor = project.supervisor()
    began, to_start = time.monotonic(), sum(supervisor.cpu_times()[:2])
    (sandbox.path / "go").touch()
    while ledger.read_bytes().count(b"[x] [T-") < TASKS:
        assert supervisor.is_running(), project.daemon_log()
        time.sleep(0.05)
    seconds, cpu = time.monotonic() - began, sum(supervisor.cpu_times()[:2]) - to_start
    return seconds, cpu, to_start, supervisor.memory_info().rss / 1e6


def main(names, shared=False):
    figures = {name: [] for name in names}
    for name in names * ROUNDS:
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Sandbox(folder)) as sandbox:
            figures[name].append(measure(sandbox, CASES[name], shared))
    best = {name: [*map(min, zip(*rounds, strict=True))] for name, rounds in figures.items()}
    alone, alone_cpu, *_ = best["alone"]
    for name, (seconds, cpu, to_start, memory) in best.items():
        print(
            f"{name}{', shared' * shared}: {seconds:.1f} s, ratio {seconds / alone:.2f} (target {TARGET}); "
            f"CPU {cpu:.1f} s, ratio {cpu / alone_cpu:.2f}; {to_start:.2f} s of CPU to start; {memory:.0f} MB"
        )
    return all(seconds / alone <= TARGET for seconds, *_ in best.values())


if __name__ == "__main__":
    met = [main(list(CASES)), main(["alone", "5,000 blocked", "5,000 waiting for a worker"], shared=True)]
    sys.exit(not all(met))
