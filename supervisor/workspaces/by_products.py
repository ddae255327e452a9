"""What `install`, `setup` and package managers write in a worktree, which is not the worker's work."""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from devspace.supervisor.system import nofollow
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import write_json
from devspace.supervisor.workspaces.folders import is_dependency_folder
from devspace.supervisor.workspaces.install_inputs import MANIFEST
from devspace.supervisor.workspaces.outside_git import passed_over
from devspace.supervisor.workspaces.trees import (
    PLAIN,
    Change,
    Index,
    git_dir,
    is_unreadable,
    merging,
    private_index,
    rewrite,
)

_RECORD, _BEFORE = "by-products.json", "before-set-up.json"
# Merely running the project brings these up to date.
_LOCKS = ("uv.lock", "poetry.lock", "Cargo.lock", "package-lock.json")
_ABOUT_LOCKS = re.compile(r"\block[ -]?files?\b", re.IGNORECASE)


@dataclass
class ByProducts:
    files: dict[str, str] = field(default_factory=dict)
    """Each as it was left. Once it is anything else, that is the worker's edit."""
    folders: list[str] = field(default_factory=list)
    """Of dependencies that git does not ignore."""
    passed_over: dict[str, str] = field(default_factory=dict)
    """The stamps of the files that no commit would hold, such as ignored ones."""

    @classmethod
    def of(cls, folder: WorkerFolder, name: str = _RECORD) -> "ByProducts":
        try:
            return cls(**json.loads(nofollow.read(folder.notes / name)))
        except (ValueError, TypeError):
            return cls()  # There is none, or the worker has damaged it. That must not keep its work from being saved.

    def covers(self, change: Change) -> bool:
        return self.files.get(change.path) == change.new or change.path.startswith(tuple(self.folders))


@contextmanager
def recorded(folder: WorkerFolder) -> Iterator[None]:
    """Note what is written meanwhile, and what an earlier try that was cut short wrote."""
    if not (folder.notes / _BEFORE).exists():
        write_json(folder.notes / _BEFORE, vars(_differences(folder.worktree)))
    try:
        yield
    finally:
        before, now, known = ByProducts.of(folder, _BEFORE), _differences(folder.worktree), ByProducts.of(folder)
        known.files |= _unedited(before.files, now.files, known.files)
        known.passed_over |= _unedited(before.passed_over, now.passed_over, known.passed_over)
        known.folders = now.folders
        write_json(folder.notes / _RECORD, vars(known))
        (folder.notes / _BEFORE).unlink()


def _unedited(before: dict[str, str], now: dict[str, str], known: dict[str, str]) -> dict[str, str]:
    """A file that was edited before holds work, whatever set-up has added to it."""
    return {path: entry for path, entry in now.items() if before.get(path) in (None, known.get(path))}


def forget(folder: WorkerFolder) -> None:
    for name in (_RECORD, _BEFORE):
        (folder.notes / name).unlink(missing_ok=True)


def _differences(worktree: Path) -> ByProducts:
    """From the target, so that work counts as an edit whether or not it is committed."""
    base = OwnWork(Git(worktree)).base() or "HEAD"
    with private_index(Git(worktree), git_dir(worktree)) as index:
        index.reveal_edits()
        tops = index.paths("ls-files", "-z", "--others", "--directory", "--exclude-standard", "--no-empty-directory")
        folders = [path for path in tops if path.endswith("/") and is_dependency_folder(worktree / path)]
        loose = index.paths("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        paths = (path for path in loose if not path.endswith("/") and not path.startswith(tuple(folders)))
        paths = (path for path in paths if not is_unreadable(worktree / path))
        index.update(paths, "--add", "--remove", "--replace", "--info-only")
        stamps = {path: stamp for files in passed_over(worktree).values() for path, stamp in files.items()}
        return ByProducts({change.path: change.new for change in index.changes(base)}, folders, stamps)


class OwnWork:
    """Takes the by-products out of what a worker hands in."""

    def __init__(self, git: Git) -> None:
        self.git, self.folder = git, WorkerFolder(git.path.parent)
        self.by_products = ByProducts.of(self.folder)
        self._target = self.folder.assignment().target if self.folder.assignment_file.exists() else ""

    def add_to(self, index: Index, copied: set[str]) -> None:
        """Add all of the worktree's files to the index, except that each by-product is as the target has it."""
        paths = index.add_everything(copied, self.by_products.folders).paths
        may_have_any = self.by_products.files or self.by_products.folders or any(one.endswith(_LOCKS) for one in paths)
        if may_have_any and (base := self.base()):
            changes = index.changes(base)
            self.by_products.files |= {change.path: change.new for change in self._incidental_locks(changes)}
            self._undo(index, changes)

    def add_only(self, index: Index, paths: list[str]) -> None:
        index.update(paths, "--add", "--remove", "--replace")
        if base := self.base():
            self._undo(index, index.changes(base))

    def history(self, commit: str) -> str:
        """`commit`, or the same history less the by-products if the worker committed any."""
        if not (self.by_products.files or self.by_products.folders) or not (base := self._base(commit)):
            return commit

        def undo(index: Index, old: str) -> None:
            self._undo(index, index.changes(self._base(old) or base))

        return rewrite(self.git, commit, ("--not", base), undo)

    def give_way(self, commit: str) -> None:
        """With the worker's edits committed, drop the by-products that would stop a merge of `commit`."""
        loose = set(self.git.paths("ls-files", "-z", "--modified", "--others", "--exclude-standard"))
        loose = {path for path in loose if path in self.by_products.files or PurePosixPath(path).name in _LOCKS}
        if not loose or not (base := self._base("HEAD")):
            return
        if in_the_way := loose.intersection(self.git.paths("diff-tree", "-r", "-z", "--name-only", base, commit)):
            tracked = in_the_way.intersection(self.git.paths("ls-files", "-z"))
            for path in in_the_way - tracked:
                nofollow.remove(self.git.path / path)
            listed = "".join(f"{path}\0" for path in tracked)
            self.git.run(*PLAIN, "checkout-index", "--force", "--index", "-z", "--stdin", stdin=listed)

    def base(self) -> str:
        """The newest of the target's commits that the worktree holds, if only by a merge that is under way."""
        return self._base("HEAD", *merging(git_dir(self.git.path)))

    def _base(self, *commits: str) -> str:
        """The newest of the target's commits that these contain."""
        return self._target and self.git.attempt("merge-base", f"refs/heads/{self._target}", *commits).out

    def _undo(self, index: Index, changes: list[Change]) -> None:
        if listed := "".join(f"{one.old}\t{one.path}\0" for one in changes if self.by_products.covers(one)):
            index.run("update-index", "-z", "--index-info", stdin=listed)

    def _incidental_locks(self, changes: list[Change]) -> list[Change]:
        """Lock files that the task gave no cause to change, as when `uv run` finds one out of date."""
        own = [change for change in changes if not self.by_products.covers(change)]
        locks = [change for change in own if PurePosixPath(change.path).name in _LOCKS]
        rest = [change.path for change in own if change not in locks]
        if not locks or not rest or any(map(MANIFEST.search, rest)):
            return []
        asked = self.folder.prompt.read_text(errors="replace") if self.folder.prompt.exists() else ""
        return [
            lock for lock in locks if PurePosixPath(lock.path).name not in asked and not _moves_versions(self.git, lock)
        ]


def only_refreshes_locks(git: Git, old: str, new: str, paths: list[str], asked: str) -> bool:
    """Whether two trees differ, at `paths`, only as they would after merely running the project."""
    names = [PurePosixPath(path).name for path in paths]
    if not all(name in _LOCKS for name in names) or any(word in asked for word in names) or _ABOUT_LOCKS.search(asked):
        return False
    with private_index(git) as index:
        index.run("read-tree", new)
        return not any(_moves_versions(git, lock) for lock in index.changes(old))


def _moves_versions(git: Git, lock: Change) -> bool:
    """Whether an outside package has another version now, or the file is gone. Neither happens by the way."""
    try:
        old, new = (_versions(git, lock.path, entry) for entry in (lock.old, lock.new))
    except (ValueError, LookupError, TypeError, AttributeError):
        return True
    return lock.new.startswith("0") or any(old[name] != new[name] for name in old.keys() & new.keys())


def _versions(git: Git, path: str, entry: str) -> dict[str, set[str]]:
    if entry.startswith("0"):
        return {}
    text = git.run("cat-file", "blob", entry.split()[1])
    if path.endswith(".json"):
        packages = json.loads(text)["packages"].items()
        return {name: {package.get("version")} for name, package in packages if "node_modules/" in name}
    versions: dict[str, set[str]] = defaultdict(set)
    for package in tomllib.loads(text)["package"]:
        source = package.get("source", "" if path.endswith("Cargo.lock") else {"registry": ""})
        if source and not {"editable", "virtual", "directory"}.intersection(source):
            pinned = re.findall(r"\b[0-9a-f]{40}\b", str(source))
            versions[package["name"]] |= {package["version"], *pinned}
    return versions
