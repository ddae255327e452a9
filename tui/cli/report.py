"""`devspace report`."""

import argparse
from pathlib import Path

from devspace.supervisor.sprints.report import as_markdown, as_text, build_report
from devspace.supervisor.system.errors import Exit
from devspace.supervisor.system.repo import Repo
from devspace.tui.cli.main import Handler
from devspace.tui.cli.output import say


def add_report(parser: argparse.ArgumentParser) -> Handler:
    parser.add_argument("ledger", metavar="LEDGER", type=Path, help="the sprint's ledger, or its name")
    parser.add_argument("--markdown", action="store_true", help="print Markdown, as for a pull request")
    return _report


def _report(args: argparse.Namespace) -> int:
    ledger: Path = args.ledger
    # A sprint's name may hold a dot, as v1.2 does.
    name = ledger.stem if ledger.suffix == ".md" or ledger.is_file() else ledger.name
    report = build_report(Repo.find(), name)
    say(as_markdown(report) if args.markdown else as_text(report))
    return Exit.OK
