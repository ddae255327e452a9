"""What people with write access have said on a pull request, and devspace's replies to it."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from string import Template
from typing import Any

from devspace.supervisor.core.pull_request import FollowUp, ReviewState
from devspace.supervisor.core.task import Task
from devspace.supervisor.github.client import GitHub, Refused
from devspace.supervisor.github.replies import Comment, LineComment, Pull, Review
from devspace.supervisor.github.trust import Writers
from devspace.supervisor.system.mentions import defused
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line, short

# Replies are posted with the user's login, and the user's own comments count, so only a mark tells them apart.
_OWN = re.compile(r"^<!-- devspace: reply of .+ -->\s*\Z", re.MULTILINE)
_LIST = Template("""
query($$owner: String!, $$name: String!, $$number: Int!, $$after: String) {
  repository(owner: $$owner, name: $$name) { pullRequest(number: $$number) { $name(first: 100, after: $$after) {
    pageInfo { hasNextPage endCursor }
    nodes { $fields }
  } } }
}""")


@dataclass(frozen=True)
class Remark:
    key: str
    comment: Comment
    thread: int = 0
    """The first comment of its review thread, if it is in one."""
    earlier: tuple[Comment, ...] = ()
    """What may be passed on of the thread so far."""


@dataclass
class Feedback:
    review: ReviewState = ReviewState.NONE
    remarks: list[Remark] = field(default_factory=list)
    """Those that are new, and ask for work."""
    passed_over: list[str] = field(default_factory=list)
    """The keys of the other new ones."""
    strangers: set[str] = field(default_factory=set)


def read_feedback(github: GitHub, pull: Pull, handled: Collection[str], is_from_fork: bool) -> Feedback:
    path, writers = f"pulls/{pull.number}", Writers(github)
    reviewers = cache(partial(_reviewers_who_can_push, github, pull.number))

    def is_trusted(comment: Comment) -> bool:
        if writers.include(user := comment.user):
            return True
        # GitHub tells a contributor nobody's permission, but does say whether the author of a review can push.
        return is_from_fork and user is not None and user.type == "User" and user.login in reviewers()

    # A review that its author has not submitted yet is visible to their own token.
    reviews = [review for review in github.pages(f"{path}/reviews", Review) if review.state != "PENDING"]
    submitted = {None, *(review.id for review in reviews)}
    on_lines = github.pages(f"{path}/comments", LineComment) if pull.review_comments or reviews else []
    on_lines = [comment for comment in on_lines if comment.pull_request_review_id in submitted]
    said = github.pages(f"issues/{pull.number}/comments", Comment) if pull.comments else []
    found = [
        *(Remark(f"review {one.id}", one) for one in reviews if one.state in ("CHANGES_REQUESTED", "COMMENTED")),
        *(Remark(f"line {one.id}", one, one.in_reply_to_id or one.id) for one in on_lines),
        *(Remark(f"comment {one.id}", one) for one in said),
    ]
    feedback = Feedback(_review_state(reviews, is_trusted))
    for remark in found:
        comment = remark.comment
        if remark.key in handled or not comment.body.strip() or _OWN.search(comment.body):
            continue
        if is_trusted(comment):
            before = (one for one in on_lines if remark.thread in (one.id, one.in_reply_to_id or -1))
            earlier = (one for one in before if one.id < comment.id and not _OWN.search(one.body) and is_trusted(one))
            feedback.remarks.append(Remark(remark.key, comment, remark.thread, tuple(earlier)))
        else:
            feedback.passed_over.append(remark.key)
            feedback.strangers.add(comment.user.login if comment.user else "ghost")
    return feedback


def _review_state(reviews: list[Review], is_trusted: Callable[[Comment], bool]) -> ReviewState:
    """As on GitHub, each person's last verdict stands, and a mere comment is none."""
    verdicts = {one.user: one.state for one in reviews if one.state != "COMMENTED" and is_trusted(one)}.values()
    if "CHANGES_REQUESTED" in verdicts:
        return ReviewState.CHANGES_REQUESTED
    return ReviewState.APPROVED if "APPROVED" in verdicts else ReviewState.NONE


def resolved_threads(github: GitHub, number: int) -> set[int]:
    """By their first comments."""
    threads = _nodes(github, number, "reviewThreads", "isResolved comments(first: 1) { nodes { fullDatabaseId } }")
    return {int(first["fullDatabaseId"]) for one in threads if one["isResolved"] for first in one["comments"]["nodes"]}


def _reviewers_who_can_push(github: GitHub, number: int) -> set[str]:
    reviews = _nodes(github, number, "reviews", "authorCanPushToRepository author { __typename login }")
    return {one["author"]["login"] for one in reviews if one["authorCanPushToRepository"] and one["author"]}


def _nodes(github: GitHub, number: int, name: str, fields: str) -> Iterator[Any]:
    """One of a pull request's lists, for what only GraphQL shows. Nothing, if the token may not ask."""
    query = _LIST.substitute(name=name, fields=fields)
    variables: dict[str, object] = {"owner": github.repository.owner, "name": github.repository.name, "number": number}
    with suppress(Refused):
        while True:
            page = github.graphql(query, dict[str, Any], **variables)["repository"]["pullRequest"][name]
            yield from page["nodes"]
            if not page["pageInfo"]["hasNextPage"]:
                return
            variables["after"] = page["pageInfo"]["endCursor"]


def reply_of(task: Task, commit: str) -> str:
    if task.no_change:
        lead, words = "Nothing was changed", task.no_change
    else:
        lead, words = f"Addressed in {short(commit)}", task.summary
    said = f": {defused(mask(one_line(words, 2000)))}" if words else ""
    return f"{lead}{said}\n\n<!-- devspace: reply of {task.key} -->"


def send_replies(github: GitHub, number: int, follow_up: FollowUp, reply: str) -> list[str]:
    """Posts those that are not there yet, so it may run again after a crash. Returns what GitHub refused."""
    mark, paths, refusals = reply.rpartition("\n")[2], [], []
    if follow_up.threads:
        comments = github.pages(f"pulls/{number}/comments", LineComment)
        answered = {comment.in_reply_to_id for comment in comments if mark in comment.body}
        paths += [f"pulls/{number}/comments/{one}/replies" for one in follow_up.threads if one not in answered]
    conversation = f"issues/{number}/comments"
    if follow_up.answers_conversation and not any(mark in one.body for one in github.pages(conversation, Comment)):
        paths.append(conversation)
    for path in paths:
        try:
            github.send("POST", path, Comment, body=reply)
        except Refused as refused:
            refusals.append(refused.message)
    return refusals
