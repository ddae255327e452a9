"""Turns the paths that lead into the user's checkout into those of a worktree."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.system.repo import Repo

# A path begins in a:/b, file:///b, sqlite:////b and -I/b, but not in a/b, http://b or postgres:///b.
_START = r"(?:(?<![\w./~@+-])|(?<=file://)|(?<=:///)|(?<=-[IL]))"
_REST = r"""[^\s:;,'"=]*"""


def checkouts(repo: Repo) -> tuple[Path, ...]:
    """The user's own, and the main one if that is a linked worktree. An environment may be tied to either."""
    return tuple(dict.fromkeys([repo.root, *([repo.common.parent] if repo.common.name == ".git" else [])]))


def within(path: Path, folders: Iterable[Path]) -> Path | None:
    """The first of the folders that holds `path`."""
    return next((folder for folder in folders if path.is_relative_to(folder)), None)


@dataclass(frozen=True)
class Redirection:
    sources: tuple[Path, ...]
    worktree: Path
    spared: tuple[Path, ...]
    """May lie in a checkout without being the project's files: the git directory, an active environment."""

    def path(self, text: str) -> str:
        """`text` as it is, unless it is an absolute path that leads into a checkout, even through a link."""
        if not text.startswith("/") or "\0" in text:
            return text
        real = Path(os.path.realpath(text))
        if not (source := within(real, self.sources)) or within(real, self.spared):
            return text
        ours = self.worktree / real.relative_to(source)
        # A repository of dotfiles has the whole home in it, and only what it tracks is the project.
        if Path.home().resolve().is_relative_to(source) and not ours.exists():
            return text
        return f"{ours}/" if text.endswith("/") else str(ours)

    def text(self, text: str) -> str:
        """With every path in it redirected."""
        # A checkout's own name may have a space or a comma, at which any other path is taken to end.
        names = "|".join(re.escape(str(source)) for source in self.sources)
        return re.sub(f"{_START}(?:{names}|/(?!/)){_REST}", lambda found: self.path(found[0]), text)
