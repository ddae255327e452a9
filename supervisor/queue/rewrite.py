"""Puts a worker's bare e2e command through the queue."""

import shlex

from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.queue.runners import Runners, Words
from devspace.supervisor.system.shell import simple_commands

PREFIX = "devspace e2e -- "


def through_queue(command: str, settings: E2eSettings) -> str | None:
    """The line to run instead, or None if it starts no test run outside the queue."""
    named = (found.words for line in (*settings.commands, *settings.runners) for found in simple_commands(line)[-1:])
    runners = Runners(named)
    if not any(clue in command for clue in runners.clues):
        return None
    commands = simple_commands(command)
    runs = [found for found in commands if runners.match(_past_other_locks(found.words))]
    if not runs:
        return None
    # A server started for the test needs its port as much as the test does, and `eval` is no program.
    needs_shell = any(found.background for found in commands) or any("eval" in run.wrappers for run in runs)
    if needs_shell and not any(run.background for run in runs):
        return f"{PREFIX}bash -c {shlex.quote(command)}"
    # In place, so that the agent's own shell still does the `cd`, the pipes and the variables.
    for start in sorted({run.start for run in runs}, reverse=True):
        command = command[:start] + PREFIX + command[start:]
    return command


def _past_other_locks(words: Words) -> Words:
    """`devspace lock database -- npx playwright test` has not queued for the machine yet."""
    if words[0].rpartition("/")[2].startswith("devspace") and words[1:2] == ("lock",) and "--" in words:
        end = words.index("--")
        if "e2e" not in words[:end]:
            return _past_other_locks(words[end + 1 :] or ("",))
    return words
