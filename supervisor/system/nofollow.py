"""Reads, writes and moves files where a confined program may have left links.

Below the folder of a workspace that has a private clone, a path is opened one name at a time and no link is followed,
so not even a program that is still running can send us elsewhere. Anywhere else, only the last name is treated so.
"""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from devspace.supervisor.system.folder import WorkerFolder

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


@contextlib.contextmanager
def _folder(path: Path, make: bool = False) -> Iterator[int]:
    top = owner.path if (owner := WorkerFolder.with_clone_around(path)) else path
    if make and not owner:
        top.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(top, _FOLDER)
    try:
        for name in path.relative_to(top).parts:
            if name == "..":
                raise NotADirectoryError(errno.ENOTDIR, "The path leads out of its workspace", str(path))
            if make:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            outer, descriptor = descriptor, os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)


def _open(path: Path) -> BinaryIO | None:
    try:
        with _folder(path.parent) as parent:
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    except OSError as error:
        if error.errno in _ABSENT:
            return None
        raise
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        return os.fdopen(descriptor, "rb")
    os.close(descriptor)
    return None


@contextlib.contextmanager
def _replacing(path: Path, mode: int) -> Iterator[BinaryIO]:
    """No reader and no crash ever finds half of it."""
    draft = f"{path.name}.devspace"
    with _folder(path.parent, make=True) as parent:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=parent)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent), "wb") as file:
            yield file
        os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)


def read(path: Path) -> str:
    """Empty for anything but a plain file."""
    if not (file := _open(path)):
        return ""
    with file:
        return os.fsdecode(file.read())


def write(path: Path, text: str, mode: int = 0o666) -> None:
    with _replacing(path, mode) as file:
        file.write(os.fsencode(text))


def copy(source: Path, target: Path) -> bool:
    """With its mode and its time. False, and nothing is done, for anything but a plain file."""
    if not (original := _open(source)):
        return False
    found = os.fstat(original.fileno())
    with original, _replacing(target, found.st_mode & 0o777) as file:
        shutil.copyfileobj(original, file)
        file.flush()
        os.utime(file.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))
    return True


def copy_folder(source: Path, target: Path) -> None:
    """The files of one of the user's folders, where they are newer. Their own links are followed."""
    for parent, _, names in os.walk(source):
        for file in (Path(parent, name) for name in names if not name.endswith(".sample")):
            if _changed_at(original := file.resolve()) > _changed_at(ours := target / file.relative_to(source)):
                copy(original, ours)


def _changed_at(path: Path) -> int:
    try:
        return path.lstat().st_mtime_ns
    except OSError:
        return -1


def make_folder(path: Path) -> None:
    with _folder(path, make=True):
        pass


def link(path: Path, target: Path) -> None:
    with _folder(path.parent, make=True) as parent:
        os.symlink(target, path.name, dir_fd=parent)


def remove(path: Path) -> None:
    """A file or a link, if there is one."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), _folder(path.parent) as parent:
        os.unlink(path.name, dir_fd=parent)


def move(source: Path, target: Path) -> None:
    with _folder(source.parent) as old, _folder(target.parent, make=True) as new:
        try:
            os.replace(source.name, target.name, src_dir_fd=old, dst_dir_fd=new)
        except OSError as error:
            # Seen from inside a sandbox, each folder that may be written is a file system of its own.
            if error.errno != errno.EXDEV:
                raise
            with contextlib.suppress(FileNotFoundError):
                os.unlink(target.name, dir_fd=new)
            shutil.move(source, target)
