"""Every way in which a submission's turn at the gate can end."""

from dataclasses import dataclass

from devspace.supervisor.gate.history import Landing
from devspace.supervisor.gate.shared import Claim


@dataclass(frozen=True)
class Refusal:
    """The work goes back to its worker."""

    reason: str
    """One line, for people."""
    message: str
    """For the worker."""
    output: str = ""
    mergeable: bool = True
    """Whether the target can be merged into the worktree."""
    uses_attempt: bool = True
    stage: str = ""
    """Named by a stage that wants to know, the next time, that it has sent this task back before."""
    outside_scope: tuple[str, ...] = ()


@dataclass(frozen=True)
class ForReview:
    """The work lands only if a person approves this commit."""

    doubt: str = ""
    """Such as "changed nothing". Empty if it is only `gate.review` that asks."""


@dataclass(frozen=True)
class ForReviewer:
    """The work leaves the line until `gate.reviewer` has given its opinion."""


@dataclass(frozen=True)
class Undecided:
    """The check cannot speak for or against the work until the target or the check changes."""

    reason: str
    output: str
    tip: str
    hung: bool


@dataclass(frozen=True)
class Obstructed:
    """Something outside is in the way. It is tried again after a pause."""

    reason: str


Objection = Refusal | ForReview | ForReviewer | Undecided | Obstructed
Outcome = Landing | Objection | Claim
"""A claim is that of the machine that has taken the task over."""
