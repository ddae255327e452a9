"""A busy sprint written straight into a store, for looking at the screen with nothing running."""

import time
from contextlib import closing
from dataclasses import asdict

from devspace.supervisor.agents.events import Usage
from devspace.supervisor.config.schema import Price
from devspace.supervisor.core.status import Cause, State
from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import GateStatus, Spec, Sprint
from devspace.supervisor.core.worker import Worker, Worktree
from devspace.supervisor.queue.tickets import Entry
from devspace.supervisor.queue.view import QueueView
from devspace.supervisor.spend.meter import Payer, record
from devspace.supervisor.system.folder import WorkerFolder
from devspace.tui.screen.sources.pollers import Locks
from tests.support.tasks import status_of

_PRICES = {"model": Price(3, 15, 0.3, 3.75)}
_TASKS = [
    ("Survey the payment code", (), State.LANDED, Cause.NONE, "", 9),
    ("Add the cart API", ("T-100",), State.RUNNING, Cause.NONE, "editing src/cart.py", 60),
    ("Price rules for 割引 codes", ("T-100",), State.WAITING, Cause.PROMPT, "wants to run: rm -rf build", 14),
    ("Move sessions to Redis", ("T-100",), State.LANDING, Cause.NONE, "the check is running", 25),
    ("Browser tests for the cart", ("T-101",), State.BLOCKED, Cause.NONE, "needs T-101", 0),
    ("Fix app/[id]/page.tsx", (), State.FAILED, Cause.NONE, "the check failed 3 times", 170),
    ("Document the API", (), State.READY, Cause.NONE, "no free worker", 0),
    ("Announce the release", ("T-104", "T-102"), State.BLOCKED, Cause.NONE, "needs T-104, T-102", 0),
]
_PANE = (
    "\x1b[32m●\x1b[0m Bash(rm -rf build)\n\n"
    + "─" * 120
    + "\nDo you want to proceed?\n\x1b[34m❯ 1. Yes\x1b[0m\n  2. No\n"
)


def write_scene(project):
    """Returns the state of the machine's locks to go with it."""
    now = time.time()
    project.configure(gate={"check": "npm test"})
    base = project.commit({"src/cart.py": "def total(items):\n    return 0\n"})
    project.git("branch", "sprint/checkout")
    with closing(connect(project.repo)) as db:
        store = Store(db)
        sprint = Sprint("checkout", str(project.root), None, "sprint/checkout", "main", base, "Checkout redesign")
        sprint.active, sprint.paused = True, False
        store.save_sprint(sprint)
        for number, (title, depends, state, cause, words, turns) in enumerate(_TASKS):
            task = store.add("checkout", Spec(f"T-{100 + number}", title, depends=depends), number)
            if turns:
                folder = WorkerFolder(project.sandbox.path / task.id)
                folder.path.mkdir()
                folder.last_screen.write_text(_PANE)
                task.worker, task.started_at = Worker(str(folder.path), f"devspace/{task.id}"), now - 750
                task.worker.conversation.agent = "claude"
            if state == State.RUNNING:
                task.worker.run.activity, words, task.worker.workspace = words, "", Worktree(base)
                project.git("worktree", "add", "-qb", task.worker.branch, str(folder.worktree))
                code = 'def total(items):\n    """In cents."""\n    return sum(item.price for item in items)\n'
                (folder.worktree / "src/cart.py").write_text(code)
                (folder.worktree / "NOTES.md").write_text("Prices are in cents.\n")
            task.summary = "Mapped the three payment paths" * (state == State.LANDED)
            task.status = status_of(state, cause, words)
            if state != State.BLOCKED:
                store.log(state, words, task, alert=task.needs_person)
            task.since = now - 60 * number - 30
            store.save(task)
            for turn in range(turns):
                when = now - 700 + 690 * (turn / turns) ** 0.6
                usage = Usage(f"{number}-{turn}", "model", when, 300, 900, 90_000, 2000)
                record(db, Payer("checkout", task.id, task.serial, "worker", "claude"), [usage], _PRICES)
        last = "T-100 landed as 4f2a91c after a 41 s check"
        gate = GateStatus(
            batch=["checkout/T-103"],
            step="checking",
            step_since=now - 12,
            last=last,
            last_ok=True,
            check="npm test",
            target="sprint/checkout",
            ahead=1,
        )
        store.set_note("gate", asdict(gate))
    holder = Entry(4100, "npx playwright test cart", now - 95, task="T-101")
    waiting = [Entry(4200, "npx playwright test login", now - 40, task="T-103"), Entry(4300, "make e2e", now - 7)]
    return Locks((QueueView("e2e", 1, [holder], waiting, []),))
