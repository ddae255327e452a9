"""The commands by which a person decides: approve, reject, ship, stop, clean."""

import click

from devspace.supervisor.api.basics import DevspaceError, Exit
from devspace.supervisor.api.client import OLD_SAVE_DAYS, Client
from devspace.supervisor.api.overview import read_overview
from devspace.supervisor.api.repository import Repo
from devspace.tui.cli.arguments import (
    PLAN,
    command,
    sprint_name,
    task_argument,
    text_argument,
    text_of,
    yes_option,
)
from devspace.tui.cli.output import can_prompt, confirm, indented, remark, say
from devspace.tui.cli.progress import with_progress
from devspace.tui.cli.workers import client_for, find_task
from devspace.tui.wording import approval_text, evidence_text


@command()
@task_argument()
@yes_option(help="do not ask first about an external task or work that the gate flagged")
def approve(task: str, yes: bool) -> Exit:
    client = client_for(task)
    seen = None
    if not client.is_in_worker():
        client.connect_pid()
        found = find_task(client.repo, task)
        sprint = read_overview(client.repo, recent=0, finished=False).sprints[found.sprint]
        asks = can_prompt() and not yes
        if found.awaits_decision and found.at_gate and found.evidence:
            say(evidence_text(found))
            if asks and found.doubt and not confirm("Let this work land?"):
                return Exit.NEEDS_PERSON
        elif found.awaits_decision and not found.at_gate and asks:
            say(approval_text(found, sprint))
            if not confirm("Approve one run of this text?"):
                return Exit.NEEDS_PERSON
        seen = found.digest(sprint) if asks or found.at_gate else None
    say(client.approve(task, seen))
    return Exit.OK


@command()
@task_argument()
@text_argument("COMMENTS", "what the worker should change", required=False)
def reject(task: str, words: tuple[str, ...]) -> None:
    say(client_for(task).reject(task, text_of(words)))


@command()
@click.argument(
    "ledger", type=PLAN, help="a sprint's ledger or name, a spawned task's id, or adhoc for this branch's spawned tasks"
)
@click.option("--pr", is_flag=True, help="push the branch, open a pull request with gh, and follow it")
@click.option("--resolve", is_flag=True, help="if the merge conflicts or fails the check, start a worker to fix it")
def ship(ledger: str, pr: bool, resolve: bool) -> Exit:
    client, name = Client(Repo.find()), sprint_name(ledger)
    try:
        say(with_progress(client, lambda: client.ship(name, pr)))
    except DevspaceError as error:
        if not ((resolve or can_prompt()) and not client.is_in_worker() and client.can_resolve(name)):
            raise
        remark(error.message if resolve else str(error))
        if resolve or confirm("Start that worker now?"):
            say(client.resolve(name))
        return error.status
    if pr and client.follows_pull_request(name):
        remark("Failed CI, comments and conflicts now start follow-ups, within the caps. To end that: devspace stop")
    return Exit.OK


@command()
def stop() -> None:
    say(Client(Repo.find()).stop())


@command()
@click.option("-n", "--dry-run", is_flag=True, help="only say what would be deleted")
@click.option(
    "--saved", metavar="DAYS", type=click.IntRange(0), help="also delete saved refs that are at least this old"
)
@yes_option(help="do not ask first; without --saved, every saved ref stays")
def clean(dry_run: bool, saved: int | None, yes: bool) -> Exit:
    client = Client(Repo.find())
    saves = client.old_saves(OLD_SAVE_DAYS if saved is None else saved)
    status = _clean_folders(client, dry_run, yes, is_all=not saves)
    if not saves or status is not Exit.OK:
        return status
    say(indented("These saved refs are old. Each may be the only copy of some work:", saves))
    # A script that has always run `clean -y` must not begin to lose work.
    answer = not dry_run and (saved is not None if yes else confirm("Delete them too?"))
    how = f"devspace clean -y --saved {OLD_SAVE_DAYS if saved is None else saved}"
    say(client.delete_saves(saves) if answer else f"They stay. To delete them without being asked, run: {how}")
    return Exit.NEEDS_PERSON if answer is None and saved is not None else Exit.OK


def _clean_folders(client: Client, dry_run: bool, yes: bool, is_all: bool) -> Exit:
    agreed = ""
    # A task may end while the question is open, and a yes covers only what was listed.
    while (listing := client.clean(delete=False)) and listing != agreed:
        say(indented("This deletes:", listing.split("\n")))
        answer = not dry_run and (yes or confirm("Delete them?"))
        if answer is None:
            say("Nothing was deleted. To delete without being asked, run: devspace clean -y")
            return Exit.NEEDS_PERSON
        if not answer:
            say("Nothing was deleted.")
            return Exit.OK
        agreed = listing
        if yes:
            break
    if not listing:
        say("There is nothing to clean." if is_all else "No files are kept.")
        return Exit.OK
    client.clean(delete=True)
    say("Deleted. Commits and edits that were saved under a ref stay, and `devspace restore ID` brings those back.")
    return Exit.OK
