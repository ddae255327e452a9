"""A sprint against `make -j8` on the same graph.

40 tasks sleep for 2 to 6 s, each depending on up to three earlier ones, chosen at random with a fixed seed. devspace
runs them on 8 workers, and each also writes a file that lands through a gate with a trivial check. The time is that
of the whole `devspace run`, from a cold start. No schedule can beat the critical path, or the work divided by 8.
"""

import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing

from tests.support.sandbox import Sandbox

TASKS, WORKERS, TARGET, SEEDS = 40, 8, 1.15, (1, 2, 3)


def random_graph(seed):
    rng = random.Random(seed)
    return {
        f"T-{n}": (round(rng.uniform(2, 6), 1), [f"T-{d}" for d in rng.sample(range(n), min(n, rng.randint(0, 3)))])
        for n in range(TASKS)
    }


def critical_path(graph):
    ends = {}
    for name, (seconds, depends) in graph.items():
        ends[name] = seconds + max((ends[other] for other in depends), default=0)
    return max(ends.values())


def timed(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began


def measure(seed, sandbox):
    graph = random_graph(seed)
    rules = "".join(f"{name}: {' '.join(depends)}\n\t@sleep {seconds}\n" for name, (seconds, depends) in graph.items())
    (sandbox.path / "Makefile").write_text(f"all: {' '.join(graph)}\n{rules}")
    make = timed(
        lambda: subprocess.run(["make", "-s", f"-j{WORKERS}", "-C", sandbox.path], env=sandbox.env, check=True)
    )

    project = sandbox.project()
    cases = "".join(f"{name}) sleep {seconds};;\n" for name, (seconds, _) in graph.items())
    project.shell_agent(f"case $DEVSPACE_TASK in\n{cases}esac\necho done > $DEVSPACE_TASK.txt")
    project.configure(workers=WORKERS, gate={"check": "true"})
    lines = [
        f"- [ ] [{name}] Task {name}" + (f" | depends: {', '.join(depends)}" if depends else "")
        for name, (_, depends) in graph.items()
    ]
    ledger = project.ledger("\n".join(lines) + "\n")
    ours = timed(lambda: project.devspace("run", ledger))
    assert len(project.landed()) == TASKS

    work = sum(seconds for seconds, _ in graph.values()) / WORKERS
    print(
        f"seed {seed}: devspace {ours:.1f} s, make {make:.1f} s, ratio {ours / make:.2f} (target {TARGET}); "
        f"critical path {critical_path(graph):.1f} s, work per worker {work:.1f} s"
    )
    return ours / make


if __name__ == "__main__":
    ratios = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder, closing(Sandbox(folder)) as sandbox:
            ratios.append(measure(seed, sandbox))
    sys.exit(max(ratios) > TARGET)
