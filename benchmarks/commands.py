"""Every command that answers by itself and every kind of screen action, in a small project and in a large one.

The large one has 50,000 files and 10,000 tasks: 8,000 landed in an earlier sprint, 1,000 spawned and shipped, and 1,000
that wait beside two live workers. Its store has 200,000 model responses and as many log entries. The small one has 100
files, 20 tasks and 400 of each. Finished tasks are copies of one that has really landed. Each has a folder, and each of
the 8,000 its own commits and saved ref.

A command that only looks is to answer within 1 s, and a key within 200 ms; the better of two times counts. A command
that changes something runs once. It has 1 s too, plus the time of `git worktree add` if it makes or removes a
checkout. CPU time is the command's own and the supervisor's, with that of their git calls.

Name parts to run only those: `python -m benchmarks.commands looking keys`.
"""

import contextlib
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import psutil
from msgspec.structs import replace

from benchmarks import early_warning
from benchmarks.backlog import stopped_store
from benchmarks.screen import Pty
from devspace.supervisor.config.schema import GateSettings
from devspace.supervisor.core.schema import AMOUNTS
from devspace.supervisor.gate.history import landing_message
from devspace.supervisor.workspaces.snapshots import SAVED
from tests.support.sandbox import DEVSPACE, Sandbox
from tests.support.waiting import until
from tests.tui.cli.dialogue import Dialogue

SIZES = {"small": (20, 100), "large": (10_000, 50_000)}
ROWS_PER_TASK, ROUNDS, COMMAND_TARGET, KEY_TARGET = 20, 2, 1.0, 0.2
AGENT = """
    echo "written by $DEVSPACE_TASK" > "$DEVSPACE_TASK.txt"
    case $DEVSPACE_TASK in L-*) echo listening; touch "$OUT/started-$DEVSPACE_TASK"; exec sleep 900; esac
"""
LEDGER = """\
- [ ] [L-1] First live one | files: L-1.txt
- [ ] [L-2] Second live one
- [ ] [H-1] Needs approval | external
- [ ] [H-2] To approve | external | depends: H-1
- [ ] [H-3] To reject | external | depends: H-1
"""
LOOKING = (
    *("--help", "completion bash", "status", "status --json", "log", "log --json", "log -n 20", "log L-1"),
    *("spend", "spend --json", "spend --csv", "spend W-1", "spend --sprint s"),
    *(f"spend --by {split}" for split in ("worker", "sprint", "model", "day", "request")),
    *("report s", "report old", "report old --markdown", "report adhoc", "tasks s", "tasks old"),
    *("queue", "e2e -- true", "doctor", "clean --dry-run"),
)
# A name, the keys, and what they bring onto the screen. They end where they began.
KEYS = (
    ("down", "\x1b[B", "listening"),
    ("the diff", "d", "written by"),
    ("the check tab", "\t", "No output yet"),
    ("the history tab", "\t", "running   "),
    ("the instructions tab", "\t", "# "),
    ("the graph", "g", "critical path"),
    ("the pane", "\x1b[C", "listening"),
    ("the last task", "\x1b[F", "shipped to"),
    ("the first task", "\x1b[H", "Needs approval"),
    ("open the filter", "/", "title, state or agent"),
    ("filter", "§", "No task matches"),
    ("type and keep a filter", "\x7fold/\r", "Earlier task 2"),
    ("the graph of the earlier sprint", "g", "Every task has landed"),
    ("down in that graph", "\x1b[B", "  │"),
    ("the report on it", ":report\r", "Results"),
    ("close a dialog", "q", "Every task has landed"),
    ("the pane", "g", "Earlier task 2"),
    ("drop the filter", "\x1b", "tasks"),
    ("the first task", "\x1b[H", "Needs approval"),
    ("down", "\x1b[B", "listening"),
    ("help", "?", "Spawn a worker on"),
    ("close a dialog", "q", "listening"),
    ("spend", "$", "in all"),
    ("close a dialog", "q", "listening"),
    ("log", "l", "usual length"),
    ("close a dialog", "q", "listening"),
    ("the palette", ":", "Spawn a worker on"),
    ("search the palette", "doctor", "check the set-up"),
    ("leave the palette", "\x03", "listening"),
    ("more workers", "+", "/4 workers"),
    ("fewer workers", "-", "/3 workers"),
    ("up", "\x1b[A", "Needs approval"),
)


class Took(NamedTuple):
    seconds: float
    cpu: float
    target: float


def add_history(project, tasks):
    project.devspace("run", ledger := project.ledger("- [ ] [W-1] Earlier task 1\n", "old"))
    project.devspace("spawn", "A spawned task")
    project.wait("A-1", "landed")
    project.devspace("ship", "A-1")
    landed, spawned = range(1, tasks * 8 // 10 + 1), range(2, tasks // 10 + 1)
    with stopped_store(project) as store:
        first, alone, sprint = store.find("W-1"), store.find("A-1"), store.sprints["adhoc/A-1"]
        copies = [copy_of(first, f"W-{n}", f"Earlier task {n}", serial=n + 1, position=n - 1) for n in landed[1:]]
        for task in with_commits(project, copies):
            store.save(task)
        for n in spawned:
            store.save_sprint(replace(sprint, name=(name := f"adhoc/A-{n}"), target=f"{sprint.target}-{n}"))
            store.save(copy_of(alone, f"A-{n}", alone.spec.title, serial=len(landed) + n, sprint=name))
        finished, count = store.current(), tasks * ROWS_PER_TASK
        rows = [(n, time.time() - (count - n) * 13, finished[n * len(finished) // count]) for n in range(count)]
        store.db.executemany(
            f"INSERT INTO usage VALUES (?, ?, ?, ?, ?, 'worker', 'sh', 0, ?{', ?' * len(AMOUNTS)})",
            (
                (f"msg_{n}", when, task.serial, task.group, task.id, f"model-{task.serial % 3}", *amounts(n))
                for n, when, task in rows
            ),
        )
        store.db.executemany(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, 'message', 'a line of about the usual length for the log', 0)",
            ((when, task.group, task.id) for _, when, task in rows),
        )
    ledger.write_text("".join(f"- [x] [W-{n}] Earlier task {n}\n" for n in landed))


def copy_of(task, name, title, **changes):
    folder = task.worker.files.path.with_name(name)
    subprocess.run(["cp", "-al", task.worker.folder, folder], check=True)
    spec, worker = dataclasses.replace(task.spec, id=name, title=title), replace(task.worker, folder=str(folder))
    return replace(task, spec=spec, worker=worker, **changes)


def with_commits(project, tasks):
    """Each adds a file on a branch of its own, which is saved and merged."""

    def commit(ref, mark, message, parents, task):
        about = f"mark :{mark}\ncommitter Test <test@localhost> {int(time.time())} +0000\ndata <<END\n{message}\nEND"
        return f"commit {ref}\n{about}\n{parents}\nM 644 inline done/{mark // 200}/{task.id}\ndata 0\n\n"

    script, tip, marks = [], project.git("rev-parse", "sprint/old"), project.sandbox.path / "marks"
    for task in tasks:
        work, task.saved_ref = 2 * task.serial, f"{SAVED}/{task.key}/1"
        script.append(commit(task.saved_ref, work, task.spec.title, f"from {tip}", task))
        message, parents = landing_message(task, GateSettings()), f"from {tip}\nmerge :{work}"
        script.append(commit("refs/heads/sprint/old", work + 1, message, parents, task))
        tip = f":{work + 1}"
    importing = ["git", "fast-import", "--quiet", f"--export-marks={marks}"]
    subprocess.run(importing, input="".join(script), text=True, cwd=project.root, env=project.env, check=True)
    made = dict(line.split() for line in marks.read_text().splitlines())
    for task in tasks:
        landing, work = made[f":{2 * task.serial + 1}"], made[f":{2 * task.serial}"]
        yield replace(task, status=replace(task.status, commit=landing, submitted=work))


def amounts(n):
    tokens = (10 + n % 90, 200 + n % 700, 30_000 + n % 9000, n % 2000, 0)
    return *tokens, *(count * price for count, price in zip(tokens, (3000, 15_000, 300, 3750, 0), strict=True)), 0, 1, 0


def prepared(sandbox, tasks, files):
    project = sandbox.project()
    project.shell_agent(AGENT)
    project.configure(workers=3, gate={"check": "true"}, limits={"free_memory_mb": 0})
    add_history(project, tasks)
    early_warning.add_packages(project, files)
    waiting = "".join(f"- [ ] [T-{n}] Later task {n} | depends: H-1\n" for n in range(tasks // 10))
    project.devspace("run", project.ledger(LEDGER + waiting), "--detach")
    until(lambda: len([*sandbox.path.glob("started-*")]) == 2, project.daemon_log, timeout=300)
    return project


def timed(project, words, target=COMMAND_TARGET, **how):
    def used():
        supervisor = project.supervisor()
        return sum(os.times()[2:4]), supervisor and supervisor.pid, sum(supervisor.cpu_times()[:4]) if supervisor else 0

    (own, pid, served), began = used(), time.perf_counter()
    project.devspace(*words.split(), **how)
    seconds, (own_now, pid_now, served_now) = time.perf_counter() - began, used()
    return Took(seconds, own_now - own + served_now - served * (pid == pid_now), target)


def on_a_terminal(project, words):
    own, began = sum(os.times()[2:4]), time.perf_counter()
    assert Dialogue(project, DEVSPACE, *words.split()).finish() == 0
    return Took(time.perf_counter() - began, sum(os.times()[2:4]) - own, COMMAND_TARGET)


def first_line(project, words):
    own, began = sum(os.times()[2:4]), time.perf_counter()
    with subprocess.Popen([DEVSPACE, *words.split()], cwd=project.root, env=project.env, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline()
    return Took(time.perf_counter() - began, sum(os.times()[2:4]) - own, COMMAND_TARGET)


def looking(project):
    for words in LOOKING:
        for _ in range(ROUNDS):
            # What `doctor` finds depends on the machine.
            yield words, (took := timed(project, words, expect=None if words == "doctor" else 0))
            if took.seconds > 3 * COMMAND_TARGET:
                break
    for _ in range(ROUNDS):
        yield "spend --by request, its first line", first_line(project, "spend --by request")
        yield "spend --by request, on a terminal", on_a_terminal(project, "spend --by request")
    asking = {"_DEVSPACE_COMPLETE": "bash_complete", "COMP_WORDS": "devspace kill L", "COMP_CWORD": "2"}
    project.env = project.sandbox.env | asking
    yield from (("complete a task's id", timed(project, "")) for _ in range(ROUNDS))
    project.env = project.sandbox.env


def keys(project):
    def used():
        return sum(psutil.Process(screen.process.pid).cpu_times()[:2])

    with contextlib.closing(screen := Pty(project)):
        yield "open the screen", Took(screen.first_frame, used(), COMMAND_TARGET)
        time.sleep(2)
        for name, typed, expected in KEYS * ROUNDS:
            before, seconds = used(), screen.type(typed, expected)
            time.sleep(0.15)
            yield f"key: {name}", Took(seconds, used() - before, COMMAND_TARGET if "report" in name else KEY_TARGET)


def changing(project):
    began = time.perf_counter()
    project.git("worktree", "add", "-q", "--detach", str(project.sandbox.path / "plain"))
    checkout = time.perf_counter() - began
    yield "(git worktree add)", Took(checkout, 0, checkout)

    def run(words, checkouts=0, **how):
        return words.split()[0], timed(project, words, COMMAND_TARGET + checkouts * checkout, **how)

    yield from map(run, ("send L-1 Hello", "allow L-1 docs/", "approve H-2", "reject H-3", "retry --failed"))
    yield run("sync", cwd=project.worktree("L-2"))
    yield run("done Finished", cwd=project.worktree("L-2"))
    project.wait("L-2", "landed")
    yield run("revert L-2", checkouts=1)
    yield run("kill L-1", checkouts=1)
    yield run("restore L-1", checkouts=1)
    yield run("resume L-1")
    project.wait("L-1", "running")
    yield run("spawn Another")
    spawned = max(project.overview().tasks, key=lambda task: task.serial).id
    project.wait(spawned, "landed")
    yield run(f"ship {spawned}", checkouts=1)
    yield run("stop")
    yield "run --detach, with no supervisor", timed(project, "run s --detach")
    yield "run --detach", timed(project, "run s --detach")
    yield run("abandon s --yes", checkouts=1)
    earlier = sum(task.sprint == "old" for task in project.overview().tasks)
    yield "run, the earlier sprint", timed(project, "run old")
    yield "revert, in the earlier sprint", run("revert W-2", checkouts=1)[1]
    yield "ship, the earlier sprint", run("ship old", checkouts=1)[1]
    unbegun = "".join(f"- [ ] [N-{n}] Next task {n} | depends: N-{n // 2}\n" for n in range(1, earlier))
    project.ledger(f"- [ ] [N-0] Needs approval | external\n{unbegun}", "new")
    yield "run --detach, a new sprint as long", timed(project, "run sprints/new.md --detach")
    yield run("clean --yes")
    (project.root / "devspace.toml").unlink()
    yield run("init --yes")


def measure(size, parts):
    best = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Sandbox(folder)) as sandbox:
        project = prepared(sandbox, *size)
        for part in parts:
            for name, took in part(project):
                best[name] = Took(*map(min, took, best.get(name, took)))
    return best


def main():
    parts = [part for part in (looking, keys, changing) if part.__name__ in sys.argv[1:] or not sys.argv[1:]]
    small, large = (measure(size, parts) for size in SIZES.values())
    print(f"{'seconds':<36}{'small':>7}{'large':>7}{'ratio':>7}{'target':>8}{'CPU: small':>13}{'large':>7}")
    for name, took in large.items():
        base, missed = small[name], "  MISSED" * (took.seconds > took.target)
        times = f"{base.seconds:7.2f}{took.seconds:7.2f}{took.seconds / base.seconds:7.1f}{took.target:8.1f}"
        print(f"{name:<36}{times}{base.cpu:13.2f}{took.cpu:7.2f}{missed}")
    return any(took.seconds > took.target for took in large.values())


if __name__ == "__main__":
    sys.exit(main())
