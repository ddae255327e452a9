"""Shows what the gate is doing while a command waits for it."""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.client import Client
from devspace.supervisor.api.overview import reading
from devspace.supervisor.api.tasks import GateStatus, read_note
from devspace.tui.cli.output import remark

_LOOK_AGAIN = 0.05


def with_progress(client: Client, request: Callable[[], str]) -> str:
    """Each step goes to standard error, so that standard output holds only the answer."""
    answered, printing = threading.Event(), threading.Lock()

    def follow() -> None:
        shown = ""
        while not answered.wait(_LOOK_AGAIN):
            with suppress(DevspaceError, sqlite3.Error):
                for _ in client.changes(keep_alive=False):
                    with reading(client.repo) as db:
                        step = _describe(GateStatus(**read_note(db, "gate", {})))
                    with printing:
                        if step and step != shown and not answered.is_set():
                            remark(f"{step}...")
                    shown = step

    threading.Thread(target=follow, daemon=True).start()
    try:
        return request()
    except KeyboardInterrupt:
        remark("The gate keeps working on it. To see how it ends, run: devspace log\nTo stop it, run: devspace stop")
        raise
    finally:
        with printing:
            answered.set()


def _describe(gate: GateStatus) -> str:
    if gate.batch or gate.step == "idle":
        return f"waiting for the gate, which is checking {', '.join(gate.batch)}" if gate.batch else ""
    step = f"checking with `{gate.check}`" if gate.step == "checking" else gate.step
    return f"{gate.sprint}: {step}"
