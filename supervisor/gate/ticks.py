"""Lets a checked-out branch move although its ledger has been ticked, since ticks are devspace's own edits."""

import os
from collections import Counter
from dataclasses import dataclass

from devspace.supervisor.ledger.editing import Edit, apply_edits
from devspace.supervisor.system.git import NO_HOOKS, Git, Result
from devspace.supervisor.system.text import TextFile

# One character for each byte, so that the ledger's own encoding does not matter.
_BYTES = "latin_1"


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
    if _unticked(lines) not in (_unticked(before), _unticked(after)):
        return None
    gained = set(_unticked([line for line in set(lines) - set(before) if "[x]" in line]))
    taken_back = set(_unticked([line for line in set(before) - set(lines) if "[x]" in line])) & set(lines)
    places = Counter(_unticked(after))
    if taken_back or any(places[line] != 1 for line in gained):
        return None
    ticked = (line.replace("[ ]", "[x]", 1) if line in gained else line for line in after)
    return LedgerUpdate(path, new, seen, "\n".join(ticked) + "\n")


def _lines_in(git: Git, commit: str, path: str) -> list[str]:
    shown = git.attempt("cat-file", "--filters", f"{commit}:{path}")
    return os.fsencode(shown.out).decode(_BYTES).split("\n") if shown.ok else []


def _unticked(lines: list[str]) -> list[str]:
    return [line.replace("[x]", "[ ]", 1) for line in lines]
