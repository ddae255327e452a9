"""Sprints and tasks: the records that everything else shares."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import msgspec
from msgspec.structs import replace

from devspace.supervisor.core.issue import Issue
from devspace.supervisor.core.pull_request import PullRequest, PullState
from devspace.supervisor.core.status import (
    AtGate,
    Blocked,
    Cause,
    Failed,
    HeldUp,
    InReview,
    Killed,
    Landed,
    Paused,
    RateLimited,
    Ready,
    Remote,
    State,
    Status,
    Submitted,
    Unstarted,
    Working,
)
from devspace.supervisor.core.worker import Record, Worker, Worktree

AD_HOC = "adhoc"
"""What spawned tasks are listed under. Each has a `Sprint` of its own, named like its key: adhoc/A-1."""
FOLLOW_UP = "-F"
"""Between a task's id and the number of its follow-up."""


def listed_as(sprint: str) -> tuple[str, str]:
    """A `Sprint.name` as the log and the spend records have it: the sprint, and the task if it is a spawned one's."""
    group, _, task = sprint.partition("/")
    return group, task


_STATES_FOR_A_PERSON = (State.HELD, State.WAITING, State.FAILED)
_CAUSES_FOR_A_PERSON = (Cause.CAP, Cause.STALL)
_ALWAYS_APPROVED = (
    *("id", "title", "details", "done", "depends", "files", "priority"),
    *("agent", "model", "category", "budget", "timeout", "heavy", "external"),
)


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
    touches: tuple[str, ...] = ()
    """Where it is expected to work. Unlike `files`, never a reason to refuse it."""
    verify: str | None = None
    """A command that must pass on the merged commit."""
    drops_tests: bool = False

    @property
    def footprint(self) -> tuple[str, ...]:
        """What the scheduler takes it to occupy."""
        return self.touches or self.files

    @property
    def only_reads(self) -> bool:
        """Its result may be a report alone."""
        return (self.category or "").casefold() in ("research", "review")

    @property
    def edition(self) -> str:
        """Tells this task from another that is later given the same id."""
        words = f"{self.title} {self.details}".split()
        return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:12]


class Flag(StrEnum):
    """What a person should know about a task's work, riskiest first."""

    CHECK_EDITED = "check-edited"
    TESTS_DROPPED = "tests-dropped"
    NO_CHANGE = "no-change"
    UNCHECKED = "unchecked"
    VERIFY_PROVES_NOTHING = "verify-proves-nothing"
    LEFT_OUT = "left-out"
    TESTS_EDITED = "tests-edited"
    FLAKY = "flaky"
    OUTSIDE_TOUCHES = "outside-touches"


SUBMISSION = "submission"
"""The stage of evidence that came with the worker's commit. The gate keeps that, and renews the rest."""


class Evidence(Record):
    """What one stage found about a task's latest submission."""

    stage: str
    text: str
    """One line."""
    flag: Flag | None = None
    details: str = ""
    """A command's output, or lines of the diff."""


class Finding(StrEnum):
    APPROVED = "approved"
    REJECTED = "rejected"
    NOT_NEEDED = "not-needed"
    CAPPED = "capped"
    NO_VERDICT = "no-verdict"


class Opinion(Record):
    """What came of asking `gate.reviewer` about one commit."""

    finding: Finding
    summary: str
    problems: list[str] = msgspec.field(default_factory=list)

    @property
    def is_final(self) -> bool:
        return self.finding not in (Finding.CAPPED, Finding.NO_VERDICT)

    @property
    def sentence(self) -> str:
        said = {Finding.APPROVED: "approved it", Finding.REJECTED: "rejected it", Finding.NOT_NEEDED: "was not asked"}
        return f"the reviewer {said.get(self.finding, 'gave no verdict')}{self.summary and f': {self.summary}'}"

    @property
    def details(self) -> str:
        return "\n".join(f"- {problem}" for problem in self.problems)


class Task(Record, weakref=True):
    serial: int
    """Unique in the store, unlike an id."""
    sprint: str
    """The name of its `Sprint`. For people and scripts, use `group`."""
    spec: Spec
    position: int = 0
    status: Status = Blocked()
    """Changed only by `transitions`."""
    since: float = 0
    """When the state last changed."""
    started_at: float = 0
    worker: Worker | None = None
    wanted: bool = False
    """A person asked for this one task, so it starts even in a paused or full sprint."""
    dropped: bool = False
    """No longer in the ledger. Kept for its spend and saved work."""
    in_ledger: bool = True
    """False for one that was added beside its sprint's ledger, which neither ticks nor drops it."""
    appended: str = ""
    """The entry that `spawn --sprint` wrote into the ledger for it."""
    follows: str = ""
    """The id of the task that it is a follow-up of, which is never itself a follow-up."""
    to_merge: str = ""
    """A commit that its work must contain. It is merged into its worktree, and the gate judges only the rest."""
    external: bool = False
    """Stays true once the ledger has said so."""
    from_github: bool = False
    """It has been given text from GitHub, so it is confined. Stays true."""
    approval: str = ""
    """The `digest` that a person approved. A launch uses it up."""
    machine: str = ""
    """Who runs it, when a remote is shared."""
    attempts: int = 0
    """Submissions that the gate sent back."""
    check_output: str = ""
    summary: str = ""
    open_points: list[str] = msgspec.field(default_factory=list)
    evidence: list[Evidence] = msgspec.field(default_factory=list)
    opinions: dict[str, Opinion] = msgspec.field(default_factory=dict)
    """By `under_review`."""
    no_change: str = ""
    """Why its worker says that it is right to change nothing."""
    sent_back_by: list[str] = msgspec.field(default_factory=list)
    """The stage behind each hand-back, of those stages that keep count."""
    outside_scope: list[str] = msgspec.field(default_factory=list)
    """The files that `done` or the gate last refused as outside its `files:`."""
    allowed: list[str] = msgspec.field(default_factory=list)
    """Patterns that a person added to its `files:`."""
    saved_ref: str = ""
    extra_usd: float = 0
    extra_turns: int = 0
    warned: bool = False
    """The 80% warning was given."""
    stale_tick: bool = False
    """Its tick stands for a landing that has gone, and is to be taken out of the ledger."""

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def group(self) -> str:
        """The sprint that it is listed under."""
        return listed_as(self.sprint)[0]

    @property
    def key(self) -> str:
        return f"{self.group}/{self.spec.id}"

    @property
    def is_abandoned(self) -> bool:
        return self.dropped and not self.in_ledger

    @property
    def model(self) -> str | None:
        """The ledger's choice, which is among the first agent's models and so ends with an escalation."""
        return None if self.worker and self.worker.escalated_to else self.spec.model

    @property
    def state(self) -> State:
        return self.status.state_there if isinstance(self.status, Remote) else self.status.state

    @property
    def cause(self) -> Cause:
        return self.status.cause

    @property
    def reason(self) -> str:
        return self.status.reason

    @property
    def at_work(self) -> bool:
        return isinstance(self.status, Working)

    @property
    def at_gate(self) -> bool:
        return isinstance(self.status, Submitted)

    @property
    def keeps_agent(self) -> bool:
        """Its agent may stay alive."""
        return (self.at_work or self.at_gate) and not (self.worker and self.worker.run.ending)

    @property
    def needs_person(self) -> bool:
        return self.state in _STATES_FOR_A_PERSON or self.status.cause in _CAUSES_FOR_A_PERSON

    @property
    def awaits_decision(self) -> bool:
        """An external task can be approved ahead of time."""
        return isinstance(self.status, InReview) or (self.external and isinstance(self.status, Unstarted))

    @property
    def submitted(self) -> str:
        """The commit that it has offered to the gate, if that still stands."""
        match self.status:
            case AtGate(commit) | InReview(commit) | HeldUp(commit) | Paused(AtGate(commit)) | Landed(_, commit):
                return commit
        return ""

    @property
    def reviewed(self) -> bool:
        status = self.status.resume_to if isinstance(self.status, Paused) else self.status
        return isinstance(status, AtGate | HeldUp) and status.reviewed

    @property
    def under_review(self) -> str:
        """What an opinion is about: this commit, against these criteria."""
        return f"{self.submitted} {self.spec.edition}"

    @property
    def opinion(self) -> Opinion | None:
        return self.opinions.get(self.under_review)

    @property
    def doubt(self) -> str:
        return self.status.doubt if isinstance(self.status, InReview) else ""

    @property
    def landed_as(self) -> str:
        return self.status.commit if isinstance(self.status, Landed) else ""

    @property
    def is_wrongly_ticked(self) -> bool:
        """Its box in the ledger is to change."""
        if self.dropped or not self.in_ledger:
            return False
        if not self.spec.done:
            return self.state is State.LANDED
        # Ticked while at work, perhaps by its own worker, and that work has come to nothing. Or its landing has gone.
        return self.stale_tick or isinstance(self.status, Failed | Killed)

    @property
    def not_before(self) -> float:
        match self.status:
            case Ready(moment) | RateLimited(moment):
                return moment
        return 0

    @property
    def begun(self) -> Worker:
        """The worker of a task that is known to have one."""
        assert self.worker, f"{self.key} has never started"
        return self.worker

    @property
    def workspace(self) -> Worktree | None:
        return self.worker.workspace if self.worker else None

    @property
    def is_live(self) -> bool:
        """It may have processes."""
        return self.worker is not None and self.worker.run.live

    @property
    def activity(self) -> str:
        return self.worker.run.activity if self.worker else ""

    @property
    def conflicts(self) -> dict[str, list[str]]:
        return self.workspace.conflicts if self.workspace else {}

    @property
    def flags(self) -> list[Flag]:
        return [flag for flag in Flag if any(found.flag is flag for found in self.evidence)]

    def widened(self, spec: Spec) -> Spec:
        """Its entry in the ledger, with what a person has allowed. With no `files:`, all is allowed already."""
        if not (spec.files and self.allowed):
            return spec
        return dataclasses.replace(spec, files=tuple(dict.fromkeys((*spec.files, *self.allowed))))

    def with_activity(self, activity: str) -> "Task":
        """A copy, for showing."""
        return replace(self, worker=replace(self.begun, run=replace(self.begun.run, activity=activity)))

    def digest(self, sprint: "Sprint") -> str:
        """Of all that approving it would approve: the commit under review, or all that its worker would be told."""
        if isinstance(self.status, InReview):
            return self.status.commit
        # A field that is not in use is left out, so that an approval given before the field existed still holds.
        told = {name: value for name, value in vars(self.spec).items() if value or name in _ALWAYS_APPROVED}
        text = json.dumps([told | {"done": False, "external": True}, sprint.context])
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def confined(self) -> bool:
        return bool(self.worker and self.worker.confined)

    def needs_approval(self, sprint: "Sprint") -> bool:
        return self.external and self.approval != self.digest(sprint)


class Unshippable(Record):
    """The last shipment failed because the source had moved, which a worker can resolve."""

    source_tip: str
    brief: str
    """For that worker."""


class Sprint(Record, weakref=True):
    """Tasks that share a target, a source, a configuration and a cap, and are shipped together.

    They are a ledger's tasks, or one spawned task, in each case with their follow-ups. So whatever can be done to a
    sprint can be done to a spawned task: get either with `Store.find_sprint`, and its tasks with `Store.current`.
    A store from 0.1 may also have one that is called just adhoc, with all that was spawned back then.
    """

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
    remote_usd: float = 0
    """Spent by other machines."""
    remote_is_estimate: bool = False
    warned: bool = False
    settled: bool = False
    """Nothing more can move without a person."""
    subfolder: str = ""
    format: str = ""
    """The `--format` that its plan was last run with."""
    ledger_head: str = ""
    """The branch, or else the commit, whose version of the ledger it follows."""
    issue: Issue | None = None
    """The one that it was spawned for."""
    pull_request: PullRequest | None = None
    """The latest."""
    to_cut: bool = False
    """Before a task starts, the target is to be made, or brought up to the source. It may not exist until then."""
    shipped_as: str = ""
    """A commit of the source, here or on a remote, that holds all its work. Set it only if no task is unfinished.

    The target may then be deleted: a task that starts later cuts it again, and clears this.
    """
    to_tidy: bool = False
    """Its target is to be deleted."""
    unshippable: Unshippable | None = None
    abandoned: bool = False
    """It is kept only for its tasks' spend and saved work. Running its ledger again begins a new one."""
    left_pull_request: bool = False
    """It had one when it was abandoned, so its branch stays on the remote."""

    def owns_target(self, named: str | None) -> bool:
        """Whether that is devspace's own branch, to move up and to delete. `named` is `gate.target`."""
        return self.target not in (self.source, named)

    @property
    def has_pull_request(self) -> bool:
        is_opened = self.pull_request is not None and self.pull_request.state is not PullState.NOT_OPENED
        return is_opened or self.left_pull_request

    @property
    def group(self) -> str:
        """The sprint that its tasks are listed under."""
        return listed_as(self.name)[0]

    @property
    def is_spawned(self) -> bool:
        return self.group == AD_HOC

    @property
    def is_history(self) -> bool:
        """A spawned task that has been shipped. These pile up, so the supervisor's rounds pass them over."""
        return self.settled and bool(self.shipped_as) and self.is_spawned

    @property
    def project(self) -> Path:
        """Where its configuration is read."""
        return Path(self.checkout, self.subfolder)


@dataclass
class GateStatus:
    line: list[str] = field(default_factory=list)
    """Tasks waiting, as SPRINT/ID."""
    batch: list[str] = field(default_factory=list)
    sprint: str = ""
    """The one that the step is for."""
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


class LogEntry(msgspec.Struct, frozen=True, gc=False):
    number: int
    time: float
    sprint: str
    task: str
    kind: str
    """A state's name, or a word such as "hand-back", "message" or "gate"."""
    text: str
    alert: bool
    """Worth interrupting a person for."""


def pull_request_line(sprint: Sprint) -> str:
    """For `status` and the report. Empty if it has none."""
    if not (pull := sprint.pull_request):
        return ""
    return " ".join(filter(None, (f"{sprint.name}: {pull.standing}.", pull.url, pull.trouble)))
