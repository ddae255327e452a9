"""Follows the supervisor from a thread, rings for its alerts, and keeps one running unless a person stopped it."""

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from devspace.supervisor.api.basics import DevspaceError, one_line
from devspace.supervisor.api.client import Client
from devspace.supervisor.api.config import Alerts, config_files, load_config
from devspace.supervisor.api.overview import reading
from devspace.supervisor.api.panes import Tmux
from devspace.supervisor.api.repository import file_stamp
from devspace.supervisor.api.tasks import LogEntry, read_log, running_jobs, supervisor_pid
from devspace.tui.screen.sources.board import Board, ledger_files, read_board, was_stopped

STALE_AFTER = 30
"""Seconds after which even an unchanged store is read again: the burn rate and the sparkline move with the clock."""


class FeedUpdate(Struct, frozen=True):
    board: Board
    trouble: str
    """What is wrong with the supervisor or the connection to it."""


class Feed(threading.Thread):
    def __init__(self, client: Client, board: Board, show: Callable[[FeedUpdate], object]) -> None:
        super().__init__(name="feed", daemon=True)
        self.client = client
        self.repo = client.repo
        self.show = show
        self.latest = FeedUpdate(board, "")
        self.alerted = max((entry.number for entry in board.overview.recent), default=0)
        self.closed = False
        self.nudged = threading.Event()
        self.read_from: object = None
        self.read_at = 0.0

    def close(self) -> None:
        self.closed = True
        self.nudged.set()

    def run(self) -> None:
        failures = 0
        while not self.closed:
            began = time.monotonic()
            try:
                self._follow()
                with reading(self.repo) as db:
                    self._read("", db, version=None)
            except (DevspaceError, sqlite3.Error, OSError) as error:
                self._publish(FeedUpdate(self.latest.board, f"No supervisor: {error}"))
            # A supervisor that cannot stay up is not started over and over.
            failures = 0 if self.latest.board.stopped or time.monotonic() - began > 10 else failures + 1
            self.nudged.wait(0.5 if self.latest.board.stopped else min(0.1 * 2**failures, 10))
            self.nudged.clear()
            failures = min(failures, 10)

    def _follow(self) -> None:
        with reading(self.repo) as db:
            start = not was_stopped(db)
        changes = self.client.changes(start=start)
        if (trouble := next(changes, None)) is None:
            return
        self.read_from = None
        # Opened only now, as the supervisor may have just made the store.
        with reading(self.repo) as db:
            while trouble is not None and not self.closed:
                began = time.monotonic()
                self._read(trouble, db, db.execute("PRAGMA data_version").fetchone())
                # A huge store is slow to read. Resting as long again leaves the interpreter free for the keys.
                time.sleep(time.monotonic() - began)
                trouble = next(changes, None)

    def _read(self, trouble: str, db: sqlite3.Connection, version: object) -> None:
        files = [file_stamp(path) for path in config_files(self.repo.project)]
        # A job needs no supervisor, and one that is killed writes nothing.
        source = (version, trouble, running_jobs(db), supervisor_pid(self.repo), files, ledger_files(self.repo))
        if source == self.read_from and time.monotonic() - self.read_at < STALE_AFTER:
            return
        self.read_from, self.read_at = source, time.monotonic()
        try:
            config = load_config(self.repo.project)
        except DevspaceError:
            # The supervisor keeps the last good one too, and says so in a notice.
            config = self.latest.board.config
        board = read_board(self.repo, config)
        if board.overview.supervisor is None and not board.stopped:
            trouble = "The supervisor has ended. Starting it again…"
        self._publish(FeedUpdate(board, trouble))
        self._pass_on_alerts(max((entry.number for entry in board.overview.recent), default=0))

    def _publish(self, update: FeedUpdate) -> None:
        if update != self.latest:
            self.latest = update
            self.show(update)

    def _pass_on_alerts(self, newest: int) -> None:
        if newest > self.alerted:
            with reading(self.repo) as db:
                entries = read_log(db, after=self.alerted)
            if alerts := [entry for entry in entries if entry.alert and entry.number <= newest]:
                _announce(alerts, self.latest.board.config.alerts)
        self.alerted = newest


def _announce(entries: list[LogEntry], settings: Alerts) -> None:
    """One ring and one notification for all that came at once. It works while a person is attached."""
    if settings.bell:
        _write("\a")
    if not settings.terminal:
        return
    first = entries[0]
    more = f" (and {len(entries) - 1} more)" if len(entries) > 1 else ""
    subject = f"{first.task} {first.kind}: " if first.task else ""
    notification = f"\x1b]9;devspace: {one_line(subject + first.text)}{more}\x1b\\"
    socket, pane = os.environ.get("TMUX", "").rsplit(",", 2)[0], os.environ.get("TMUX_PANE")
    if not (socket and pane):
        _write(notification)
        return
    # tmux swallows the notification, so it goes straight to the terminals that show this session.
    for terminal in Tmux(Path(socket)).terminals(pane):
        with suppress(OSError), os.fdopen(os.open(terminal, os.O_WRONLY | os.O_NOCTTY), "wb") as file:
            file.write(notification.encode())


def _write(text: str) -> None:
    """Through the buffer that Textual draws with, whose lock keeps this out of the middle of a frame."""
    assert sys.__stderr__
    with suppress(OSError):
        sys.__stderr__.buffer.write(text.encode())
        sys.__stderr__.buffer.flush()
