"""The commands that a worker runs: done, blocked, sync. In a worker, they need no supervisor."""

import os
from dataclasses import replace
from pathlib import Path

import click

from devspace.supervisor.api.basics import DevspaceError, Exit
from devspace.supervisor.api.inbox import FOLDER_VARIABLE, Assignment, WorkerFolder, inbox
from devspace.tui.cli.arguments import command, text_argument, text_of
from devspace.tui.cli.output import say

_LONGEST_NOTE = 16_000
_LISTED = 50


def _own_folder() -> WorkerFolder:
    """A worker's own, wherever it has gone; for a person, the one that they are in."""
    named = os.environ.get(FOLDER_VARIABLE)
    for path in [Path(named)] if named else Path.cwd().parents:
        if WorkerFolder(path).assignment_file.exists():
            return WorkerFolder(path)
    raise DevspaceError(
        "This command is for workers.", "Run it in a worker's worktree; `devspace status --json` lists them."
    )


def _post(assignment: Assignment, note: inbox.Note) -> None:
    if not assignment.serial:
        raise DevspaceError("A headless job has nothing to submit.", "End your turn with your answer.")
    if sum(map(len, [note.text, note.no_change, *note.open_points])) > _LONGEST_NOTE:
        raise DevspaceError(
            f"That is over {_LONGEST_NOTE:,} characters.", "Say it more briefly, and put the rest in a file."
        )
    run = os.environ.get(inbox.RUN_VARIABLE)
    inbox.post(assignment, replace(note, run=int(run) if run else None))


def _require_scope(folder: WorkerFolder, assignment: Assignment, note: inbox.Note) -> None:
    from devspace.supervisor.api.scope import outside_now, undo_advice

    if paths := outside_now(folder):
        _post(assignment, replace(note, kind="outside", outside_scope=paths))
        listed = ", ".join(paths[:_LISTED]) + f" and {len(paths) - _LISTED} more" * (len(paths) > _LISTED)
        message = f"Not submitted, and no attempt is used: your work touches files outside its scope, namely {listed}"
        raise DevspaceError(message, undo_advice(assignment.target), Exit.FAILED)


@command()
@text_argument("SUMMARY", "what was done or found; dependent tasks are told this", required=False)
@click.option("--open", "open_points", multiple=True, help="a point left open; may be repeated")
@click.option("--no-change", metavar="WHY", help="why it is right that the task changed nothing")
def done(words: tuple[str, ...], open_points: tuple[str, ...], no_change: str | None) -> None:
    if no_change is not None and not no_change.strip():
        raise DevspaceError("--no-change needs a reason.", "Say why it is right that the task changed nothing.")
    folder = _own_folder()
    assignment = folder.assignment()
    note = inbox.Note(
        assignment.serial, "done", text=text_of(words), open_points=[*open_points], no_change=no_change or ""
    )
    # For a person, no supervisor may have been there to keep the folder's copy of the scope up to date.
    if FOLDER_VARIABLE in os.environ and folder.scope_file.exists():
        _require_scope(folder, assignment, note)
    _post(assignment, note)
    if FOLDER_VARIABLE in os.environ:
        say("Submitted. End your turn now. If the gate sends the work back, you will be told.")
    else:
        from devspace.supervisor.api.client import Client
        from devspace.supervisor.api.repository import Repo

        Client(Repo.of(assignment)).connect_pid()
        say(f"Submitted {assignment.task}. To follow it, run: devspace status")


@command()
@text_argument("REASON", "what is needed from a person")
def blocked(words: tuple[str, ...]) -> None:
    assignment = _own_folder().assignment()
    _post(
        assignment, inbox.Note(assignment.serial, "blocked", text=text_of(words).strip() or "the worker asks for help")
    )
    say("A person has been asked. End your turn now; the answer will come as a message.")


@command()
def sync() -> Exit:
    from devspace.supervisor.api.sync import conflict_note, merge_target, update_dependencies

    folder = _own_folder()
    assignment = folder.assignment()
    conflicts = merge_target(folder.worktree, assignment.target, assignment.union)
    say(conflict_note(assignment.target, conflicts))
    # A person's shell is not the workspace's environment, and would install into their own.
    installed = FOLDER_VARIABLE not in os.environ or update_dependencies(folder)
    return Exit.OK if installed and not conflicts else Exit.FAILED
