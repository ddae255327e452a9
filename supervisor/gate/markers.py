"""Finds conflict markers, without taking a manual's example or an underlined heading for one."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.merging import merge

_LABELLED = r"^(<{7,}|>{7,}|\|{7,}) "
_DIVIDER = r"^={7}[[:space:]]?$"
_RAW_DIFF = ("--text", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True)
class Markers:
    files: list[str] = field(default_factory=list)
    """Those that would gain a marker by the landing."""
    in_history: bool = False


def find_markers(git: Git, tip: str, commit: str, merged_tree: str) -> Markers:
    own = (commit, f"^{tip}")
    if not _ever_added(git, own, f"{_LABELLED}|{_DIVIDER}"):
        return Markers()
    # A divider on its own is also how a heading is underlined, so it counts only where there was a conflict.
    conflicted: set[str] = set()
    for line in git.run("rev-list", "--merges", "--parents", *own, "--").splitlines():
        _, ours, theirs, *_ = line.split()
        conflicted.update(merge(git, ours, theirs, ()).conflicts)
    options = ("-r", "-z", "-M", "--name-only", "--diff-filter=d", *_RAW_DIFF, f"-G{_LABELLED}|{_DIVIDER}")
    files = []
    for path in git.paths("diff-tree", *options, tip, merged_tree):
        before, after = (_count(git, tree, path, path in conflicted) for tree in (tip, merged_tree))
        if after > before:
            files.append(path)
    return Markers(files, _ever_added(git, own, _LABELLED))


def _ever_added(git: Git, revisions: tuple[str, str], pattern: str) -> bool:
    options = ("--no-show-signature", "--diff-merges=first-parent", "--no-patch", "--format=%H", *_RAW_DIFF)
    return bool(git.run("log", *options, f"-G{pattern}", *revisions, "--"))


def _count(git: Git, tree: str, path: str, dividers: bool) -> int:
    setting = git.paths("check-attr", "-z", "conflict-marker-size", "--", path)[-1]
    size = int(setting) if setting.isdigit() else 7
    text = git.attempt("cat-file", "blob", f"{tree}:{path}").out
    found = len(re.findall(rf"(?m)^([<>|])\1{{{size - 1}}} ", text))
    if dividers:
        lines = [line.rstrip("\r") for line in text.split("\n")]
        found += sum(line == "=" * size and len(above) != size for above, line in pairwise(["", *lines]))
    return found
