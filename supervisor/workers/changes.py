"""What a task has changed, for people to read. Nothing here takes a lock in a worker's git directory."""

import re
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.git import Git
from devspace.supervisor.model import State, Task
from devspace.supervisor.repo import Repo
from devspace.supervisor.workers.activity import Watch
from devspace.supervisor.workers.folder import WorkerFolder
from devspace.supervisor.workers.trees import working_tree

LONGEST_PATCH = 200_000
"""Characters shown of one file's patch."""

_DIFF = ("-c", "core.bigFileThreshold=8m", "diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")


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


_sizes: dict[tuple[Path, int], tuple[object, DiffSize]] = {}
_trees: dict[Path, tuple[Watch, str]] = {}


def diff_size(repo: Repo, task: Task, target: str) -> DiffSize:
    """Runs no git while the task's files stay as they are, so it may be polled."""
    key, source = (repo.common, task.serial), _source(repo, task)
    stamp = (source, target)
    if key not in _sizes or _sizes[key][0] != stamp:
        counts = _counts(repo.git, _ends(repo, task, target, source))
        _sizes[key] = stamp, DiffSize(len(counts), sum(row[1] for row in counts), sum(row[2] for row in counts))
    return _sizes[key][1]


def file_diffs(repo: Repo, task: Task, target: str) -> list[FileDiff]:
    if not (ends := _ends(repo, task, target, _source(repo, task))):
        return []
    patches: list[str] = []
    for patch in re.split(r"(?m)^(?=diff --git )", repo.git.run(*_DIFF, "--patch", *ends))[1:]:
        # A file that becomes a link is printed as two patches.
        if patches and patches[-1].partition("\n")[0] == patch.partition("\n")[0]:
            patches[-1] += patch
        else:
            patches.append(patch)
    rows = zip(_counts(repo.git, ends), patches, strict=True)
    return [FileDiff(*counts, _shortened(patch)) for counts, patch in rows]


@dataclass(frozen=True)
class _Source:
    head: str
    """The commit that the work is built on; "" if there is no work."""
    files: str
    landed: bool = False
    worktree: Path | None = None
    version: int = 0


def _source(repo: Repo, task: Task) -> _Source:
    if task.state == State.LANDED:
        return _Source(task.landed_as, task.landed_as, landed=True)
    if task.submitted and task.state != State.KILLED:
        return _Source(task.submitted, task.submitted)
    worktree = WorkerFolder(Path(task.worker.folder)).worktree if task.worker else None
    if task.worker and worktree and task.worker.base and (worktree / ".git").is_file():
        watch, tree = _trees.get(worktree) or (Watch(worktree), "")
        if watch.changed() or not tree:
            _trees.pop(worktree, None)
            tree = working_tree(worktree)
            _trees[worktree] = watch, tree
        return _Source("HEAD", tree, worktree=worktree, version=watch.version)
    if task.worker and task.worker.base and (tip := repo.git.resolve(f"refs/heads/{task.worker.branch}")):
        return _Source(tip, tip)
    return _Source(task.saved_ref, task.saved_ref)


def _ends(repo: Repo, task: Task, target: str, source: _Source) -> tuple[str, ...]:
    """The two sides to compare; none if there is nothing to show."""
    git = Git(source.worktree or repo.root)
    if not source.head or not git.resolve(source.head):
        return ()
    if source.landed:
        return f"{source.head}^", source.head
    # In mid-merge the files already hold the target's changes, which are not the task's.
    heads = [source.head, *filter(None, [source.worktree and git.resolve("MERGE_HEAD")])]
    base = git.attempt("merge-base", f"refs/heads/{target}", *heads).out or (task.worker.base if task.worker else "")
    return (base, source.files) if base else ()


def _counts(git: Git, ends: tuple[str, ...]) -> list[tuple[str, int, int]]:
    counts = []
    fields = iter(git.paths(*_DIFF, "-z", "--numstat", *ends) if ends else ())
    for field in fields:
        added, removed, path = field.split("\t", 2)
        if not path:  # a rename: the old name, then the new
            _, path = next(fields), next(fields)
        counts.append((path, int(added.replace("-", "0")), int(removed.replace("-", "0"))))
    return counts


def _shortened(patch: str) -> str:
    if len(patch) <= LONGEST_PATCH:
        return patch
    return f"{patch[:LONGEST_PATCH]}\n[{len(patch) - LONGEST_PATCH:,} more characters are not shown]\n"
