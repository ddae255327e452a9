"""The commands that take work back: revert and abandon."""

import shlex

import click

from devspace.supervisor.api.basics import Exit
from devspace.supervisor.api.client import Client
from devspace.supervisor.api.repository import Repo
from devspace.tui.cli.arguments import PLAN, command, sprint_name, task_argument, yes_option
from devspace.tui.cli.output import confirm, indented, say
from devspace.tui.cli.progress import with_progress
from devspace.tui.cli.workers import client_for


@command(
    epilog="Exit status: 1 if it conflicts with later work or fails the check, 4 if it is blocked for another reason."
)
@task_argument()
def revert(task: str) -> None:
    client = client_for(task)
    say(with_progress(client, lambda: client.revert(task)))


@command(
    epilog="Exit status: 4 if it cannot ask you first, the branch is checked out, or the remote cannot be updated."
)
@click.argument("ledger", type=PLAN, help="a sprint's ledger or name, or a spawned task's id")
@yes_option(help="do not ask first, not even about files that git cannot save")
def abandon(ledger: str, yes: bool) -> Exit:
    client, name = Client(Repo.find()), sprint_name(ledger)
    say(indented(f"Abandoning {name}:", client.what_abandoning_does(name)))
    answer = yes or confirm("Abandon it?")
    if not answer:
        how = f" To go ahead without being asked, run: devspace abandon {shlex.quote(ledger)} --yes"
        say(f"Nothing was changed.{how if answer is None else ''}")
        return Exit.NEEDS_PERSON if answer is None else Exit.OK
    say(client.abandon(name))
    # Only now is it known what no ref could take.
    if kept := client.kept_files(name):
        say(indented("These files cannot be saved in git:", kept))
        is_agreed = yes or confirm("Delete them permanently?")
        say(client.delete_kept_files(name) if is_agreed else "They stay until you run: devspace clean")
    return Exit.OK
