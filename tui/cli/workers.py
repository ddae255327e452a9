"""The commands that act on one worker."""

import argparse
import os
from contextlib import closing

from devspace.supervisor.agents.registry import adapter_for, require_installed
from devspace.supervisor.api.client import Client
from devspace.supervisor.config.loading import load_config
from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import Task
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.preflight import require_ready
from devspace.supervisor.system.presence import supervisor_pid
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.tmux import Tmux
from devspace.tui.cli.arguments import add_task, add_text, dollars, positive_int, sprint_name, text_of
from devspace.tui.cli.main import Handler
from devspace.tui.cli.output import say


def answer(text: str) -> Exit:
    say(text)
    return Exit.OK


def find_task(repo: Repo, name: str) -> Task:
    with closing(connect(repo, create=False)) as db:
        return Store(db).find(name)


def client_for(task: str) -> Client:
    """An unknown task is refused without starting a supervisor."""
    client = Client(Repo.find())
    if supervisor_pid(client.repo) is None:
        find_task(client.repo, task)
    return client


def add_spawn(parser: argparse.ArgumentParser) -> Handler:
    add_text(parser, "TEXT", "the task")
    parser.add_argument("--agent", metavar="NAME", help="instead of the configured agent")
    parser.add_argument("--model", metavar="MODEL", help="instead of the agent's own model")
    return _spawn


def _spawn(args: argparse.Namespace) -> int:
    repo = Repo.find()
    require_ready(repo)
    config = load_config(repo.project)
    require_installed(adapter_for(args.agent or config.agent, config), os.environ, repo.project)
    key = Client(repo).spawn(text_of(args), args.agent, args.model)
    return answer(f"Spawned {key}. To watch it, run: devspace attach {key}")


def add_attach(parser: argparse.ArgumentParser) -> Handler:
    add_task(parser)
    return _attach


def _attach(args: argparse.Namespace) -> int:
    repo = Repo.find()
    task = find_task(repo, args.task)
    if not task.worker:
        raise DevspaceError(f"{task.id} is {task.state}, and has not started.")
    if task.worker.live:
        # Without a supervisor, the agent would stand still at its next hook.
        Client(repo).connect_pid()
    Tmux(repo.tmux_socket).attach(task.worker.pane)
    return Exit.OK


def add_send(parser: argparse.ArgumentParser) -> Handler:
    add_task(parser)
    add_text(parser, "TEXT", "the message")
    return lambda args: answer(client_for(args.task).send(args.task, text_of(args)))


def add_kill(parser: argparse.ArgumentParser) -> Handler:
    add_task(parser)
    return lambda args: answer(client_for(args.task).kill(args.task))


def add_retry(parser: argparse.ArgumentParser) -> Handler:
    add_task(parser, optional=True)
    parser.add_argument("--failed", action="store_true", help="every failed task; of one sprint if ID names a sprint")
    return _retry


def _retry(args: argparse.Namespace) -> int:
    if args.failed:
        return answer(Client(Repo.find()).retry_failed(args.task and sprint_name(args.task)))
    if not args.task:
        raise DevspaceError("Which task?", "Run `devspace retry ID`, or `devspace retry --failed`.")
    return answer(client_for(args.task).retry(args.task))


def add_resume(parser: argparse.ArgumentParser) -> Handler:
    add_task(parser)
    parser.add_argument("--usd", metavar="DOLLARS", type=dollars, help="how much more it may spend")
    parser.add_argument("--turns", metavar="N", type=positive_int, help="how many more turns it may take")
    return lambda args: answer(client_for(args.task).resume(args.task, args.usd, args.turns))


def add_restore(parser: argparse.ArgumentParser) -> Handler:
    add_task(parser)
    return lambda args: answer(client_for(args.task).restore(args.task))
