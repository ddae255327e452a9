"""A whole sprint, against a plain script that does what worktree tools do.

40 tasks wait for 5 to 15 s and write a module. They form a graph four deep, each depending on one to three of the level
before. The project is that of `warm`: `npm ci` unpacks 10,000 files. Its check waits 10 s and then loads every module.
Two tasks write a broken one first, and take as long again to mend it.

A task that arrives a moment later can miss a batch and lose a whole check, so one run says little. The times of two
random graphs are added up. Other seeds can be given as arguments.

The script has the same 8 workers. It gives each task a worktree and an install, frees the worker when the work is done,
and then merges and checks one at a time. devspace is timed for the whole of `devspace run`, from a cold start.

The lower bound is the longest chain of tasks, each followed by one check: no limit on workers or checks, no install.
"""

import os
import random
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.warm import INSTALL, npm_project, seconds
from tests.support.sandbox import Project, Sandbox

LEVELS, WIDTH, WORKERS, CHECK, TARGET = 4, 10, 8, 10, 3
TEST = f"""require('p0')
setTimeout(() => require('fs').readdirSync('src').forEach((file) => require(`./src/${{file}}`)), {CHECK * 1000})
"""


@dataclass(frozen=True)
class Task:
    name: str
    seconds: float
    depends: list[str]
    red_at_first: bool

    @property
    def work(self) -> str:
        """A shell command."""
        file = f"src/{self.name}.js"
        first = "throw Error()" if self.red_at_first else "// done"
        return f"sleep {self.seconds}; test -e {file} && echo '// done' > {file} || echo '{first}' > {file}"


def random_tasks(seed: int) -> list[Task]:
    chance = random.Random(seed)
    red, tasks = chance.sample(range(LEVELS * WIDTH), 2), []
    for n in range(LEVELS * WIDTH):
        level_before = [task.name for task in tasks[: n - n % WIDTH][-WIDTH:]]
        depends = chance.sample(level_before, chance.randint(1, 3)) if level_before else []
        tasks.append(Task(f"T-{n}", round(chance.uniform(5, 15), 1), depends, n in red))
    return tasks


def lower_bound(tasks: list[Task]) -> float:
    ends: dict[str, float] = {}
    for task in tasks:
        start = max((ends[name] for name in task.depends), default=0)
        ends[task.name] = start + (task.seconds + CHECK) * (1 + task.red_at_first)
    return max(ends.values())


def by_script(tasks: list[Task], project: Project) -> Callable[[], object]:
    workers, registry, main = threading.Semaphore(WORKERS), threading.Lock(), threading.Lock()

    def shell(command: str, cwd: Path = project.root, check: bool = True) -> bool:
        return not subprocess.run(command, shell=True, cwd=cwd, check=check, capture_output=True).returncode

    def see_through(task: Task, depends: list[Future[None]]) -> None:
        for landed in depends:
            landed.result()
        tree = project.sandbox.path / task.name
        while True:
            with workers:
                if not tree.exists():
                    with registry:
                        shell(f"git worktree add -b {task.name} {tree} green")
                    shell(INSTALL, tree)
                shell(f"{task.work}; git add -A; git commit -m {task.name}", tree)
            with main:
                shell(f"git merge --no-edit {task.name}")
                if shell("npm test", check=False):
                    shell("git branch -f green")
                    return
                shell("git reset --hard green")

    def run() -> None:
        landings: dict[str, Future[None]] = {}
        with ThreadPoolExecutor(len(tasks)) as threads:
            for task in tasks:
                landings[task.name] = threads.submit(see_through, task, [landings[name] for name in task.depends])
        for landed in landings.values():
            landed.result()

    project.git("branch", "green")
    return run


def by_devspace(tasks: list[Task], project: Project, **gate: int) -> Callable[[], object]:
    cases = "".join(f"{task.name}) {task.work};;\n" for task in tasks)
    project.shell_agent(f"case $DEVSPACE_TASK in\n{cases}esac")
    project.configure(workers=WORKERS, install=INSTALL, gate={"check": "npm test", **gate})
    lines = (
        f"- [ ] [{task.name}] Write it{' | depends: ' * bool(task.depends)}{', '.join(task.depends)}\n"
        for task in tasks
    )
    ledger = project.ledger("".join(lines))

    def run() -> None:
        project.devspace("run", ledger, timeout=900)
        assert len(project.landed()) == len(tasks)

    return run


def timed(way: Callable[[Project], Callable[[], object]]) -> float:
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Sandbox(scratch)) as sandbox,
        mock.patch.dict(os.environ, sandbox.env, clear=True),
    ):
        project = npm_project(sandbox)
        project.commit({"test.js": TEST, "src/index.js": ""})
        return seconds(way(project))


def measure(seed: int) -> dict[str, float]:
    tasks = random_tasks(seed)
    ways = {"The script": partial(by_script, tasks), "Default settings": partial(by_devspace, tasks)}
    ways |= {f"gate.parallel = {n}": partial(by_devspace, tasks, parallel=n) for n in (WORKERS // 2, WORKERS)}
    times = {name: timed(way) for name, way in ways.items()} | {"The lower bound": lower_bound(tasks)}
    print(f"Graph {seed}:", ", ".join(f"{taken:.0f} s" for taken in times.values()), flush=True)
    return times


def main(seeds: list[int]) -> bool:
    graphs = [measure(seed) for seed in seeds]
    totals = {name: sum(times[name] for times in graphs) for name in graphs[0]}
    plain = totals.pop("The script")
    print(f"The script        {plain:4.0f} s")
    for name, taken in totals.items():
        print(f"{name:17} {taken:4.0f} s, {plain / taken:.2f} times as fast")
    print(f"Target: {TARGET}")
    return plain / max(totals.values()) >= TARGET


if __name__ == "__main__":
    sys.exit(not main([*map(int, sys.argv[1:])] or [5, 6]))
