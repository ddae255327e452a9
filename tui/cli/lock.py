"""`devspace e2e` and `devspace lock`. All that they say goes to standard error: standard output is the command's."""

import contextlib
import os
from typing import Any, NoReturn

import click

from devspace.supervisor.api.basics import DevspaceError, printable
from devspace.supervisor.api.turns import DEFAULT_TIMEOUT, E2E, LockSettings, TurnRequest, config_here, take_turn
from devspace.tui.cli.arguments import COUNT, FILE_OR_TEXT, Number, command

_EPILOG = (
    "Exit status: the command's own, or 3 if the lock was refused or timed out. `devspace queue` shows who is waiting."
)
_SECONDS = Number("a number of seconds, such as 600", or_zero=True)

_no_wait = click.option(
    "--no-wait", is_flag=True, help="exit 3 at once if the lock is held or anyone is waiting for it"
)
_timeout = click.option(
    "--timeout",
    type=_SECONDS,
    default=DEFAULT_TIMEOUT,
    metavar="SECONDS",
    help=f"exit 3 after waiting this long (default: {DEFAULT_TIMEOUT})",
)
_max_hold = click.option("--max-hold", type=_SECONDS, metavar="SECONDS", help="end the command after this long")
_command_line = click.argument(
    "argv", metavar="-- CMD...", nargs=-1, type=FILE_OR_TEXT, help="the command and its arguments"
)


@command(command_line_at=0, epilog=_EPILOG)
@_no_wait
@_timeout
@_max_hold
@_command_line
def e2e(**options: Any) -> NoReturn:
    _run(E2E, **options)


@command(command_line_at=1, epilog=_EPILOG)
@click.argument("name", metavar="NAME", default="", help="the lock's name, such as database")
@_no_wait
@_timeout
@_max_hold
@click.option("--capacity", type=COUNT, metavar="N", help="how many may hold it at once (default: 1)")
@_command_line
def lock(name: str, **options: Any) -> NoReturn:
    if not name:
        raise DevspaceError("The lock has no name.", "For example: devspace lock database -- make migrate")
    _run(name, **options)


def _run(
    name: str, argv: tuple[str, ...], no_wait: bool, timeout: float, max_hold: float | None, capacity: int | None = None
) -> NoReturn:
    if not argv:
        example = "e2e -- npx playwright test" if name == E2E else f"lock {name} -- make migrate"
        raise DevspaceError("There is no command to run.", f"For example: devspace {example}")
    config = config_here()
    configured = config.locks.get(name, LockSettings())
    longest = configured.max_hold if max_hold is None else max_hold
    settings = LockSettings(capacity or configured.capacity, longest)
    status = take_turn(TurnRequest(name, list(argv), 0 if no_wait else timeout, settings, config.e2e), _tell)
    # Nothing is buffered, and Python's own shutdown would take the processor from the next holder.
    os._exit(status)


def _tell(text: str) -> None:
    # A reader that has gone away is no reason to give up a place.
    with contextlib.suppress(OSError):
        os.write(2, f"devspace: {printable(text)}\n".encode())
