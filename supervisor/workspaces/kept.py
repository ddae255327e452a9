"""What no ref can hold, set aside when a worktree goes: ignored files, edited copies, and nested repositories.

They are moved, never copied, to kept/N in the worker's folder, where N is the number of the saved ref.
"""

import contextlib
import filecmp
import json
import os
import shutil
from collections import Counter
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.workspaces import left_out
from devspace.supervisor.workspaces.caches import vacate
from devspace.supervisor.workspaces.copies import brought
from devspace.supervisor.workspaces.folders import is_folder, leads_to_file_in, lies_in, size_of
from devspace.supervisor.workspaces.trash import throw_away
from devspace.supervisor.workspaces.trees import Index, git_dir, has_index, private_index
from devspace.supervisor.workspaces.worktree import has_files, own_git_dir

_SUBMODULES = ".git-modules"


def place(folder: WorkerFolder, number: str) -> Path:
    return folder.path / "kept" / number


def kept_files(folder: WorkerFolder) -> list[tuple[str, int]]:
    """The top-level names of what is kept, with their sizes in bytes."""
    sizes: Counter[str] = Counter()
    for top in _tops(folder):
        sizes[top.name] += size_of(top)
    return sorted(sizes.items())


def has_any(folder: WorkerFolder) -> bool:
    return bool(_tops(folder))


def _tops(folder: WorkerFolder) -> list[Path]:
    # Few tasks keep anything, and `clean` asks this of thousands.
    return [*folder.path.glob("kept/*/*")] if os.access(f"{folder.path}/kept", os.F_OK) else []


def is_leaving(folder: WorkerFolder) -> bool:
    return (folder.path / "leaving").exists()


def begin_leaving(repo: Repo, folder: WorkerFolder, number: str, landed: bool) -> None:
    """Note what to keep, then move the worktree away in one step: a half-deleted one must never pass for work."""
    if not folder.path.exists():
        return
    paths, submodules = _to_keep(repo, folder, landed) if has_files(folder) else ([], not landed)
    plan = {"number": number or "0", "paths": paths, "submodules": submodules, "landed": landed}
    (folder.path / "leaving.json").write_text(json.dumps(plan))
    folder.worktree.mkdir(exist_ok=True)
    folder.worktree.rename(folder.path / "leaving")
    (folder.path / "restoring").unlink(missing_ok=True)


def _to_keep(repo: Repo, folder: WorkerFolder, landed: bool) -> tuple[list[str], bool]:
    worktree, copied, directory = folder.worktree, brought(folder.worktree), git_dir(folder.worktree)
    with private_index(Git(worktree), directory) as index:
        if not has_index(directory):
            index.install(directory)
        nested, links = _repositories(index, copied)
        if not landed:
            index.add_everything(copied)
        # Whatever a snapshot's index lacks. Asking git for ignored files would miss a folder in a tracked file's place.
        others = [] if landed else index.paths("ls-files", "-z", "--others", "--directory", "--no-empty-directory")
    made = left_out.find(folder)
    own = [path.rstrip("/") for path in (*made.work, *made.built)]
    intact = (path for path in copied if leads_to_file_in(worktree / path, worktree))
    unedited = {worktree / path for path in intact if _same(repo.root / path, worktree / path)}
    if landed:
        # A commit lands none of what is inside another repository.
        links = [path for path in links if _has_own_work(Git(worktree / path))]
        edited = [path for path in copied if (worktree / path).is_file() and worktree / path not in unedited]
        return nested + links + own + edited, bool(links)
    loose = sorted({path.rstrip("/") for path in others} | copied)
    around = {parent for path in unedited for parent in path.parents}

    def only_copies(path: Path) -> bool:
        return all(map(only_copies, path.iterdir())) if path in around and is_folder(path) else path in unedited

    return nested + links + [path for path in loose if not only_copies(worktree / path)] + own, bool(links)


def _repositories(index: Index, copied: set[str]) -> tuple[list[str], list[str]]:
    """Those that are untracked, and those in the place of a submodule or of a tracked file."""
    entries = index.paths("ls-files", "-z", "-t", "--stage", "--modified", "--others", "--exclude-standard")
    nested = [entry[2:-1] for entry in entries if entry[0] == "?" and entry[-1] == "/" and entry[2:-1] not in copied]
    places = {entry.split("\t", 1)[1] for entry in entries if entry.startswith(("C ", "H 160000", "M ", "S 160000"))}
    return nested, [path for path in sorted(places) if (index.git.path / path / ".git").exists()]


def _has_own_work(git: Git) -> bool:
    unpushed = git.attempt("rev-list", "-1", "HEAD", "--branches", "--not", "--remotes")
    return bool(unpushed.out or not unpushed.ok or git.attempt("status", "--porcelain").out)


def _same(original: Path, copy: Path) -> bool:
    return original.is_file() and filecmp.cmp(original, copy, shallow=False)


def take_submodules(repo: Repo, folder: WorkerFolder) -> None:
    """A submodule's commits live in the worktree's git directory, which is about to go."""
    modules = own_git_dir(repo, folder) / "modules"
    if is_leaving(folder) and is_folder(modules) and lies_in(modules, modules.parents[2]):
        plan = json.loads((folder.path / "leaving.json").read_text())
        if plan["submodules"]:
            _move(modules, private_dir(place(folder, plan["number"])) / _SUBMODULES)


def finish_leaving(folder: WorkerFolder) -> None:
    if not is_leaving(folder):
        return
    leaving, plan = folder.path / "leaving", json.loads((folder.path / "leaving.json").read_text())
    for path in plan["paths"]:
        source, target = leaving / path, place(folder, plan["number"]) / path
        if os.path.lexists(source) and lies_in(source, leaving) and lies_in(target, folder.path):
            _move(source, target)
    if plan.get("landed"):
        vacate(folder, leaving)
    throw_away(leaving)
    (folder.path / "leaving.json").unlink()


def put_back(repo: Repo, folder: WorkerFolder, number: str) -> None:
    kept = place(folder, number)
    if (kept / _SUBMODULES).exists():
        _move(kept / _SUBMODULES, own_git_dir(repo, folder) / "modules")
    if kept.exists():
        _move(kept, folder.worktree)


def _move(source: Path, target: Path) -> None:
    """Folders that exist on both sides are joined."""
    for folder in filter(is_folder, (source.parent, source)):
        # Another user's folder can often be moved as it is.
        with contextlib.suppress(PermissionError):
            folder.chmod(folder.stat().st_mode | 0o700)
    if is_folder(source) and is_folder(target):
        for inner in list(source.iterdir()):
            _move(inner, target / inner.name)
        source.rmdir()
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_symlink():
            target.unlink()  # If it led to a folder, the move would go there.
        shutil.move(source, target)
