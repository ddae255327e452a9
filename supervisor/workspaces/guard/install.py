"""Sets the guard up for one worker: a `git` first on its PATH, and configuration that reaches any other git."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import Assignment, WorkerFolder, write_whole
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces.copies import brought
from devspace.supervisor.workspaces.global_rules import ignoring, literal, users_own
from devspace.supervisor.workspaces.guard.rules import CHANGE_CHECKOUT, HARMLESS, LOCAL, Advice
from devspace.supervisor.workspaces.worktree import own_git_dir

_HOOKS = (
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg"),
    *("commit-msg", "post-commit", "post-checkout", "post-merge", "post-rewrite", "post-index-change", "pre-auto-gc"),
    *("reference-transaction", "sendemail-validate", "fsmonitor"),
)
_MANY_PATTERNS = 1000


def install(folder: WorkerFolder, assignment: Assignment, environment: Mapping[str, str]) -> dict[str, str]:
    """Write the shim and the hooks, and return the variables to add to the worker's environment."""
    home, own = folder.path / "guard", own_git_dir(Repo.of(assignment), folder)
    common, hooks = own.parents[1], home / "hooks"
    hooks.mkdir(parents=True, exist_ok=True)
    folder.bin.mkdir(exist_ok=True)

    shared = {
        "core.hooksPath": str(hooks),
        "core.fsmonitor": f"exec {shlex.quote(str(hooks / 'fsmonitor'))}",
        "core.fsmonitorHookVersion": "2",
        # No work may wait for a signer, which a confined worker cannot reach. The gate signs what lands.
        "commit.gpgsign": "false",
        "pull.rebase": "false",
        "merge.autoStash": "false",
        "reftable.lockTimeout": "5000",
        # Each is read by one command alone, which stops at a value that is no boolean and prints it. Hooks are no
        # use here: --no-verify skips them, and under --autostash the edits are gone before pre-rebase runs.
        "rebase.stat": Advice.REBASE,
        "push.followTags": Advice.PUSH,
    }
    write_whole(home / "config", _config(shared))
    write_whole(home / "worktree-config", _config(_hide_copies(folder, home / "excludes")))
    # By git directory, so that submodules and the scratch repositories of the project's tests are left alone.
    repositories = dict.fromkeys(map(literal, (assignment.common, str(common))))
    includes = [(f"{at}{below}", "config") for at in repositories for below in ("", "/worktrees/*")]
    includes.append((literal(str(own)), "worktree-config"))
    settings = " ".join(f"{_quote(f'includeIf.gitdir:{at}.path')}={_quote(str(home / name))}" for at, name in includes)

    values = {
        "git": _real_git(environment),
        "folder": str(folder.path),
        "common": str(common),
        "python": sys.executable,
    }
    shim = {"own": str(own), "users": assignment.common, "settings": settings}
    verbs = {"harmless": " ".join(sorted(HARMLESS)), "local_verbs": " ".join(sorted(LOCAL))}
    write_whole(folder.bin / "git", _script("shim.sh", values | shim | verbs), 0o700)
    texts = {"advice_stash": Advice.STASH, "advice_branch": Advice.BRANCH, "advice_saved": Advice.SAVED}
    facts = {
        "branch": assignment.branch,
        "hooks": str(hooks),
        "changing_verbs": " ".join(sorted({*CHANGE_CHECKOUT, "stash"})),
    }
    hook = _script("hook.sh", values | texts | facts)
    for name in _HOOKS:
        write_whole(hooks / name, hook, 0o700)

    # This is how git passes -c on to its children. It is read after GIT_CONFIG_COUNT, so that stays the user's, and
    # the entry with which Gemini CLI turns hooks off loses to it.
    inherited = environment.get("GIT_CONFIG_PARAMETERS", "").replace(settings, "").strip()
    return {"GIT_CONFIG_PARAMETERS": f"{inherited} {settings}".strip()}


def _hide_copies(folder: WorkerFolder, excludes: Path) -> dict[str, str]:
    """Have `git add -A` pass over copied files, with no edit to any ignore file of the user's."""
    git, copied = Git(folder.worktree), brought(folder.worktree)
    if len(copied) > _MANY_PATTERNS:
        # git tries every pattern on every file.
        copied &= {path.rstrip("/") for path in git.paths("ls-files", "-z", "--others", "--exclude-standard")}
    if not copied:
        return {}
    excludes.write_bytes(users_own(git, "core.excludesFile", "ignore") + ignoring(sorted(copied)))
    return {"core.excludesFile": str(excludes)}


def _real_git(environment: Mapping[str, str]) -> str:
    folders = environment.get("PATH", os.defpath).split(os.pathsep)
    outside = [path for path in folders if not (Path(path).parent / "guard/hooks").is_dir()]
    found = shutil.which("git", path=os.pathsep.join(outside))
    if not found:
        raise DevspaceError("git is not on the worker's PATH.", "Start the sprint from a shell in which git works.")
    return str(Path(found).absolute())


def _script(name: str, values: Mapping[str, str]) -> str:
    # Unset first: a variable of the same name in the environment would carry our value on to git's children.
    assignments = "".join(f"{variable}={shlex.quote(value)}\n" for variable, value in values.items())
    return f"#!/bin/sh\nunset {' '.join(values)}\n{assignments}\n{Path(__file__).with_name(name).read_text()}"


def _config(settings: Mapping[str, str]) -> str:
    lines = []
    for name, value in settings.items():
        section, key = name.split(".")
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        lines.append(f'[{section}]\n\t{key} = "{escaped}"\n')
    return "".join(lines)


def _quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"
