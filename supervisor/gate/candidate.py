"""Builds the commit that would land a task, with no checkout, and refuses work that must not land."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from devspace.supervisor.core.task import Spec
from devspace.supervisor.gate.history import TRAILER
from devspace.supervisor.gate.markers import Markers, find_markers
from devspace.supervisor.gate.wording import listing
from devspace.supervisor.ledger.scopes import covers
from devspace.supervisor.system.git import Git, GitError
from devspace.supervisor.system.repo import CONFIG_FILE
from devspace.supervisor.workspaces.merging import merge


@dataclass(frozen=True)
class Submission:
    """What the gate needs of a task, fixed at the moment that it joins a round."""

    serial: int
    key: str
    spec: Spec
    commit: str
    message: str
    needs_review: bool = False
    copied: frozenset[str] = frozenset()
    """The private files that its worktree was given."""


@dataclass(frozen=True)
class Draft:
    """A merge that may land, before it is made a commit."""

    tree: str
    parents: tuple[str, ...]
    changed: list[str]


@dataclass(frozen=True)
class Refusal:
    reason: str
    """One line, for people."""
    message: str
    """For the worker."""
    output: str = ""
    mergeable: bool = True
    """Whether the target can be merged into the worktree."""


@dataclass(frozen=True)
class Rules:
    target: str
    union: tuple[str, ...]
    ledgers: Collection[str]
    copied: Collection[str]
    config_file: str


def draft(git: Git, tip: str, submission: Submission, rules: Rules) -> Draft | Refusal:
    try:
        merged = merge(git, tip, submission.commit, rules.union)
    except GitError:
        if git.attempt("merge-base", tip, submission.commit).status == 1:
            return _unrelated(git, tip, rules.target)
        raise
    rules = replace(rules, copied={*rules.copied, *submission.copied})
    removed = _removed_lines(git, tip, merged.tree)
    faults = _trespasses(submission.spec, removed, rules)
    if not merged.clean:
        files = merged.conflicts or ["a renamed folder"]
        faults.insert(0, _fault(f"conflicts with {rules.target} in", files, "Neither side may be dropped."))
    markers = find_markers(git, tip, submission.commit, merged.tree) if merged.clean else Markers()
    if markers.files:
        faults.append(_fault("leaves conflict markers in", markers.files, "Resolve the conflicts and remove them."))
    if faults:
        reason = "; ".join(fault.reason for fault in faults)
        return Refusal(reason, "\n\n".join(fault.message for fault in faults))
    keeps_history = not markers.in_history and _history_may_land(git, tip, submission.commit, rules.copied)
    return Draft(merged.tree, (tip, submission.commit) if keeps_history else (tip,), list(removed))


def _unrelated(git: Git, tip: str, target: str) -> Refusal:
    """What `git commit --amend` leads to in a repository that has only one commit."""
    first = git.run("rev-list", "--first-parent", "--max-parents=0", tip, "--")
    reason = f"shares no commit with {target}"
    advice = f"Run `git reset --soft {first}`, and commit without --amend."
    return Refusal(reason, f"Your branch {reason}: the first commit was replaced. {advice}", mergeable=False)


def _fault(what: str, files: list[str], advice: str) -> Refusal:
    lines = "".join(f"- {path}\n" for path in files[:50]) + (f"and {len(files) - 50} more\n" * (len(files) > 50))
    return Refusal(f"{what} {listing(files)}", f"Your work {what}:\n{lines}{advice}")


def _removed_lines(git: Git, old: str, new: str) -> dict[str, bool]:
    """Each changed path, and whether the change does more than add lines."""
    rows = git.paths("diff-tree", "-r", "-z", "--numstat", "--no-renames", "--ignore-submodules=none", old, new)
    return {path: removed != "0" for _, removed, path in (row.split("\t", 2) for row in rows)}


def _trespasses(spec: Spec, changed: dict[str, bool], rules: Rules) -> list[Refusal]:
    # Folded, because on macOS Devspace.toml is the same file.
    reserved = {path.casefold() for path in (CONFIG_FILE, rules.config_file, *rules.ledgers)}
    copied = {path.casefold() for path in rules.copied}
    settings = [path for path in changed if path.casefold() in reserved]
    private = [path for path in changed if path.casefold() in copied]
    outside = [
        path
        for path, removes in changed.items()
        if spec.files
        and not covers(spec.files, path)
        and path.casefold() not in reserved
        and path.casefold() not in copied
        and (removes or not rules.union or not covers(rules.union, path))
    ]
    undo = f"Undo those changes: `git restore --source={rules.target} -SW -- FILE`, or `git rm FILE` for a new file."
    ask = "If the task cannot be done without them, run `devspace blocked REASON`."
    kinds = [
        (f"touches files outside its scope ({', '.join(spec.files)}), namely", outside, f"{undo} {ask}"),
        ("touches files that only a person may change, namely", settings, f"{undo} {ask}"),
        ("commits private files that devspace copied in, namely", private, "Untrack them: `git rm --cached FILE`."),
    ]
    return [_fault(what, files, advice) for what, files, advice in kinds if files]


def _history_may_land(git: Git, tip: str, commit: str, copied: Collection[str]) -> bool:
    """Whether the branch has commits of its own, and none holds a copied file or poses as a landing."""
    options = ("--no-show-signature", "--diff-merges=first-parent", "--name-only", "--no-renames", "--format=%H %B")
    entries = git.paths("log", "-z", *options, commit, f"^{tip}", "--")
    return bool(entries) and not any(TRAILER in entry or entry.removeprefix("\n") in copied for entry in entries)
