"""How a command's words are read, and the kinds of argument that several commands take and complete."""

import contextlib
import math
import os
import re
import shlex
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from devspace.supervisor.api.basics import DevspaceError, printable

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from devspace.supervisor.api.ledgers import Found
    from devspace.supervisor.api.repository import Repo

COMPLETION_VARIABLE = "_DEVSPACE_COMPLETE"

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Command(click.Command):
    """Tells text from options before click does, for which "- fixed it" and -5 are options, and --json is a value.

    With `command_line_at`, the positional argument of that index begins a command line, which is passed on as it is.
    """

    def __init__(self, *args: Any, command_line_at: int | None = None, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.command_line_at = command_line_at

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = {name for it in self.params if isinstance(it, click.Option) and not it.is_flag for name in it.opts}

        def is_option(word: str) -> bool:
            return word.partition("=")[0] in valued or bool(re.fullmatch(r"-(?![\d.]+$)\S+", word))

        options, words, rest = list[str](), list[str](), iter(args)
        for word in rest:
            if word == "--":
                # The command line must not slip into the place of an argument that was left out.
                words += [""] * ((self.command_line_at or 0) - len(words)) + list(rest)
            elif word in valued:
                if is_option(value := next(rest, "--")) and not ctx.resilient_parsing:
                    ctx.fail(f"Option {word!r} requires an argument.")
                options += [word, value]
            elif is_option(word):
                options.append(word)
            else:
                words += [word, *rest] if len(words) == self.command_line_at else [word]
        return super().parse_args(ctx, [*options, "--", *words])


class Number(click.ParamType[float]):
    """Unlike click's ranges, refuses nan and inf, with which a cap would never be reached."""

    name = "number"

    def __init__(self, meaning: str, parse: Callable[[str], float] = float, or_zero: bool = False) -> None:
        self.meaning, self.parse, self.or_zero = meaning, parse, or_zero

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float:
        with contextlib.suppress(ValueError):
            if 0 < (number := self.parse(value)) < math.inf or (self.or_zero and number == 0):
                return number
        raise click.BadParameter(f"{value!r} is not {self.meaning}.")


def _completing(names: Callable[["Repo"], list[str]]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
        from devspace.supervisor.api.repository import Repo

        # click's script for bash puts a word on the command line unquoted.
        quote = shlex.quote if os.environ.get(COMPLETION_VARIABLE) == "bash_complete" else str
        try:
            return [quote(printable(name)) for name in names(Repo.find()) if name.startswith(typed)]
        except (DevspaceError, sqlite3.Error):
            return []

    return complete


def _task_names(repo: "Repo", with_jobs: bool = False) -> list[str]:
    from devspace.supervisor.api.overview import reading
    from devspace.supervisor.api.tasks import Store, running_jobs

    with reading(repo) as db:
        names = sorted(Store(db).tasks.names(), key=lambda name: name[0])
        jobs = [job.name for job in running_jobs(db)] if with_jobs else []
    uses = Counter(own for _, own in names)
    return [own if uses[own] == 1 else f"{group}/{own}" for group, own in names] + jobs


complete_tasks = _completing(_task_names)
complete_tasks_and_jobs = _completing(partial(_task_names, with_jobs=True))


@_completing
def complete_agents(repo: "Repo") -> list[str]:
    from devspace.supervisor.api.agents import agent_names
    from devspace.supervisor.api.config import load_config

    return agent_names(load_config(repo.project))


@_completing
def _complete_sprints(repo: "Repo") -> list[str]:
    from devspace.supervisor.api.ledgers import stored_sprints

    return list(stored_sprints(repo))


class PlanOrName(click.Path):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        # A shell offers either files or words.
        is_file = "/" in incomplete or any(path.name.startswith(incomplete) for path in Path().iterdir())
        names = [] if is_file else _complete_sprints(ctx, param, incomplete)
        return [CompletionItem(name) for name in names] or super().shell_complete(ctx, param, incomplete)


COUNT = Number("a whole number above zero", int)
# click only completes these: the command that reads one says what is wrong with it.
FILE = click.Path(readable=False, path_type=Path)
FILE_OR_TEXT = click.Path(readable=False)
PLAN = PlanOrName(readable=False)

command = partial(click.command, cls=Command)
json_option = click.option("--json", "as_json", is_flag=True, help="print JSON")
format_option = click.option(
    "--format", "choice", metavar="FORMAT", default="", help="how to read the plan, such as ledger, list or spec-kit"
)
yes_option = partial(click.option, "-y", "--yes", is_flag=True)
agent_option = partial(click.option, "--agent", metavar="NAME", shell_complete=complete_agents)


def task_argument(required: bool = True, help: str = "the task's id, such as T-101 or SPRINT/T-101") -> Decorator:
    metavar = "ID" if required else "[ID]"
    return click.argument("task", metavar=metavar, required=required, shell_complete=complete_tasks, help=help)


def refuse_job(db: sqlite3.Connection, name: str) -> None:
    """`status` lists jobs among the tasks, so "there is no such task" would read as untrue."""
    from devspace.supervisor.api.tasks import running_jobs

    for job in running_jobs(db):
        if job.name == name:
            hint = f"It has no pane and takes no messages. To stop it, run: devspace kill {shlex.quote(name)}"
            raise DevspaceError(f"{name} is a {job.role}, not a task.", hint)


def text_argument(name: str, purpose: str, required: bool = True) -> Decorator:
    metavar, help = f"{name}..." if required else f"[{name}]...", f"{purpose}; - reads standard input"
    return click.argument("words", metavar=metavar, nargs=-1, required=required, help=help)


def text_of(words: Sequence[str]) -> str:
    return sys.stdin.read() if list(words) == ["-"] else " ".join(words)


def repo_if_any() -> "Repo | None":
    """For what also works outside a repository, such as validating a plan."""
    from devspace.supervisor.api.repository import Repo

    with contextlib.suppress(DevspaceError):
        return Repo.find()
    return None


def plan_of(ledger_or_name: str | Path, choice: str = "") -> "Found":
    from devspace.supervisor.api.ledgers import find_plan, stored_sprints

    return find_plan(ledger_or_name, stored_sprints(repo) if (repo := repo_if_any()) else {}, choice)


def sprint_name(ledger_or_name: str | Path) -> str:
    return plan_of(ledger_or_name).name
