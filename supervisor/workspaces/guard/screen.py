"""Judges the git commands in a shell line before it runs.

This is the layer that sees an absolute path to git. What it cannot know, such as the value of a variable, it leaves
to the shim, which sees each command as it runs.
"""

import os
from dataclasses import replace
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import without_repository
from devspace.supervisor.system.shell import Command, simple_commands
from devspace.supervisor.workspaces.guard.rules import Advice, Call, judge, split

Places = set[Path | None]
"""The folders that a command may run in. None is one that cannot be told."""


def refusal(command: str, cwd: Path, folder: WorkerFolder) -> str:
    """Why the command is refused and what to do instead, or "" if it may run."""
    if "git" not in command or "\0" in command:
        return ""
    call = Call(folder.assignment(), cwd, "git", without_repository(os.environ), asker=folder.worktree)
    return judge_script(call, command)


def judge_script(call: Call, script: str, aliases: tuple[str, ...] = ()) -> str:
    if "GIT_DIR" in script:
        return ""
    places: Places = {call.cwd}
    for command in simple_commands(script):
        if command.program in ("cd", "pushd", "popd"):
            moved = {_destination(place, command) for place in places}
            places = moved | places if _in_subshell(script, command) else moved
            places = places if len(places) < 8 else {None}
        elif command.program == "git" and {"-C", "--chdir"}.isdisjoint(command.wrappers):
            if split(command.words[1:])[1] in ("init", "clone"):
                return ""  # from here on, a folder may belong to a repository that does not exist yet
            verdicts = [_judge_in(place, call, command, aliases) for place in places]
            if all(verdicts):
                return verdicts[0]
    return ""


def _judge_in(place: Path | None, call: Call, command: Command, aliases: tuple[str, ...]) -> str:
    verdict = judge(replace(call, cwd=place), command.words[1:], aliases) if place else ""
    names_unknown = any(map(_expands, command.words[1:]))
    return "" if names_unknown and verdict in (Advice.BRANCH, Advice.CHECKOUT) else verdict


def _destination(place: Path | None, command: Command) -> Path | None:
    folders = [word for word in command.words[1:] if not word.startswith("-")]
    if len(folders) != 1 or _expands(folders[0]) or folders[0].startswith("~"):
        return None
    if folders[0].startswith("/"):
        return Path(folders[0])
    return place and Path(os.path.normpath(place / folders[0]))


def _in_subshell(script: str, command: Command) -> bool:
    before = script[: command.start]
    return bool(command.wrappers) or before.count("(") > before.count(")") or before.count("`") % 2 == 1


def _expands(word: str) -> bool:
    return "$" in word or "`" in word
