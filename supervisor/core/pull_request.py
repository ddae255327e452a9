"""What is stored of the pull request that offers a target to its source."""

from enum import StrEnum

from msgspec import Struct, field

from devspace.supervisor.core.worker import Record


class Repository(Struct, frozen=True):
    host: str
    owner: str
    name: str

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"


class PullState(StrEnum):
    OPENING = "opening"
    NOT_OPENED = "not-opened"
    """It cannot be opened without a person. `trouble` says why."""
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


class Ci(StrEnum):
    NONE = "none"
    PENDING = "pending"
    PASSING = "passing"
    FAILING = "failing"


class ReviewState(StrEnum):
    NONE = "none"
    APPROVED = "approved"
    CHANGES_REQUESTED = "changes-requested"


class MergeState(StrEnum):
    UNKNOWN = "unknown"
    MERGEABLE = "mergeable"
    CONFLICTING = "conflicting"
    BLOCKED = "blocked"
    """By the repository's rules, such as a required review."""
    BEHIND = "behind"
    DRAFT = "draft"


class FollowUp(Record):
    """Work on what happened to a pull request, from its start until it is pushed and answered."""

    serial: int
    threads: list[int] = field(default_factory=list)
    """The first comment of each review thread that is owed a reply."""
    answers_conversation: bool = False
    pushed: str = ""
    """The commit that took it to GitHub."""


class PullRequest(Record):
    state: PullState = PullState.OPENING
    closes: int = 0
    """The issue that merging it closes."""
    repository: Repository | None = None
    number: int = 0
    url: str = ""
    remote: str = ""
    """Where the target is pushed."""
    base_remote: str = ""
    """Where the pull request is: another remote, if that one is a fork."""
    head: str = ""
    ci: Ci = Ci.NONE
    review: ReviewState = ReviewState.NONE
    merge: MergeState = MergeState.UNKNOWN
    merge_commit: str = ""
    trouble: str = ""
    """What keeps it from going on by itself."""
    changed_at: float = 0
    updated_at: str = ""
    """GitHub's own stamp."""
    handled: list[str] = field(default_factory=list)
    """The events that have become work, or never will."""
    follow_up: FollowUp | None = None
    follow_ups: int = 0
    ci_attempts: int = 0
    """Both since a person last shipped it, and this one also since CI last passed."""
    paused: bool = False
    """A person paused the sprint. Unlike `stop`, that holds follow-ups until the sprint is run again."""
    tidied: bool = False

    @property
    def is_followed(self) -> bool:
        ended = self.state in (PullState.MERGED, PullState.CLOSED)
        return not self.tidied if ended else self.state is not PullState.NOT_OPENED

    @property
    def is_ready(self) -> bool:
        """For a person to merge."""
        is_wanted = self.review is not ReviewState.CHANGES_REQUESTED and not self.follow_up
        return is_wanted and (self.state, self.ci, self.merge) == (PullState.OPEN, Ci.PASSING, MergeState.MERGEABLE)

    def move_to(self, head: str) -> None:
        """What was known of the last commit says nothing of this one."""
        if head != self.head:
            self.head, self.ci, self.merge = head, Ci.NONE, MergeState.UNKNOWN

    @property
    def standing(self) -> str:
        """In a few words, such as "#7 open, CI failing, changes requested, conflicting"."""
        facts = [f"{f'#{self.number} ' * bool(self.number)}{self.state}"]
        if self.state is PullState.OPEN:
            facts.append("no CI" if self.ci is Ci.NONE else f"CI {self.ci}")
            facts.append("no review" if self.review is ReviewState.NONE else self.review)
            facts += [self.merge] * (self.merge is not MergeState.UNKNOWN)
        return ", ".join(facts).replace("-", " ")
