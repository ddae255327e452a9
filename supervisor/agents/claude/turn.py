"""The changes of state that no hook reports: a dialog that opens or is answered, Esc, and when a limit lifts.

The CLI keeps `sessions/PID.json` up to date with busy, waiting or idle. Hooks say what was last known.
"""

import time
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.claude.home import private_home
from devspace.supervisor.agents.claude.transcript import interrupted_at, take_limit_reset
from devspace.supervisor.agents.events import Event, Kind, Why
from devspace.supervisor.agents.logs import Json, read_json

SETTLE = 1.0
"""Seconds in which a hook, or a line of the transcript, may still be on its way."""


def start(session: Session, conversation: str) -> None:
    """A process has started, or gone on to another conversation."""
    session.memory["turn"] = {"conversation": conversation, "open": False, "asking": False, "at": time.time()}


def note_turn(session: Session, is_open: bool) -> None:
    """Of the main agent. Subagents in the background work, and ask, after its turn has ended."""
    if turn := session.memory.get("turn"):
        turn.update(open=is_open, at=time.time())


def last_heard(session: Session) -> float:
    return float(session.memory.get("turn", {}).get("at", 0))


def note_dialog(session: Session) -> None:
    if turn := session.memory.get("turn"):
        turn.update(asking=True, at=time.time())


def note_limit(session: Session, text: str) -> None:
    """Held back until the transcript has said when the limit lifts, which the hook does not."""
    session.memory["limit"] = {"text": text, "at": time.time()}


def changes(session: Session) -> Iterator[Event]:
    if not (turn := session.memory.get("turn")):
        return
    if limit := session.memory.get("limit"):
        logged, resets_at = take_limit_reset(session, turn["conversation"])
        if logged or time.time() - limit["at"] > SETTLE:
            del session.memory["limit"]
            yield Event(Kind.FAILED, limit["text"], Why.LIMIT, resets_at=resets_at)
    if (turn["open"] or turn["asking"]) and (live := _live_status(session, turn)):
        yield from _compare(turn, live, interrupted_at(session, turn["conversation"]))


def _compare(turn: Json, live: Json, interrupted: float) -> Iterator[Event]:
    status, since = live.get("status"), live["statusUpdatedAt"] / 1000
    settled = time.time() - since > SETTLE
    # The CLI may follow an interruption with a dialog of its own, which holds nothing up.
    if status == "waiting" and interrupted <= turn["at"]:
        if settled and not turn["asking"]:
            turn.update(asking=True, at=since)
            yield Event(Kind.NEEDS_INPUT, "a dialog is open; attach to answer it", Why.PERMISSION)
    elif turn["open"] and status != "busy":
        if settled and since > turn["at"]:
            turn.update(open=False, asking=False)
            yield Event(Kind.CANCELLED)
    elif turn["asking"] and since > turn["at"]:
        turn["asking"] = False
        yield Event(Kind.WORKING)


def _live_status(session: Session, turn: Json) -> Json:
    if "file" in turn:
        return _read(Path(turn["file"]), turn)
    files = (private_home(session).logs / "sessions").glob("*.json")
    # A process that was killed leaves its file behind.
    found = [(live["statusUpdatedAt"], str(file)) for file in files if (live := _read(file, turn))]
    if not found:
        return {}
    turn["file"] = max(found)[1]
    return _read(Path(turn["file"]), turn)


def _read(file: Path, turn: Json) -> Json:
    live = read_json(file)
    return (
        live if live.get("sessionId") == turn["conversation"] and isinstance(live.get("statusUpdatedAt"), int) else {}
    )
