"""Test runs that were begun outside the queue. Run as a module, it looks for them on behalf of a confined process."""

import contextlib
import json
import os
import re
import shlex
import socket
import struct
import sys
import time
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import psutil

from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.queue import log
from devspace.supervisor.queue.folder import Folder
from devspace.supervisor.queue.lock_queue import E2E, HOLDS_VARIABLE, LockQueue, Standing
from devspace.supervisor.queue.pid_file import PidFile
from devspace.supervisor.queue.relay import ANSWERS_WITHIN, Relay
from devspace.supervisor.queue.runners import Runners, Words, is_known_runner
from devspace.supervisor.queue.tickets import Entry, shown_command
from devspace.supervisor.queue.view import reading
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import FOLDER_VARIABLE
from devspace.supervisor.system.processes import REFUSALS, is_running, visible_pids

_NPM_STARTS_WITHIN = 3


def find_runs(settings: E2eSettings) -> list[Entry]:
    with contextlib.closing(Folder(create=False)) as folder, reading(folder, E2E) as queue:
        return detector_for(queue, settings).runs(queue, queue.look())


def detector_for(queue: LockQueue, settings: E2eSettings) -> "RunDetector | Relay":
    return Relay.connect(queue.folder.path) or RunDetector(settings)


def ancestors(pid: int) -> set[int]:
    found: set[int] = set()
    # A sandbox with pids of its own may still show the machine's /proc, where the numbers mean other processes.
    if sys.platform == "linux" and Path("/proc/self").resolve().name != str(os.getpid()):
        return found
    with contextlib.suppress(*REFUSALS):
        while (pid := psutil.Process(pid).ppid()) and pid not in found:
            found.add(pid)
    return found


class RunDetector:
    def __init__(self, settings: E2eSettings) -> None:
        try:
            self._runners = Runners([shlex.split(runner) for runner in settings.runners])
        except ValueError as error:
            raise DevspaceError(
                f"e2e.runners cannot be read: {error}.",
                "Write each entry as you would in a shell, with its quotes closed.",
            ) from None
        self._clues = re.compile(b"|".join(re.escape(os.fsencode(clue)) for clue in ("npm", *self._runners.clues)))
        self._only_npm: set[int] = set()
        self._is_run = lru_cache(maxsize=512)(self._match)
        self.pid_file = PidFile(settings.pid_file) if settings.pid_file else None

    def runs(self, queue: LockQueue, standing: Standing) -> list[Entry]:
        found = dict(self._matching())
        owner = self.pid_file.owner() if self.pid_file else None
        if self.pid_file and owner is not None:
            found[owner] = ("pid", "file", str(self.pid_file.path))
        if not found:
            return []
        # A script or runner that has itself called `devspace e2e` is waiting in the queue.
        queued_pids = set().union(*map(ancestors, {os.getpid(), *standing.pids.values()}))
        held_by = {standing.pids.get(holder.id) for holder in standing.holders}
        holds = {queue.token(holder.id) for holder in standing.holders}
        runs = {}
        for pid, argv in found.items():
            run, tokens = _inspect(pid, argv)
            queued = pid in queued_pids or tokens & holds or {pid, *ancestors(pid)} & held_by
            # A server that a configured runner has forked looks just like that runner.
            left_behind = pid != owner and not is_known_runner(argv) and _left_behind(queue, tokens, run)
            if not queued and not left_behind:
                runs[pid] = run
        return [run for pid, run in runs.items() if not ancestors(pid) & runs.keys()]

    def _matching(self) -> Iterator[tuple[int, Words]]:
        deadline = time.monotonic() + _NPM_STARTS_WITHIN
        for pid in visible_pids():
            argv = self._command_line(pid)
            # While npm or npx starts up, it hides its arguments.
            while argv == ("npm",) and pid not in self._only_npm:
                time.sleep(0.01)
                argv = self._command_line(pid)
                if time.monotonic() > deadline:
                    self._only_npm.add(pid)
            if argv and self._is_run(argv):
                yield pid, argv

    def _command_line(self, pid: int) -> Words:
        try:
            if sys.platform != "linux":
                return tuple(filter(None, psutil.Process(pid).cmdline()))
            # The scan lies between one holder and the next, and this takes a fraction of psutil's time.
            descriptor = os.open(f"/proc/{pid}/cmdline", os.O_RDONLY)
            try:
                start = os.read(descriptor, 4096)
            finally:
                os.close(descriptor)
        except REFUSALS:
            return ()
        return tuple(filter(None, os.fsdecode(start).split("\0"))) if self._clues.search(start) else ()

    def _match(self, argv: Words) -> bool:
        # A program that has set its title, as npm does, shows a single word.
        return self._runners.match(argv) or (len(argv) == 1 and self._runners.match(argv[0].split()))


def _inspect(pid: int, argv: Words) -> tuple[Entry, set[str]]:
    """The process, and the holds under which it was started. Another user's gives little away."""
    facts: dict[str, Any] = {}
    with contextlib.suppress(*REFUSALS):
        facts = psutil.Process(pid).as_dict(["create_time", "cwd", "environ"])
    environment = facts.get("environ") or {}
    command = shown_command(argv[0].split() if len(argv) == 1 else argv)
    task, worker = (environment.get(name, "") for name in ("DEVSPACE_TASK", FOLDER_VARIABLE))
    entry = Entry(pid, command, facts.get("create_time") or time.time(), facts.get("cwd") or "", task, worker)
    return entry, set(environment.get(HOLDS_VARIABLE, "").split())


def _left_behind(queue: LockQueue, tokens: set[str], run: Entry) -> bool:
    """Was it started during one of these holds, and not by something that outlived one?"""
    ends = (log.end_of_hold(queue, token.partition("/")[2]) for token in tokens if token.startswith(f"{queue.name}/"))
    return any(run.since <= end for end in ends)


def serve(connection: socket.socket, settings: E2eSettings) -> None:
    """Answer a `Relay` until it hangs up. The settings are not its own, so it can have no other file written."""
    asker = struct.unpack_from("i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
    detector = cache(partial(RunDetector, settings))
    pid_file = PidFile(settings.pid_file) if settings.pid_file else None
    command: psutil.Process | None = None

    def answer(verb: bytes, pid: bytes) -> object:
        nonlocal command
        if verb == b"runs":
            with contextlib.closing(Folder(create=False)) as folder, reading(folder, E2E) as queue:
                return detector().runs(queue, queue.look())
        if verb == b"take":
            return not pid_file or pid_file.take()
        if verb == b"hand-to" and pid_file and (command := _child_known_as(asker, pid)):
            pid_file.hand_to(command.pid)
        if verb == b"give-back" and pid_file:
            pid_file.give_back(command.pid if command else os.getpid())
        return None

    with contextlib.suppress(OSError), connection.makefile("rb") as stream:
        while request := stream.readline(100):
            verb, _, pid = request.strip().partition(b" ")
            try:
                reply = {"answer": answer(verb, pid)}
            except DevspaceError as error:
                reply = {"error": [error.message, error.hint]}
            connection.sendall(f"{json.dumps(reply, default=vars)}\n".encode())
    # The command keeps its turn even if every process of ours around it was killed.
    while command and is_running(command):
        time.sleep(0.05)
    answer(b"give-back", b"")


def _child_known_as(parent: int, inner_pid: bytes) -> psutil.Process | None:
    """The one that has this pid in its sandbox."""
    with contextlib.suppress(*REFUSALS):
        for child in psutil.Process(parent).children():
            if inner_pid in re.findall(rb"(?m)^NSpid:.*\t(\d+)$", Path(f"/proc/{child.pid}/status").read_bytes()):
                return child
    return None


if __name__ == "__main__":
    listener = socket.socket(fileno=0)
    listener.settimeout(ANSWERS_WITHIN)
    serve(listener.accept()[0], E2eSettings(**json.loads(sys.argv[1])))
