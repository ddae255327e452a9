"""Run by a hook to judge the git that called it: FOLDER REAL_GIT PID."""

import os
import sys
from pathlib import Path

import psutil

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.workspaces.guard.rules import Call, judge, split

if __name__ == "__main__":
    folder, program, pid = sys.argv[1:]
    caller = psutil.Process(int(pid))
    # Its options have had their effect: a hook starts in the checkout that git is working on.
    _, verb, arguments = split(caller.cmdline()[1:])
    if refusal := judge(Call(WorkerFolder(Path(folder)).card(), Path(), program, os.environ), [verb, *arguments]):
        sys.stderr.write(f"{refusal}\n")
        caller.terminate()
