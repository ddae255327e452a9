"""What outlives a workspace to make the next one quick: installed dependencies, and the `cache` folders of checks."""

import contextlib
import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.nofollow import move
from devspace.supervisor.system.repo import Repo, private_dir, slug, write_json
from devspace.supervisor.workspaces import installs
from devspace.supervisor.workspaces.environment import overlay_of
from devspace.supervisor.workspaces.folders import clear_away, lies_in, size_of

MOST_CHECKS = 100
"""Build tools only ever add to their folders, so these start empty again after so many."""
_RECORD = "cache.json"


def store_of(repo: Repo) -> Path:
    return repo.data_dir / "caches"


def bring_in(repo: Repo, folder: WorkerFolder, patterns: Sequence[str], commit: str) -> None:
    """Move in what earlier checks built, if that may serve for `commit`."""
    store, taken, checks = store_of(repo) / slug(f"project-{repo.subfolder}"), folder.path / "cache", 0
    clear_away(taken)
    with contextlib.suppress(OSError, ValueError):
        store.rename(taken)
        kept = json.loads((taken / _RECORD).read_text())
        if (
            kept["patterns"] == list(patterns)
            and kept["checks"] < MOST_CHECKS
            and _follows(repo, kept["commit"], commit)
        ):
            checks = kept["checks"]
            for path in kept["paths"]:
                target = folder.worktree / path
                if not os.path.lexists(target) and lies_in(target, folder.worktree):
                    move(taken / "files" / path, target)
    clear_away(taken)
    record = {"store": str(store), "subfolder": repo.subfolder, "patterns": patterns, "commit": commit}
    write_json(folder.path / _RECORD, record | {"checks": checks + 1})


def _put_away(folder: WorkerFolder, installed: Collection[Path]) -> None:
    """Move out what the last check built, once it has no processes."""
    if not (folder.path / _RECORD).exists():
        return
    clear_away(draft := folder.path / "cache")
    move(folder.path / _RECORD, draft / _RECORD)
    # What cannot be moved is built again.
    with contextlib.suppress(OSError, ValueError, NotImplementedError):
        record, paths = json.loads((draft / _RECORD).read_text()), []
        project = folder.worktree / record["subfolder"]
        for path in sorted({path for pattern in record["patterns"] for path in project.glob(pattern)}):
            if path.exists() and lies_in(path, folder.worktree) and path.name != ".git" and path not in installed:
                paths.append(str(path.relative_to(folder.worktree)))
                move(path, draft / "files" / paths[-1])
        write_json(draft / _RECORD, record | {"paths": paths})
        clear_away(store := Path(record["store"]))
        draft.rename(private_dir(store.parent) / store.name)
    clear_away(draft)


def _follows(repo: Repo, earlier: str, commit: str) -> bool:
    """What was built from work that `commit` lacks, or from a file that it has removed, must not help it pass."""
    if not repo.git.is_ancestor(earlier, commit):
        return False
    return not repo.git.run("diff-tree", "-r", "--name-only", "--no-renames", "--diff-filter=D", earlier, commit)


def vacate(folder: WorkerFolder, worktree: Path | None, keep_home: bool = False) -> None:
    """Hand on what others can use from `worktree`, whose work is over, and drop its Python packages and caches."""
    if worktree:
        _put_away(folder, installs.held_paths(folder))
    installs.hand_on(folder, worktree)
    for own in (overlay_of(folder), folder.temporary, *(() if keep_home else [folder.home])):
        clear_away(own)


def size(repo: Repo) -> int:
    """In bytes."""
    return size_of(installs.store_of(repo)) + size_of(store_of(repo))


def free(repo: Repo) -> None:
    """Safe at any time: a workspace that is in use has its own files."""
    installs.forget(repo)
    clear_away(store_of(repo))
