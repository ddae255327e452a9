"""What can be true of a task. Each status carries only the data that is valid in it."""

from enum import StrEnum
from typing import ClassVar

from msgspec import Struct


class State(StrEnum):
    """The word that people and scripts see. Several statuses share one."""

    BLOCKED = "blocked"
    HELD = "held"
    READY = "ready"
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    LANDING = "landing"
    LANDED = "landed"
    FAILED = "failed"
    KILLED = "killed"


NOT_BEGUN = frozenset({State.BLOCKED, State.HELD, State.READY})
UNDER_WAY = frozenset({State.RUNNING, State.WAITING, State.PAUSED, State.LANDING})
ENDED = frozenset({State.LANDED, State.FAILED, State.KILLED})


class Cause(StrEnum):
    """Tells a script which of a state's statuses a task has."""

    NONE = ""
    APPROVAL = "approval"
    PROMPT = "prompt"
    QUESTION = "question"
    REVIEW = "review"
    GATE = "gate"
    CAP = "cap"
    LIMIT = "limit"
    STOP = "stop"
    STALL = "stall"
    REMOTE = "elsewhere"
    REVERTED = "reverted"


class _Status(Struct, frozen=True, kw_only=True, tag=True, forbid_unknown_fields=True):
    """Stored under its class's name, so renaming one needs a migration."""

    state: ClassVar[State]
    cause: ClassVar[Cause] = Cause.NONE
    reason: str = ""
    """For people. No code decides anything by it."""


class Blocked(_Status, frozen=True):
    """A task that it depends on has not landed."""

    state = State.BLOCKED


class Held(_Status, frozen=True):
    """It is external, and this run of it has not been approved."""

    state, cause = State.HELD, Cause.APPROVAL


class Ready(_Status, frozen=True):
    """It starts, or starts again, when the scheduler has room."""

    state = State.READY
    not_before: float = 0


class Unfunded(_Status, frozen=True):
    """It would be ready, but its sprint has reached its cap."""

    state, cause = State.READY, Cause.CAP


class Running(_Status, frozen=True):
    state = State.RUNNING


class Stalled(_Status, frozen=True):
    """Its agent lives, but shows no progress."""

    state, cause = State.RUNNING, Cause.STALL


class AtDialog(_Status, frozen=True):
    """Its agent has a permission or start-up dialog open."""

    state, cause = State.WAITING, Cause.PROMPT


class Asking(_Status, frozen=True):
    """Its agent asked something, said `blocked`, or stopped without finishing."""

    state, cause = State.WAITING, Cause.QUESTION


class AtGate(_Status, frozen=True):
    state = State.LANDING
    commit: str
    reviewed: bool = False


class InReview(_Status, frozen=True):
    state, cause = State.WAITING, Cause.REVIEW
    commit: str
    doubt: str = ""
    """Why a stage of the gate asked for a person. Such work waits whatever `gate.review` says."""


class HeldUp(_Status, frozen=True):
    """Submitted, but it cannot land for now, through no fault of its own: the target is red, say."""

    state, cause = State.WAITING, Cause.GATE
    commit: str
    reviewed: bool = False


class Paused(_Status, frozen=True):
    """By a person."""

    state, cause = State.PAUSED, Cause.STOP
    resume_to: AtGate | None = None
    """None: back to its agent."""
    removed: bool = False
    """They took it out of the ledger, and it carries on if they put it back."""


class Capped(_Status, frozen=True):
    state, cause = State.PAUSED, Cause.CAP


class RateLimited(_Status, frozen=True):
    state, cause = State.PAUSED, Cause.LIMIT
    until: float


class Landed(_Status, frozen=True):
    state = State.LANDED
    commit: str = ""
    """On the target. Empty for a task that was only ticked."""
    submitted: str = ""
    """This machine's work, if that is what landed."""


class Reverted(_Status, frozen=True):
    """A person took its landing out again. Only a person starts it anew."""

    state, cause = State.HELD, Cause.REVERTED


class Failed(_Status, frozen=True):
    state = State.FAILED


class Killed(_Status, frozen=True):
    state = State.KILLED


class Remote(_Status, frozen=True):
    """Another machine has claimed it."""

    cause = Cause.REMOTE
    state_there: State


Unstarted = Blocked | Held | Ready | Unfunded
"""In the hands of the scheduler."""
Working = Running | Stalled | AtDialog | Asking
"""In the hands of its agent, on this machine."""
Submitted = AtGate | InReview | HeldUp
"""In the hands of the gate."""
Suspended = Paused | Capped | RateLimited
Unlanded = Unstarted | Working | Submitted | Suspended | Reverted | Failed | Killed | Remote
Status = Unlanded | Landed
