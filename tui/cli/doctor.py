"""`devspace doctor`."""

import argparse
import textwrap
from pathlib import Path

from devspace.supervisor.api.doctor import examine
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.text import plural
from devspace.tui.cli.main import Handler
from devspace.tui.cli.output import add_json_flag, print_json, say


def add_doctor(parser: argparse.ArgumentParser) -> Handler:
    add_json_flag(parser)
    return _doctor


def _doctor(args: argparse.Namespace) -> int:
    findings = []
    for finding in examine(Path.cwd()):
        findings.append(finding)
        if not args.json:
            say(f"{finding.level:<8} {finding.text}")
            if finding.fix:
                say(textwrap.indent(finding.fix, " " * 9))
    if args.json:
        print_json([vars(finding) for finding in findings])
    if problems := sum(finding.level == "problem" for finding in findings):
        raise DevspaceError(f"{plural(problems, 'problem')} to fix before a sprint can run.")
    return Exit.OK
