"""`devspace doctor`."""

import textwrap
from pathlib import Path

import click

from devspace.supervisor.api.agents import Finding
from devspace.supervisor.api.basics import DevspaceError, plural
from devspace.supervisor.api.doctor import examine
from devspace.supervisor.api.repository import Repo
from devspace.tui.cli.arguments import command, json_option
from devspace.tui.cli.output import print_json, say


@command()
@click.option(
    "--try",
    "trial",
    is_flag=True,
    help="run install, setup and check in a clean workspace, and test that the check can fail",
)
@json_option
def doctor(trial: bool, as_json: bool) -> None:
    report = Report(as_json)
    for finding in examine(Path.cwd()):
        report.add(finding)
    if trial:
        report.try_commands()
    report.finish()


class Report:
    """Shows findings as they come."""

    def __init__(self, as_json: bool = False) -> None:
        self.as_json = as_json
        self.findings: list[Finding] = []

    def add(self, finding: Finding) -> None:
        self.findings.append(finding)
        self._show(finding.level, finding.text, finding.fix)

    def try_commands(self) -> None:
        from devspace.supervisor.api.trial import try_commands

        try:
            try_commands(Repo.find(), self.add, lambda step: self._show("trying", step))
        except DevspaceError as error:
            if (finding := Finding.of(error)) not in self.findings:
                self.add(finding)

    def finish(self) -> None:
        if self.as_json:
            print_json([vars(finding) for finding in self.findings])
        if problems := sum(finding.level == "problem" for finding in self.findings):
            raise DevspaceError(f"{plural(problems, 'problem')} to fix before a sprint can run.")

    def _show(self, level: str, text: str, fix: str = "") -> None:
        if not self.as_json:
            say(f"{level:<8} {text}")
            if fix:
                say(textwrap.indent(fix, " " * 9))
