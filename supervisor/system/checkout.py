"""Tells a person's edit of a file in their checkout from git's: a switch of branch, a reset, a pull or a stash."""

import time
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from devspace.supervisor.system.git import Git, ask

_LONGEST_SWITCH = 120.0
"""Seconds. A lock that outlasts a file's change by this much has nothing to do with it."""
_HEAD_FOLLOWS_IN = 1.0
_MOVES_READ = 200


@dataclass(frozen=True)
class _Move:
    """An entry of HEAD's reflog."""

    line: str

    @property
    def commit(self) -> str:
        return self.line.partition(" ")[0]

    def is_a(self, verb: str) -> bool:
        return self.line.partition("\t")[2].startswith(verb)


class CheckedOutFile:
    """It may as well be untracked, or in no repository. Then every change is a person's."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._git = Git(self.path.parent)

    def is_being_switched(self) -> bool:
        """git writes the files first, then the index, and HEAD last. Until then, its change looks like an edit."""
        found = ask(self.path.parent, "rev-parse", "--absolute-git-dir")
        if not found.ok or _age(self.path) > _LONGEST_SWITCH:
            return False
        if Path(found.out, "index.lock").exists():
            return True
        just_staged = _age(Path(found.out, "index")) < _HEAD_FOLLOWS_IN
        return just_staged and self._differs("--cached", "HEAD")

    def head(self) -> str:
        """The branch that is checked out, as a ref, or else the commit."""
        commit, _, ref = ask(self.path.parent, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").out.partition("\n")
        return ref if ref.startswith("refs/") else commit

    def mark(self) -> str:
        """Stands for this moment in the checkout's history."""
        return self._moves(most=1)[0].line

    def put_there_since(self, mark: str) -> str | None:
        """The text that git has last put in its place, or None if git has left it alone since `mark`."""
        moves = list(takewhile(lambda move: move.line != mark, self._moves()))
        if not (by_git := [move for move in moves if not move.is_a("commit")]):
            return None
        arrived, *others = self._versions(by_git[0].commit, _Move(mark).commit, *(move.commit for move in moves))
        # A stash is logged as a reset, and changes a tracked file without changing the commit.
        if set(others) == {arrived} and not (arrived and any(move.is_a("reset") for move in by_git)):
            return None
        return self._git.run("cat-file", "blob", arrived) if arrived else ""

    def is_version_of(self, head: str) -> bool:
        """Whether it is the file that `head` had out, edited or not. Another branch that has the same one counts."""
        if self._is_stashed():
            return False
        if self.head() == head or not self._git.resolve(head):
            return True
        arrival = next((move.commit for move in self._moves() if not move.is_a("commit")), "HEAD")
        theirs, *here = self._versions(head, "HEAD", arrival)
        return theirs in here

    def _is_stashed(self) -> bool:
        if not ask(self.path.parent, "rev-parse", "--quiet", "--verify", "refs/stash").ok:
            return False
        stashed, before, committed = self._versions("refs/stash", "refs/stash^", "HEAD")
        return stashed != before == committed and not self._differs("HEAD")

    def _differs(self, *what: str) -> bool:
        options = ("--quiet", "--no-ext-diff", "--no-textconv")
        return self._git.attempt("diff", *options, *what, "--", f":(literal){self.path.name}").status == 1

    def _moves(self, most: int = _MOVES_READ) -> list[_Move]:
        """The newest first. Where git keeps no reflog, HEAD itself is the only one."""
        options = ("--walk-reflogs", f"--max-count={most}", "--no-show-signature", "--date=unix")
        logged = ask(self.path.parent, "log", *options, "--format=%H %gd%x09%gs", "HEAD", "--").out
        return [*map(_Move, (logged or ask(self.path.parent, "rev-parse", "HEAD").out).split("\n"))]

    def _versions(self, *commits: str) -> list[str]:
        """Its blob in each commit, or "" where it has none."""
        names = "".join(f"{commit or 'HEAD'}:./{self.path.name}\n" for commit in commits)
        found = self._git.attempt("cat-file", "--batch-check=%(objectname)", stdin=names)
        return ["" if " " in line else line for line in found.out.split("\n")] if found.ok else [""] * len(commits)


def _age(path: Path) -> float:
    try:
        return abs(time.time() - path.stat().st_mtime)
    except OSError:
        return float("inf")
