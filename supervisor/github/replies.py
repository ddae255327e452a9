"""The fields of GitHub's replies that devspace reads, under GitHub's names."""

from msgspec import Struct


class User(Struct, frozen=True):
    login: str
    type: str = "User"


class Settings(Struct, frozen=True):
    """A repository's."""

    full_name: str
    """As it is now. A remote may still have the name from before a rename or a transfer."""
    default_branch: str
    has_issues: bool


class Activity(Struct, frozen=True):
    pushed_at: str | None = None


class Tip(Struct, frozen=True):
    ref: str
    sha: str
    repo: Activity | None = None


class ListedPull(Struct, frozen=True):
    number: int
    html_url: str
    state: str
    updated_at: str
    head: Tip
    base: Tip
    body: str | None = None
    draft: bool = False
    merged_at: str | None = None
    merge_commit_sha: str | None = None


class Pull(ListedPull, frozen=True):
    mergeable: bool | None = None
    """None while GitHub works it out."""
    mergeable_state: str = "unknown"
    comments: int = 0
    review_comments: int = 0


class Comment(Struct, frozen=True):
    """On an issue, or in a pull request's conversation."""

    id: int
    user: User | None
    """None for a deleted account."""
    body: str = ""


class LineComment(Comment, frozen=True):
    path: str = ""
    diff_hunk: str = ""
    line: int | None = None
    """None once the line has changed."""
    start_line: int | None = None
    original_line: int | None = None
    in_reply_to_id: int | None = None
    pull_request_review_id: int | None = None


class Review(Comment, frozen=True):
    state: str = ""


class Output(Struct, frozen=True):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class App(Struct, frozen=True):
    slug: str = ""


class CheckRun(Struct, frozen=True):
    id: int
    name: str
    status: str
    conclusion: str | None = None
    output: Output = Output()
    app: App | None = None


class CommitStatus(Struct, frozen=True):
    id: int
    context: str
    state: str
    description: str | None = None
