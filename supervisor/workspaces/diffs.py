"""What a task has changed, for people to read. Nothing here takes a lock in a worker's git directory."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.core.status import State
from devspace.supervisor.core.task import Task
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces.preview import Watch, preview
from devspace.supervisor.workspaces.trees import linked_to
from devspace.supervisor.workspaces.worktree import has_files

LONGEST_PATCH = 200_000
"""Characters shown of one file's patch."""

_LARGEST = ("-c", "core.bigFileThreshold=8m")
_DIFF = (*_LARGEST, "diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True)
class DiffSize:
    files: int = 0
    added: int = 0
    removed: int = 0


@dataclass(frozen=True)
class FileDiff:
    path: str
    added: int
    removed: int
    patch: str
    """As git prints it. It may hold control characters."""


@dataclass(frozen=True)
class _Measured:
    of: tuple[object, ...]
    size: DiffSize
    watch: Watch | None


_measured: dict[tuple[Path, int], _Measured] = {}


def diff_size(repo: Repo, task: Task, target: str) -> DiffSize:
    """Runs no git while the task's files stay as they are, so it may be polled."""
    key, worktree = (repo.common, task.serial), _live_worktree(task)
    subject = (task.state, task.submitted, task.saved_ref, task.landed_as, worktree, target)
    known = _measured.pop(key, None)
    watch = known.watch if known and known.of == subject else Watch(worktree) if worktree else None
    if (watch and watch.changed()) or not known or known.of != subject:
        known = _Measured(subject, _size(_counts(*_sides(repo, task, target))), watch)
    _measured[key] = known
    return known.size


def landed_sizes(repo: Repo, commits: Iterable[str]) -> dict[str, DiffSize]:
    """What each commit brought to the target, with one git call for all. One that git no longer has is left out."""
    if not (listed := "".join(f"{commit}\n" for commit in commits if commit)):
        return {}
    which = ("--ignore-missing", "--no-walk", "--stdin", "--first-parent", "-m")
    how = ("--numstat", "-M", "--no-relative", "--no-textconv", "--no-show-signature", "--format=%x00%H")
    sizes = {}
    for entry in repo.git.run(*_LARGEST, "log", *which, *how, stdin=listed).split("\0")[1:]:
        commit, *rows = filter(None, entry.split("\n"))
        sizes[commit] = _size([_count(row) for row in rows])
    return sizes


def file_diffs(repo: Repo, task: Task, target: str) -> list[FileDiff]:
    git, ends = _sides(repo, task, target)
    return diffs_between(git, *ends) if ends else []


def diffs_between(git: Git, *ends: str) -> list[FileDiff]:
    patches: list[str] = []
    for patch in re.split(r"(?m)^(?=diff --git )", git.run(*_DIFF, "--patch", *ends))[1:]:
        # A file that becomes a link is printed as two patches.
        if patches and patches[-1].partition("\n")[0] == patch.partition("\n")[0]:
            patches[-1] += patch
        else:
            patches.append(patch)
    rows = zip(_counts(git, ends), patches, strict=True)
    return [FileDiff(*counts, _shortened(patch)) for counts, patch in rows]


def _live_worktree(task: Task) -> Path | None:
    """The worktree, if that is where the task's work is to be read."""
    if not task.workspace or task.state == State.LANDED or _submitted(task):
        return None
    folder = task.begun.files
    return folder.worktree if has_files(folder) and linked_to(folder.worktree) else None


def _submitted(task: Task) -> str:
    return task.submitted if task.state in (State.LANDING, State.WAITING) else ""


def _sides(repo: Repo, task: Task, target: str) -> tuple[Git, tuple[str, ...]]:
    """The two commits to compare (none if there is nothing to show), and a git that can read them."""
    git, workspace = repo.git, task.workspace
    if task.state == State.LANDED:
        landed = task.landed_as and git.resolve(task.landed_as)
        return git, (f"{landed}^", landed) if landed else ()
    if worktree := _live_worktree(task):
        git, work = preview(repo, worktree)
    else:
        names = [_submitted(task), f"refs/heads/{task.begun.branch}" if workspace else "", task.saved_ref]
        work = next((commit for name in names if name and (commit := git.resolve(name))), "")
    base = work and git.attempt("merge-base", f"refs/heads/{target}", work).out
    # The target is deleted once it has been shipped.
    base = base or (work and (workspace.base if workspace else git.attempt("merge-base", "HEAD", work).out))
    return git, (base, work) if base else ()


def _counts(git: Git, ends: tuple[str, ...]) -> list[tuple[str, int, int]]:
    counts = []
    fields = iter(git.paths(*_DIFF, "-z", "--numstat", *ends) if ends else ())
    for field in fields:
        path, added, removed = _count(field)
        if not path:  # a rename: the old name, then the new
            _, path = next(fields), next(fields)
        counts.append((path, added, removed))
    return counts


def _count(row: str) -> tuple[str, int, int]:
    added, removed, path = row.split("\t", 2)
    return path, int(added.replace("-", "0")), int(removed.replace("-", "0"))


def _size(counts: list[tuple[str, int, int]]) -> DiffSize:
    return DiffSize(len(counts), sum(row[1] for row in counts), sum(row[2] for row in counts))


def _shortened(patch: str) -> str:
    if len(patch) <= LONGEST_PATCH:
        return patch
    return f"{patch[:LONGEST_PATCH]}\n[{len(patch) - LONGEST_PATCH:,} more characters are not shown]\n"
