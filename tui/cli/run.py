"""`devspace run`."""

import os
import signal
import sqlite3
import time
from pathlib import Path

import click

from devspace.supervisor.api.basics import DevspaceError, Exit
from devspace.supervisor.api.client import MOST_RESTARTS, Client
from devspace.supervisor.api.config import require_ready
from devspace.supervisor.api.ledgers import find_plan, stored_sprints
from devspace.supervisor.api.overview import read_overview, reading
from devspace.supervisor.api.repository import Repo
from devspace.supervisor.api.sprints import build_report, require_runnable, where_work_starts
from devspace.supervisor.api.tasks import State, read_log, read_note, read_sprint
from devspace.tui.cli.arguments import COUNT, PLAN, command, format_option
from devspace.tui.cli.output import say
from devspace.tui.cli.report import as_text
from devspace.tui.cli.status import log_line, next_steps
from devspace.tui.cli.tasks import print_graph, print_remarks


@command(epilog="Ctrl-C pauses the workers. Exit status: 0 all landed, 1 a task failed, 4 a person is needed.")
@click.argument("ledger", type=PLAN, help="a ledger, another tool's plan, or a sprint's name")
@format_option
@click.option("--workers", metavar="N", type=COUNT, help="how many tasks may run at once")
@click.option("--detach", is_flag=True, help="start the sprint and return")
def run(ledger: str, choice: str, workers: int | None, detach: bool) -> Exit:
    return run_sprint(Repo.find(), Path(ledger), workers, detach, choice)


def run_sprint(repo: Repo, ledger: Path, workers: int | None = None, detach: bool = False, choice: str = "") -> Exit:
    found = find_plan(ledger, stored_sprints(repo), choice)
    name = found.name
    _validate(repo, found.path, found.choice)
    client = Client(repo)
    client.connect_pid()

    def work() -> Exit:
        progress = Progress(repo, name)
        say(client.run(found.path, workers, found.choice))
        say(where_work_starts(repo, name))
        if detach:
            say("\n".join([*read_overview(repo, recent=0, finished=False).notices, "To watch it, run: devspace"]))
            return Exit.OK
        progress.follow(client)
        return _conclude(repo, name)

    try:
        return client.despite_damage(work)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        say("\nPausing the workers...")
        client.pause(name)
        say(f"Paused, with all work kept. To carry on, run: devspace run {ledger}")
        return Exit.NEEDS_PERSON


def _validate(repo: Repo, path: Path, choice: str) -> None:
    """Refuse bad input before anything has started, and show how another tool's plan was read."""
    require_ready(repo)
    ledger = require_runnable(path, repo, os.environ, choice)
    print_remarks(ledger)
    if ledger.format:
        print_graph(ledger.tasks)


class Progress:
    """Prints a sprint's events as plain lines."""

    def __init__(self, repo: Repo, sprint: str) -> None:
        self.repo = repo
        self.sprint = sprint
        with reading(repo) as db:
            self.shown = max((entry.number for entry in read_log(db, last=1)), default=0)

    def follow(self, client: Client) -> None:
        """Until the sprint has settled or was stopped, starting a supervisor that died again."""
        restarts, last_trouble = 0, ""
        while restarts <= MOST_RESTARTS:
            shown = self.shown
            for trouble in client.changes(start=True):
                if trouble != last_trouble:
                    say(trouble or "The supervisor is working again.")
                    last_trouble = trouble
                if self._show_news():
                    return
            if self._show_news():
                return
            say("The supervisor died. Starting a new one, which continues the sprint.")
            restarts = restarts + 1 if shown == self.shown else 0
            time.sleep(0.1 * restarts)
        raise DevspaceError("The supervisor keeps dying.", f"See {self.repo.state_dir / 'supervisor.log'}", Exit.FAILED)

    def is_over(self, db: sqlite3.Connection) -> bool:
        if (sprint := read_sprint(db, self.sprint)) is None:
            raise sqlite3.DatabaseError(f"{self.sprint} is no longer in it")
        return sprint.settled or bool(read_note(db, "stopped"))

    def _show_news(self) -> bool:
        """Whether it is over."""
        with reading(self.repo) as db:
            over = self.is_over(db)
            entries = read_log(db, after=self.shown)
        for entry in entries:
            self.shown = entry.number
            if entry.sprint in (self.sprint, "") and (entry.text or entry.kind != State.READY):
                say(log_line(entry))
        return over


def _conclude(repo: Repo, name: str) -> Exit:
    overview = read_overview(repo)
    tasks = [task for task in overview.tasks if task.sprint == name]
    say(f"\n{as_text(build_report(repo, name)).rstrip()}")
    if advice := overview.notices + next_steps(tasks):
        say("\n" + "\n".join(advice))
    states = {task.state for task in tasks}
    if State.FAILED in states:
        return Exit.FAILED
    return Exit.OK if states <= {State.LANDED} and not overview.sprints[name].abandoned else Exit.NEEDS_PERSON
