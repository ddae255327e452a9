"""One exchange with a shared remote: push this machine's changes, then fetch everyone's. For a background thread."""

import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from devspace.supervisor.gate.history import History, Landings
from devspace.supervisor.gate.remote import Rejected
from devspace.supervisor.gate.target import Branch, Moved, Obstacle
from devspace.supervisor.gate.wording import sentence
from devspace.supervisor.machines.claims import Board, Change, Claim, Postings
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.trees import working_state


@dataclass(frozen=True)
class Wish:
    """What one claim's ref should become."""

    name: str
    old: str
    claim: Claim | None
    worktree: Path | None = None
    """Where to take work in progress from."""


@dataclass
class Errand:
    wishes: list[Wish] = field(default_factory=list)
    spend: tuple[str, float] | None = None
    """The commit that this machine's ref has now, and the dollars that it should say."""

    def __bool__(self) -> bool:
        return bool(self.wishes or self.spend)


@dataclass(frozen=True)
class News:
    postings: Postings
    landings: Landings
    ahead: str
    """The target's commit on the remote, if the local branch lacks it."""
    behind_because: str
    refusal: str
    """Why the remote would not take a change that had no rival."""


def exchange(board: Board, history: History, errand: Errand, ledgers: set[str], with_work: bool) -> News:
    changes = [_change(board, wish, with_work) for wish in errand.wishes]
    if errand.spend:
        changes.append(Change(f"spend/{board.owner}", errand.spend[0], board.write_spend(errand.spend[1])))
    refusal = ""
    with board.remote.turn:
        try:
            if changes:
                board.push(changes)
        except Rejected as rejected:
            refusal = rejected.message
        # A claim counts only once a later fetch shows it, with the task still not landed: its ref is also absent, and
        # so free to take, just after another machine has landed the task.
        tip = board.fetch()
        postings = board.read()
    if not any(postings.commit(change.name) == change.old for change in changes):
        refusal = ""
    ahead, because = _catch_up(Branch(board.remote.repo, board.target), tip, ledgers)
    return News(postings, history.at(tip) if tip else {}, ahead, because, refusal)


def _change(board: Board, wish: Wish, with_work: bool) -> Change:
    claim = wish.claim
    if claim and wish.worktree and with_work:
        # The worktree is in use and may be in any state. The claim must be renewed all the same.
        with contextlib.suppress(DevspaceError, OSError):
            claim = replace(claim, work=_work_in_progress(wish.worktree, board.target), inherited=False)
    return Change(f"claims/{wish.name}", wish.old, board.write_claim(claim) if claim else "")


def _work_in_progress(worktree: Path, target: str) -> str:
    """The files as they are now, as one commit: the branch's own commits could hold a copied file."""
    git = Git(worktree)
    base = git.run("merge-base", "HEAD", f"refs/heads/{target}")
    tree, _ = working_state(git)
    unchanged = tree == git.run("rev-parse", f"{base}^{{tree}}")
    return "" if unchanged else git.commit_tree(tree, [base], "Work in progress")


def _catch_up(branch: Branch, published: str, ledgers: set[str]) -> tuple[str, str]:
    git = branch.repo.git
    local, _ = branch.read()
    if not published or not local or local == published or git.is_ancestor(published, local):
        return "", ""
    # A branch with commits of its own is merged by the gate, with a check, when it next lands something.
    if git.is_ancestor(local, published):
        try:
            branch.move(local, published, ledgers)
        except Obstacle as obstacle:
            return published, sentence(obstacle)
        except Moved:
            return published, ""
        return "", ""
    return published, ""
