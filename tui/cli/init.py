"""`devspace init`."""

import os

import click

from devspace.supervisor.config.detection import Commands, propose, write_config
from devspace.supervisor.config.loading import load_config
from devspace.supervisor.config.schema import Config
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import CONFIG_FILE, Repo
from devspace.tui.cli.arguments import command, yes_option
from devspace.tui.cli.output import can_prompt, say

_MODES = {
    "inherit": "agents ask as they do when you run them, and a worker that asks waits for you",
    "unattended": "agents never ask, and can run any command that you can",
}


@command()
@click.option("--permissions", type=click.Choice(list(_MODES)), help="answer the question about permissions")
@yes_option(help="take the proposals without asking")
def init(permissions: str | None, yes: bool) -> None:
    root = Repo.find().project
    config, commands = load_config(root), propose(root)
    if os.path.lexists(root / CONFIG_FILE):
        _advise(config, commands)
        return
    if can_prompt() and not yes:
        try:
            commands = Commands(
                check=_ask_command("check, which must pass before work lands", commands.check),
                setup=_ask_command("setup, which runs in each new worktree", commands.setup),
            )
            permissions = permissions or _ask_permissions(config.permissions)
        except EOFError:
            raise DevspaceError("The input ended, so nothing was written.", "Run: devspace init --yes") from None
    path = write_config(root, commands, permissions)
    config = load_config(root)
    say(f"Wrote {path}")
    say(f"  check        {config.gate.check or 'none, so work lands unchecked: set `check` under [gate]'}")
    say(f"  setup        {config.setup or 'none'}")
    say(f"  permissions  {config.permissions}: {_MODES[config.permissions]}")
    say('Next: devspace doctor, then devspace plan "your goal"')


def _advise(config: Config, commands: Commands) -> None:
    say(f"{CONFIG_FILE} exists, and was left as it is.")
    if commands.check and not config.gate.check:
        say(f"It sets no `check` under [gate]. This project's files suggest: {commands.check}")
    if commands.setup and not config.setup:
        say(f"It sets no `setup`. This project's files suggest: {commands.setup}")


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
