"""Removes a large tree without keeping a person waiting: some disks take a minute over 50,000 files."""

import os
import shutil
import subprocess
import sys
import threading
import time
from itertools import islice
from pathlib import Path

from devspace.supervisor.system.folder import FOLDER_VARIABLE
from devspace.supervisor.system.locks import locked
from devspace.supervisor.system.repo import private_dir
from devspace.supervisor.workspaces.folders import clear_away, data_folder_of, is_folder

MANY_FILES = 5000
_TRASH = "trash"


def throw_away(tree: Path) -> None:
    """Its name is free on return. A large one is deleted by a process of its own, which outlives this one."""
    if _is_large(tree):
        put_in_trash(tree, data := data_folder_of(tree))
        begin_emptying(data)
    else:
        clear_away(tree)


def put_in_trash(tree: Path, data: Path) -> None:
    """On the same disk it takes no time. `empty_trash` deletes it, or else the next supervisor does."""
    shutil.move(tree, private_dir(data / _TRASH) / str(time.time_ns()))


def empty_trash(data: Path) -> None:
    """Waits only if there is little in it."""
    if _is_large(trash := data / _TRASH):
        begin_emptying(data)
    elif trash.exists():
        _empty(trash)


def _is_large(tree: Path) -> bool:
    files = (name for _, _, names in os.walk(tree) for name in names)
    return is_folder(tree) and next(islice(files, MANY_FILES, None), None) is not None


def begin_emptying(data: Path) -> None:
    """Also of what a reboot left there."""
    if not any(data.glob(f"{_TRASH}/*")):
        return
    process = subprocess.Popen(
        [sys.executable, "-E", "-P", "-m", __name__, data],
        cwd="/",
        env={name: value for name, value in os.environ.items() if name != FOLDER_VARIABLE},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()


def _empty(trash: Path) -> None:
    with locked(trash):
        for tree in trash.iterdir():
            clear_away(tree)


if __name__ == "__main__":
    _empty(Path(sys.argv[1], _TRASH))
