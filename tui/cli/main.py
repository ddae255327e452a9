"""The `devspace` command. Only the module of the chosen command is imported, so that each starts quickly."""

import gc
import importlib
import io
import os
import sqlite3
import sys

import click

from devspace.supervisor.api.basics import DevspaceError, Exit, own_sandbox
from devspace.tui.cli.arguments import COMPLETION_VARIABLE
from devspace.tui.cli.output import remark

# Each command's module, which has a function of the command's name, and its summary.
GROUPS: dict[str, dict[str, tuple[str, str]]] = {
    "first steps": {
        "demo": ("demo", "run a sample sprint; needs no account"),
        "init": ("init", "write devspace.toml for this project"),
        "doctor": ("doctor", "check the set-up and say how to fix it"),
        "login": ("login", "log in to each of an agent's homes (separate logins)"),
        "completion": ("completion", "print shell completion for bash, zsh or fish"),
    },
    "sprints": {
        "plan": ("plan", "split a goal into a ledger of tasks"),
        "tasks": ("tasks", "validate a ledger and list its tasks"),
        "run": ("run", "run a ledger's tasks until each has ended or needs you"),
        "watch": ("watch", "work on labelled GitHub issues as they arrive"),
        "report": ("report", "show a sprint's results, open points and spend"),
        "ship": ("decisions", "merge a sprint into the branch that it started from"),
        "abandon": ("undo", "save a sprint's work to refs, then remove it"),
        "stop": ("decisions", "end jobs, pause workers and end the supervisor"),
        "clean": ("decisions", "delete the files left over from ended tasks"),
    },
    "monitoring": {
        "status": ("status", "show every task's state"),
        "spend": ("spend", "show tokens and cost, and what drives them"),
        "log": ("status", "show what has happened"),
        "queue": ("queue", "show who holds each lock and who waits"),
    },
    "one worker": {
        "spawn": ("workers", "start a worker on a task given as text, or on an issue"),
        "attach": ("workers", "open a worker's terminal; Ctrl-q leaves it"),
        "send": ("workers", "send a worker a message"),
        "kill": ("workers", "save a worker's work and end it"),
        "retry": ("workers", "start a task afresh"),
        "resume": ("workers", "continue a paused task, and raise a cap that it reached"),
        "restore": ("workers", "bring a removed worker's work back"),
        "revert": ("undo", "undo a landed task, if the check passes without it"),
        "allow": ("workers", "add paths to a task's `files:` and let it continue"),
        "approve": ("decisions", "approve an external task or a diff"),
        "reject": ("decisions", "refuse an external task, or send a diff back"),
    },
    "inside a worker": {
        "done": ("inside", "submit the work"),
        "blocked": ("inside", "ask a person for help"),
        "sync": ("inside", "merge the target branch into this worktree"),
    },
    "queues and locks": {
        "e2e": ("lock", "run an end-to-end test when the machine is free"),
        "lock": ("lock", "run a command when a named resource is free"),
    },
    "without a screen": {
        "exec": ("exec", "run one headless job, as `claude -p` does"),
        "slack": ("slack", "take work from Slack threads"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
EXIT_STATUSES = (
    "Exit status: 0 success, 1 something failed, 2 bad input or set-up, 3 lock refused, 4 a person is needed."
)

# Set by git for its hooks and aliases. They would point our own git commands at the wrong place.
_GIT_LOCATION = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# Workers inherit the environment of the command that starts them, and must not see these.
_CHAT_SECRETS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN")
_PASS_THROUGH = ("e2e", "lock")
_IN_A_SANDBOX = ("done", "blocked", "sync", *_PASS_THROUGH, "queue", "tasks")


def load_command(name: str) -> click.Command:
    module, summary = COMMANDS[name]
    command: click.Command = getattr(importlib.import_module(f"devspace.tui.cli.{module}"), name)
    command.help = f"{summary[0].upper()}{summary[1:]}."
    return command


class _LazyGroup(click.Group):
    """Holds a stand-in for each command, which is enough to list, suggest and complete its name."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name else None, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in GROUPS.items():
            with formatter.section(title.capitalize()):
                formatter.write_dl([(f"{name:<10}", summary) for name, (_, summary) in group.items()])


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(name, short_help=summary) for name, (_, summary) in COMMANDS.items()],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog=f"`devspace COMMAND --help` says more.\n\n{EXIT_STATUSES}",
)
@click.version_option(package_name="devspace-agents", message="devspace %(version)s")
@click.pass_context
def devspace(ctx: click.Context) -> int | None:
    """Supervise parallel coding agents. With no command, it opens the screen."""
    name = ctx.invoked_subcommand
    if name not in _PASS_THROUGH:
        for variable in _GIT_LOCATION + (() if name == "slack" else _CHAT_SECRETS):
            os.environ.pop(variable, None)
    if name not in _IN_A_SANDBOX and own_sandbox():
        hint = f"It can run: {', '.join(_IN_A_SANDBOX)}. To ask a person, run: devspace blocked REASON"
        raise DevspaceError(f"A worker in the sandbox cannot run `{name or 'devspace'}`.", hint)
    if name:
        return None
    from devspace.supervisor.api.client import Client
    from devspace.supervisor.api.repository import Repo
    from devspace.tui.screen.launch import open_screen

    repo = Repo.find()
    return Client(repo).despite_damage(lambda: open_screen(repo))


def _dispatch(argv: list[str]) -> int:
    """Not `devspace.main()`, which would turn Ctrl-C into status 1 and print the user's words unfiltered."""
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from click.shell_completion import shell_complete

        return shell_complete(devspace, {}, "devspace", COMPLETION_VARIABLE, instruction)
    if argv[:1] == ["help"]:
        argv = [*(name for name in argv[1:2] if name in COMMANDS), "--help"]
    try:
        with devspace.make_context("devspace", argv) as ctx:
            return devspace.invoke(ctx) or Exit.OK
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "devspace"
        raise DevspaceError(error.format_message(), f"For help, run: {path} --help") from None


def _complain(text: str, status: int) -> int:
    remark(text)
    return int(status)


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(20_000)  # Starting makes much that lasts and little garbage, which Python would keep looking for.
    try:
        status = _dispatch(sys.argv[1:])
        sys.stdout.flush()
        return int(status)
    except DevspaceError as error:
        return _complain(str(error), error.status)
    except sqlite3.DatabaseError as error:
        hint = "If it is damaged, `devspace run LEDGER` keeps a copy and rebuilds it from git and the ledger."
        return _complain(f"The store cannot be used: {error}.\n{hint}", Exit.FAILED)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left. Without this, Python complains again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FAILED
    except OSError as error:
        return _complain(str(error), Exit.FAILED)
    finally:
        gc.freeze()  # Python would search every module for garbage as it exits.


if __name__ == "__main__":
    sys.exit(main())
