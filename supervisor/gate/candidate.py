"""Builds the commit that would land a task, with no checkout, and refuses work that must not land."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from devspace.supervisor.config import FILE_NAME
from devspace.supervisor.gate.history import TRAILER
from devspace.supervisor.gate.merging import merge
from devspace.supervisor.gate.wording import listing
from devspace.supervisor.git import Git
from devspace.supervisor.model import Spec
from devspace.supervisor.sprint.scopes import covers

_MARKER = "^(<{7,}|>{7,}) "
_RAW_DIFF = ("--text", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True)
class Submission:
    """What the gate needs of a task, fixed at the moment that it joins a round."""

    serial: int
    key: str
    spec: Spec
    commit: str
    message: str
    needs_review: bool = False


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


@dataclass(frozen=True)
class Rules:
    target: str
    union: tuple[str, ...]
    ledgers: Collection[str]
    copied: Collection[str]


def draft(git: Git, tip: str, submission: Submission, rules: Rules) -> Draft | Refusal:
    merged = merge(git, tip, submission.commit, rules.union)
    removed = _removed_lines(git, tip, merged.tree)
    faults = _trespasses(submission.spec, removed, rules)
    if not merged.clean:
        files = merged.conflicts or ["a renamed folder"]
        advice = f"{rules.target} has been merged into your branch. Resolve each conflict, keeping both sides' intent."
        faults.insert(0, _fault(f"conflicts with {rules.target} in", files, advice))
    own = (submission.commit, f"^{tip}")
    once_marked = _history_has_markers(git, own)
    if once_marked and merged.clean and (marked := _marked_files(git, tip, merged.tree)):
        faults.append(_fault("leaves conflict markers in", marked, "Resolve the conflicts and remove the markers."))
    if faults:
        reason = "; ".join(fault.reason for fault in faults)
        return Refusal(reason, "\n\n".join(fault.message for fault in faults))
    keeps_history = not once_marked and _history_may_land(git, own, rules.copied)
    return Draft(merged.tree, (tip, submission.commit) if keeps_history else (tip,), list(removed))


def _fault(what: str, files: list[str], advice: str) -> Refusal:
    lines = "".join(f"- {path}\n" for path in files[:50]) + (f"and {len(files) - 50} more\n" * (len(files) > 50))
    return Refusal(f"{what} {listing(files)}", f"Your work {what}:\n{lines}{advice}")


def _removed_lines(git: Git, old: str, new: str) -> dict[str, bool]:
    """Each changed path, and whether the change does more than add lines."""
    rows = git.paths("diff-tree", "-r", "-z", "--numstat", "--no-renames", old, new)
    return {path: removed != "0" for _, removed, path in (row.split("\t", 2) for row in rows)}


def _trespasses(spec: Spec, changed: dict[str, bool], rules: Rules) -> list[Refusal]:
    # Folded, because on macOS Devspace.toml is the same file.
    reserved = {path.casefold() for path in (FILE_NAME, *rules.ledgers)}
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


def _history_has_markers(git: Git, revisions: tuple[str, str]) -> bool:
    options = ("--no-show-signature", "--diff-merges=first-parent", "--no-patch", "--format=%H", *_RAW_DIFF)
    return bool(git.run("log", *options, f"-G{_MARKER}", *revisions, "--"))


def _history_may_land(git: Git, revisions: tuple[str, str], copied: Collection[str]) -> bool:
    """Whether the branch has commits of its own, and none holds a copied file or poses as a landing."""
    options = ("--no-show-signature", "--diff-merges=first-parent", "--name-only", "--no-renames", "--format=%H %B")
    entries = git.paths("log", "-z", *options, *revisions, "--")
    return bool(entries) and not any(TRAILER in entry or entry.removeprefix("\n") in copied for entry in entries)


def _marked_files(git: Git, old: str, new: str) -> list[str]:
    """Files that gain conflict markers. Those that the target already has, as in a manual, are left alone."""
    marked = []
    options = ("-r", "-z", "-M", "--name-only", "--diff-filter=d", *_RAW_DIFF)
    for path in git.paths("diff-tree", *options, f"-G{_MARKER}", old, new):
        size = git.paths("check-attr", "-z", "conflict-marker-size", "--", path)[-1]
        length = size if size.isdigit() else "7"
        marker = re.compile(rf"(?m)^(?:<{{{length}}}|>{{{length}}}) ")
        before, after = (marker.findall(git.attempt("cat-file", "blob", f"{tree}:{path}").out) for tree in (old, new))
        if len(after) > len(before):
            marked.append(path)
    return marked
