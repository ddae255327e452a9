"""`devspace tasks`: validate a ledger and list it. Starts nothing and writes nothing."""

from collections.abc import Sequence

import click

from devspace.supervisor.api.agents import agent_names
from devspace.supervisor.api.basics import duration, one_line, plural
from devspace.supervisor.api.config import load_config
from devspace.supervisor.api.ledgers import Ledger, critical_path, levels, read_ledger, require_known_agents
from devspace.supervisor.api.tasks import Spec
from devspace.tui.cli.arguments import PLAN, command, format_option, json_option, plan_of, repo_if_any
from devspace.tui.cli.output import print_json, say, table


@command()
@click.argument("plan", metavar="LEDGER", type=PLAN, help="a ledger, another tool's plan, or a sprint's name")
@format_option
@json_option
def tasks(plan: str, choice: str, as_json: bool) -> None:
    found = plan_of(plan, choice)
    ledger = read_ledger(found.path, found.choice)
    if repo := repo_if_any():
        require_known_agents(found.path, ledger, agent_names(load_config(repo.project)))
    if as_json:
        print_json([vars(task) for task in ledger.tasks])
        for note in ledger.notes:
            click.echo(one_line(note, 500), err=True)
    else:
        say(one_line(ledger.title))
        print_remarks(ledger)
        print_graph(ledger.tasks)


def print_remarks(ledger: Ledger) -> None:
    for remark in ledger.remarks:
        say(one_line(remark, 500))


def print_graph(tasks: Sequence[Spec]) -> None:
    """The tasks in waves: each needs only those of earlier waves."""
    remaining = [task for task in tasks if not task.done]
    waves = {name: wave for wave, names in enumerate(levels(remaining), 1) for name in names}
    rows = [
        (
            waves.get(task.id, "done"),
            task.id,
            one_line(task.title, 60),
            one_line(", ".join(task.depends), 120),
            _notes(task),
        )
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
        task.category == "optional" and "optional",
        task.heavy and "heavy",
        {1: "high priority", -1: "low priority"}.get(task.priority),
        task.agent,
        task.model,
        task.budget and f"${task.budget:.2f}",
        task.timeout and duration(task.timeout),
        ", ".join(task.files),
        task.touches and one_line(f"touches {', '.join(task.touches)}", 60),
    ]
    return "; ".join(str(note) for note in notes if note)
