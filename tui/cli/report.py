"""`devspace report`."""

import textwrap

import click

from devspace.supervisor.api.basics import one_line, printable
from devspace.supervisor.api.repository import Repo
from devspace.supervisor.api.sprints import (
    Report,
    as_markdown,
    build_report,
    commit_note,
    spend_notes,
    spend_rows,
    standing,
    title,
)
from devspace.tui.cli.arguments import PLAN, command, sprint_name
from devspace.tui.cli.output import say, table


@command()
@click.argument("ledger", type=PLAN, help="the sprint's ledger, or its name")
@click.option("--markdown", is_flag=True, help="print Markdown, as for a pull request")
def report(ledger: str, markdown: bool) -> None:
    built = build_report(Repo.find(), sprint_name(ledger))
    say(as_markdown(built, with_pull_requests=True) if markdown else as_text(built))


def as_text(report: Report) -> str:
    results = []
    for task in report.results:
        results.append(f"{task.id}  {one_line(task.spec.title)}{commit_note(task)}")
        results += [textwrap.indent(task.summary.rstrip(), "    ")] * bool(task.summary)
        results += [f"    - {one_line(text, 2000)}" for text in report.evidence(task)]
    open_points = [f"{name}  {one_line(point, 2000)}" for name, point in report.open_points]
    rows = spend_rows(report)
    sections = {"Pull requests": report.pull_requests} if report.pull_requests else {}
    sections |= {
        "Results": results or ["Nothing has landed."],
        "Open points": open_points or ["None."],
        "Spend": ([table(rows[0], rows[1:], right=rows[0][1:])] if rows else []) + spend_notes(report),
    }
    parts = [f"{title(report)}\n{standing(report)}"]
    parts += [heading + "\n" + textwrap.indent("\n".join(lines), "  ") for heading, lines in sections.items()]
    return printable("\n\n".join(parts))
