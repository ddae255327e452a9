"""`devspace plan`."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click

from devspace.supervisor.api.basics import DevspaceError, duration, read_text_file
from devspace.supervisor.api.config import Config, load_config
from devspace.supervisor.api.jobs import Draft, Progress, planner
from devspace.supervisor.api.repository import Repo
from devspace.supervisor.api.sprints import unseen_edits
from devspace.tui.cli.arguments import FILE_OR_TEXT, command, yes_option
from devspace.tui.cli.output import can_prompt, run_editor, say
from devspace.tui.cli.tasks import print_graph


@command()
@click.argument(
    "goal", nargs=-1, required=True, type=FILE_OR_TEXT, help="text, a file that holds it, or - for standard input"
)
@click.option("--name", metavar="NAME", help="write sprints/NAME.md (default: a name made from the goal)")
@yes_option(help="save the plan without asking")
def plan(goal: tuple[str, ...], name: str | None, yes: bool) -> None:
    repo = Repo.find()
    config = load_config(repo.project)
    if unseen := unseen_edits(repo, config.copy):
        say(unseen)
    draft = planner.plan(repo, config, _goal(" ".join(goal)), name, _progress())
    _show(draft)
    if can_prompt() and not yes:
        if (accepted := _Review(repo, config, draft).decide()) is None:
            say("Discarded.")
            return
        draft = accepted
    path = os.path.relpath(planner.save(repo, draft))
    say(f"Wrote {path}. Nothing has started.\nNext: devspace run {shlex.quote(path)}")


def _goal(text: str) -> str:
    if text == "-":
        return sys.stdin.read(planner.LONGEST_GOAL + 1)
    # A mistyped file name must not be planned, and paid for, as if it were the goal.
    named_file = text.isascii() and len(text.split()) == 1 and text.endswith((".md", ".txt"))
    # Path.is_file raises for a goal that is too long to be a name.
    return read_text_file(Path(text)).text if named_file or os.path.isfile(text) else text  # noqa: PTH113


def _progress() -> Progress:
    start = time.monotonic()
    return lambda line: say(f"{duration(time.monotonic() - start):>6}  {line}")


def _show(draft: Draft) -> None:
    say()
    print_graph(draft.tasks)
    if verified := [task for task in draft.tasks if task.verify]:
        say("The gate will run these commands, unattended:")
        for task in verified:
            say(f"  {task.id}: {task.verify}")
    for warning in draft.warnings:
        say(f"Note: {warning}")


class _Review:
    """A person's say over a draft. Their edits are kept even while they do not yet make a valid ledger."""

    def __init__(self, repo: Repo, config: Config, draft: Draft) -> None:
        self.repo, self.config, self.draft = repo, config, draft

    def decide(self) -> Draft | None:
        """None if it is discarded."""
        actions = {"s": lambda: say(self.draft.text), "e": self._edit, "r": self._revise}
        while True:
            try:
                choice = input("\n[a]ccept, [s]how in full, [e]dit, [r]evise, [d]iscard? ").strip().lower()[:1]
                if choice == "d":
                    return None
                if choice in ("a", "y"):
                    return planner.edited(self.config, self.draft, self.draft.text)
                if choice in actions:
                    actions[choice]()
            except DevspaceError as error:
                say(str(error))
            except (EOFError, KeyboardInterrupt):
                # It has been paid for, and saving it starts nothing.
                say("\nKeeping the plan as it stands.")
                return self.draft

    def _edit(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{self.draft.name}.md")
            path.write_text(self.draft.text, encoding="utf-8")
            if trouble := run_editor(path, subprocess.call):
                say(trouble)
            self.draft = replace(self.draft, text=read_text_file(path).text)
        self.draft = planner.edited(self.config, self.draft, self.draft.text)
        _show(self.draft)

    def _revise(self) -> None:
        if comments := input("What should change? ").strip():
            self.draft = planner.revise(self.repo, self.config, self.draft, comments, _progress())
            _show(self.draft)
