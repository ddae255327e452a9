"""The `devspace` command. Only the module of the chosen command is imported, so that each starts quickly."""

import argparse
import importlib
import io
import os
import sqlite3
import sys
from collections.abc import Callable, Iterable

from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.text import printable

Handler = Callable[[argparse.Namespace], int]

# Each module has `add_NAME(parser) -> Handler` for each of its commands.
GROUPS: dict[str, dict[str, tuple[str, str]]] = {
    "first steps": {
        "demo": ("demo", "run a sample sprint; needs no account"),
        "init": ("init", "write devspace.toml for this project"),
        "doctor": ("doctor", "check the set-up and say how to fix it"),
        "login": ("login", "log in to an agent's separate homes"),
        "completion": ("completion", "print shell completion for bash, zsh or fish"),
    },
    "sprints": {
        "plan": ("plan", "split a goal into a ledger of tasks"),
        "tasks": ("tasks", "validate a ledger and list its tasks"),
        "run": ("run", "work on a ledger until nothing more can move"),
        "report": ("report", "a sprint's results, open points and spend"),
        "ship": ("decisions", "land a sprint in the branch that it came from"),
        "stop": ("decisions", "pause every worker and end the supervisor"),
        "clean": ("decisions", "delete what is kept for ended tasks"),
    },
    "looking": {
        "status": ("status", "show every task's state"),
        "spend": ("spend", "show tokens and cost, and what drives them"),
        "log": ("status", "show what has happened"),
        "queue": ("queue", "show who holds each lock and who waits"),
    },
    "one worker": {
        "spawn": ("workers", "start a worker on a task given as text"),
        "attach": ("workers", "enter a worker's pane; Ctrl-q comes back"),
        "send": ("workers", "send a worker a message"),
        "kill": ("workers", "save a worker's work and end it"),
        "retry": ("workers", "start a task afresh"),
        "resume": ("workers", "continue a paused task, granting more at a cap"),
        "restore": ("workers", "bring a removed worker's work back"),
        "approve": ("decisions", "approve an external task or a diff"),
        "reject": ("decisions", "refuse an external task, or send a diff back"),
    },
    "inside a worker": {
        "done": ("inside", "submit the work"),
        "blocked": ("inside", "ask a person for help"),
        "sync": ("inside", "merge the target branch in"),
    },
    "taking turns": {
        "e2e": ("lock", "run an end-to-end test when the machine is free"),
        "lock": ("lock", "run a command when a named resource is free"),
    },
    "without a screen": {
        "exec": ("exec", "run one headless job, as `claude -p` does"),
        "slack": ("slack", "take work from Slack threads"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}

# Set by git for its hooks and aliases. They would point our own git commands at the wrong place.
_GIT_LOCATION = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# Workers inherit the environment of the command that starts them, and must not see these.
_CHAT_SECRETS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN")
_PASS_THROUGH = ("e2e", "lock")


def command_parser(name: str) -> tuple[argparse.ArgumentParser, Handler]:
    module, summary = COMMANDS[name]
    parser = argparse.ArgumentParser(prog=f"devspace {name}", description=f"{summary[0].upper()}{summary[1:]}.")
    add = getattr(importlib.import_module(f"devspace.tui.cli.{module}"), f"add_{name}")
    return parser, add(parser)


def overall_help() -> str:
    lines = ["usage: devspace [COMMAND] ...", "", "Supervise parallel coding agents. With no command: the screen."]
    for title, group in GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:<11} {summary}" for name, (_, summary) in group.items())]
    lines += [
        "",
        "`devspace COMMAND --help` says more. `devspace --version` prints the version.",
        "Exit status: 0 success, 1 something failed, 2 bad input or set-up, 3 lock refused, 4 a person is needed.",
    ]
    return "\n".join(lines)


def _unknown(name: str, known: Iterable[str]) -> DevspaceError:
    import difflib

    nearest = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean: devspace {nearest[0]}" if nearest else "To list the commands, run: devspace --help"
    return DevspaceError(f"There is no command {name!r}.", hint)


def _dispatch(argv: list[str]) -> int:
    name = argv[0] if argv else None
    if name not in _PASS_THROUGH:
        for variable in _GIT_LOCATION + (() if name == "slack" else _CHAT_SECRETS):
            os.environ.pop(variable, None)
    if name is None:
        from devspace.supervisor.api.client import Client
        from devspace.supervisor.system.repo import Repo
        from devspace.tui.screen.launch import open_screen

        repo = Repo.find()
        return Client(repo).despite_damage(lambda: open_screen(repo))
    if name == "help" and argv[1:] and argv[1] in COMMANDS:
        return _dispatch([argv[1], "--help"])
    if name in ("-h", "--help", "help"):
        print(overall_help())
        return Exit.OK
    if name == "--version":
        from importlib.metadata import version

        print(f"devspace {version('devspace-agents')}")
        return Exit.OK
    if name not in COMMANDS:
        raise _unknown(name, COMMANDS)
    parser, handler = command_parser(name)
    return handler(parser.parse_args(argv[1:]))


def _complain(text: str, status: int) -> int:
    print(f"devspace: {printable(text)}", file=sys.stderr)
    return int(status)


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(sys.argv[1:])
        sys.stdout.flush()
        return int(status)
    except DevspaceError as error:
        return _complain(str(error), error.status)
    except sqlite3.DatabaseError as error:
        hint = "If it is damaged, `devspace run LEDGER` sets it aside and rebuilds it from git and the ledger."
        return _complain(f"The store cannot be used: {error}.\n{hint}", Exit.FAILED)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left. Without this, Python complains again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FAILED
    except OSError as error:
        return _complain(str(error), Exit.FAILED)


if __name__ == "__main__":
    sys.exit(main())
