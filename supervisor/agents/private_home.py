"""A confined CLI's own folder, which its sandbox shows in the place of the user's, such as ~/.claude.

The user's settings appear in it read-only and the login is the user's very file. Logs are the session's own, so a
worker can neither read nor delete anyone else's.
"""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.workspaces.folders import lies_in
from devspace.supervisor.workspaces.sandbox.confinement import Access


@dataclass(frozen=True)
class PrivateHome:
    theirs: Path
    ours: Path
    in_use: bool

    @property
    def logs(self) -> Path:
        """The one that the CLI writes to."""
        return self.ours if self.in_use else self.theirs

    def outside(self, reported: str) -> str:
        """Where a file that the CLI names really is."""
        for inside in (self.theirs, self.theirs.resolve()) if self.in_use else ():
            if Path(reported).is_relative_to(inside):
                return str(self.ours / Path(reported).relative_to(inside))
        return reported

    def access(self, settings: Iterable[str], login: str) -> Access:
        shown = [path for pattern in settings for path in self.theirs.glob(pattern)]
        # People keep skills and commands with their dotfiles, and link to them.
        linked = [entry.resolve() for path in shown if path.is_dir() for entry in path.iterdir() if entry.is_symlink()]
        return Access([*shown, *linked], [self.theirs / login], {self.theirs: self.ours})

    def bring_conversation(self, pattern: str) -> bool:
        """It goes on when its worker becomes confined, or ceases to be. True if there was anything to bring."""
        other, brought = self.theirs if self.in_use else self.ours, False
        for log in other.glob(pattern):
            copy = self.logs / log.relative_to(other)
            is_behind = not copy.exists() or copy.stat().st_mtime_ns < log.stat().st_mtime_ns
            if is_behind and lies_in(copy, self.logs) and not (log.is_symlink() or copy.is_symlink()):
                copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                shutil.copy2(log, copy)
                brought = True
        return brought
