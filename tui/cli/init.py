"""`devspace init`."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

import click

from devspace.supervisor.api.agents import installed_instead
from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.config import Config, load_config
from devspace.supervisor.api.first_steps import Proposal, locate_project, propose, write_config
from devspace.supervisor.api.repository import CONFIG_FILE
from devspace.tui.cli.arguments import command, yes_option
from devspace.tui.cli.doctor import Report
from devspace.tui.cli.output import can_prompt, say

_MODES = {
    "inherit": "agents ask as they do when you run them, and a worker that asks waits for you",
    "unattended": "agents never ask, and run in a sandbox",
}


@command()
@click.option("--permissions", type=click.Choice(list(_MODES)), help="answer the question about permissions")
@yes_option(help="take the proposals without asking")
def init(permissions: str | None, yes: bool) -> None:
    repo = locate_project(Path.cwd())
    config, proposal = load_config(repo.project), propose(repo)
    if os.path.lexists(repo.project / CONFIG_FILE):
        _advise(config, proposal)
        return
    for doubt in proposal.doubts:
        say(f"Note: {doubt}")
    if asking := can_prompt() and not yes:
        try:
            proposal = _ask_commands(proposal)
            permissions = permissions or _ask_permissions(config.permissions)
        except EOFError:
            raise DevspaceError("The input ended, so nothing was written.", "Run: devspace init --yes") from None
    say(f"Wrote {write_config(repo.project, proposal, permissions, installed_instead(config))}")
    config = load_config(repo.project)
    say(f"  agent        {config.agent}")
    say(f"  install      {config.install or 'none'}")
    say(f"  setup        {config.setup or 'none'}")
    say(f"  check        {config.gate.check or 'none, so work lands unchecked: set `check` under [gate]'}")
    if config.cache:
        say(f"  cache        {', '.join(config.cache)}")
    if config.gate.squash:
        say("  squash       true: one commit for each task, and no merge commits")
    if config.gate.message:
        say(f"  message      {config.gate.message}")
    say(f"  permissions  {config.permissions}: {_MODES[config.permissions]}")
    if repo.subfolder:
        say(f"The project is {repo.subfolder}: run devspace from there. For the whole repository, run init at its top.")
    untried = bool(config.gate.check)
    if untried and asking and _wants_trial():
        report, untried = Report(), False
        report.try_commands()
        report.finish()
    say(f'Next: devspace doctor{" --try" * untried}, then devspace plan "your goal"')


def _advise(config: Config, proposal: Proposal) -> None:
    say(f"{CONFIG_FILE} exists, and was left as it is.")
    if proposal.check and not config.gate.check:
        say(f"It sets no `check` under [gate]. This project's files suggest: {proposal.check}")
    for key in ("install", "setup", "cache"):
        if (proposed := getattr(proposal, key)) and not getattr(config, key):
            say(f"It sets no `{key}`. This project's files suggest: {list(proposed) if key == 'cache' else proposed}")
    if proposal.squash and not config.gate.squash:
        say("This project's history has no merge commits. To keep it so, set under [gate]: squash = true")
    if proposal.message and not config.gate.message:
        say(f'It sets no `message` under [gate]. This project\'s history suggests: message = "{proposal.message}"')


def _ask_commands(proposal: Proposal) -> Proposal:
    return replace(
        proposal,
        check=_ask_command("check, which must pass before work lands", proposal.check),
        install=_ask_command("install, which fetches the dependencies", proposal.install),
        setup=proposal.setup and _ask_command("setup, which builds before each check", proposal.setup),
    )


def _wants_trial() -> bool:
    say("Try these now in a clean workspace, as `devspace doctor --try` does? Your checkout is not touched.")
    with contextlib.suppress(EOFError):
        return input("  [yes] ").strip().lower() in ("", "y", "yes")
    return False


def _ask_command(what: str, proposed: str) -> str:
    say(f"The command for {what} (Enter takes the proposal, - is none)")
    answer = input(f"  [{proposed or 'none'}] ").strip()
    if answer.lower() in ("-", "none", "n", "no"):
        return ""
    return proposed if answer.lower() in ("", "y", "yes") else answer


def _ask_permissions(default: str) -> str:
    say("Permissions")
    for number, (mode, meaning) in enumerate(_MODES.items(), 1):
        say(f"  {number}. {mode}: {meaning}")
    while answer := input(f"  [{default}] ").strip().lower():
        for number, mode in enumerate(_MODES, 1):
            if answer == str(number) or mode.startswith(answer):
                return mode
        say("  Type 1 or 2.")
    return default
