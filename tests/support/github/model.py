"""What is on the stand-in GitHub, and what people do to it."""

import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

HOST = "github.localhost"
"""The one host that gh speaks plain HTTP to."""
VIEWER = "me"
"""Whose token gh has."""
MAINTAINER = "maintainer"

_CLOSING = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?:#|GH-|\S+/issues/)(\d+)", re.IGNORECASE)


class Refused(Exception):
    def __init__(self, status, message, **more):
        super().__init__(message)
        self.status, self.body = status, {"message": message, "documentation_url": f"http://{HOST}/docs", **more}


def invalid(message):
    return Refused(422, "Validation Failed", errors=[{"resource": "PullRequest", "code": "custom", "message": message}])


@dataclass
class Comment:
    """On the conversation, or with `path`, on a line."""

    id: int
    user: str
    body: str
    created_at: str
    updated_at: str
    path: str | None = None
    line: int | None = None
    commit: str | None = None
    review: int | None = None
    reply_to: int | None = None
    resolved: bool = False


@dataclass
class Review:
    id: int
    user: str
    state: str
    body: str
    commit: str
    submitted_at: str


@dataclass
class Revision:
    user: str
    body: str | None
    """None once it is deleted from the history."""
    at: str


@dataclass
class Check:
    """A check run, or a commit status."""

    id: int
    sha: str
    name: str
    result: str | None
    """None while a check run is in progress."""
    at: str
    summary: str | None = None
    log: str | None = None
    """Only a job of GitHub Actions has one."""


@dataclass(eq=False)
class Issue:
    repository: "Repository" = field(repr=False)
    title: str
    body: str | None
    user: str

    def __post_init__(self):
        self.hub = self.repository.hub
        self.id, self.number = self.hub.next_id(), len(self.repository.numbered) + 1
        self.created_at = self.updated_at = self.hub.now()
        self.closed_at = self.state_reason = None
        self.labels, self.events, self.comments, self.blocked_by = [], [], [], []
        self.revisions = [Revision(self.user, self.body, self.created_at)]

    @property
    def state(self):
        return "closed" if self.closed_at else "open"

    def touch(self):
        self.updated_at = self.hub.now()
        return self.updated_at

    def record(self, event, by, **details):
        self.events.append({"id": self.hub.next_id(), "event": event, "by": by, "created_at": self.touch(), **details})

    def label(self, name, by=MAINTAINER):
        self.record("labeled", by, label={"name": name, "color": "ededed"})
        self.labels.append(name)
        return self

    def unlabel(self, name, by=MAINTAINER):
        self.record("unlabeled", by, label={"name": name, "color": "ededed"})
        self.labels.remove(name)

    def rename(self, title, by=MAINTAINER):
        self.record("renamed", by, rename={"from": self.title, "to": title})
        self.title = title

    def edit(self, body, by=MAINTAINER):
        """As on GitHub, this leaves no event: only GraphQL shows it."""
        self.revisions.append(Revision(by, body, self.touch()))
        self.body = body

    def close(self, by=MAINTAINER, reason="completed"):
        self.record("closed", by)
        self.closed_at, self.state_reason = self.updated_at, reason

    def reopen(self, by=MAINTAINER):
        self.record("reopened", by)
        self.closed_at, self.state_reason = None, "reopened"

    def comment(self, body, by=MAINTAINER):
        self.comments.append(Comment(self.hub.next_id(), by, body, self.touch(), self.updated_at))
        return self.comments[-1]


@dataclass(eq=False)
class Pull(Issue):
    source: "Repository" = field(repr=False)
    head: str
    base: str
    draft: bool = False

    def __post_init__(self):
        super().__post_init__()
        self.reviews, self.line_comments = [], []
        self.merged_by = self.merge_commit = self._sha = None
        self._mergeable = {}

    @property
    def sha(self):
        """Follows the branch while the pull request is open."""
        with self.hub.lock:
            if self.state == "open" and (tip := self.source.tip(self.head)) and tip != self._sha:
                self.repository.git("fetch", "-q", self.source.path, f"+{tip}:refs/pull/{self.number}/head")
                self._sha = tip
                self.touch()
            return self._sha

    def mergeable(self):
        """None the first time that it is asked about two commits: GitHub works it out in the background."""
        pair = (self.repository.tip(self.base), self.sha)
        if self.state == "closed" or pair not in self._mergeable:
            self._mergeable[pair] = None
            return None
        if self._mergeable[pair] is None:
            self._mergeable[pair] = self.repository.git("merge-tree", "--write-tree", *pair, check=False) is not None
        return self._mergeable[pair]

    def commits(self):
        return self.repository.git("rev-list", "--reverse", f"{self.base}..{self.sha}").split()

    def review(self, state, body="", comments=(), by=MAINTAINER):
        """`comments` are (path, line, text)."""
        review = Review(self.hub.next_id(), by, state, body, self.sha, self.touch())
        self.reviews.append(review)
        for path, line, text in comments:
            self._comment_on_line(review, path, line, text)
        return review

    def comment_on_line(self, path, line, body, by=MAINTAINER):
        return self._comment_on_line(self.review("COMMENTED", by=by), path, line, body)

    def reply(self, to, body, by=MAINTAINER):
        """As on GitHub, a reply comes in an empty review of its own."""
        return self._comment_on_line(self.review("COMMENTED", by=by), to.path, to.line, body, to.reply_to or to.id)

    def _comment_on_line(self, review, path, line, body, reply_to=None):
        at = review.submitted_at
        comment = Comment(self.hub.next_id(), review.user, body, at, at, path, line, review.commit, review.id, reply_to)
        self.line_comments.append(comment)
        return comment

    def merge(self, method="merge", by=MAINTAINER, message=None):
        """A squash keeps the commits' messages unless it is given its own."""
        repository = self.repository
        with self.hub.lock, repository.checkout(self.base) as git:
            sha = self.sha
            messages = repository.git("log", "--reverse", "--format=%B", f"{self.base}..{sha}")
            git("fetch", "-q", "origin", f"refs/pull/{self.number}/head")
            if self.state == "closed" or git("merge", "--squash", sha, check=False) is None:
                raise Refused(405, "Pull Request is not mergeable")
            if method == "squash":
                git("commit", "-m", f"{self.title} (#{self.number})", "-m", messages if message is None else message)
            elif method == "merge":
                git("reset", "--hard")
                git("merge", "--no-ff", "-m", f"Merge pull request #{self.number}", "-m", self.title, sha)
            else:
                git("reset", "--hard", sha)
                if git("rebase", "--force-rebase", f"origin/{self.base}", check=False) is None:
                    raise Refused(405, "This branch can't be rebased")
            arrived = git("log", "--format=%B", f"origin/{self.base}..")
            git("push", "origin", f"HEAD:{self.base}")
            self.merged_by, self.merge_commit = by, git("rev-parse", "HEAD")
            self.close(by)
            repository.pushed_at = self.closed_at
            if self.base == repository.default_branch:
                for number in _CLOSING.findall(f"{self.body}\n.\n{arrived}"):
                    if (issue := repository.numbered.get(int(number))) and issue.state == "open":
                        issue.close(by)
        return self.merge_commit


class Repository:
    default_branch = "main"
    pushed_at = None

    def __init__(self, hub, full_name, parent=None):
        self.hub, self.full_name, self.parent, self.id = hub, full_name, parent, hub.next_id()
        self.owner, self.name = full_name.split("/")
        self.url = f"http://{HOST}/{full_name}.git"
        self.path = hub.folder / f"{full_name}.git"
        self.permissions = {VIEWER: "admin", MAINTAINER: "write", "triager": "triage"}
        """Everyone else may read."""
        self.numbered, self.check_runs, self.statuses = {}, [], []
        self.path.mkdir(parents=True)
        if parent:
            self.git("clone", "-q", "--bare", parent.path, ".")
        else:
            self.git("init", "-q", "--bare", "-b", self.default_branch)
        self.git("config", "core.logAllRefUpdates", "true")
        hub.repositories[full_name] = self

    @property
    def issues(self):
        return [it for it in list(self.numbered.values()) if not isinstance(it, Pull)]

    @property
    def pulls(self):
        return [it for it in list(self.numbered.values()) if isinstance(it, Pull)]

    def git(self, *args, cwd=None, check=True):
        """Its output, or without `check`, None if it fails."""
        argv = ["git", *map(str, args)]
        done = subprocess.run(argv, cwd=cwd or self.path, env=self.hub.git_env, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.rstrip("\n") if done.returncode == 0 else None

    def tip(self, branch):
        return self.git("rev-parse", "--verify", "-q", f"refs/heads/{branch}", check=False)

    @contextmanager
    def checkout(self, branch):
        """git in a clone that is thrown away."""
        with tempfile.TemporaryDirectory(dir=self.hub.folder) as folder:
            self.git("clone", "-q", "--shared", "-b", branch, self.path, folder)
            yield partial(self.git, cwd=folder)

    def commit(self, files, message="Change files", branch=None):
        """Someone else pushes. A new branch starts from the default one."""
        branch = branch or self.default_branch
        with self.checkout(branch if self.tip(branch) else self.default_branch) as git:
            for name, text in files.items():
                path = Path(git.keywords["cwd"], name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
            git("add", "-A")
            git("commit", "--allow-empty", "-m", message)
            git("push", "origin", f"HEAD:refs/heads/{branch}")
        self.pushed_at = self.hub.now()
        return self.tip(branch)

    def fork(self, owner=VIEWER):
        return Repository(self.hub, f"{owner}/{self.name}", parent=self)

    def open_issue(self, title, body=None, by=MAINTAINER):
        with self.hub.lock:
            issue = Issue(self, title, body, by)
            self.numbered[issue.number] = issue
        return issue

    def open_pull(self, title, head, base=None, body=None, by=VIEWER, draft=False):
        """`head` is BRANCH, or OWNER:BRANCH for a fork's."""
        owner, _, branch = head.rpartition(":")
        base = base or self.default_branch
        with self.hub.lock:
            network = [it for it in self.hub.repositories.values() if self in (it, it.parent)]
            source = next((it for it in network if it.owner == (owner or self.owner)), None)
            for name, exists in (("head", source and source.tip(branch)), ("base", self.tip(base))):
                if not exists:
                    errors = [{"resource": "PullRequest", "field": name, "code": "invalid"}]
                    raise Refused(422, "Validation Failed", errors=errors)
            if any((it.source, it.head, it.base, it.state) == (source, branch, base, "open") for it in self.pulls):
                raise invalid(f"A pull request already exists for {source.owner}:{branch}.")
            if len(body or "") > 65536:
                raise invalid("body is too long (maximum is 65536 characters)")
            if len(title) > 256:
                raise invalid("title is too long (maximum is 256 characters)")
            pull = Pull(self, title, body, by, source, branch, base, draft)
            if not pull.commits():
                raise invalid(f"No commits between {base} and {branch}")
            self.numbered[pull.number] = pull
        return pull

    def check(self, sha, name, conclusion, log=None, summary=None):
        """A check run, which is in progress if `conclusion` is None. With `log` it is a job of GitHub Actions."""
        with self.hub.lock:
            running = next((it for it in self.check_runs if (it.sha, it.name, it.result) == (sha, name, None)), None)
            run = Check(
                running.id if running else self.hub.next_id(), sha, name, conclusion, self.hub.now(), summary, log
            )
            self.check_runs = [*(it for it in self.check_runs if it is not running), run]
        return run

    def status(self, sha, context, state, description=None):
        self.statuses.append(Check(self.hub.next_id(), sha, context, state, self.hub.now(), description))
        return self.statuses[-1]
