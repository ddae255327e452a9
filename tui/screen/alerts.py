"""The bell and the terminal's notification. The supervisor runs the user's own alert command."""

import contextlib
import os
import sys
from pathlib import Path

from devspace.supervisor.config.schema import Alerts
from devspace.supervisor.core.task import LogEntry
from devspace.supervisor.system.text import one_line
from devspace.supervisor.system.tmux import Tmux


def announce(entries: list[LogEntry], settings: Alerts) -> None:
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
        with contextlib.suppress(OSError), os.fdopen(os.open(terminal, os.O_WRONLY | os.O_NOCTTY), "wb") as file:
            file.write(notification.encode())


def _write(text: str) -> None:
    """Through the buffer that Textual draws with, whose lock keeps this out of the middle of a frame."""
    assert sys.__stderr__
    with contextlib.suppress(OSError):
        sys.__stderr__.buffer.write(text.encode())
        sys.__stderr__.buffer.flush()
