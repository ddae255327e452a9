"""Runs `install`, `setup` and `check` on one commit, in a checkout that keeps nothing from the commit before."""

import contextlib
import hashlib
import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Literal

from devspace.supervisor.config.schema import Config
from devspace.supervisor.queue.rewrite import through_queue
from devspace.supervisor.queue.view import read_queues
from devspace.supervisor.runs.pipe import Piped
from devspace.supervisor.system.folder import Assignment, WorkerFolder
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import Repo, file_stamp
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.shell import shell_command
from devspace.supervisor.system.text import duration, printable
from devspace.supervisor.workspaces import caches
from devspace.supervisor.workspaces.caches import vacate
from devspace.supervisor.workspaces.folders import clear_away
from devspace.supervisor.workspaces.installs import Install
from devspace.supervisor.workspaces.ports import free_range, release_range
from devspace.supervisor.workspaces.sandbox.confinement import wrap
from devspace.supervisor.workspaces.sandbox.hints import with_advice
from devspace.supervisor.workspaces.sandbox.variables import blanked_tokens
from devspace.supervisor.workspaces.workspace import Detached, Workspace

KEPT_BYTES = 8000
KEPT_LINES = 120
_POLL = 0.1
_QUEUE_POLL = 0.5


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
    unprepared: bool = False
    """It was `install` or `setup` that failed."""
    flake: "Verdict | None" = None
    """A failure on the same files, which have passed since."""

    @property
    def as_flake(self) -> str:
        return f"{self.what}, and then passed on the same files"

    @property
    def ending(self) -> str:
        """For the worker who is told of the failure."""
        return f"The end of the output:\n\n{self.output}" if self.output.strip() else "It printed nothing."

    @property
    def hung(self) -> bool:
        return self.colour is Colour.HUNG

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
    confined: bool = False
    from_github: bool = False
    """Some of the work came of text from GitHub."""

    @property
    def is_warm(self) -> bool:
        """Whether anything is kept from one check to the next."""
        return bool(self.config.install or self.config.cache)

    def subject(self, tree: str, command: str, clean: bool) -> str:
        """Names all that the verdict on a tree is taken to depend on."""
        config, repo = self.config, self.repo
        commands = command, config.install, config.setup, config.cache, clean, repo.subfolder
        copies = [(name, file_stamp(repo.root / name)) for name in self.copied]
        around = self.environment.get("PATH"), self.confined and config.sandbox, self.from_github
        return hashlib.sha256(ascii((tree, commands, copies, around)).encode()).hexdigest()


@dataclass(frozen=True)
class Step:
    """Reported twice: as it begins, and with `seconds` once it has ended."""

    name: Literal["install", "setup", "check"]
    command: str
    seconds: float | None = None
    passed: bool = False
    reused: bool = False
    """An earlier install's result served, so the command did not run."""


class Checker:
    """For one thread at a time. It needs no supervisor, given a folder that no other checker has."""

    def __init__(self, repo: Repo, folder: Path) -> None:
        self.repo = repo
        self.folder = WorkerFolder(folder)
        self._checkout = Detached(repo, self.folder)
        self._swept = False

    def run(
        self,
        commit: str,
        setting: Setting,
        interrupted: Callable[[], bool] = lambda: False,
        *,
        clean: bool = False,
        command: str | None = None,
        on_step: Callable[[Step], None] = lambda _: None,
    ) -> Verdict:
        """With `clean`, neither an earlier install nor the `cache` folders serve. `command` stands in for the check."""
        self.sweep()
        repo, config = setting.repo, setting.config
        workspace = Workspace(repo, self.folder, config)
        # By the assignment, `devspace e2e` finds the user's checkout and its configuration.
        assignment = Assignment("gate", 0, str(repo.root), str(repo.common), "", "", [], "", repo.subfolder)
        workspace.confine(setting.confined, setting.environment)
        workspace.open_at(assignment, self._checkout, commit, setting.copied, clean)
        port = free_range(self.folder.worktree)
        variables = {"DEVSPACE_PORT": str(port), "DEVSPACE_TASK": "gate"}
        if setting.from_github:
            variables = {**variables, **blanked_tokens(setting.environment)}
        commands = _Commands(workspace, workspace.environment(setting.environment, variables), interrupted)
        self._swept = False

        def install(line: str) -> bool:
            if clean:
                commands.run(line)
                return False
            reusable = Install(repo, self.folder, line, commands.environment)
            return reusable.provide(lambda: commands.run(line), lambda: commands.wait_for(line))

        try:
            _take(Step("install", config.install or ""), install, on_step)
            if config.cache and not clean:
                caches.bring_in(repo, self.folder, config.cache, commit)
            _take(Step("setup", config.setup or ""), commands.run, on_step)
            _take(Step("check", command or config.gate.check or ""), commands.run_in_turn, on_step)
        except _Failed as failure:
            return failure.verdict
        finally:
            release_range(port)
        return Verdict(Colour.GREEN)

    def sweep(self) -> None:
        """End what a check left running, even one that an earlier supervisor started."""
        if not self._swept and self.folder.path.exists():
            end_all(str(self.folder.path), grace=2)
        self._swept = True

    def discard(self) -> None:
        self.sweep()
        vacate(self.folder, self.folder.worktree)
        self._checkout.remove()
        clear_away(self.folder.path)


class Checkers:
    """A workspace for each check that runs at the same time, made when first needed. Safe in any thread."""

    def __init__(self, repo: Repo, name: str = "gate") -> None:
        self._repo, self._name, self._lock = repo, name, threading.Lock()
        left_behind = (int(path.suffix[1:]) for path in repo.data_dir.glob(f"{name}.[0-9]*"))
        self._all = [self._make(number) for number in range(max(left_behind, default=0) + 1)]
        self._taken: set[Checker] = set()

    @property
    def has_checkout(self) -> bool:
        return any(checker.folder.path.exists() for checker in self._all)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Checker]:
        self.sweep()
        with self._lock:
            if len(self._taken) == len(self._all):
                self._all.append(self._make(len(self._all)))
            self._taken.add(checker := next(one for one in self._all if one not in self._taken))
        try:
            yield checker
        finally:
            self._taken.remove(checker)

    def sweep(self) -> None:
        with self._lock:
            for checker in set(self._all) - self._taken:
                checker.sweep()

    def discard(self) -> None:
        for checker in self._all:
            if checker.folder.path.exists():
                checker.discard()

    def _make(self, number: int) -> Checker:
        return Checker(self._repo, self._repo.data_dir / (f"{self._name}.{number}" if number else self._name))


class _Failed(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def _take(step: Step, action: Callable[[str], bool | None], on_step: Callable[[Step], None]) -> None:
    """The action returns True if it had no need to run the command."""
    if not step.command:
        return
    on_step(step)
    began = time.monotonic()
    try:
        reused = bool(action(step.command))
    except _Failed as failure:
        failure.verdict = replace(failure.verdict, unprepared=step.name != "check")
        on_step(replace(step, seconds=time.monotonic() - began))
        raise
    on_step(replace(step, seconds=time.monotonic() - began, passed=True, reused=reused))


class _Commands:
    """Runs those of one check, which share `gate.timeout`."""

    def __init__(self, workspace: Workspace, environment: Mapping[str, str], interrupted: Callable[[], bool]) -> None:
        self.workspace, self.environment, self.interrupted = workspace, environment, interrupted
        self._owner = str(workspace.folder.path)
        self._left = workspace.config.gate.timeout
        self._counted = time.monotonic()

    def run_in_turn(self, command: str) -> None:
        """An e2e run waits for the workers' and for other checks', as a worker's does."""
        self.run(command, through_queue(command, self.workspace.config.e2e, self.workspace.cwd))

    def run(self, command: str, instead: str | None = None) -> None:
        *shell, script = shell_command(instead or command)
        folder, cwd = self.workspace.folder, self.workspace.cwd
        argv, environment = wrap(folder, [*shell, f"exec 2>&1; {script}"], cwd, self.environment)
        child = Piped(argv, cwd, environment)
        tail: deque[str] = deque(maxlen=KEPT_LINES)
        try:
            while (status := child.process.poll()) is None and self._has_time():
                lines = child.lines(_POLL)
                tail.extend(line[-2 * KEPT_BYTES :] for line in lines[-KEPT_LINES:])
                if not lines:
                    # Its output closes a moment before it can be waited for.
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        child.process.wait(0.02)
        finally:
            if child.process.poll() is None:
                end_all(self._owner, grace=2)
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.process.pid, signal.SIGKILL)
            tail.extend(child.last_lines())
            tail.extend(child.errors.splitlines())  # The shell's own, about a first line that it cannot read.
        if status is None:
            raise self._hung(command, self._readable(tail))
        if status:
            how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
            output = self._readable(tail)
            raise _Failed(Verdict(Colour.RED, with_advice(f"`{command}` {how}", folder, output), output))

    def wait_for(self, command: str) -> None:
        if not self._has_time():
            raise self._hung(command, "It was running in another workspace.")

    def _hung(self, command: str, output: str) -> _Failed:
        what = f"`{command}` hung: it timed out after {duration(self.workspace.config.gate.timeout)} (gate.timeout)"
        return _Failed(Verdict(Colour.HUNG, what, output))

    def _has_time(self) -> bool:
        if self.interrupted():
            raise Interrupted
        if (now := time.monotonic()) - self._counted >= _QUEUE_POLL:
            # Never more than a moment at once: a longer gap means that the machine slept.
            self._left -= 0 if self._waits_its_turn() else min(now - self._counted, 4 * _QUEUE_POLL)
            self._counted = now
        return self._left > 0

    def _waits_its_turn(self) -> bool:
        return any(entry.worker == self._owner for queue in read_queues() for entry in queue.waiting)

    def _readable(self, tail: Iterable[str]) -> str:
        text = "\n".join(tail)
        # Of a line that a progress bar drew over and over, the last drawing.
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")]
        return mask(printable("\n".join(lines)))[-KEPT_BYTES:]
