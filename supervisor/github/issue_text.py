"""What an agent may be told of an issue: the words of people with write access, and what one of them has labelled.

An issue's author can edit it at any time, so its title and its body are each traced through their history.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct, field

from devspace.supervisor.github.client import GitHub
from devspace.supervisor.github.replies import Comment, User
from devspace.supervisor.github.trust import Writers
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import printable

_LONGEST_COMMENTS = 30_000
_EDITS_KEPT = 100
# An edit to the body is no event, and the REST API does not show it.
_HISTORY = f"""query($owner: String!, $name: String!, $number: Int!) {{
  repository(owner: $owner, name: $name) {{ issue(number: $number) {{
    body
    userContentEdits(first: {_EDITS_KEPT}) {{ nodes {{ editedAt deletedAt diff editor {{ login type: __typename }} }} }}
  }} }}
}}"""
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e01ef]")


class Label(Struct, frozen=True):
    name: str


class _Dependencies(Struct, frozen=True):
    blocked_by: int


class ListedIssue(Struct, frozen=True):
    """Without the body, which must come from `read_text`."""

    number: int
    title: str
    html_url: str
    repository_url: str
    state: str
    updated_at: str
    user: User | None
    labels: list[Label] = []
    comments: int = 0
    pull_request: dict[str, object] | None = None
    issue_dependencies_summary: _Dependencies | None = None

    def has_label(self, name: str) -> bool:
        return any(label.name.casefold() == name.casefold() for label in self.labels)


class _Rename(Struct, frozen=True):
    to: str
    before: str = field(name="from")


class Event(Struct, frozen=True):
    id: int
    event: str
    created_at: str
    actor: User | None = None
    label: Label | None = None
    rename: _Rename | None = None


class _Edit(Struct, frozen=True, rename="camel"):
    edited_at: str
    deleted_at: str | None
    diff: str | None
    """Despite its name, the whole text."""
    editor: User | None


class _Edits(Struct, frozen=True):
    nodes: list[_Edit]


class _History(Struct, frozen=True, rename="camel"):
    body: str
    user_content_edits: _Edits | None


@dataclass(frozen=True)
class _Version:
    text: str | None
    """None if it was deleted from the history."""
    author: User | None
    before_label: bool


@dataclass(frozen=True)
class IssueText:
    title: str
    body: str
    comments: list[str]
    is_outdated: bool
    """Later edits were left out."""


class Untrusted(DevspaceError):
    """Nobody with write access stands behind the issue's text."""


def read_events(github: GitHub, issue: ListedIssue) -> list[Event]:
    return sorted(github.pages(f"issues/{issue.number}/events", Event), key=lambda one: (one.created_at, one.id))


def labelling(issue: ListedIssue, events: Sequence[Event], label: str) -> Event | None:
    """The event that put on the label which the issue has now."""
    about = [one for one in events if one.label and one.label.name.casefold() == label.casefold()]
    return about[-1] if issue.has_label(label) and about and about[-1].event == "labeled" else None


def read_text(github: GitHub, writers: Writers, issue: ListedIssue, events: Sequence[Event], label: str) -> IssueText:
    """Read the issue, then its events, then this: an edit made in between then shows in the history."""
    labelled = labelling(issue, events, label)
    vouched = labelled if labelled and writers.include(labelled.actor) else None
    again = f"take the label {label} off and put it on again" if issue.has_label(label) else f"label it {label}"
    hint = f"Have someone with write access read it, then {again}."
    if not (vouched or writers.include(issue.user)):
        raise Untrusted(f"#{issue.number} was neither written nor labelled by someone with write access.", hint)
    titles, bodies = _titles(issue, events, vouched), _bodies(github, issue, vouched)
    title, body = _last_trusted(titles, writers), _last_trusted(bodies, writers)
    if title.text is None or body.text is None:
        raise Untrusted(f"#{issue.number} has been edited, and GitHub no longer has the text from before.", hint)
    text = body.text if writers.include(issue.user) else _as_shown(body.text)
    said = github.pages(f"issues/{issue.number}/comments", Comment) if issue.comments else []
    comments = [f"{one.user.login} commented:\n{one.body}" for one in said if one.user and writers.include(one.user)]
    while sum(map(len, comments)) > _LONGEST_COMMENTS and len(comments) > 1:
        del comments[0]
    is_outdated = title is not titles[-1] or body is not bodies[-1]
    return IssueText(_INVISIBLE.sub("", title.text), printable(text).strip(), [*map(printable, comments)], is_outdated)


def _last_trusted(versions: Sequence[_Version], writers: Writers) -> _Version:
    """From the one that was labelled, or else the first, for as long as only people with write access edited it."""
    place = max((place for place, version in enumerate(versions) if version.before_label), default=0)
    while place + 1 < len(versions) and writers.include(versions[place + 1].author):
        place += 1
    return versions[place]


def _titles(issue: ListedIssue, events: Sequence[Event], vouched: Event | None) -> list[_Version]:
    before = events[: events.index(vouched)] if vouched else []
    renames = [(one, one.rename) for one in events if one.rename]
    first = _Version(renames[0][1].before if renames else issue.title, issue.user, True)
    return [first, *(_Version(rename.to, one.actor, one in before) for one, rename in renames)]


def _bodies(github: GitHub, issue: ListedIssue, vouched: Event | None) -> list[_Version]:
    where = {"owner": github.repository.owner, "name": github.repository.name, "number": issue.number}
    history = github.graphql(_HISTORY, dict[str, dict[str, _History]], **where)["repository"]["issue"]
    newest_first = history.user_content_edits.nodes if history.user_content_edits else []
    if not (edits := sorted(newest_first, key=lambda edit: edit.edited_at, reverse=True)[::-1]):
        return [_Version(history.body, issue.user, True)]
    texts = [*(None if edit.deleted_at else edit.diff or "" for edit in edits[:-1]), history.body]
    # Stamps are in whole seconds, and nobody has read an edit within the second in which it was made.
    labelled_at = vouched.created_at if vouched else ""
    versions = [
        _Version(text, edit.editor, edit.edited_at < labelled_at) for text, edit in zip(texts, edits, strict=True)
    ]
    # A history of one entry lacks the first text, and a full one may have lost any that came next.
    if len(edits) == 1 or len(edits) >= _EDITS_KEPT:
        return [_Version(None, None, True), *(versions if len(edits) == 1 else versions[1:])]
    return versions


def _as_shown(body: str) -> str:
    """Without what the person who labelled it could not see: HTML comments outside code, and invisible characters."""
    from markdown_it import MarkdownIt

    lines = re.split(r"\r\n?|\n", body)
    parts, end = [], 0
    for token in MarkdownIt().parse(body):
        if token.type in ("fence", "code_block") and token.map:
            start, stop = token.map
            prose = "\n".join(lines[end:start])
            # GitHub hides even code while a comment is open.
            if prose.rfind("<!--") > prose.rfind("-->"):
                break
            parts += [_COMMENT.sub("", prose), *lines[start:stop]]
            end = stop
    return _INVISIBLE.sub("", "\n".join([*parts, _COMMENT.sub("", "\n".join(lines[end:]))]))
