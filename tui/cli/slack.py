"""`devspace slack`: takes work from Slack threads until it is stopped."""

import fcntl
import importlib.util
import json
import logging
import os
import signal
import sys
from importlib.resources import files
from typing import NoReturn

import click

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.repository import Repo, private_dir
from devspace.tui.cli.arguments import command
from devspace.tui.cli.output import say

TOKENS = {
    "SLACK_BOT_TOKEN": "SLACK_BOT_TOKEN is the app's Bot User OAuth Token (xoxb-...).",
    "SLACK_APP_TOKEN": "SLACK_APP_TOKEN is an app-level token (xapp-...) with the connections:write scope.",
}
_HANDED_OVER = "DEVSPACE_CHAT_DESCRIPTOR"
_LONGEST_TOKEN = 1000


@command(epilog="Needs SLACK_BOT_TOKEN and SLACK_APP_TOKEN, and member ids under [chat] users in the config.")
@click.option("--manifest", is_flag=True, help="print the manifest to create the Slack app from")
def slack(manifest: bool) -> None:
    if manifest:
        print(files("devspace.tui.slack").joinpath("manifest.json").read_text(), end="")
        return
    bot_token, app_token = _take_tokens()
    repo = Repo.find()
    _be_the_only_one(repo)

    from devspace.tui.slack.service import Service

    logging.basicConfig(format="devspace: %(message)s")
    service = Service(repo, bot_token, app_token)

    def connected() -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: service.stopping.set())
        say(f"Connected to {service.identity['team']} as @{service.identity['user']}, for {repo.root}")
        if not service.users.listed:
            say('Nobody can use it yet. Add member ids to devspace.toml: [chat] users = ["U012AB3CD"]')

    service.run(connected)
    say("Stopped. Sprints carry on, and their threads are brought up to date at the next start.")


def _take_tokens() -> list[str]:
    if descriptor := os.environ.pop(_HANDED_OVER, None):
        with os.fdopen(int(descriptor)) as pipe:
            return list(json.load(pipe))
    return _start_again_without_tokens()


def _start_again_without_tokens() -> NoReturn:
    """`ps` shows any agent the environment that a process began with, whatever has been removed since."""
    tokens = {name: os.environ.pop(name, "").strip() for name in TOKENS}
    _require(tokens)
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        json.dump(list(tokens.values()), pipe)
    os.set_inheritable(reading, True)
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_HANDED_OVER: str(reading)})


def _require(tokens: dict[str, str]) -> None:
    """Names all that is missing at once."""
    faults = [(f"{name} is not set.", TOKENS[name]) for name, token in tokens.items() if not token]
    for name, token in tokens.items():
        if len(token) > _LONGEST_TOKEN or not all("!" <= character <= "~" for character in token):
            faults.append((f"{name} is not a Slack token.", TOKENS[name]))
    if not importlib.util.find_spec("slack_bolt"):
        install = "Install devspace-agents[slack]. In a clone of devspace, run: pip install '.[slack]'"
        faults.append(("The `slack` extra is not installed.", install))
    if faults:
        raise DevspaceError(" ".join(fault for fault, _ in faults), "\n".join(hint for _, hint in faults))


def _be_the_only_one(repo: Repo) -> None:
    """The lock lasts as long as the process."""
    descriptor = os.open(private_dir(repo.state_dir) / "slack.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise DevspaceError(
            "`devspace slack` is already running for this repository.", "Stop that one first."
        ) from None
