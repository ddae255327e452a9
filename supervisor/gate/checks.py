"""Runs `setup` and `check` on one commit, in a checkout that keeps nothing from the commit before."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from devspace.supervisor.config.schema import Config
from devspace.supervisor.queue.view import read_queues
from devspace.supervisor.system.folder import FOLDER_VARIABLE, Card, WorkerFolder
from devspace.supervisor.system.git import NO_HOOKS, Git, GitError
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.system.text import duration, printable
from devspace.supervisor.workers.context import file_stamp
from devspace.supervisor.workspaces import copies
from devspace.supervisor.workspaces.environment import worker_environment
from devspace.supervisor.workspaces.ports import free_range
from devspace.supervisor.workspaces.worktree import registry, remove_tree

KEPT_BYTES = 8000
KEPT_LINES = 120
_POLL = 0.1
_QUEUE_POLL = 0.5
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")
_WHOLE_TREE = ("-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false", "-c", "submodule.recurse=false")


class Interrupted(Exception):
    """The result is no longer wanted."""


class Colour(Enum):
    GREEN = auto()
    RED = auto()
    HUNG = auto()


@dataclass(frozen=True)
class Verdict:
    colour: Colour
    what: str = ""
    """Such as "`npm test` exited with status 1"."""
    output: str = ""

    @property
    def passed(self) -> bool:
        return self.colour is Colour.GREEN


@dataclass(frozen=True)
class Setting:
    """What one sprint's checks run with."""

    config: Config
    environment: Mapping[str, str]
    repo: Repo
    copied: list[str]


class Checker:
    """For one thread at a time."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.folder = WorkerFolder(repo.data_dir / "gate")
        self._git_dir = ""
        """Empty until this supervisor has made the checkout: one found there may be in any state."""
        self._stamps: object = None
        self._swept = False

    def run(self, commit: str, setting: Setting, interrupted: Callable[[], bool]) -> Verdict:
        self.sweep()
        self._check_out(commit)
        if setting.copied:
            copies.bring(setting.repo.root, self.folder.worktree, setting.config.copy)
        # By the card, `devspace e2e` finds the user's checkout and its configuration.
        repo = setting.repo
        self.folder.write_card(Card("gate", 0, str(repo.root), str(repo.common), "", "", [], "", repo.subfolder))
        variables = {"DEVSPACE_PORT": str(free_range()), "DEVSPACE_TASK": "gate"}
        environment = worker_environment(setting.environment, self.folder, variables)
        config = setting.config
        left = config.gate.timeout
        self._swept = False
        for command in filter(None, (config.setup, config.gate.check)):
            status, output, left = self._execute(
                command, self.folder.worktree / repo.subfolder, environment, left, interrupted
            )
            if status is None:
                what = f"`{command}` hung: it timed out after {duration(config.gate.timeout)} (gate.timeout)"
                return Verdict(Colour.HUNG, what, output)
            if status:
                how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
                return Verdict(Colour.RED, f"`{command}` {how}", output)
        return Verdict(Colour.GREEN)

    def sweep(self) -> None:
        """End what a check left running, even one that an earlier supervisor started."""
        if not self._swept and self.folder.path.exists():
            end_all(str(self.folder.path), grace=2)
        self._swept = True

    def discard(self) -> None:
        self.sweep()
        self._git_dir = ""
        remove_tree(self.folder.path)
        with registry(self.repo):
            self.repo.git.attempt("worktree", "remove", "--force", "--force", str(self.folder.worktree))

    def _check_out(self, commit: str) -> None:
        worktree = self.folder.worktree
        # `git clean` does not reach into submodules, nor undo what a check did to the index or to `.git`.
        if self._git_dir and self._stamps == self._stamp() and not (worktree / ".gitmodules").exists():
            with contextlib.suppress(GitError):
                self._reset(commit)
                return
        self.discard()
        private_dir(self.repo.data_dir)
        private_dir(self.folder.path)
        with registry(self.repo):
            self.repo.git.run(*NO_HOOKS, "worktree", "add", "-ff", "--detach", "--no-checkout", str(worktree), commit)
        self._git_dir = Git(worktree).run("rev-parse", "--absolute-git-dir")
        self._reset(commit)

    def _reset(self, commit: str) -> None:
        git = Git(self.folder.worktree)
        # Named outright, so that git can never fall back on a repository further up.
        settings = (f"--git-dir={self._git_dir}", f"--work-tree={git.path}", *NO_HOOKS, *_WHOLE_TREE)
        mark = {FOLDER_VARIABLE: str(self.folder.path)}
        git.run(*settings, "clean", "-qffdx", env=mark)
        git.run(*settings, "checkout", "--quiet", "--force", "--detach", commit, env=mark)
        self._stamps = self._stamp()

    def _stamp(self) -> object:
        return file_stamp(self.folder.worktree / ".git"), file_stamp(Path(self._git_dir, "index"))

    def _execute(
        self, command: str, cwd: Path, environment: Mapping[str, str], left: float, interrupted: Callable[[], bool]
    ) -> tuple[int | None, str, float]:
        """The exit status (None if time ran out), the end of the output, and the time that is left."""
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert process.stdout
        tail = _Tail(process.stdout.fileno())
        counted = time.monotonic()
        try:
            while process.poll() is None and left > 0:
                if interrupted():
                    raise Interrupted
                if not tail.read(_POLL) and tail.closed:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL)
                if (now := time.monotonic()) - counted >= _QUEUE_POLL:
                    # Never more than a moment at once: a longer gap means that the machine slept.
                    left -= 0 if self._waits_its_turn() else min(now - counted, 4 * _QUEUE_POLL)
                    counted = now
            status = process.poll()
            tail.drain()
        finally:
            if process.poll() is None:
                self.sweep()
                self._swept = False
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            process.stdout.close()
        return status, tail.text(environment), left

    def _waits_its_turn(self) -> bool:
        return any(entry.worker == str(self.folder.path) for queue in read_queues() for entry in queue.waiting)


class _Tail:
    """The end of what comes through a pipe."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.data = b""
        self.closed = False

    def read(self, timeout: float) -> bool:
        if self.closed or not select.select([self.descriptor], [], [], timeout)[0]:
            return False
        chunk = os.read(self.descriptor, 1 << 16)
        self.data = (self.data + chunk)[-2 * KEPT_BYTES :]
        self.closed = not chunk
        return bool(chunk)

    def drain(self) -> None:
        """Read what the pipe holds now. A process left in the background may write for ever."""
        for _ in range(32):
            if not self.read(0):
                break

    def text(self, environment: Mapping[str, str]) -> str:
        text = self.data.decode(errors="replace")
        for name, value in environment.items():
            if _SECRET_NAME.search(name) and len(value) >= 8:
                text = text.replace(value, f"[{name}]")
        # Of a line that a progress bar drew over and over, the last drawing.
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")]
        return printable("\n".join(lines[-KEPT_LINES:]))[-KEPT_BYTES:]
