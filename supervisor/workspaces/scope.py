"""Which of a change's files lie outside a task's scope: one rule for the gate, and for `devspace done`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from devspace.supervisor.ledger.scopes import covers
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git, GitError
from devspace.supervisor.system.repo import Repo, write_json
from devspace.supervisor.workspaces.merging import merge
from devspace.supervisor.workspaces.preview import preview

_LOCKS_OF = {
    "package.json": "package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb deno.lock",
    "pnpm-workspace.yaml": "pnpm-lock.yaml",
    "deno.json": "deno.lock",
    "deno.jsonc": "deno.lock",
    "pyproject.toml": "uv.lock poetry.lock pdm.lock pixi.lock pylock.toml",
    "pixi.toml": "pixi.lock",
    "Pipfile": "Pipfile.lock",
    "requirements.in": "requirements.txt",
    "Cargo.toml": "Cargo.lock",
    "go.mod": "go.sum go.work.sum",
    "go.work": "go.work.sum",
    "Gemfile": "Gemfile.lock",
    "composer.json": "composer.lock",
    "mix.exs": "mix.lock",
    "pubspec.yaml": "pubspec.lock",
    "Podfile": "Podfile.lock",
    "Package.swift": "Package.resolved",
    "build.gradle": "gradle.lockfile",
    "build.gradle.kts": "gradle.lockfile",
    "flake.nix": "flake.lock",
}


def changed_paths(git: Git, old: str, new: str) -> dict[str, bool]:
    """Each changed path, and whether the change does more than add lines."""
    rows = git.paths("diff-tree", "-r", "-z", "--numstat", "--no-renames", "--ignore-submodules=none", old, new)
    return {path: removed != "0" for _, removed, path in (row.split("\t", 2) for row in rows)}


def outside(patterns: Sequence[str], changed: Mapping[str, bool], union: Sequence[str]) -> list[str]:
    """Any task may add lines to a `union` file, and a lock file follows its manifest."""
    inside = [path for path in changed if covers(patterns, path)]
    return [
        path
        for path in sorted(changed.keys() - inside)
        if (changed[path] or not union or not covers(union, path)) and not _follows_manifest(path, patterns, inside)
    ]


def _follows_manifest(path: str, patterns: Sequence[str], edited: list[str]) -> bool:
    """Its manifest lies beside it and is in scope, or is an edited one below it, as in a workspace of packages."""
    lock = PurePosixPath(path)
    names = [manifest for manifest, locks in _LOCKS_OF.items() if lock.name in locks.split()]
    return any(
        covers(patterns, str(lock.with_name(name)))
        or any(one.name == name and one.is_relative_to(lock.parent) for one in map(PurePosixPath, edited))
        for name in names
    )


def publish(folder: WorkerFolder, patterns: Sequence[str]) -> None:
    """Where `devspace done` can read it. The gate goes by the task itself."""
    if folder.path.is_dir() and (patterns or folder.scope_file.exists()):
        write_json(folder.scope_file, list(patterns))


def outside_now(folder: WorkerFolder) -> list[str]:
    """What the gate would find if the worktree were submitted as it is. What cannot be told here is left to it."""
    try:
        if not (patterns := json.loads(folder.scope_file.read_text())):
            return []
        assignment = folder.assignment()
        git, work = preview(Repo.of(assignment), folder.worktree)
        tip = git.run("rev-parse", f"refs/heads/{assignment.target}")
        return outside(
            patterns, changed_paths(git, tip, merge(git, tip, work, assignment.union).tree), assignment.union
        )
    except (GitError, OSError, ValueError):
        return []


def undo_advice(target: str) -> str:
    return (
        f"Undo those changes: `git restore --source={target} -SW -- FILE`, or `git rm FILE` for a new file. "
        "If the task cannot be done without them, run `devspace blocked REASON`."
    )
