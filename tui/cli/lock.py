"""`devspace e2e` and `devspace lock`. All that they say goes to standard error: standard output is the command's."""

import argparse
import contextlib
import math
import os

from devspace.supervisor.config.schema import LockSettings
from devspace.supervisor.queue.line import E2E
from devspace.supervisor.queue.local_config import config_here
from devspace.supervisor.queue.turn import DEFAULT_TIMEOUT, Request, take_turn
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import printable
from devspace.tui.cli.main import Handler

_EPILOG = "Exit status: the command's own, or 3 if the lock was refused or timed out. `devspace queue` shows the line."


def add_e2e(parser: argparse.ArgumentParser) -> Handler:
    parser.usage = "%(prog)s [--no-wait] [--timeout SECONDS] [--max-hold SECONDS] -- CMD..."
    _add_options(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="CMD", help="the test command and its arguments")
    parser.set_defaults(capacity=None)
    return lambda args: _run(E2E, args)


def add_lock(parser: argparse.ArgumentParser) -> Handler:
    parser.usage = "%(prog)s NAME [--no-wait] [--timeout SECONDS] [--max-hold SECONDS] [--capacity N] -- CMD..."
    _add_options(parser)
    parser.add_argument("--capacity", type=_count, metavar="N", help="how many may hold it at once (default: 1)")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="NAME -- CMD", help="the resource, and the command")

    def handle(args: argparse.Namespace) -> int:
        if not args.words or args.words[0] == "--":
            raise DevspaceError("The lock has no name.", "For example: devspace lock database -- make migrate")
        name, *rest = args.words
        # Options may come on either side of the name.
        return _run(name, parser.parse_args(rest, args))

    return handle


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument("--no-wait", action="store_true", help="exit 3 at once if anybody holds the lock or waits")
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="exit 3 after waiting this long (default: %(default)s)",
    )
    parser.add_argument("--max-hold", type=_seconds, metavar="SECONDS", help="end the command after this long")


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, such as 600")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _run(name: str, args: argparse.Namespace) -> int:
    argv = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not argv:
        example = "e2e -- npx playwright test" if name == E2E else f"lock {name} -- make migrate"
        raise DevspaceError("There is no command to run.", f"For example: devspace {example}")
    config = config_here()
    configured = config.locks.get(name, LockSettings())
    longest = configured.max_hold if args.max_hold is None else args.max_hold
    lock = LockSettings(args.capacity or configured.capacity, longest)
    status = take_turn(Request(name, argv, 0 if args.no_wait else args.timeout, lock, config.e2e), _tell)
    # Nothing is buffered, and Python's own shutdown would take the processor from the next holder.
    os._exit(status)


def _tell(text: str) -> None:
    # A reader that has gone away is no reason to give up a place.
    with contextlib.suppress(OSError):
        os.write(2, f"devspace: {printable(text)}\n".encode())
