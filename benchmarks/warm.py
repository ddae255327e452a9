"""What a warm workspace costs, on an npm project of 200 packages and 10,000 files that `npm ci` unpacks from disk.

A gate check, from checkout to verdict, is compared with `npm test` in a checkout that has its packages; the test loads
each of them. A worker is ready once its worktree, environment and dependencies are. A later one either takes over the
packages of a task that has landed or, with none to take over, gets a copy. All but the first worker are medians.
"""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest import mock

from tests.supervisor.workspaces.places import Checks, Place, candidate
from tests.support.sandbox import Project, Sandbox

PACKAGES, MODULES, ROUNDS = 200, 48, 5
CHECK_TARGET, READY_TARGET = 1.2, 0.2
INSTALL = "npm ci --offline --no-audit --no-fund --silent"
TEST = "for (const name in require('./package.json').dependencies) require(name)\n"


def pack(folder: Path, name: str) -> str:
    code = "".join(f"exports.f{n} = (x) => x * {n} + '{name}'.length\n" for n in range(100))
    files = {f"lib/{n}.js": f"// {n}\n{code}" for n in range(MODULES)}
    files["index.js"] = "".join(f"require('./{path}')\n" for path in files)
    files["package.json"] = json.dumps({"name": name, "version": "1.0.0"})
    with tarfile.open(folder / f"{name}.tgz", "w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return f"file:tarballs/{name}.tgz"


def npm_project(sandbox: Sandbox) -> Project:
    project = sandbox.project(files={".gitignore": "node_modules\n", "test.js": TEST})
    (tarballs := project.root / "tarballs").mkdir()
    packages = {f"p{n}": pack(tarballs, f"p{n}") for n in range(PACKAGES)}
    project.write("package.json", json.dumps({"dependencies": packages, "scripts": {"test": "node test.js"}}))
    subprocess.run(["npm", "install", "--offline", "--no-audit", "--silent"], cwd=project.root, check=True)
    project.git("add", "-A")
    project.commit({})
    return project


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def measure(project: Project) -> bool:
    workers: list[Place] = []

    def start_worker() -> None:
        workers.append(Place(project, f"T-{len(workers)}", install=INSTALL).set_up())

    first, copied, handed_on = seconds(start_worker), [seconds(start_worker) for _ in range(3)], []
    for _ in range(ROUNDS):
        workers[-1].land()
        handed_on.append(seconds(start_worker))
    checks, gate, alone = Checks(project, "npm test", install=INSTALL), [], []
    checks.require_green()
    npm_test = partial(subprocess.run, ["npm", "test"], cwd=project.root, check=True, capture_output=True)
    for number in range(ROUNDS):
        gate.append(seconds(partial(checks.require_green, candidate(project, {"work": str(number)}))))
        alone.append(seconds(npm_test))
    warm, plain, later, copy = map(statistics.median, (gate, alone, handed_on, copied))
    print(f"A warm gate check: {warm:.2f} s, {warm / plain:.2f} times {plain:.2f} s alone (target: {CHECK_TARGET})")
    print(f"The first worker is ready in {first:.2f} s. A later one:")
    print(f"  after a landing  {later:.2f} s, {later / first:.2f} of that (target: {READY_TARGET})")
    print(f"  with a copy      {copy:.2f} s, {copy / first:.2f} of that")
    return warm / plain <= CHECK_TARGET and later / first <= READY_TARGET


def main() -> int:
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Sandbox(scratch)) as sandbox,
        mock.patch.dict(os.environ, sandbox.env, clear=True),
    ):
        return int(not measure(npm_project(sandbox)))


if __name__ == "__main__":
    sys.exit(main())
