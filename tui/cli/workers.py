"""The commands that act on one worker."""

import os

import click

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.client import Client
from devspace.supervisor.api.overview import reading, subject_notice
from devspace.supervisor.api.panes import Tmux
from devspace.supervisor.api.repository import Repo
from devspace.supervisor.api.tasks import AD_HOC, State, Store, Task, supervisor_pid
from devspace.tui.cli.arguments import (
    COUNT,
    PLAN,
    Number,
    agent_option,
    command,
    complete_tasks_and_jobs,
    plan_of,
    refuse_job,
    sprint_name,
    task_argument,
    text_argument,
    text_of,
)
from devspace.tui.cli.output import say

_ISSUE = Number("an issue's number", lambda text: int(text.removeprefix("#")))
_DOLLARS = Number("an amount above zero", lambda text: float(text.removeprefix("$")))


def find_task(repo: Repo, name: str) -> Task:
    with reading(repo) as db:
        refuse_job(db, name)
        return Store(db).find(name)


def client_for(task: str) -> Client:
    """An unknown task is refused without starting a supervisor."""
    client = Client(Repo.find())
    with reading(client.repo) as db:
        refuse_job(db, task)
        if supervisor_pid(client.repo) is None:
            Store(db).find(task)
    return client


@command()
@text_argument("TEXT", "the task", required=False)
@click.option("--issue", metavar="NUMBER", type=_ISSUE, help="work on this GitHub issue, and open its pull request")
@agent_option(help="use this agent instead of the configured one")
@click.option("--model", metavar="MODEL", help="use this model instead of the agent's default")
@click.option("--sprint", metavar="NAME", type=PLAN, help="add it to this sprint, by its name or its ledger")
def spawn(words: tuple[str, ...], issue: int | None, agent: str | None, model: str | None, sprint: str | None) -> None:
    from devspace.supervisor.api.agents import adapter_for, require_installed
    from devspace.supervisor.api.config import load_config, require_ready
    from devspace.supervisor.api.ledgers import stored_sprints
    from devspace.supervisor.api.sprints import where_work_starts

    if not (words or issue):
        raise click.UsageError("Missing argument 'TEXT...'.")
    if issue and sprint:
        raise click.UsageError("An issue gets a pull request of its own, so it cannot be added to a sprint.")
    repo = Repo.find()
    require_ready(repo)
    plan = plan_of(sprint) if sprint and sprint != AD_HOC else None
    if not plan:
        config = load_config(repo.project)
        require_installed(adapter_for(agent or config.agent, config), os.environ, repo.project)
    if issue:
        task = find_task(repo, Client(repo).spawn_issue(issue, text_of(words), agent, model))
        say(f"Spawned {task.key} for #{issue}: {task.spec.title}\nIts pull request is opened once it has landed.")
        say(f"It {task.reason}." if task.state is State.BLOCKED else where_work_starts(repo, task.key))
    else:
        if plan:
            is_new = plan.name not in stored_sprints(repo) and plan.path.exists()
            key = Client(repo).add_task(plan.path if is_new else plan.name, text_of(words), agent, model)
        else:
            key = Client(repo).spawn(text_of(words), agent, model)
        say(f"Spawned {key}. To watch it, run: devspace attach {key}")
        say(where_work_starts(repo, find_task(repo, key).sprint))
    if notice := subject_notice(repo):
        say(notice)


@command()
@task_argument()
def attach(task: str) -> None:
    repo = Repo.find()
    found = find_task(repo, task)
    if not found.worker:
        raise DevspaceError(f"{found.id} is {found.state}, and has not started.", "To see why, run: devspace status")
    if found.worker.run.live:
        # Without a supervisor, the agent would stand still at its next hook.
        Client(repo).connect_pid()
    Tmux(repo.tmux_socket).attach(found.worker.pane)


@command()
@task_argument()
@text_argument("TEXT", "the message")
def send(task: str, words: tuple[str, ...]) -> None:
    say(client_for(task).send(task, text_of(words)))


@command()
@click.argument(
    "task",
    metavar="ID",
    shell_complete=complete_tasks_and_jobs,
    help="a task's id, such as T-101 or SPRINT/T-101, or a job's name",
)
def kill(task: str) -> None:
    client = Client(Repo.find())
    say((client if client.jobs_called(task) else client_for(task)).kill(task))


@command()
@task_argument(required=False)
@click.option("--failed", is_flag=True, help="retry every failed task, or those of one sprint if ID names it")
def retry(task: str | None, failed: bool) -> None:
    if failed:
        say(Client(Repo.find()).retry_failed(task and sprint_name(task)))
    elif task:
        say(client_for(task).retry(task))
    else:
        raise DevspaceError("No task was named.", "Run `devspace retry ID`, or `devspace retry --failed`.")


@command()
@task_argument()
@click.option("--usd", metavar="DOLLARS", type=_DOLLARS, help="how much more it may spend")
@click.option("--turns", metavar="N", type=COUNT, help="how many more turns it may take")
def resume(task: str, usd: float | None, turns: int | None) -> None:
    say(client_for(task).resume(task, usd, turns))


@command()
@task_argument()
def restore(task: str) -> None:
    say(client_for(task).restore(task))


@command()
@task_argument()
@click.argument(
    "paths",
    metavar="[PATH]...",
    nargs=-1,
    help="paths from the repository's root, as in `files:` (default: those that were refused)",
)
def allow(task: str, paths: tuple[str, ...]) -> None:
    say(client_for(task).allow(task, paths))
