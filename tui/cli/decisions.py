"""The commands by which a person decides: approve, reject, ship, stop, clean."""

import argparse
import os

from devspace.supervisor.api.client import Client
from devspace.supervisor.api.overview import read_overview
from devspace.supervisor.core.task import NOT_BEGUN, UNDER_WAY
from devspace.supervisor.daemon.callers import started_by_worker
from devspace.supervisor.system.errors import Exit
from devspace.supervisor.system.repo import Repo
from devspace.tui.cli.arguments import add_task, add_text, sprint_name, text_of
from devspace.tui.cli.main import Handler
from devspace.tui.cli.output import can_prompt, confirm, say
from devspace.tui.cli.workers import answer, client_for, find_task


def add_approve(parser: argparse.ArgumentParser) -> Handler:
    add_task(parser)
    parser.add_argument("-y", "--yes", action="store_true", help="do not show an external task's text and ask first")
    return _approve


def _approve(args: argparse.Namespace) -> int:
    client = client_for(args.task)
    if args.yes or not can_prompt() or started_by_worker(client.repo, os.getpid()):
        return answer(client.approve(args.task))
    client.connect_pid()
    task = find_task(client.repo, args.task)
    if task.external and task.state in NOT_BEGUN:
        say(f"{task.key}: {task.spec.title}\n{task.spec.details}".strip())
        if not confirm("Approve one run of this text?"):
            return Exit.NEEDS_PERSON
    return answer(client.approve(args.task, task.submitted or task.spec.edition))


def add_reject(parser: argparse.ArgumentParser) -> Handler:
    add_task(parser)
    add_text(parser, "COMMENTS", "what the worker should change", optional=True)
    return lambda args: answer(client_for(args.task).reject(args.task, text_of(args)))


def add_ship(parser: argparse.ArgumentParser) -> Handler:
    parser.add_argument("ledger", metavar="LEDGER", help="the sprint's ledger or name; adhoc for spawned tasks")
    parser.add_argument("--pr", action="store_true", help="push the sprint's branch and open a pull request with gh")
    return lambda args: answer(Client(Repo.find()).ship(sprint_name(args.ledger), args.pr))


def add_stop(parser: argparse.ArgumentParser) -> Handler:
    return _stop


def _stop(args: argparse.Namespace) -> int:
    client = Client(Repo.find())
    overview = client.despite_damage(lambda: read_overview(client.repo, recent=0))
    # After a crash there may be workers to pause, and it takes a supervisor to do that.
    left = any(task.state in UNDER_WAY and task.keeps_agent for task in overview.tasks)
    moving = any(sprint.active and not sprint.settled for sprint in overview.sprints.values())
    if not (overview.supervisor or left or moving):
        return answer("Nothing is running.")
    return answer(client.stop())


def add_clean(parser: argparse.ArgumentParser) -> Handler:
    parser.add_argument("-n", "--dry-run", action="store_true", help="only say what would be deleted")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    return _clean


def _clean(args: argparse.Namespace) -> int:
    client = Client(Repo.find())
    if not (listing := client.clean(delete=False)):
        return answer("There is nothing to clean.")
    say("This deletes:\n" + "\n".join(f"  {line}" for line in listing.split("\n")))
    if args.dry_run or (can_prompt() and not args.yes and not confirm("Delete them?")):
        return answer("Nothing was deleted.")
    client.clean(delete=True)
    return answer("Deleted. Saved refs stay, and `devspace restore ID` still brings them back.")
