"""`devspace doctor`."""

import textwrap
from pathlib import Path

from devspace.supervisor.api.doctor import examine
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import plural
from devspace.tui.cli.arguments import command, json_option
from devspace.tui.cli.output import print_json, say


@command()
@json_option
def doctor(as_json: bool) -> None:
    findings = []
    for finding in examine(Path.cwd()):
        findings.append(finding)
        if not as_json:
            say(f"{finding.level:<8} {finding.text}")
            if finding.fix:
                say(textwrap.indent(finding.fix, " " * 9))
    if as_json:
        print_json([vars(finding) for finding in findings])
    if problems := sum(finding.level == "problem" for finding in findings):
        raise DevspaceError(f"{plural(problems, 'problem')} to fix before a sprint can run.")
