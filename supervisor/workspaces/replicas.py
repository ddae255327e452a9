"""An untouched copy of some files and folders, from which those of any workspace are made or mended.

Never by hard links: an edit through one would reach every workspace.
"""

import io
import mmap
import os
import re
import shutil
import stat
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import methodcaller
from pathlib import Path
from urllib.parse import quote

from devspace.supervisor.workspaces.folders import clear_away, is_folder, stamp

Stamps = dict[str, str]
"""Of each file in one workspace, from when it was known to be right."""


@dataclass
class Original:
    """Paths are relative to a workspace's folder."""

    made_in: str
    roots: list[str]
    folders: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    addressed: list[str] = field(default_factory=list)
    """Links and text that hold the workspace's path, as an editable install and a script's first line do."""
    movable: bool = True
    """False if a binary holds that path, or a link climbs out: it is right only where it was made."""

    @classmethod
    def take(cls, workspace: Path, roots: list[str], store: Path) -> tuple["Original", Stamps]:
        """Copy the roots to `store`."""
        original, stamps = cls(str(workspace), roots), {}
        for root in roots:
            (store / root).parent.mkdir(parents=True, exist_ok=True)
            _copy_whole(workspace / root, store / root)
        pending, names = list(roots), set(_spellings(str(workspace)))
        while pending:
            found = os.lstat(source := f"{workspace}/{(path := pending.pop())}")
            if stat.S_ISDIR(found.st_mode):
                (store / path).chmod(found.st_mode | stat.S_IRWXU)  # A read-only copy could not be mended.
                original.folders.append(path)
                pending += (f"{path}/{name}" for name in os.listdir(source))  # noqa: PTH208
                continue
            if stat.S_ISLNK(found.st_mode):
                original._note_link(path, Path(source).readlink())
            elif not stat.S_ISREG(found.st_mode):
                continue
            # Python corrects the path in compiled files as it loads them.
            elif found.st_size and not path.endswith(".pyc"):
                original._note_content(path, source, names)
            original.files.append(path)
            # A file that a package manager linked from its cache is to be replaced by a copy.
            if found.st_nlink == 1:
                stamps[path] = stamp(source)
        return original, stamps

    def _note_link(self, path: str, target: Path) -> None:
        if target.is_relative_to(self.made_in):
            self.addressed.append(path)
        elif not target.is_absolute() and os.path.normpath(Path(path).parent / target).startswith(".."):
            self.movable = False

    def _note_content(self, path: str, source: str, names: set[bytes]) -> None:
        with io.FileIO(source) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if any(content.find(name) >= 0 for name in names):
                self.addressed.append(path)
                self.movable &= content.find(b"\0") < 0

    def put(self, store: Path, workspace: Path, stamps: Mapping[str, str]) -> Stamps:
        """Make the roots in `workspace` what they were, touching only what has changed since `stamps`."""
        right: Stamps = {}
        folders, addressed = set(self.folders), set(self.addressed if str(workspace) != self.made_in else ())
        copied = []
        for root in self.roots:
            (workspace / root).parent.mkdir(parents=True, exist_ok=True)
            if root in folders and not os.path.lexists(workspace / root):
                _copy_whole(store / root, workspace / root)
                copied.append(f"{root}/")
        new = filter(methodcaller("startswith", tuple(copied)), self.files)
        stamps = {**stamps, **{path: stamp(f"{workspace}/{path}") for path in new if path not in addressed}}
        for root in self.roots:
            try:
                right |= _weed(str(workspace), root, folders, stamps)
            except OSError:
                clear_away(workspace / root)
        for folder in self.folders:
            if folder not in right:
                (workspace / folder).mkdir()
        for path in self.files:
            if path not in right:
                if path in addressed:
                    self._readdress(store / path, workspace / path, str(workspace))
                else:
                    shutil.copy2(f"{store}/{path}", f"{workspace}/{path}", follow_symlinks=False)
                right[path] = stamp(f"{workspace}/{path}")
        return {path: right[path] for path in self.files}

    def _readdress(self, source: Path, target: Path, workspace: str) -> None:
        if source.is_symlink():
            target.symlink_to(workspace / source.readlink().relative_to(self.made_in))
            return
        names = dict(zip(_spellings(self.made_in), _spellings(workspace), strict=True))
        target.write_bytes(re.sub(b"|".join(map(re.escape, names)), lambda old: names[old[0]], source.read_bytes()))
        shutil.copymode(source, target)


def _copy_whole(source: Path, target: Path) -> None:
    """`cp` takes a third of shutil's time, and shares the blocks where the file system can."""
    if (done := subprocess.run(["cp", "-RPp", source, target], capture_output=True, check=False)).returncode:
        raise OSError(os.fsdecode(done.stderr))


def _spellings(path: str) -> tuple[bytes, bytes]:
    """In a URL, and as it is."""
    return quote(os.fsencode(path)).encode(), os.fsencode(path)


def _weed(workspace: str, path: str, folders: set[str], stamps: Mapping[str, str]) -> Stamps:
    """Remove what was added or changed at `path` or below, and return the rest. A folder's stamp is empty."""
    full = Path(workspace, path)
    if path not in folders or not is_folder(full):
        if path in stamps and stamps[path] == stamp(full):
            return {path: stamps[path]}
        clear_away(full)
        return {}
    if not os.access(full, os.W_OK):
        raise PermissionError(full)
    right, changed = {path: ""}, False
    for name in sorted(os.listdir(full), key="__pycache__".__eq__):  # noqa: PTH208
        inner = f"{path}/{name}"
        if name == "__pycache__" and changed:
            # Python tells a stale compiled file by size and whole seconds, which an edit need not change.
            clear_away(full / name)
        elif inner in stamps and stamps[inner] == stamp(f"{workspace}/{inner}"):
            right[inner] = stamps[inner]
        elif inner in folders or name != "__pycache__":
            right |= _weed(workspace, inner, folders, stamps)
            changed |= inner not in folders
    return right
