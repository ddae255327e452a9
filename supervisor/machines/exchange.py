"""One exchange with a shared remote: push this machine's changes, then fetch everyone's. For a background thread."""

import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from devspace.supervisor.gate.history import History, Landings
from devspace.supervisor.gate.remote import Rejected
from devspace.supervisor.gate.shared import Claim
from devspace.supervisor.gate.target import Branch, Moved, Obstacle
from devspace.supervisor.gate.wording import sentence
from devspace.supervisor.machines.claims import Change, RemoteState, SprintRefs
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.preview import working_state


@dataclass(frozen=True)
class ClaimUpdate:
    """What one claim's ref should become."""

    name: str
    old: str
    claim: Claim | None
    worktree: Path | None = None
    """Where to take work in progress from."""


@dataclass
class Push:
    updates: list[ClaimUpdate] = field(default_factory=list)
    spend: tuple[str, float] | None = None
    """The commit that this machine's ref has now, and the dollars that it should say."""

    def __bool__(self) -> bool:
        return bool(self.updates or self.spend)


@dataclass(frozen=True)
class Fetched:
    state: RemoteState
    landings: Landings
    ahead: str
    """The target's commit on the remote, if the local branch lacks it."""
    behind_because: str
    refusal: str
    """Why the remote would not take a change that had no rival."""


def exchange(refs: SprintRefs, history: History, push: Push, ledgers: set[str], with_work: bool) -> Fetched:
    changes = [_change(refs, update, with_work) for update in push.updates]
    if push.spend:
        changes.append(Change(f"spend/{refs.owner}", push.spend[0], refs.write_spend(push.spend[1])))
    refusal = ""
    with refs.remote.turn:
        try:
            if changes:
                refs.push(changes)
        except Rejected as rejected:
            refusal = rejected.message
        # A claim counts only once a later fetch shows it, with the task still not landed: its ref is also absent, and
        # so free to take, just after another machine has landed the task.
        tip = refs.fetch()
        state = refs.read()
    if not any(state.commit(change.name) == change.old for change in changes):
        refusal = ""
    ahead, because = _catch_up(Branch(refs.remote.repo, refs.target), tip, ledgers)
    return Fetched(state, history.at(tip) if tip else {}, ahead, because, refusal)


def _change(refs: SprintRefs, update: ClaimUpdate, with_work: bool) -> Change:
    claim = update.claim
    if claim and update.worktree and with_work:
        # The worktree is in use and may be in any state. The claim must be renewed all the same.
        with contextlib.suppress(DevspaceError, OSError):
            claim = replace(claim, work=_work_in_progress(update.worktree, refs.target), inherited=False)
    return Change(f"claims/{update.name}", update.old, refs.write_claim(claim) if claim else "")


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
