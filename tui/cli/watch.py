"""`devspace watch`."""

import signal
import sqlite3

import click

from devspace.supervisor.api.basics import Exit
from devspace.supervisor.api.client import Client
from devspace.supervisor.api.config import require_ready
from devspace.supervisor.api.overview import read_overview
from devspace.supervisor.api.repository import Repo
from devspace.supervisor.api.tasks import AD_HOC, Watch, read_record
from devspace.tui.cli.arguments import agent_option, command
from devspace.tui.cli.output import say
from devspace.tui.cli.run import Progress


class _WhileWatching(Progress):
    def is_over(self, db: sqlite3.Connection) -> bool:
        return read_record(db, Watch) is None


@command(epilog="Ctrl-C stops watching. Work on issues that have already started continues.")
@agent_option(help="use this agent instead of the configured one")
@click.option("--model", metavar="MODEL", help="use this model instead of the agent's default")
@click.option("--detach", is_flag=True, help="start watching and return")
@click.option("--stop", is_flag=True, help="stop watching, and start no more issues")
def watch(agent: str | None, model: str | None, detach: bool, stop: bool) -> Exit:
    client = Client(repo := Repo.find())
    if stop:
        watch = read_overview(repo, recent=0, finished=False).watch
        say(client.stop_watching() if watch else "No issues are being watched.")
        return Exit.OK
    require_ready(repo)
    progress = _WhileWatching(repo, AD_HOC)
    try:
        say(client.watch(agent, model))
        if detach:
            say("To end that, run: devspace watch --stop")
        else:
            progress.follow(client)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        say(f"\n{client.stop_watching()}")
    return Exit.OK
