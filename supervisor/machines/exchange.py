"""One exchange with a shared remote: push this machine's changes, then fetch everyone's. For a background thread."""

import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from devspace.supervisor.gate.history import History, Landings, Reverts
from devspace.supervisor.gate.remote import Rejected
from devspace.supervisor.gate.shared import Claim
from devspace.supervisor.gate.shipped import cut_point
from devspace.supervisor.gate.target import Branch, Moved, Obstacle
from devspace.supervisor.machines.claims import RecordWriter, RefUpdate, RemoteState, Spend, SprintRefs
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.secrets import is_secret_file
from devspace.supervisor.system.text import sentence
from devspace.supervisor.workspaces import leaks, transfer
from devspace.supervisor.workspaces.copies import brought


@dataclass(frozen=True)
class ClaimUpdate:
    """What one claim's ref should become."""

    name: str
    old: str
    claim: Claim | None
    worktree: Path | None = None
    """Where to take the worker's commits from."""


@dataclass
class Push:
    updates: list[ClaimUpdate] = field(default_factory=list)
    spend: Spend | None = None
    """What this machine's ref should say, with the commit that it has now."""

    def __bool__(self) -> bool:
        return bool(self.updates or self.spend)


@dataclass(frozen=True)
class Fetched:
    state: RemoteState
    landings: Landings
    reverts: Reverts
    ahead: str
    """The target's commit on the remote, if the local branch lacks it."""
    behind_because: str
    refusal: str
    """Why the remote would not take a change that had no rival."""
    is_miscut: bool
    """The local branch was cut in ignorance of a ship, and has nothing of its own."""
    withdrawn: str
    """Why nothing can land, if the target has been deleted there with work that the local branch holds."""


def exchange(
    refs: SprintRefs, writer: RecordWriter, history: History, push: Push, ledgers: set[str], with_work: bool
) -> Fetched:
    updates = [_with_own_commits(update, refs, writer) for update in push.updates] if with_work else push.updates
    if updates != push.updates:
        # The commits bring their history, which the remote may have dropped since the last look.
        refs.fetch()
    changes = [_change(refs, update, writer) for update in updates]
    if push.spend:
        changes.append(RefUpdate(f"spend/{refs.owner}", push.spend.commit, writer.spend(push.spend)))
    refusal = ""
    with refs.remote.lock:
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
    is_miscut = bool(ahead) and _is_miscut(refs)
    because = because or _held_back(refs, tip)
    withdrawn = "" if tip else because
    return Fetched(state, *_outcomes(refs, history, tip), ahead, because, refusal, is_miscut, withdrawn)


def _outcomes(refs: SprintRefs, history: History, published: str) -> tuple[Landings, Reverts]:
    if not published:
        return {}, {}
    remote = refs.remote
    # A squash that stands in for the branch may quote no message, but the shipped ref still tells what it holds.
    for shipped in remote.shipped.get(refs.target, ()):
        if shipped.tip != published == remote.stand_ins.get(refs.target):
            own = History(history.git, refs.sprint)
            return own.at(shipped.tip), own.reverts_at(shipped.tip)
    return history.at(published), history.reverts_at(published)


def _is_miscut(refs: SprintRefs) -> bool:
    remote, git = refs.remote, refs.remote.repo.git
    source = remote.stand_ins.get(refs.target) and remote.sources.get(refs.target)
    start = source and git.resolve(f"refs/heads/{source}")
    return bool(start and cut_point(git, remote.name, refs.target, source, start, f"refs/heads/{refs.target}"))


def _with_own_commits(update: ClaimUpdate, refs: SprintRefs, writer: RecordWriter) -> ClaimUpdate:
    """Nothing travels that the worker did not commit. Commits that hold a secret or a copied file stay here too."""
    claim, worktree = update.claim, update.worktree
    if not (claim and worktree):
        return update
    # The worktree is in use and may be in any state. The claim must be renewed all the same.
    with contextlib.suppress(DevspaceError, OSError):
        git, base = refs.remote.repo.git, f"refs/heads/{refs.target}"
        if (head := Git(worktree).run("rev-parse", "HEAD")) == claim.work:
            return replace(update, claim=replace(claim, inherited=False))
        transfer.collect(Git(worktree), head, git)
        options = ("--no-show-signature", "--cc", "--name-only", "--no-renames", "--diff-filter=d", "--format=")
        files = set(git.paths("log", "-z", *options, head, f"^{base}", "--"))
        by_name = (path for path in files if is_secret_file(path))
        private = files & brought(worktree) or any(
            not git.attempt("cat-file", "-e", f"{base}:{one}").ok for one in by_name
        )
        if files and not private and not leaks.in_history(git, base, head):
            return replace(update, claim=replace(claim, work=writer.work(claim, head, base), inherited=False))
    return update


def _change(refs: SprintRefs, update: ClaimUpdate, writer: RecordWriter) -> RefUpdate:
    claim = update.claim
    if claim and claim.work and refs.remote.rewrites.dropped_from(claim.work):
        claim = replace(claim, work="")
    return RefUpdate(f"claims/{update.name}", update.old, writer.claim(claim) if claim else "")


def _held_back(refs: SprintRefs, published: str) -> str:
    """Says at once what the gate would say when work arrives."""
    local, rewrites = f"refs/heads/{refs.target}", refs.remote.rewrites
    try:
        if rewrites.dropped_from(local, published):
            refs.remote.require_no_dropped_history(refs.target, refs.remote.repo.git.resolve(local) or "", published)
    except Obstacle as obstacle:
        return sentence(obstacle)
    return ""


def _catch_up(branch: Branch, published: str, ledgers: set[str]) -> tuple[str, str]:
    git = branch.repo.git
    local, _ = branch.read()
    if not published or not local or local == published or git.is_ancestor(published, local):
        return "", ""
    # A branch with commits of its own is merged by the gate, with a check, when it next lands something.
    try:
        if git.is_ancestor(local, published):
            branch.move(local, published, ledgers)
            return "", ""
    except Obstacle as obstacle:
        return published, sentence(obstacle)
    except Moved:
        pass
    return published, ""
