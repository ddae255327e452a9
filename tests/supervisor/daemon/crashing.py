"""A supervisor that gets SIGKILL at its Nth step: `python crashing.py N COUNT_FILE CHECKOUT COMMON_DIR`.

A step is the instant before or after anything that changes the world: a write to the store, a git or tmux command,
a tick, a reply on the socket.
"""

import functools
import itertools
import os
import signal
import sys
from pathlib import Path

from devspace.supervisor.core.store import Store
from devspace.supervisor.daemon import main as daemon
from devspace.supervisor.runs.server import Request
from devspace.supervisor.sprints import ledgers
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.tmux import Tmux

fatal, count_file = int(sys.argv.pop(1)), Path(sys.argv.pop(1))
steps = itertools.count(1)
READS = {
    "rev-parse",
    "merge-base",
    "log",
    "rev-list",
    "var",
    "diff",
    "ls-files",
    "for-each-ref",
    "symbolic-ref",
    "config",
}


def step():
    number = next(steps)
    count_file.write_text(str(number))
    if number == fatal:
        os.kill(os.getpid(), signal.SIGKILL)


def watch(owner, name):
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*args, **options):
        if owner is Git and READS & set(args[1:4]):
            return original(*args, **options)
        step()
        result = original(*args, **options)
        step()
        return result

    setattr(owner, name, watched)


for owner, name in [
    (Store, "save"),
    (Store, "save_sprint"),
    (Git, "attempt"),
    (Tmux, "open_pane"),
    (Tmux, "close_pane"),
    (Request, "reply"),
    (ledgers, "tick"),
]:
    watch(owner, name)
# On a busy machine it would otherwise leave before it is asked to do anything.
daemon._IDLE_BEFORE_EXIT = 60
daemon.main()
