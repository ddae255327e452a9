"""`devspace tasks`: validate a ledger and list it. Starts nothing and writes nothing."""

from collections.abc import Sequence
from pathlib import Path

import click

from devspace.supervisor.api.agents import agent_names
from devspace.supervisor.api.basics import DevspaceError, Repo, duration, one_line, plural
from devspace.supervisor.api.config import load_config
from devspace.supervisor.api.ledgers import critical_path, levels, read_ledger, require_known_agents
from devspace.supervisor.api.tasks import Spec
from devspace.tui.cli.arguments import FILE, command, json_option
from devspace.tui.cli.output import print_json, say, table


@command()
@click.argument("path", metavar="LEDGER", type=FILE, help="a Markdown file, such as sprints/NAME.md")
@json_option
def tasks(path: Path, as_json: bool) -> None:
    ledger = read_ledger(path)
    if checkout := _checkout():
        require_known_agents(path, ledger, agent_names(load_config(checkout)))
    if as_json:
        print_json([vars(task) for task in ledger.tasks])
    else:
        say(one_line(ledger.title))
        print_graph(ledger.tasks)


def print_graph(tasks: Sequence[Spec]) -> None:
    """The tasks in waves: each needs only those of earlier waves."""
    remaining = [task for task in tasks if not task.done]
    waves = {name: wave for wave, names in enumerate(levels(remaining), 1) for name in names}
    rows = [
        (waves.get(task.id, "done"), task.id, one_line(task.title, 60), ", ".join(task.depends), _notes(task))
        for task in sorted(tasks, key=lambda task: waves.get(task.id, 0))
    ]
    say(table(["WAVE", "ID", "TITLE", "AFTER", "NOTES"], rows))
    say(f"\n{plural(len(tasks), 'task')}, {len(tasks) - len(remaining)} done.")
    if len(path := critical_path(remaining)) > 1:
        say(f"Longest chain ({len(path)}): {one_line(' -> '.join(path))}")
    if external := [task.id for task in remaining if task.external]:
        say(f"Held for your approval: {one_line(', '.join(external))}")


def _notes(task: Spec) -> str:
    notes = [
        task.external and "external",
        task.heavy and "heavy",
        {1: "high priority", -1: "low priority"}.get(task.priority),
        task.agent,
        task.model,
        task.budget and f"${task.budget:.2f}",
        task.timeout and duration(task.timeout),
        ", ".join(task.files),
    ]
    return "; ".join(str(note) for note in notes if note)


def _checkout() -> Path | None:
    """A ledger can be validated outside any repository."""
    try:
        return Repo.find().project
    except DevspaceError:
        return None
