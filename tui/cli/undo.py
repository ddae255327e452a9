"""The commands that take work back: revert and abandon."""

from devspace.tui.cli.arguments import command, task_argument
from devspace.tui.cli.output import say
from devspace.tui.cli.progress import with_progress
from devspace.tui.cli.workers import client_for


@command(epilog="Exit status: 1 if it conflicts with later work or fails the check, 4 if something else is in the way.")
@task_argument()
def revert(task: str) -> None:
    client = client_for(task)
    say(with_progress(client, lambda: client.revert(task)))
