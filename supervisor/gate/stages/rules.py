"""What no change may do: conflict, leave markers, or touch files that are not its to touch."""

import re
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from devspace.supervisor.gate.candidate import Candidate
from devspace.supervisor.gate.history import REVERT_TRAILER, TRAILER
from devspace.supervisor.gate.outcomes import Refusal
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import CONFIG_FILE
from devspace.supervisor.system.text import listing
from devspace.supervisor.workspaces.merging import merge
from devspace.supervisor.workspaces.scope import outside, undo_advice

# git reads these two as well, so they keep to POSIX.
_LABELLED = r"(<{7,}|>{7,}|\|{7,}) "
_DIVIDER = "={7}[ \t\r]?$"
_RAW_DIFF = ("--text", "--no-ext-diff", "--no-textconv")


def judge(candidate: Candidate) -> Refusal | None:
    merged, log = candidate.merged, _own_commits(candidate)
    copied = {*candidate.lander.setting.copied, *candidate.submission.copied}
    faults, strays = _trespasses(candidate, copied)
    if not merged.clean:
        files = merged.conflicts or ["a renamed folder"]
        faults.insert(0, _fault(f"conflicts with {candidate.target} in", files, "Neither side may be dropped."))
    elif re.search(rf"(?m)^[+-]({_LABELLED}|{_DIVIDER})", log) and (marked := _gaining_markers(candidate)):
        faults.append(_fault("leaves conflict markers in", marked, "Resolve the conflicts and remove them."))
    if faults:
        reason = "; ".join(fault.reason for fault in faults)
        return Refusal(reason, "\n\n".join(fault.message for fault in faults), outside_scope=tuple(strays))
    candidate.keeps_history &= _history_may_land(log, copied)
    return None


def _fault(what: str, files: list[str], advice: str) -> Refusal:
    lines = "".join(f"- {path}\n" for path in files[:50]) + (f"and {len(files) - 50} more\n" * (len(files) > 50))
    return Refusal(f"{what} {listing(files)}", f"Your work {what}:\n{lines}{advice}")


def _trespasses(candidate: Candidate, private_files: Collection[str]) -> tuple[list[Refusal], list[str]]:
    """The faults, and the files that a wider scope would excuse."""
    spec, changed, union = candidate.spec, candidate.changed, candidate.config.gate.union
    config_file = str(Path(candidate.lander.setting.repo.subfolder, CONFIG_FILE))
    # Folded, because on macOS Devspace.toml is the same file.
    reserved = {path.casefold() for path in (CONFIG_FILE, config_file, *candidate.lander.ledgers)}
    copied = {path.casefold() for path in private_files}
    settings = [path for path in changed if reserved & {path.casefold(), f"{Path(path).parent}/".casefold()}]
    private = [path for path in changed if path.casefold() in copied]
    strays = [path for path in outside(spec.files, changed, union) if path not in settings and path not in private]
    undo = undo_advice(candidate.target)
    kinds = [
        (f"touches files outside its scope ({', '.join(spec.files)}), namely", strays, undo),
        ("touches files that only a person may change, namely", settings, undo),
        ("commits private files that devspace copied in, namely", private, "Untrack them: `git rm --cached FILE`."),
    ]
    return [_fault(what, files, advice) for what, files, advice in kinds if files], strays


def _own_commits(candidate: Candidate) -> str:
    """The message, files and patch of each commit of the worker's. Only a message's lines start with a space."""
    shown = ("--format=%n%w(0,1,1)%B", "--raw", "-z", "--patch", "-U0", "--diff-merges=first-parent", "--no-renames")
    revisions = (candidate.submission.commit, f"^{candidate.onto}", "--")
    return candidate.git.run("log", "--no-show-signature", "--no-color", *shown, *_RAW_DIFF, *revisions)


def _history_may_land(log: str, copied: Collection[str]) -> bool:
    """Whether the branch has commits of its own, and none holds a marker or a copied file, or poses as a landing."""
    files = re.findall(r":\d{6} \d{6} \w+ \w+ [A-Z]\0([^\0]+)", log)
    unfit = re.search(rf"(?m)^[+-]{_LABELLED}|^ .*({TRAILER}|{REVERT_TRAILER})", log) or any(
        path in copied for path in files
    )
    return bool(log) and not unfit


def _gaining_markers(candidate: Candidate) -> list[str]:
    """The files that would gain a conflict marker. A manual's example or an underlined heading is none."""
    git, onto, tree = candidate.git, candidate.onto, candidate.tree
    # A divider on its own is also how a heading is underlined, so it counts only where there was a conflict.
    conflicted: set[str] = set()
    for line in git.run(
        "rev-list", "--merges", "--parents", candidate.submission.commit, f"^{onto}", "--"
    ).splitlines():
        _, ours, theirs, *_ = line.split()
        conflicted.update(merge(git, ours, theirs, ()).conflicts)
    options = ("-r", "-z", "-M", "--name-only", "--diff-filter=d", *_RAW_DIFF, f"-G^({_LABELLED}|{_DIVIDER})")
    return [
        path
        for path in git.paths("diff-tree", *options, onto, tree)
        if (path in candidate.changed or path in conflicted)
        and _markers(git, tree, path, path in conflicted) > _markers(git, onto, path, path in conflicted)
    ]


def _markers(git: Git, tree: str, path: str, dividers: bool) -> int:
    setting = git.paths("check-attr", "-z", "conflict-marker-size", "--", path)[-1]
    size = int(setting) if setting.isdigit() else 7
    text = git.attempt("cat-file", "blob", f"{tree}:{path}").out
    found = len(re.findall(rf"(?m)^([<>|])\1{{{size - 1}}} ", text))
    if dividers:
        lines = [line.rstrip("\r") for line in text.split("\n")]
        found += sum(line == "=" * size and len(above) != size for above, line in pairwise(["", *lines]))
    return found
