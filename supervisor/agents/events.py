"""The one kind of event that every agent CLI's output is turned into."""

from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct

from devspace.supervisor.spend.meter import Usage as Usage


class Kind(StrEnum):
    STARTED = "started"  # the CLI is past start-up; `conversation` is set
    PROMPTED = "prompted"  # a turn begins
    TEXT = "text"
    COMMAND_RUNNING = "command running"  # `text` is the command
    FILE_CHANGED = "file changed"  # `text` is the path
    WORKING = "working"  # any other sign of work; `text` may say what, in plain words
    NEEDS_INPUT = "needs input"
    USAGE = "usage"
    COMPLETED = "completed"  # the turn ended; `text` is the last message
    FAILED = "failed"
    CANCELLED = "cancelled"  # the turn was interrupted and the agent is idle


class Why(StrEnum):
    NONE = ""
    PERMISSION = "permission"  # needs input
    QUESTION = "question"  # needs input
    BACKGROUND = "background"  # completed, but work goes on in the background and will wake the agent
    LIMIT = "limit"  # failed: a rate or usage limit, or an overloaded provider
    OUTAGE = "outage"  # failed: no network, or an error of the provider's own
    BILLING = "billing"  # failed: the account is out of credit
    AUTH = "auth"  # failed


@dataclass(frozen=True)
class Tool:
    """A tool call in a headless run's output. The shell is "Bash" with {"command"}; an edit has {"file_path"}."""

    id: str
    name: str = ""
    input: dict[str, object] = field(default_factory=dict)
    output: str | None = None
    """Set in the event that reports the call's end."""
    failed: bool = False


class Event(Struct, frozen=True):
    # A long log yields one for each response, and a frozen dataclass is slow to make.
    kind: Kind
    text: str = ""
    why: Why = Why.NONE
    conversation: str = ""
    usage: Usage | None = None
    tool: Tool | None = None
    resets_at: float | None = None
    """When a limit lifts, if the provider said."""
    answer: object = None
    """A headless run's structured answer."""
