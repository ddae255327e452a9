"""How quick the screen is, with the real command in a pseudo-terminal of 200x50.

first frame   From starting the process until its last panel's title is written, with no supervisor running, against an
              empty Textual app. Runs of the two alternate.
spawn         From Enter in the spawn dialog until the agent's first command has run, less the time that
              `git worktree add` takes in the same repository of 1,000 files.
change        From a change until the screen has written it: a request to the supervisor, a line printed in a pane that
              had been quiet for two seconds, and the release of the e2e lock.
10,000 tasks  From an arrow key until the selection has moved, while the store keeps changing.

Times are medians. Name parts to run only those: `python -m benchmarks.screen spawn`.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import termios
import threading
import time
from pathlib import Path

import psutil

from devspace.supervisor.api.client import Client
from tests.support.sandbox import DEVSPACE, Sandbox
from tests.support.waiting import until

ROUNDS = 9
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self): yield Static("token spend")
Empty().run()
"""


class Pty:
    """Runs a program, and notes when it first writes an expected text."""

    def __init__(self, project, *argv):
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, (50, 200))
        self.expect("token spend")
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        self.process = subprocess.Popen(argv or [DEVSPACE], cwd=project.root, env=project.env, **streams)
        os.close(slave)
        threading.Thread(target=self._read, daemon=True).start()
        self.first_frame = self.wait()

    def expect(self, text):
        self.awaited = (text.encode(), bytearray(), threading.Event(), [time.perf_counter()])

    def _read(self):
        """Closes the descriptor itself. Closed under it, its number would go to the next terminal, and so would it."""
        with contextlib.suppress(OSError), os.fdopen(self.master, "rb"):
            while data := os.read(self.master, 1 << 16):
                text, written, seen, times = self.awaited
                if not seen.is_set():
                    written += data
                    if text in written:
                        times.append(time.perf_counter())
                        seen.set()

    def wait(self):
        """Seconds from `expect` until the text was written."""
        text, written, seen, times = self.awaited
        assert seen.wait(120), f"{text} was not in {written[-2000:]}"
        return times[1] - times[0]

    def type(self, keys, expecting):
        self.expect(expecting)
        os.write(self.master, keys.encode())
        return self.wait()

    def close(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def scratch_project(script="exec sleep 3600", files=1000):
    with tempfile.TemporaryDirectory() as scratch:
        sandbox = Sandbox(Path(scratch))
        os.environ.clear()
        os.environ.update(sandbox.env)
        try:
            project = sandbox.project(files={f"src/{n % 20}/{n}.py": f"VALUE = {n}\n" for n in range(files)})
            project.shell_agent(script)
            yield project
        finally:
            # Screens first, as they would start the supervisor again.
            for child in psutil.Process().children():
                child.kill()
            sandbox.close()


def report(name, value, unit, target, detail=""):
    missed = value > target
    print(f"{name:<34}{value:8.2f} {unit:<3} (target: at most {target:g}){' MISSED' * missed}  {detail}", flush=True)
    return missed


def ledger_of(project, count):
    return project.ledger("".join(f"- [ ] [T-{n}] Task number {n}\n" for n in range(count)))


def first_frame():
    with scratch_project() as project:
        Client(project.repo).load(ledger_of(project, 10))
        times = {"empty": [], "ours": []}
        for _ in range(ROUNDS):
            Client(project.repo).stop()
            for name, argv in (("empty", [sys.executable, "-c", EMPTY_APP]), ("ours", [DEVSPACE])):
                screen = Pty(project, *argv)
                screen.close()
                times[name].append(screen.first_frame)
        empty, ours = map(statistics.median, times.values())
        yield report("first frame / empty app", ours / empty, "x", 2, f"{ours:.2f} s against {empty:.2f} s")


def spawn():
    with scratch_project('touch "$OUT/$DEVSPACE_TASK"; exec sleep 3600') as project:
        screen, baseline, ours = Pty(project), [], []
        for number in range(1, ROUNDS + 1):
            began = time.perf_counter()
            project.git("worktree", "add", "-qb", f"plain-{number}", str(project.sandbox.path / f"plain-{number}"))
            baseline.append(time.perf_counter() - began)
            screen.type(f"nTask {number}", "what should it do?")
            time.sleep(1)
            began, started = time.time(), project.sandbox.path / f"A-{number}"
            screen.type("\r", "Spawned")
            until(started.exists, "the agent to start")
            ours.append(started.stat().st_mtime - began)
            time.sleep(1)
        ours, baseline = statistics.median(ours), statistics.median(baseline)
        yield report("spawn - git worktree add", ours - baseline, "s", 0.3, f"{ours:.2f} s against {baseline:.2f} s")


def change():
    with scratch_project('mkfifo "$OUT/lines"; echo listening; while :; do cat "$OUT/lines"; done') as project:
        client, screen = Client(project.repo), Pty(project)
        screen.type("nListen\r", "listening")
        times = {"in the store": [], "in a quiet pane": [], "of the lock": []}
        for number in range(11, 11 + ROUNDS):
            screen.expect(f"/{number} workers")
            client.set_workers("adhoc", number)
            times["in the store"].append(screen.wait())
            screen.expect("sleep 60")
            holder = project.start("e2e", "--", "sleep", "60")
            screen.wait()
            time.sleep(2 + number / 70)
            screen.expect(f"line-{number}")
            (project.sandbox.path / "lines").write_text(f"line-{number}\n")
            times["in a quiet pane"].append(screen.wait())
            time.sleep(number / 50)
            screen.expect("free")
            holder.terminate()
            times["of the lock"].append(screen.wait())
            holder.communicate()
        for name, found in times.items():
            yield report(f"a change {name}", statistics.median(found) * 1000, "ms", 200, f"worst {max(found):.2f} s")


def many_tasks():
    with scratch_project(files=1) as project:
        client, over = Client(project.repo), threading.Event()
        client.load(ledger_of(project, 10_000))
        screen = Pty(project)

        def keep_changing():
            count = 1
            while not over.wait(0.5):
                client.set_workers("s", count := count + 1)

        changer = threading.Thread(target=keep_changing)
        changer.start()
        times = []
        for place in range(2, 42):
            time.sleep(0.13)
            times.append(screen.type("\x1b[B", f" {place}/10000"))
        over.set()
        changer.join()
        detail = f"worst {max(times):.2f} s; first frame {screen.first_frame:.2f} s"
        yield report("a key, with 10,000 tasks", statistics.median(times) * 1000, "ms", 200, detail)


def main() -> int:
    parts = {part.__name__: part for part in (first_frame, spawn, change, many_tasks)}
    return int(any([missed for name in sys.argv[1:] or parts for missed in parts[name]()]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
