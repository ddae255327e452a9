"""Two git trees, read only as far as they are asked about."""

import difflib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.trees import private_index

_KEPT_BLOBS = 2000
_LARGEST_KEPT = 50_000
_blobs: dict[str, str] = {}
"""By object id, so the files that define a check are read once, however many tasks land."""

Files = Mapping[str, str | None]
"""Texts by path. None stands for no file."""


class Tree:
    def __init__(self, git: Git, revision: str) -> None:
        self.git, self.revision = git, revision
        self._texts: dict[str, str] = {}

    @cached_property
    def entries(self) -> dict[str, tuple[str, str]]:
        """Each file's mode and object id."""
        rows = (row.split("\t", 1) for row in self.git.paths("ls-tree", "-r", "-z", "--full-tree", self.revision))
        fields = ((path, *facts.split()) for facts, path in rows)
        return {path: (mode, blob) for path, mode, kind, blob in fields if kind == "blob"}

    def has_folder(self, folder: str) -> bool:
        return not folder or any(path.startswith(f"{folder}/") for path in self.entries)

    def text(self, path: str) -> str | None:
        self.load([path])
        return self._texts.get(path)

    def load(self, paths: Iterable[str]) -> None:
        """Read many files with one call."""
        missing = {}
        for path in paths:
            if path in self.entries and path not in self._texts:
                if (known := _blobs.get(blob := self.entries[path][1])) is None:
                    missing[path] = blob
                else:
                    self._texts[path] = known
        if not missing:
            return
        if len(_blobs) > _KEPT_BLOBS:
            _blobs.clear()
        answer, at = os.fsencode(self.git.run("cat-file", "--batch", stdin="\n".join(missing.values()) + "\n")), 0
        for path, blob in missing.items():
            start = answer.index(b"\n", at) + 1
            size = int(answer[at:start].split()[2])
            self._texts[path], at = os.fsdecode(answer[start : start + size]), start + size + 1
            if size <= _LARGEST_KEPT:
                _blobs[blob] = self._texts[path]


@dataclass(frozen=True)
class Change:
    old: Tree
    new: Tree
    paths: Sequence[str]
    """Those that differ."""

    def texts(self, path: str) -> tuple[str | None, str | None]:
        return self.old.text(path), self.new.text(path)

    def load(self, paths: Sequence[str]) -> None:
        self.old.load(paths)
        self.new.load(paths)

    def tree_with(self, files: Files) -> str:
        """The new tree with these files in place of its own."""
        git, rows = self.new.git, []
        for path, text in files.items():
            if text is None:
                rows.append(f"0 {self.new.entries[path][1]}\t{path}\0")
            else:
                mode, _ = self.old.entries.get(path) or self.new.entries[path]
                rows.append(f"{mode} {git.run('hash-object', '-w', '--stdin', stdin=text)}\t{path}\0")
        with private_index(git) as index:
            index.run("read-tree", self.new.revision)
            index.run("update-index", "-z", "--index-info", stdin="".join(rows))
            return index.tree()


def diff(path: str, old: str | None, new: str | None) -> str:
    lines = difflib.unified_diff((old or "").splitlines(), (new or "").splitlines(), n=1, lineterm="")
    return "\n".join([f"--- a/{path}", f"+++ b/{path}", *list(lines)[2:]])


def splice(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace each span. One that lies inside another is left to the outer one."""
    parts, at = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: (edit[0], edit[0] != edit[1], -edit[1])):
        if start >= at:
            parts += [text[at:start], replacement]
            at = end
    return "".join(parts) + text[at:]
