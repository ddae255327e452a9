"""The files in a worktree that a commit passes over: ignored, unreadable, or inside another repository."""

import contextlib
import hashlib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.copies import brought, edited, untracked
from devspace.supervisor.workspaces.folders import is_dependency_folder, is_folder, lies_in
from devspace.supervisor.workspaces.trees import declared_submodules, is_unreadable

DISPOSABLE = re.compile(
    r"""(^|/)(
        node_modules | bower_components | \.venv | \.yarn | \.pnp\.[^/]* | \.pnpm-store | \.bundle | vendor/bundle
        | __pycache__ | \.[\w-]*cache | \.(tox|nox|hypothesis|eggs|turbo|nx|vite|next|nuxt|svelte-kit|astro|angular)
        | \.(gradle|dart_tool|terraform|nyc_output|DS_Store) | \.coverage(\.[^/]*)? | \.husky/_
        | [^/]*\.(pyc|egg-info|tsbuildinfo)
    )(/|$)""",
    re.VERBOSE,
)
"""Dependencies and caches, which tools leave behind and can make again."""


def passed_over(worktree: Path) -> dict[str, dict[str, str]]:
    """Each such file or folder, with a stamp for each file in it. None of them is a dependency or a cache."""
    entries, changed_copies = untracked(Git(worktree)), edited(worktree)
    ignored = [path for code, path in entries if code == "!!"]
    # Nested repositories and unreadable files.
    not_added = [path for code, path in entries if code == "??" and (path[-1] == "/" or is_unreadable(worktree / path))]
    tops = {*ignored, *changed_copies, *not_added, *_in_links(worktree), *unreadable(worktree, ignored)}
    tops = {top for top in tops if lies_in(worktree / top, worktree)}
    untouched = brought(worktree) - changed_copies
    return {top: files for top in sorted(tops) if (files := dict(_stamps(worktree, top.rstrip("/"), untouched)))}


def unreadable(worktree: Path, ignored: Collection[str]) -> list[str]:
    """The folders that git cannot look into, about which it only warns."""
    found, skipped = [], {path.rstrip("/") for path in ignored}
    for parent, folders, _ in os.walk(worktree):
        inner = {name: os.path.relpath(Path(parent, name), worktree) for name in folders if name != ".git"}
        folders[:] = [name for name, path in inner.items() if path not in skipped and is_folder(worktree / path)]
        closed = [name for name in folders if not _can_enter(Path(parent, name))]
        found += [f"{inner[name]}/" for name in closed]
        folders[:] = [name for name in folders if name not in closed]
    return found


def _can_enter(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK)


def gitlinks(worktree: Path) -> list[str]:
    """The paths at which the index has another repository."""
    entries = Git(worktree).paths("ls-files", "-z", "--stage")
    return [entry.split("\t", 1)[1] for entry in entries if entry.startswith("160000")]


def _in_links(worktree: Path) -> Iterator[str]:
    """What is loose in submodules, checked out or not, and repositories that `git add` took for a link to nowhere."""
    for path in gitlinks(worktree):
        if os.path.lexists(worktree / path / ".git") and path in declared_submodules(worktree).values():
            loose = Git(worktree / path).attempt("status", "-z", "--porcelain", "--no-renames", "--ignored", "-unormal")
            yield from (f"{path}/{line[3:]}" for line in loose.out.split("\0") if line)
        else:
            yield f"{path}/"


def _stamps(worktree: Path, path: str, skipped: Collection[str]) -> Iterator[tuple[str, str]]:
    """A repository, or a folder that cannot be entered, counts as one file."""
    place = worktree / path
    if path in skipped or DISPOSABLE.search(path) or not os.path.lexists(place):
        return
    # A server that the worker left running may remove its files meanwhile.
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        found = place.lstat()
        if not is_folder(place):
            yield path, f"{found.st_mtime_ns} {found.st_size}"
        elif not _can_enter(place):
            yield f"{path}/", str(found.st_mtime_ns)
        elif os.path.lexists(place / ".git"):
            inside = [stamp for name in _names(place) for stamp in _stamps(worktree, f"{path}/{name}", skipped)]
            yield f"{path}/", hashlib.sha256(repr(inside).encode()).hexdigest()
        elif not (is_dependency_folder(place) or _is_cache(place)):
            for name in _names(place):
                yield from _stamps(worktree, f"{path}/{name}", skipped)


def _names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if path.name != ".git")


def _is_cache(folder: Path) -> bool:
    """By the tag that Cargo, pytest and others write, or by the list that Go and Composer keep of their packages."""
    marks = ("modules.txt", "composer/installed.json") if folder.name == "vendor" else ("CACHEDIR.TAG",)
    return any(os.path.lexists(folder / mark) for mark in marks)
