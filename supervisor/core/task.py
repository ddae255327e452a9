"""Sprints, tasks and their states: the records that everything else shares."""

import hashlib
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

AD_HOC = "adhoc"
"""The sprint, with no ledger, that holds the tasks made by `spawn`."""


class State(StrEnum):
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
    """Why a task is in its state, for code. `Task.reason` says it for people."""

    NONE = ""
    APPROVAL = "approval"  # held
    PROMPT = "prompt"  # waiting: a permission or start-up dialog
    QUESTION = "question"  # waiting: the agent asked, said `blocked`, or stopped
    REVIEW = "review"  # waiting: gate.review
    GATE = "gate"  # waiting: submitted, but the target is red or the check hung
    CAP = "cap"  # paused, or ready but past the sprint's cap
    LIMIT = "limit"  # paused: the provider's limit, until `Task.not_before`
    STOP = "stop"  # paused: by a person
    STALL = "stall"  # running, with no progress
    ELSEWHERE = "elsewhere"  # running on another machine


@dataclass(frozen=True)
class Spec:
    """A task as the ledger states it."""

    id: str
    title: str
    details: str = ""
    done: bool = False
    depends: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    priority: int = 0
    """1 high, 0 normal, -1 low."""
    agent: str | None = None
    model: str | None = None
    category: str | None = None
    budget: float | None = None
    timeout: float | None = None
    """Seconds."""
    heavy: bool = False
    external: bool = False

    @property
    def edition(self) -> str:
        """Tells this task from another that is later given the same id."""
        words = f"{self.title} {self.details}".split()
        return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:12]


@dataclass
class Worker:
    """A task's folder, branch and agent. Times are from `time.time()`."""

    folder: str
    branch: str
    agent: str
    agent_kind: str = "command"
    base: str = ""
    """The commit that the worktree was cut from. Empty while there is no worktree."""
    set_up: bool = False
    port: int = 0
    home: str = ""
    conversation: str = ""
    memory: dict[str, Any] = field(default_factory=dict)
    """The adapter's own notes, such as how far it has read each log."""
    run: int = 0
    """Counts launches, so that late news from an earlier one is ignored."""
    live: bool = False
    """A run was launched and has not been cleared away."""
    ending: bool = False
    """The live run is to be ended."""
    pane: str = ""
    pid: int = 0
    """Of the runner in the pane."""
    launched_at: float = 0
    """When the runner was given its orders; 0 until then."""
    heard_from: bool = False
    """This run's agent has got past start-up."""
    to_type: bool = False
    """This run's prompt has yet to be pasted into its pane."""
    briefed: bool = False
    """The conversation has been given the task."""
    idle: bool = False
    dialog_in_subagent: bool = False
    reminded: bool = False
    done_at: float = 0
    asked: str = ""
    """The reason given to `devspace blocked`."""
    progress_at: float = 0
    worked: float = 0
    """Seconds spent running, for the task's timeout."""
    handed_back: int = 0
    """Hand-backs before this run. Its last usage may be read after the gate has counted the next."""
    crashes: int = 0
    limits_met: int = 0
    """In a row."""
    bad_homes: list[str] = field(default_factory=list)
    merge_target: bool = False
    """Merge the target into the worktree before the next launch."""


@dataclass
class Task:
    serial: int
    """Unique in the store, unlike an id."""
    sprint: str
    spec: Spec
    position: int = 0
    state: State = State.BLOCKED
    cause: Cause = Cause.NONE
    reason: str = ""
    since: float = 0
    """When the state last changed."""
    started_at: float = 0
    activity: str = ""
    worker: Worker | None = None
    not_before: float = 0
    wanted: bool = False
    """A person asked for this one task, so it starts even in a paused or full sprint."""
    external: bool = False
    """Stays true once the ledger has said so."""
    approval: str = ""
    """A digest of the approved text. A launch uses it up."""
    submitted: str = ""
    """The commit offered to the gate."""
    reviewed: str = ""
    """The submitted commit that a person approved."""
    attempts: int = 0
    """Submissions that the gate sent back."""
    check_output: str = ""
    summary: str = ""
    open_points: list[str] = field(default_factory=list)
    landed_as: str = ""
    saved_ref: str = ""
    start_over: bool = False
    """Save and discard the worker's work and conversation before the next launch."""
    extra_usd: float = 0
    extra_turns: int = 0
    warned: bool = False
    """The 80% warning was given."""
    conflicts: dict[str, list[str]] = field(default_factory=dict)
    """Other live tasks whose changes would conflict with this one's, with the files."""
    machine: str = ""
    """Who runs it, when a remote is shared."""
    dropped: bool = False
    """No longer in the ledger. Kept for its spend and saved work."""

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def key(self) -> str:
        return f"{self.sprint}/{self.spec.id}"

    def with_activity(self, activity: str) -> "Task":
        """A copy, for showing."""
        return replace(self, activity=activity)

    @property
    def at_work(self) -> bool:
        """It is in the hands of its agent on this machine, not of the gate or the scheduler."""
        if self.state is State.RUNNING:
            return self.cause is not Cause.ELSEWHERE
        return self.state is State.WAITING and self.cause in (Cause.PROMPT, Cause.QUESTION)

    @property
    def at_gate(self) -> bool:
        return self.state is State.LANDING or self.cause in (Cause.REVIEW, Cause.GATE)

    @property
    def keeps_agent(self) -> bool:
        """Its agent may stay alive."""
        return (self.at_work or self.at_gate) and not (self.worker and self.worker.ending)

    @property
    def needs_person(self) -> bool:
        return self.state in (State.HELD, State.WAITING, State.FAILED) or self.cause in (Cause.CAP, Cause.STALL)


@dataclass
class Sprint:
    name: str
    checkout: str
    ledger: str | None
    target: str
    source: str | None
    """The branch that it was cut from and ships to."""
    base: str
    """The commit that it was cut from."""
    title: str = ""
    context: str = ""
    check: str | None = None
    """The last `gate.check` seen. If the setting goes missing, this applies until a person runs the sprint again."""
    active: bool = False
    """Ready tasks may start."""
    paused: bool = True
    """By a person, or never started. Acting on one task then leaves the others alone."""
    workers: int | None = None
    """Overrides the configured number."""
    extra_usd: float = 0
    elsewhere_usd: float = 0
    """Spent by other machines."""
    warned: bool = False
    settled: bool = False
    """Nothing more can move without a person."""
    subfolder: str = ""

    @property
    def project(self) -> Path:
        """Where its configuration is read."""
        return Path(self.checkout, self.subfolder)


@dataclass
class GateStatus:
    line: list[str] = field(default_factory=list)
    """Tasks waiting, as SPRINT/ID."""
    batch: list[str] = field(default_factory=list)
    step: str = "idle"
    step_since: float = 0
    last: str = ""
    """The last result, as a sentence."""
    last_ok: bool | None = None
    check: str = "unchecked"
    target: str = ""
    ahead: int = 0
    behind: int = 0
    """Of the target against the remote, or else against the branch that it ships to."""


@dataclass(frozen=True)
class LogEntry:
    number: int
    time: float
    sprint: str
    task: str
    kind: str
    """A state's name, or a word such as "hand-back", "message" or "gate"."""
    text: str
    alert: bool
    """Worth interrupting a person for."""
