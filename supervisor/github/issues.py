"""What GitHub says of issues: which to take, and how a taken one stands. None of it may run on the store's thread."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus

from msgspec import Struct

from devspace.supervisor.core.issue import Issue, Tracker, issue_key
from devspace.supervisor.core.pull_request import Repository
from devspace.supervisor.core.task import Spec
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.github.client import GitHub, Refused
from devspace.supervisor.github.issue_text import Event, ListedIssue, Untrusted, labelling, read_events, read_text
from devspace.supervisor.github.replies import Settings, User
from devspace.supervisor.github.repository import find_base
from devspace.supervisor.github.trust import Writers
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.mentions import issues_closed_by
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import one_line, sentence

_MISSING = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)


class _OpenPull(Struct, frozen=True):
    number: int
    user: User | None
    body: str | None = None


@dataclass(frozen=True)
class Found:
    """An issue that is fit to be a task."""

    issue: Issue
    spec: Spec
    updated_at: str
    base: str
    """Where its work starts, unless it is blocked."""
    is_outdated: bool


@dataclass(frozen=True)
class Standing:
    updated_at: str = ""
    why_stop: str = ""
    waits_for: list[str] = field(default_factory=list)
    base: str = ""
    """Where its work starts, if it has just ceased to be blocked."""


@dataclass
class Survey:
    found: list[Found] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    waiting: int = 0


Verdicts = dict[int, tuple[str, str]]
"""For issues that are not to be taken: the stamp that each had, and the reason if it is worth showing."""


def find_tracker(repo: Repo, remote: str, environment: Mapping[str, str]) -> Tracker:
    base, repository = find_base(repo, remote, environment)
    settings = GitHub(repo, repository, environment).get("", Settings)
    if not settings.has_issues:
        hint = "If it is a fork, add the repository that it came from: git remote add upstream URL"
        raise DevspaceError(f"{repository.full_name} has issues switched off.", hint)
    return Tracker(Repository(repository.host, *settings.full_name.split("/")), base, settings.default_branch)


class IssueReader:
    """Reads a tracker for one poll, in which each person's access is asked about once."""

    def __init__(self, tracker: Tracker, remote: Remote, environment: Mapping[str, str]) -> None:
        self.tracker = tracker
        self.remote = remote
        self.github = GitHub(remote.repo, tracker.repository, environment)
        self.writers = Writers(self.github)

    def one(self, number: int, label: str) -> Found:
        """For a person who asks for it by number."""
        name = self.tracker.repository.full_name
        try:
            listed = self.github.get(f"issues/{number}", ListedIssue)
        except Refused as refused:
            if refused.code in _MISSING:
                raise DevspaceError(f"{name} has no issue #{number}.", "To list them, run: gh issue list") from None
            raise
        if listed.pull_request:
            raise DevspaceError(
                f"#{number} of {name} is a pull request, not an issue.", "To list the issues, run: gh issue list"
            )
        if why := self._why_over(listed):
            raise DevspaceError(f"The issue #{number} {why}.", "To list the open ones, run: gh issue list")
        return self._found(listed, read_events(self.github, listed), label)

    def survey(self, label: str, skip: Mapping[str, str | None], room: int, verdicts: Verdicts) -> Survey:
        """The labelled issues, oldest first: up to `room` that can start, and those before them that are blocked.

        `skip` has, by key, None for each that is under way, and the last stamp of each that has been.
        `verdicts` is kept up to date, and saves asking about an issue that has not changed.
        """
        survey = Survey()
        for listed in self.github.pages("issues", ListedIssue, labels=label, state="open", direction="asc"):
            since = skip.get(issue_key(self.tracker, listed.number), "")
            if listed.pull_request or since is None or listed.updated_at <= since:
                continue
            stamp, outcome = verdicts.get(listed.number, ("", ""))
            if stamp != listed.updated_at:
                try:
                    events = self._freshly_labelled(listed, label, since) if since or room > 0 else []
                    if events is None:
                        verdicts[listed.number] = (listed.updated_at, outcome := "")
                    elif room <= 0:
                        survey.waiting, outcome = survey.waiting + 1, ""
                    elif not (outcome := self._has_pull_request(listed)):
                        survey.found.append(found := self._found(listed, events, label))
                        room -= not found.issue.waits_for
                except Untrusted as untrusted:
                    verdicts[listed.number] = (listed.updated_at, outcome := sentence(untrusted))
                except Refused as refused:
                    outcome = sentence(refused)
            if outcome:
                survey.passed_over[f"#{listed.number}"] = outcome
        return survey

    def standing(self, issue: Issue) -> Standing:
        try:
            listed = self.github.get(f"issues/{issue.number}", ListedIssue)
        except Refused as refused:
            if refused.code == HTTPStatus.GONE:
                return Standing(why_stop="was deleted")
            raise
        unlabelled = f"lost the label {issue.label}" if issue.label and not listed.has_label(issue.label) else ""
        if why := self._why_over(listed) or unlabelled:
            return Standing(listed.updated_at, why)
        waits_for = self._blockers(listed) if issue.waits_for else []
        return Standing(listed.updated_at, "", waits_for, self._fetch() if issue.waits_for and not waits_for else "")

    def _freshly_labelled(self, listed: ListedIssue, label: str, since: str) -> list[Event] | None:
        """Its events, or None if its label is the one that it was taken for before."""
        events = read_events(self.github, listed)
        hint = f"Have someone with write access take the label {label} off and put it on again."
        if not (labelled := labelling(listed, events, label)):
            raise Untrusted("GitHub does not show who labelled it.", hint)
        if labelled.created_at <= since:
            return None
        if not self.writers.include(labelled.actor):
            who = labelled.actor.login if labelled.actor else "A deleted account"
            raise Untrusted(f"{who} labelled it, and is not known to have write access.", hint)
        return events

    def _has_pull_request(self, listed: ListedIssue) -> str:
        """Another clone may have worked on it, or this one before its store was lost."""
        closing = (pull for pull in self._open_pulls if listed.number in issues_closed_by(pull.body or ""))
        pull = next((pull for pull in closing if self.writers.include(pull.user)), None)
        return f"The pull request #{pull.number} closes it already." if pull else ""

    def _found(self, listed: ListedIssue, events: list[Event], label: str) -> Found:
        waits_for = self._blockers(listed)
        text = read_text(self.github, self.writers, listed, events, label)
        issue = Issue(self.tracker, listed.number, listed.html_url, label * listed.has_label(label), waits_for)
        opening = f"This is the GitHub issue #{listed.number}. devspace opens its pull request once your work lands."
        title = one_line(text.title, 256) or f"Issue #{listed.number}"
        spec = Spec("", title, "\n\n".join(filter(None, [opening, text.body, *text.comments])))
        return Found(issue, spec, listed.updated_at, "" if waits_for else self._fetch(), text.is_outdated)

    def _why_over(self, listed: ListedIssue) -> str:
        if listed.state != "open":
            return "is closed"
        # GitHub redirects to where an issue was transferred.
        return "" if self._is_here(listed) else f"has moved to {listed.html_url}"

    def _is_here(self, listed: ListedIssue) -> bool:
        return _repository_of(listed).casefold() == self.tracker.repository.full_name.casefold()

    def _blockers(self, listed: ListedIssue) -> list[str]:
        if listed.issue_dependencies_summary and not listed.issue_dependencies_summary.blocked_by:
            return []
        try:
            blockers = self.github.pages(f"issues/{listed.number}/dependencies/blocked_by", ListedIssue)
        except Refused as refused:
            # An older GitHub Enterprise has no such links.
            if refused.code in _MISSING and not listed.issue_dependencies_summary:
                return []
            raise
        still_open = (one for one in blockers if one.state == "open")
        return [f"{'' if self._is_here(one) else _repository_of(one)}#{one.number}" for one in still_open]

    @cached_property
    def _open_pulls(self) -> list[_OpenPull]:
        return self.github.pages("pulls", _OpenPull, state="open")

    def _fetch(self) -> str:
        """Work starts from GitHub's branch: the local one may be stale, or hold commits that are not for pushing.

        Fetched after the blockers were seen to be closed, so that it has the merges which closed them.
        """
        if tip := self.remote.fetch(self.tracker.branch):
            return tip
        raise DevspaceError(f"{self.tracker.remote} has no branch {self.tracker.branch}.", "Push it first.")


def _repository_of(listed: ListedIssue) -> str:
    return re.sub(r"^.*/(?=[^/]+/[^/]+$)", "", listed.repository_url)
