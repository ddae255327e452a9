"""What is stored of a task's worker: its workspace, its conversation and its latest run. Times are `time.time()`."""

from enum import StrEnum
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from devspace.supervisor.system.folder import WorkerFolder

RUNNING_ITS_COMMAND = "running its command"
"""The only activity that is known of an agent without hooks."""


class Record(Struct, forbid_unknown_fields=True):
    """A field from a newer devspace is refused, since saving the record again would drop it."""


class Worktree(Record):
    """The worker's workspace, while it has one."""

    base: str = ""
    """The commit that it was cut from, once it has been."""
    port: int = 0
    merge_target: bool = False
    """Merge the target into it before the next run."""
    conflicts: dict[str, list[str]] = field(default_factory=dict)
    """Other live tasks whose changes would conflict with these, with the files."""
    told_left_out: bool = False
    """The worker has heard which of its files no commit holds."""


class Conversation(Record):
    """Outlives runs: pausing ends the agent's process, and resuming starts another on the same conversation."""

    agent: str = ""
    kind: str = "command"
    home: str = ""
    id: str = ""
    briefed: bool = False
    """It has been given the task."""
    memory: dict[str, Any] = field(default_factory=dict)
    """The adapter's own notes, such as how far it has read each log. Replaced whole, since threads read it."""

    def forget(self) -> None:
        """The next run begins a new one."""
        self.id, self.briefed = "", False


class Phase(StrEnum):
    LIVE = "live"
    ENDING = "ending"
    OVER = "over"


class Exited(Record):
    status: int | None = None
    """None if it was killed, or vanished."""
    step: str = "agent"


class Run(Record):
    """One launch of the agent."""

    number: int = 0
    """Late news from an earlier run is told by this."""
    phase: Phase = Phase.OVER
    attempt: int = 0
    """Hand-backs before this run. Its last usage may be read after the gate has counted the next."""
    pid: int = 0
    """Of the runner in the pane."""
    launched_at: float = 0
    """When the runner was given its invocation; 0 until then."""
    progress_at: float = 0
    activity: str = ""
    set_up: bool = False
    heard_from: bool = False
    """The agent has got past start-up."""
    to_type: bool = False
    """The prompt has yet to be pasted into the pane."""
    idle: bool = False
    dialog_in_subagent: bool = False
    reminded: bool = False
    done_refused: bool = False
    """Its last `devspace done` was refused for files outside its scope."""
    exited: Exited | None = None
    """Set if it ended by itself."""

    @property
    def live(self) -> bool:
        """It may still have processes."""
        return self.phase is not Phase.OVER

    @property
    def ending(self) -> bool:
        return self.phase is Phase.ENDING

    def end(self) -> None:
        """Have its processes ended, if it has any."""
        if self.live:
            self.phase = Phase.ENDING

    def close(self) -> None:
        self.phase, self.pid, self.activity = Phase.OVER, 0, ""


class Done(Record, tag=True):
    at: float
    by_hand: bool = False


class Question(Record, tag=True):
    text: str


class Setbacks(Record):
    """What counts toward giving up. A person's `resume` clears it."""

    crashes: int = 0
    rate_limits: int = 0
    """In a row."""
    refusals: int = 0
    """Of our commit of its edits, in a row."""
    seconds_worked: float = 0
    bad_homes: list[str] = field(default_factory=list)


class Worker(Record):
    folder: str
    branch: str
    pane: str = ""
    workspace: Worktree | None = None
    conversation: Conversation = field(default_factory=Conversation)
    run: Run = field(default_factory=Run)
    report: Done | Question | None = None
    """Its last `devspace done` or `devspace blocked`, until that has been acted on."""
    setbacks: Setbacks = field(default_factory=Setbacks)
    start_over: bool = False
    """Save and discard its work and conversation before the next run."""
    escalated_to: str = ""
    """The agent that was given the task when the first ran out of attempts."""
    confined: bool = False
    """Its latest run is in devspace's sandbox."""

    @property
    def changes_agent(self) -> bool:
        """Its next run begins a new conversation. Until then the old one stays, as its last usage may be unread."""
        return self.escalated_to not in ("", self.conversation.agent)

    @property
    def files(self) -> WorkerFolder:
        return WorkerFolder(Path(self.folder))

    @property
    def is_done(self) -> bool:
        return isinstance(self.report, Done)

    @property
    def question(self) -> str:
        return self.report.text if isinstance(self.report, Question) else ""
