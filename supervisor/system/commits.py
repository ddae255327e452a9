"""Reads and makes the commits that others will see, signed if `commit.gpgsign` says so.

Commits that only save work are made by `Git.commit_tree`, which needs no signer.
"""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.git import Git, without_repository
from devspace.supervisor.system.text import duration, one_line

SIGNER_SECONDS = 60.0
"""Long enough to touch a hardware key or type a passphrase."""
_FIELDS = ("%H", "%T", "%P", "%an", "%ae", "%ad", "%B")


@dataclass(frozen=True)
class Author:
    name: str
    email: str
    date: str


@dataclass(frozen=True)
class Draft:
    """A commit that is still to be made."""

    tree: str
    parents: tuple[str, ...]
    message: str
    author: Author | None = None
    """None: the user, now."""


def read_commits(git: Git, *revisions: str) -> dict[str, Draft]:
    """By id, parents before children."""
    options = ("--reverse", "--topo-order", "--no-commit-header", "--encoding=UTF-8", "--date=raw")
    listed = git.run("rev-list", *options, f"--format=%x00{'%x00'.join(_FIELDS)}", *revisions, "--").split("\0")[1:]
    rows = (listed[start : start + len(_FIELDS)] for start in range(0, len(listed), len(_FIELDS)))
    return {
        commit: Draft(tree, tuple(parents.split()), message.rstrip("\n") + "\n", Author(name, email, f"@{date}"))
        for commit, tree, parents, name, email, date, message in rows
    }


class SigningFailed(DevspaceError):
    def __init__(self, why: str) -> None:
        hint = "commit.gpgsign is on. See that this signs without asking: git commit-tree -S -m test 'HEAD^{tree}'"
        super().__init__(f"git could not sign a commit: {why}.", hint, Exit.NEEDS_PERSON)


@dataclass
class Committer:
    """For one piece of work, since it reads git's configuration once, and does not ask a failed signer again."""

    git: Git
    environment: Mapping[str, str]
    """That of the person's shell, which leads to their SSH or GPG agent."""
    timeout: float = SIGNER_SECONDS
    """For one signature, which never gets more than SIGNER_SECONDS."""
    while_waiting: Callable[[], None] = lambda: None
    """May raise, to give up on the signer."""
    made: dict[tuple[Draft, bool], str] = field(default_factory=dict)
    """Each commit so far, by its draft and whether it is signed. Asking again gives the same one."""
    may_sign: bool = True
    """False from a caller who has seen that `commit.gpgsign` is not set, which spares asking."""
    _failure: SigningFailed | None = None

    def __post_init__(self) -> None:
        self.timeout = min(self.timeout, SIGNER_SECONDS)

    @cached_property
    def signs(self) -> bool:
        return self.may_sign and self.git.attempt("config", "--type=bool", "commit.gpgsign").out == "true"

    def commit(self, draft: Draft, signed: bool = True) -> str:
        """Raises SigningFailed. Without `signed`, it is a commit that nobody else will see."""
        key = (draft, signed and self.signs)
        if key not in self.made:
            author = vars(draft.author) if draft.author else {}
            people = self.git.identity() if author or key[1] else {}
            people |= {f"GIT_AUTHOR_{name.upper()}": value for name, value in author.items() if value}
            if key[1]:
                self.made[key] = self._sign(draft, people)
            else:
                self.made[key] = self.git.commit_tree(draft.tree, list(draft.parents), draft.message, people)
        return self.made[key]

    def copy(self, commits: Mapping[str, Draft], head: str) -> str:
        """Make these commits again, each on the copies of its parents. Returns what stands for `head`."""
        copies: dict[str, str] = {}
        for commit, draft in commits.items():
            parents = tuple(copies.get(parent, parent) for parent in draft.parents)
            copies[commit] = self.commit(Draft(draft.tree, parents, draft.message, draft.author))
        return copies.get(head, head)

    def signed(self, head: str, *limits: str) -> str:
        """`head`, or a copy in which every commit is signed, as far back as the `limits` of rev-list."""
        if not self.signs:
            return head
        raw = self.git.paths("rev-list", "--header", head, *limits, "--")
        done = [f"^{text.split()[0]}" for text in raw if "\ngpgsig" in text.partition("\n\n")[0]]
        return self.copy(read_commits(self.git, head, *done, *limits), head)

    def _sign(self, draft: Draft, people: Mapping[str, str]) -> str:
        """Not through `Git`, which cannot give up early."""
        if self._failure:
            raise self._failure
        parents = (word for parent in draft.parents for word in ("-p", parent))
        # Files, since an agent that the signer starts would hold a pipe open.
        with tempfile.TemporaryFile() as message, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            message.write(os.fsencode(draft.message))
            message.seek(0)
            process = subprocess.Popen(
                ["git", "-C", self.git.path, "commit-tree", "--gpg-sign", *parents, draft.tree],
                env=without_repository({**os.environ, **self.environment, **people}),
                stdin=message,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            ended = self._await(process)
            printed, said = (_read_back(file.fileno()) for file in (out, err))
        if process.returncode == 0:
            return printed
        why = one_line(said, 300).rstrip(".") if ended else f"the signer gave no answer in {duration(self.timeout)}"
        self._failure = SigningFailed(why or "the signer failed")
        raise self._failure

    def _await(self, process: "subprocess.Popen[bytes]") -> bool:
        """Whether it ended in time. If not, it is ended, with its signer."""
        deadline = time.monotonic() + self.timeout
        try:
            while time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
                    return True
                self.while_waiting()
            return False
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def _read_back(descriptor: int) -> str:
    return os.pread(descriptor, 4096, 0).decode(errors="replace").strip()
