"""Run by a worker's `git` for a command that needs a closer look: FOLDER REAL_GIT ARGUMENTS..."""

import os
import sys
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.workspaces.guard.rules import Call, judge

if __name__ == "__main__":
    folder, program, *arguments = sys.argv[1:]
    call = Call(WorkerFolder(Path(folder)).card(), Path(), program, os.environ)
    sys.exit(judge(call, arguments) or 0)
