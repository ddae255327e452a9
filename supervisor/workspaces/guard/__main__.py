"""What a worker's shim and hooks cannot do in shell: FOLDER REAL_GIT JOB WORDS..."""

import os
import sys
from pathlib import Path

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.workspaces.guard.rules import Call, judge, split


def _judge_caller(call: Call, pid: int) -> None:
    """End the git that called a hook, if it is refused."""
    import psutil

    caller = psutil.Process(pid)
    # Its options have had their effect: a hook starts in the checkout that git is working on.
    _, verb, arguments = split(caller.cmdline()[1:])
    if refusal := judge(call, [verb, *arguments]):
        sys.stderr.write(f"{refusal}\n")
        caller.terminate()


def _follow_submodules(folder: WorkerFolder) -> str:
    from devspace.supervisor.workspaces import submodules

    try:
        submodules.follow(folder.worktree)
    except DevspaceError as error:
        return str(error)
    return ""


def main(path: str, program: str, job: str, *words: str) -> str:
    folder = WorkerFolder(Path(path))
    call = Call(folder.assignment(), Path(), program, os.environ)
    if job == "arguments":
        return judge(call, words)
    if job == "submodules":
        return _follow_submodules(folder)
    _judge_caller(call, int(words[0]))
    return ""


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) or 0)
