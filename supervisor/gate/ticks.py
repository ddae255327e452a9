"""Lets a checked-out branch move although its ledger has been ticked, since ticks are devspace's own edits."""

import os
import re
from collections import Counter
from dataclasses import dataclass

from devspace.supervisor.ledger.editing import Edit, apply_edits
from devspace.supervisor.ledger.plans import without_marks
from devspace.supervisor.system.git import NO_HOOKS, Git, Result
from devspace.supervisor.system.text import TextFile

# One character for each byte, so that the ledger's own encoding does not matter.
_BYTES = "latin_1"
_TICK = re.compile(r"\[[xX]\]")


@dataclass(frozen=True)
class LedgerUpdate:
    path: str
    commit: str
    seen: TextFile
    text: str
    """The ledger as it is in `commit`, with the ticks that the file has gained."""

    def apply(self, git: Git) -> Result:
        """A fast-forward leaves a file alone if the index has the new version already."""
        edit = Edit(0, len(self.seen.text), self.text)
        if self.text != self.seen.text and not apply_edits(git.path / self.path, self.seen, [edit]):
            return Result(1, "", f"{self.path} is being edited")
        entry = git.run("ls-tree", "-z", self.commit, "--", f":(literal){self.path}")
        return git.attempt(*NO_HOOKS, "update-index", "-z", "--index-info", stdin=entry)


def plan_update(git: Git, path: str, old: str, new: str) -> LedgerUpdate | None:
    """None if the file holds an edit other than a tick that `new` lacks."""
    file, after = git.path / path, _lines_in(git, new, path)
    if not after or file.is_symlink() or not file.is_file():
        return None
    data = file.read_bytes()
    seen = TextFile(data, data.decode(_BYTES), _BYTES)
    lines = seen.text.removesuffix("\n").split("\n")
    if lines == after:
        return LedgerUpdate(path, new, seen, seen.text)
    before = _lines_in(git, old, path)
    ending = "\n" * seen.text.endswith("\n")
    if _unticked(lines) != _unticked(before) and _differ_in_marks(lines, before) and _differ_in_marks(after, before):
        # Lines that hold a status all look alike, so only their places tell them apart.
        merged = (theirs if mine == base else mine for mine, base, theirs in zip(lines, before, after, strict=True))
        return LedgerUpdate(path, new, seen, "\n".join(merged) + ending)
    if _unticked(lines) not in (_unticked(before), _unticked(after)):
        return None
    gained = {_untick(line): line for line in set(lines) - set(before) if _TICK.search(line)}
    taken_back = {_untick(line) for line in set(before) - set(lines) if _TICK.search(line)} & set(lines)
    places = Counter(_unticked(after))
    if taken_back or any(places[line] != 1 for line in gained):
        return None
    ticked = (gained.get(line, line) for line in after)
    return LedgerUpdate(path, new, seen, "\n".join(ticked) + ending)


def _lines_in(git: Git, commit: str, path: str) -> list[str]:
    shown = git.attempt("cat-file", "--filters", f"{commit}:{path}")
    return os.fsencode(shown.out).decode(_BYTES).split("\n") if shown.ok else []


def _unticked(lines: list[str]) -> list[str]:
    return [_untick(line) for line in lines]


def _untick(line: str) -> str:
    return _TICK.sub("[ ]", line, 1)


def _differ_in_marks(one: list[str], other: list[str]) -> bool:
    pairs = zip(one, other, strict=False)
    return len(one) == len(other) and all(a == b or without_marks(a) == without_marks(b) for a, b in pairs)
