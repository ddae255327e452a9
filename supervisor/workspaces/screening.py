"""What loose edits must pass before devspace commits them: no secret, no huge file, and the project's hooks."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from devspace.supervisor.system import nofollow, secrets
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git, GitError, without_repository
from devspace.supervisor.system.text import printable
from devspace.supervisor.workspaces import clone, leaks
from devspace.supervisor.workspaces.trees import Index, git_dir

LARGEST_MB = 50
"""GitHub warns from here on, and refuses twice as much."""
HOOK_SECONDS = 600
NAME_IT = "Set gate.message in devspace.toml to a subject that the hook accepts."
_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")
_SAID_NO = "refused the commit"
_GRACE_SECONDS = 3
_LONGEST_OUTPUT = 6000
_MOST_LISTED = 50

Environment = Callable[[], Mapping[str, str]]
"""Gives the hooks' environment. That takes a while, and most projects have no hooks."""

_stops: dict[Path, threading.Event] = {}


class CommitRefused(GitError):
    """Nothing was committed, and the edits are where they were."""

    def __init__(self, reason: str, details: str, advice: str) -> None:
        super().__init__(f"{reason}:\n{details}" if details else f"{reason}.", advice)
        self.reason, self.details = reason, details


class _HookSaidNo(CommitRefused):
    """As opposed to one that hung or was stopped."""


def screen(index: Index, tree: str, parents: Sequence[str]) -> None:
    """Raises CommitRefused for a secret or a huge file. `tree` is that of the index."""
    if faults := list(_unfit_files(index, parents)) or _added_secrets(index.git, tree, parents):
        raise CommitRefused(
            "a file that was left uncommitted must stay out of git",
            secrets.mask("\n".join(faults[:_MOST_LISTED])),
            "Take the secret out, delete the file, or add it to .gitignore. "
            "If it holds no real secret and belongs in the repository, commit it yourself.",
        )


def run_hooks(
    index: Index, message: str, environment: Environment, strict: bool = False, only_message: bool = False
) -> str:
    """Raises CommitRefused, or returns the message to commit with. Hooks may have changed it, and the index."""
    draft, env = index.file.with_name("COMMIT_EDITMSG"), without_repository(environment())
    env |= index.git.identity() | {"GIT_INDEX_FILE": str(index.file), "GIT_EDITOR": ":"}
    if not only_message:
        _run_hook(index, "pre-commit", [], env)
    for hook, *arguments in (("prepare-commit-msg", str(draft), "message"), ("commit-msg", str(draft))):
        nofollow.write(draft, message.rstrip("\n") + "\n")
        # The message is ours, so no worker could put right what these two hold against it. The gate sees to
        # that. With `strict`, no gate follows.
        try:
            _run_hook(index, hook, arguments, env)
            message = nofollow.read(draft) or message
        except _HookSaidNo as refusal:
            if strict and hook == "commit-msg":
                raise CommitRefused(refusal.reason, refusal.details, NAME_IT) from None
    return message


def _unfit_files(index: Index, parents: Sequence[str]) -> Iterator[str]:
    # What a merge brings is not the worker's.
    theirs = [{change.path for change in index.changes(other)} for other in parents[1:]]
    changes = [change for change in index.changes(parents[0]) if all(change.path in paths for paths in theirs)]
    if not (files := [change for change in changes if change.new.startswith("100")]):
        return
    # The size as stored, which is small for a file in Git LFS.
    ids = "".join(f"{entry.split()[1]}\n" for change in files for entry in (change.old, change.new))
    answers = index.run("cat-file", "--batch-check=%(objectsize)", stdin=ids).split("\n")
    sizes = [int(answer) if answer.isdecimal() else 0 for answer in answers]
    for change, old, new in zip(files, sizes[::2], sizes[1::2], strict=True):
        if change.old.startswith("0") and secrets.is_secret_file(change.path):
            yield f"{change.path} is a file for secrets"
        elif new > LARGEST_MB << 20 >= old:
            yield f"{change.path} has {new >> 20} MB, and the limit is {LARGEST_MB} MB"


def _added_secrets(git: Git, tree: str, parents: Sequence[str]) -> list[str]:
    first, *others = (leaks.in_change(git, parent, tree) for parent in parents)
    return [f"{leak.place} holds {leak.what}" for leak in first if all(leak in found for found in others)]


def has_hooks(git: Git) -> bool:
    hooks = git_dir(git.path).parents[1] / "hooks"
    configured = git.attempt("config", "--get-regexp", r"^(core\.hookspath|hook\..*\.event)$")
    return configured.ok or any((hooks / name).exists() for name in _HOOKS)


def _run_hook(index: Index, hook: str, arguments: list[str], env: Mapping[str, str]) -> None:
    """Not through `Git`, which cannot leave out this process's own variables."""
    command = ["git", "hook", "run", "--ignore-missing", hook, "--", *arguments]
    command, env = clone.wrap_git(WorkerFolder(index.git.path.parent), command, index.git.path, env)
    # To a file, since a daemon that the hook starts would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            cwd=index.git.path,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        if not (outcome := _await(process, index.git.path)):
            return
        output.seek(0)
        words = secrets.mask(printable(output.read().decode(errors="replace"))).strip()[-_LONGEST_OUTPUT:]
    refusal = _HookSaidNo if outcome == _SAID_NO else CommitRefused
    raise refusal(f"the project's {hook} hook {outcome}", words, "Fix what it reports.")


def _await(process: "subprocess.Popen[bytes]", worktree: Path) -> str:
    """What went wrong, if anything."""
    deadline, stop = time.monotonic() + HOOK_SECONDS, _stops.setdefault(worktree, threading.Event())
    try:
        while process.poll() is None:
            if stop.wait(0.02):
                return "was stopped"
            if time.monotonic() > deadline:
                return f"gave no answer in {HOOK_SECONDS:g} s"
        return _SAID_NO if process.returncode else ""
    finally:
        _stops.pop(worktree, None)
        if process.returncode is None:
            _end(process)


def stop_hook(worktree: Path) -> None:
    """End the hook, if any, that another thread is running in this worktree."""
    if stop := _stops.get(worktree):
        stop.set()


def _end(process: "subprocess.Popen[bytes]") -> None:
    """An interrupt first, on which hook managers put back the edits that they have set aside."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGINT)
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline:
            process.poll()
            os.killpg(process.pid, 0)
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
