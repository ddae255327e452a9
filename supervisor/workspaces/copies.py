"""The user's untracked files that every worktree gets (`copy` and .worktreeinclude), and that no commit may hold."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from devspace.supervisor.config.schema import KNOWN_AGENTS
from devspace.supervisor.system import nofollow
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder, write_whole
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces.folders import lies_in
from devspace.supervisor.workspaces.global_rules import ignoring, literal

INCLUDE_FILE = ".worktreeinclude"
_PERSONAL = {name for cli in KNOWN_AGENTS.values() for name in cli.personal}
_INSTRUCTIONS = _PERSONAL.union(*(cli.instructions for cli in KNOWN_AGENTS.values()))


def copied_files(repo: Repo, copy: Sequence[str]) -> list[str]:
    """What an agent's worktree gets: the named files, and private instructions."""
    return sorted({*named_files(repo, copy), *_private_instructions(repo.root)})


def named_files(repo: Repo, copy: Sequence[str]) -> list[str]:
    """The untracked files that `copy` (paths, folders, globs) or .worktreeinclude names."""
    for entry in copy:
        if not entry or entry.startswith(("/", "~/")) or ".." in PurePosixPath(entry).parts:
            raise DevspaceError(
                f"copy names {entry!r}, which is not inside the repository.",
                "In devspace.toml, give paths from the repository's root.",
            )
    checkout, starts = repo.root, {"", repo.subfolder and f"{literal(repo.subfolder)}/"}
    entries = [start + entry.rstrip("/") for entry in copy for start in starts]
    specs = [f":(glob){entry}{below}" for entry in entries for below in ("", "/**")]
    found = set(Git(checkout).paths("ls-files", "-z", "--others", "--", *specs) if specs else ())
    if (checkout / INCLUDE_FILE).is_file():
        found |= _included(checkout)
    return sorted({path.rstrip("/") for path in found})


def _private_instructions(checkout: Path) -> set[str]:
    """The agents' instruction files that the user does not mean to commit. None from a folder such as node_modules."""
    found = set()
    for code, path in untracked(Git(checkout), *(f":(glob)**/{name}" for name in _INSTRUCTIONS)):
        if PurePosixPath(path).name in (_INSTRUCTIONS if code == "!!" else _PERSONAL):
            found.add(path)
        elif PurePosixPath(path).name == ".claude" and (checkout / path / "CLAUDE.md").exists():
            found.add(f"{path}CLAUDE.md")
    return found


def _included(checkout: Path) -> set[str]:
    git, include = Git(checkout), checkout / INCLUDE_FILE
    patterns = [line.strip() for line in include.read_text("utf-8-sig", "surrogateescape").splitlines()]
    patterns = [line for line in patterns if line and line[0] not in "#!"]
    # `.env` must not bring node_modules/x/.env, nor cost a walk through node_modules.
    closed = [
        path
        for path in ignored_paths(git)
        if path.endswith("/") and not any(_leads_into(pattern, path) for pattern in patterns)
    ]
    with tempfile.NamedTemporaryFile() as skipped:
        Path(skipped.name).write_bytes(ignoring(closed))
        listing, skip = ("ls-files", "-z", "--others"), ("-X", skipped.name)
        return set(git.paths(*listing, *skip)) - set(git.paths(*listing, "-X", str(include), *skip))


def _leads_into(pattern: str, folder: str) -> bool:
    """Whether a gitignore pattern names this folder, a folder above it, or something inside it."""
    names, parts = folder.rstrip("/").split("/"), pattern.strip("/").split("/")
    if "/" not in pattern.rstrip("/") or parts[0] == "**":
        first = next((part for part in parts if part != "**"), "*")
        return any(fnmatchcase(name, first) for name in names)
    fixed = parts[: parts.index("**")] if "**" in parts else parts
    return all(map(fnmatchcase, names, fixed))


def ignored_paths(git: Git) -> list[str]:
    """Ignored files, and folders that are ignored whole, which end in a slash."""
    return [path for code, path in untracked(git) if code == "!!"]


def untracked(git: Git, *pathspecs: str) -> list[tuple[str, str]]:
    """Each path after its code: !! if it is ignored, and otherwise ??."""
    return [entry for entry in git.status("--ignore-submodules", "--", *pathspecs) if entry[0] in ("!!", "??")]


def brought(worktree: Path) -> set[str]:
    """What was copied into this worktree, whatever the configuration says by now."""
    copied = _listed(worktree.with_name("copied"))
    return copied and copied - _listed(_given_way(worktree))


def _listed(file: Path) -> set[str]:
    return set(filter(None, nofollow.read(file).split("\0")))


def _given_way(worktree: Path) -> Path:
    """Apart from the record, to which a confined worker must not be able to add a path."""
    return WorkerFolder(worktree.parent).notes / "no-longer-copied"


def edited(worktree: Path) -> set[str]:
    """The copied files that were written to since. A copy keeps its original's time, and follows the record."""
    found, earlier = set(), _listed(_edited_earlier(worktree))
    for path in brought(worktree):
        with contextlib.suppress(OSError):
            copy, listed = (worktree / path).lstat(), worktree.with_name("copied").stat()
            if stat.S_ISREG(copy.st_mode) and (path in earlier or copy.st_mtime_ns >= listed.st_mtime_ns):
                found.add(path)
    return found


def _edited_earlier(worktree: Path) -> Path:
    """Lists the edits that are older than the record, which a later copy has renewed."""
    return worktree.with_name("copied-edited")


def forget_tracked(worktree: Path) -> None:
    """For a new checkout. The record keeps its time, by which a restored copy is known to have been edited."""
    if earlier := brought(worktree):
        made = worktree.with_name("copied").stat().st_mtime_ns
        record(worktree, earlier - set(Git(worktree).paths("ls-tree", "-rz", "--name-only", "HEAD")))
        os.utime(worktree.with_name("copied"), ns=(made, made))


def record(worktree: Path, paths: set[str]) -> None:
    write_whole(worktree.with_name("copied"), "\0".join(sorted(paths)))
    nofollow.remove(_given_way(worktree))


def bring(checkout: Path, worktree: Path, paths: Sequence[str]) -> None:
    """Copy what the worktree lacks. A file that is there, tracked or edited, stays as it is."""
    missing = [path for path in paths if os.path.lexists(checkout / path) and not os.path.lexists(worktree / path)]
    if not (missing := [path for path in missing if lies_in(worktree / path, worktree)]):
        return
    tracked = set(Git(worktree).paths("ls-tree", "-rz", "--name-only", "HEAD"))
    # A tracked file or link in place of a folder would send the copy somewhere else.
    missing = [path for path in missing if tracked.isdisjoint([path, *map(str, PurePosixPath(path).parents)])]
    write_whole(_edited_earlier(worktree), "\0".join(sorted(edited(worktree))))
    record(worktree, brought(worktree) | set(missing))
    with tempfile.TemporaryDirectory(dir=Git(worktree).scratch or worktree.parent) as scratch:
        draft = Path(scratch, "draft")
        # Links last: one stays a link if what it points to has arrived.
        for path in sorted(missing, key=lambda path: (checkout / path).is_symlink()):
            source, target = checkout / path, worktree / path
            if source.is_symlink():
                _copy_link(source, target, draft, worktree)
            elif source.is_dir():
                shutil.copytree(source, draft, symlinks=True)
            else:
                shutil.copy2(source, draft)
            nofollow.move(draft, target)


def give_way(worktree: Path, commit: str) -> None:
    """Set aside the copies of files that `commit` has begun to track, which would stop its merge."""
    if not (copied := brought(worktree)):
        return
    git = Git(worktree)
    added = copied.intersection(git.paths("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", "HEAD", commit))
    for path in added:
        if os.path.lexists(worktree / path) and lies_in(worktree / path, worktree):
            nofollow.move(worktree / path, WorkerFolder(worktree.parent).displaced_copies / path)
    if added:
        nofollow.write(_given_way(worktree), "\0".join(sorted(_listed(_given_way(worktree)) | added)))


def _copy_link(source: Path, target: Path, draft: Path, worktree: Path) -> None:
    pointed = Path(os.path.normpath(target.parent / source.readlink()))
    if not source.exists() or (pointed.is_relative_to(worktree) and pointed.exists()):
        draft.symlink_to(source.readlink())
    elif source.is_file():
        shutil.copy2(source, draft)
    else:
        draft.symlink_to(source.resolve())
