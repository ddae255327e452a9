"""What every format of plan is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from devspace.supervisor.core.task import Spec
from devspace.supervisor.system.errors import DevspaceError

MOST_TASKS = 20_000
_FAULTS_SHOWN = 10
Fault = tuple[int, str]
"""A line, or 0 where there is none, and what is wrong."""


class Mark(NamedTuple):
    """Where a file says whether something is done, and what it says either way."""

    path: Path
    start: int
    end: int
    done: bool
    when_done: str
    when_open: str


@dataclass(frozen=True)
class Ledger:
    name: str
    title: str
    context: str
    """The free text, without any task."""
    tasks: list[Spec]
    lines: Mapping[str, int] = field(repr=False, compare=False)
    marks: Mapping[str, Sequence[Mark]] = field(repr=False, compare=False)
    """What ticking each task changes. Nothing, where the plan has no place for it."""
    groups: Sequence[tuple[Mark, Sequence[str]]] = field(default=(), repr=False, compare=False)
    """Marks that stand for several tasks, and are done when all of those are."""
    unnamed: Mapping[str, int] = field(default_factory=dict, repr=False, compare=False)
    """Ids that devspace is to write into the file, and where."""
    format: str = ""
    """As people call it. Empty for devspace's own."""
    notes: Sequence[str] = ()
    """What a person should know about how it was read."""

    def can_change_tick(self, task: Spec) -> bool:
        """Whether it has a mark left to change."""
        return any(mark.done == task.done for mark in self.marks[task.id])

    @property
    def remarks(self) -> list[str]:
        return [f"Read as {self.format}."] * bool(self.format) + list(self.notes)


class LedgerError(DevspaceError):
    def __init__(self, path: Path, faults: list[Fault], hint: str = "") -> None:
        self.faults = sorted(faults)
        lines = [f"{path}{f', line {line}' if line else ''}: {text}" for line, text in self.faults[:_FAULTS_SHOWN]]
        more = f"And {len(faults) - len(lines)} more. " if len(faults) > len(lines) else ""
        super().__init__("\n".join(lines), f"{more}{hint}".strip())


def require_few_enough(path: Path, tasks: int) -> None:
    if tasks > MOST_TASKS:
        raise DevspaceError(f"{path} has more than the limit of {MOST_TASKS:,} tasks.", "Split it into several plans.")
