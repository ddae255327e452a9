"""The branch that work lands on: opening it, and moving it without harm to a checkout that has it out."""

import os
import threading
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.shipped import cut_point
from devspace.supervisor.gate.squashes import is_shipped
from devspace.supervisor.gate.ticks import LedgerUpdate, plan_update
from devspace.supervisor.ledger.location import plan_files
from devspace.supervisor.system.checkout import CheckedOutFile
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.git import NO_HOOKS, Git, Result
from devspace.supervisor.system.repo import Repo, file_stamp, slug
from devspace.supervisor.system.text import listing, short
from devspace.supervisor.workspaces.folders import is_folder

KEEP_TRYING = 8 * 3600
"""Seconds for which a supervisor with nothing else to do stays to see whether an obstacle goes away."""
_LOCK_PAUSES = (0.05, 0.2, 0.5, 1.0)
"""An editor's own git holds a lock for a moment now and then."""
_moving = threading.Lock()


class Obstacle(DevspaceError):
    """Something that is no fault of the work keeps it from landing for now."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint, Exit.NEEDS_PERSON)


class Moved(Exception):
    """The branch is no longer where it was when the candidate was built."""


@dataclass(frozen=True)
class Target:
    branch: str
    source: str | None
    base: str
    exists: bool = True


def require_usable(git: Git, config: Config) -> None:
    """Raises for a `gate.target` or a `gate.remote` that git would refuse."""
    name, remote = config.gate.target, config.gate.remote
    if name and (
        name.startswith("-") or name == "HEAD" or not git.attempt("check-ref-format", f"refs/heads/{name}").ok
    ):
        raise DevspaceError(f"{name!r} cannot be the name of a branch.", "Change gate.target in devspace.toml.")
    if remote and remote not in git.run("remote").split("\n"):
        hint = f"Change gate.remote in devspace.toml, or run: git remote add {remote} URL"
        raise DevspaceError(f"This repository has no remote called {remote!r}.", hint)


def current_work(git: Git) -> tuple[str | None, str]:
    """The branch that is checked out, if one is, and its commit."""
    found = git.attempt("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
    if not found.ok:
        raise DevspaceError("The current branch has no commits.", "Make a first commit, then try again.")
    head, ref = found.out.split("\n")[:2]
    return ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None, head


def open_target(repo: Repo, name: str, config: Config, known: Sprint | None, unfinished_at: str = "") -> Target:
    """`unfinished_at` is where the target was last seen, if the sprint still has tasks to land on it."""
    git, remote = repo.git, config.gate.remote
    branch = config.gate.target or f"sprint/{slug(name)}"
    require_usable(git, config)
    current, head = current_work(git)
    target = Branch(repo, branch)
    tip, _ = target.read()
    if known and known.target != branch:
        known = None
    if not tip:
        published = remote and git.resolve(f"refs/remotes/{remote}/{branch}")
        tip = published or cut_point(git, remote, branch, current, head) or head
        if known and unfinished_at and git.resolve(unfinished_at) and not is_shipped(git, unfinished_at, tip):
            raise Obstacle(
                f"The branch {branch} has been deleted, and the rest of {name} builds on the work that it held.",
                f"To bring it back, run: git branch {branch} {short(unfinished_at)}\n"
                f"To go on without that work, run: git branch {branch} {short(tip)}",
            )
        target.create(tip)
        return Target(branch, current, tip)
    if remote and known and known.source and not known.active:
        again = cut_point(git, remote, branch, known.source, git.resolve(f"refs/heads/{known.source}") or head, tip)
        tip = again if again and target.try_move(tip, again) else tip
    may_move = tip != head and not config.gate.target and _may_start_anew(git, tip, head, known, shared=bool(remote))
    if may_move and target.try_move(tip, head):
        return Target(branch, current, head)
    if known:
        return Target(branch, known.source or current, known.base)
    return Target(branch, current, git.attempt("merge-base", tip, head).out or tip)


def put_away_target(repo: Repo, config: Config, known: Sprint | None) -> Target | None:
    """For a sprint whose branch has been tidied away. It stays away until a task needs it."""
    if not (known and known.to_cut) or config.gate.target or Branch(repo, known.target).read()[0]:
        return None
    git = repo.git
    require_usable(git, config)
    current, head = current_work(git)
    has_source = known.source and git.resolve(f"refs/heads/{known.source}")
    # More work goes to the current branch, unless it would lack what it builds on.
    moves_on = current and (not has_source or (known.shipped_as and git.is_ancestor(known.shipped_as, head)))
    return Target(known.target, current if moves_on else known.source, known.base, exists=False)


def _may_start_anew(git: Git, tip: str, head: str, known: Sprint | None, shared: bool) -> bool:
    """Whether the sprint's branch may be cut again, unchecked, from a commit of the user's that contains it."""
    if known is None:
        return not shared and git.is_ancestor(tip, head)
    # Workers rely on where the branch is, and other machines may have begun on one that has no landing yet.
    if known.active or (shared and tip == known.base):
        return False
    # After a squash the branch has to be set back, which only a local one may be.
    is_in = git.is_ancestor if shared else partial(is_shipped, git)
    # A branch made from the sprint's, to try its work out, contains it too.
    source = known.source and git.resolve(f"refs/heads/{known.source}")
    return is_in(tip, head) and (not source or is_in(tip, source))


def plan_paths(sprint: Sprint) -> list[str]:
    """Where the files of its plan are within the checkout, if they are there at all."""
    if sprint.ledger is None:
        return []
    checkout, files = Path(sprint.checkout).resolve(), plan_files(Path(sprint.checkout, sprint.ledger).resolve())
    return [file.relative_to(checkout).as_posix() for file in files if file.is_relative_to(checkout)]


def has_own_ledger(sprint: Sprint) -> bool:
    """False while the checkout holds another branch's version of it."""
    head = sprint.ledger_head
    return not (sprint.ledger and head) or CheckedOutFile(Path(sprint.ledger)).is_version_of(head)


def ledger_paths(store: Store) -> set[str]:
    """With each folder that is a plan, since a new file in it would be a new task."""
    paths = set()
    for sprint in store.open_sprints():
        paths.update(files := plan_paths(sprint))
        if files and Path(sprint.checkout, str(sprint.ledger)).is_dir():
            paths.add(f"{Path(files[0]).parent}/")
    return paths


@dataclass(frozen=True)
class Branch:
    repo: Repo
    name: str

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.name}"

    def stamp(self) -> object:
        """Changes when the branch may have moved. Runs no git."""
        return [file_stamp(self.repo.common / name) for name in (self.ref, "packed-refs", "reftable/tables.list")]

    def read(self) -> tuple[str, Path | None]:
        """Its commit ("" if there is no such branch), and the checkout that has it out."""
        fields = "%(refname)%00%(objectname)%00%(worktreepath)"
        found = self.repo.git.run("for-each-ref", "--count=1", f"--format={fields}", self.ref).split("\0")
        if found[0] != self.ref:
            return "", None
        return found[1], Path(found[2]) if found[2] and Path(found[2], ".git").exists() else None

    def create(self, commit: str) -> None:
        created = self.repo.git.attempt(
            *NO_HOOKS, "update-ref", "-m", "devspace: open the sprint", self.ref, commit, ""
        )
        if not created.ok:
            hint = "Rename the branch that is in the way, or set gate.target in devspace.toml."
            raise DevspaceError(f"The branch {self.name} cannot be made: {created.err}", hint)

    def require_room(self, checkout: Path | None, changed: Iterable[str], old: str) -> None:
        """Raise Obstacle if changing these paths would touch an edit, an untracked file or an ignored one."""
        for folder in (self.repo.common, *self.repo.common.glob("worktrees/*")):
            for rebasing in folder.glob("rebase-*/head-name"):
                if rebasing.read_bytes().strip() == os.fsencode(self.ref):
                    raise Obstacle(f"{self.name} is being rebased.", "Finish or abort the rebase.")
        if checkout is None:
            return
        git = Git(checkout)
        # A fast-forward leaves a submodule's own checkout as it is.
        status = git.paths("status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules=all")
        edited = {entry[3:] for entry in status}
        tracked = set(git.paths("ls-tree", "-r", "-z", "--name-only", old))
        in_the_way: list[str] = []
        for path in changed:
            if path in edited:
                in_the_way.append(path)
            elif path not in tracked:
                in_the_way += (name for name in _standing_at(git, path) if name not in tracked)
        if in_the_way:
            raise Obstacle(
                f"{self.name} is checked out in {checkout}, where landing would overwrite your {listing(in_the_way)}.",
                "Commit or move what is in the way, or switch that checkout to another branch.",
            )

    def require_room_for(
        self, checkout: Path | None, old: str, new: str, ledgers: Collection[str]
    ) -> list[LedgerUpdate]:
        """The same for a whole move. Returns what to do to each ledger that only its ticks would put in the way."""
        changed, updates = [], {}
        if checkout:
            git = Git(checkout)
            changed = git.paths("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)
            updates = {path: plan for path in changed if path in ledgers and (plan := plan_update(git, path, old, new))}
        self.require_room(checkout, (path for path in changed if path not in updates), old)
        return list(updates.values())

    def move(self, old: str, new: str, ledgers: Collection[str] = ()) -> None:
        """Fast-forward, with the checkout if there is one. Raises Moved or Obstacle."""
        with _moving:
            for pause in (*_LOCK_PAUSES, 0):
                tip, checkout = self.read()
                if tip == new:
                    return
                if tip != old:
                    raise Moved
                result = self._fast_forward(checkout, old, new, ledgers)
                if result.ok:
                    return
                if not pause or ".lock" not in result.err:
                    break
                time.sleep(pause)
        if self.read()[0] != old:
            raise Moved
        raise Obstacle(f"{self.name} cannot be moved{f' in {checkout}' if checkout else ''}: {result.err}")

    def _fast_forward(self, checkout: Path | None, old: str, new: str, ledgers: Collection[str]) -> Result:
        updates = self.require_room_for(checkout, old, new, ledgers)
        if checkout is None:
            return self.repo.git.attempt(*NO_HOOKS, "update-ref", "-m", "devspace: land", self.ref, new, old)
        git = Git(checkout)
        for update in updates:
            if not (staged := update.apply(git)).ok:
                return staged
        # One git command moves files, index and branch, and it runs to its end even if the supervisor is killed.
        options = ("--ff-only", "--no-overwrite-ignore", "--no-verify-signatures", "--no-squash", "--quiet")
        return git.attempt(*NO_HOOKS, "merge", *options, new, env={"GIT_REFLOG_ACTION": "devspace: land"})

    def try_move(self, old: str, new: str, ledgers: Collection[str] = ()) -> bool:
        try:
            self.move(old, new, ledgers)
        except (Obstacle, Moved):
            return False
        return True


def _standing_at(git: Git, path: str) -> list[str]:
    """The files that a new file at `path` would replace: there, below it, or in place of one of its folders."""
    for name in accumulate(path.split("/"), "{}/{}".format):
        if not os.path.lexists(f"{git.path}/{name}"):
            return []
        if not is_folder(git.path / name):
            return [name]
    return git.paths("ls-files", "-z", "--others", "--", f":(literal){path}")
