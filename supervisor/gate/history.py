"""What has landed, as the commits in the target's history record it.

A landing is made on the first-parent line, but a person's `git pull` or a shipment's merge can move it off that line.
"""

import re
import textwrap
from dataclasses import dataclass
from functools import cache

from devspace.supervisor.core import transitions
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line, printable

TRAILER = "Devspace-Task:"
_EDITION = "Devspace-Edition:"
_BATCHED = "Devspace-Batched: true"
_TRAILERS = re.compile(rf"\n\n{TRAILER} (.+)\n{_EDITION} (\w+)(?:\n{_BATCHED})?\n*\Z")
_OPEN_POINTS = "\n\nOpen points:\n"
_INDENT = "  "


@dataclass(frozen=True)
class Landing:
    commit: str
    summary: str
    open_points: list[str]


Landings = dict[tuple[str, str], Landing]
"""By task id and edition."""


def landing_message(task: Task) -> str:
    """Whatever an agent wrote is indented or bulleted, so that only devspace's own lines start at the margin."""
    message = one_line(f"{task.id}: {task.spec.title}")
    if summary := printable(task.summary).strip():
        message += "\n\n" + textwrap.indent(summary, _INDENT)
    if task.open_points:
        message += _OPEN_POINTS + "\n".join(f"- {' '.join(printable(point).split())}" for point in task.open_points)
    # People also find landings with `git log --grep`, which matches anywhere in a message.
    message = re.sub(r"(?i)(devspace)-(task|edition|batched)", r"\1 \2", mask(message))
    return f"{message}\n\n{TRAILER} {task.key}\n{_EDITION} {task.spec.edition}\n"


def in_batch(message: str) -> str:
    """Marks a landing that was checked only together with later ones, for `git bisect` to skip."""
    return f"{message}{_BATCHED}\n"


def record_landing(store: Store, task: Task, landing: Landing, reason: str) -> None:
    transitions.land(store, task, landing.commit, landing.summary, landing.open_points, reason)


def landings(repo: Repo, sprint: Sprint) -> Landings:
    tip = repo.git.resolve(f"refs/heads/{sprint.target}")
    return history_of(repo.git, sprint.name).at(tip) if tip else {}


class History:
    """One sprint's landings, reading only the commits that are new since the last look. Safe in any thread."""

    def __init__(self, git: Git, sprint: str) -> None:
        self.git = git
        self.sprint = sprint
        self._known: tuple[str, Landings] = ("", {})

    def at(self, tip: str) -> Landings:
        known, found = self._known
        if tip != known:
            if known and self.git.is_ancestor(known, tip):
                found = found | _read(self.git, self.sprint, tip, f"^{known}")
            else:
                found = _read(self.git, self.sprint, tip)
            self._known = (tip, found)
        return found

    def extend(self, old: str, new: str, landed: Landings) -> None:
        """Take note of the gate's own move, which saves reading it back."""
        known, found = self._known
        if known == old:
            self._known = (new, found | landed)


@cache
def history_of(git: Git, sprint: str) -> History:
    return History(git, sprint)


def _read(git: Git, sprint: str, *revisions: str) -> Landings:
    options = ("--no-commit-header", "--encoding=UTF-8", "--format=%x00%H%n%B")
    log = git.run("rev-list", *options, "--fixed-strings", f"--grep={TRAILER} {sprint}/", *revisions, "--")
    found: Landings = {}
    for record in log.split("\0")[1:]:
        commit, _, message = record.partition("\n")
        trailers = _TRAILERS.search(message)
        if trailers and trailers[1].startswith(f"{sprint}/"):
            found[trailers[1].removeprefix(f"{sprint}/"), trailers[2]] = landing_of(commit, message)
    return found


def landing_of(commit: str, message: str) -> Landing:
    text, _, points = _TRAILERS.sub("", message).partition(_OPEN_POINTS)
    summary = re.sub(rf"(?m)^{_INDENT}", "", text.partition("\n\n")[2])
    return Landing(commit, summary, [line.removeprefix("- ") for line in points.split("\n") if line])
