"""What is stored of the GitHub issues that became tasks, and of `watch`."""

from enum import StrEnum

from msgspec import Struct, field

from devspace.supervisor.core.pull_request import Repository
from devspace.supervisor.core.worker import Record


class Tracker(Struct, frozen=True):
    """Where issues are."""

    repository: Repository
    remote: str
    """The git remote that stands for it."""
    branch: str
    """Its default one: only a merge into that closes an issue."""


class Issue(Record):
    tracker: Tracker
    number: int
    url: str
    label: str = ""
    """Taking this off it stops the work."""
    waits_for: list[str] = field(default_factory=list)
    """The open issues that block it, such as #3."""
    under_daily_cap: bool = False
    """`watch` took it, and no person has granted it more."""
    stopped: str = ""
    """Why."""

    @property
    def key(self) -> str:
        return issue_key(self.tracker, self.number)


class WaitReason(StrEnum):
    """What labelled issues wait for before they are taken."""

    WORKER = "a worker"
    FUNDS = "the cap"
    PERSON = "a person"


class Watch(Record):
    tracker: Tracker
    label: str
    daily_usd: float
    """As of the last poll, for showing."""
    checkout: str
    subfolder: str
    agent: str | None = None
    model: str | None = None
    passed_over: dict[str, str] = field(default_factory=dict)
    """Why labelled issues get no task, by their names, such as #3."""
    waiting: int = 0
    wanting: WaitReason = WaitReason.WORKER


class Taken(Record):
    """Apart from the tasks, which `abandon` may remove."""

    seen_at: dict[str, str] = field(default_factory=dict)
    """By `Issue.key`: GitHub's stamp on it when it was last under way. Only a later label has it taken again."""
    watched: list[str] = field(default_factory=list)
    """The ids of the tasks whose spend the daily cap counts."""


def issue_key(tracker: Tracker, number: int) -> str:
    return f"{tracker.repository.full_name.casefold()}#{number}"
