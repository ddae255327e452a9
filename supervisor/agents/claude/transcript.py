"""Follows a session's transcripts, its subagents' and its status line."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.claude.usage import Run, amount, reply_usage, running_total, tokens_of
from devspace.supervisor.agents.events import Usage
from devspace.supervisor.agents.logs import Json, as_object, new_records, parse, token_count

STATUS_FILE = "claude-status.json"
_WANTED = (b'"usage"', b'"cost-state"', b'"compact_boundary"')


def note_transcript(session: Session, conversation: str, path: str) -> None:
    """`/clear` starts a new one. The earlier ones are still followed: their last lines may come late."""
    session.memory.setdefault("transcripts", {}).setdefault(conversation, {})["path"] = path


def begin_run(session: Session, conversation: str) -> None:
    """The run opens once the lines from before it have been read."""
    session.memory["transcripts"][conversation]["starting"] = True


def new_usage(session: Session) -> Iterator[Usage]:
    offsets = session.memory.setdefault("offsets", {})
    for conversation, notes in session.memory.get("transcripts", {}).items():
        starting = notes.pop("starting", False)
        run = Run(notes["run"]) if "run" in notes else None
        if run and not starting:
            _read_status(session.folder / STATUS_FILE, conversation, run)
        for file in _files(notes["path"]):
            yield from _read(file, offsets, notes, run)
        if run:
            yield from run.unlogged()
        if starting:
            notes["run"] = Run.begin(f"{conversation} {time.time_ns()}", notes.get("total")).notes


def take_limit_reset(session: Session, conversation: str) -> tuple[bool, float | None]:
    """Whether the transcript's last reply is an error, and the time that it gives for the limit to lift."""
    error = session.memory.get("transcripts", {}).get(conversation, {}).pop("error", None)
    return (False, None) if error is None else (True, error or None)


def _files(transcript: str) -> Iterator[str]:
    yield transcript
    # Workflows and subagents' own subagents log further down.
    for folder, _, names in os.walk(f"{transcript.removesuffix('.jsonl')}/subagents"):
        yield from (f"{folder}/{name}" for name in names if name.endswith(".jsonl"))


def _read(file: str, offsets: Json, notes: Json, run: Run | None) -> Iterator[Usage]:
    main, previous = file == notes["path"], None
    for record in new_records(file, offsets, _WANTED):
        kind = record.get("type")
        if kind == "assistant":
            if main and record.get("isApiErrorMessage"):
                notes["error"] = token_count(as_object(record.get("quotaLimits")), "resetsAt")
            elif (usage := reply_usage(record)) and previous != (previous := (usage.id, tokens_of(usage))):
                if main:
                    notes.pop("error", None)
                if run:
                    run.log(os.path.basename(file), usage)  # noqa: PTH119
                yield usage
        elif kind == "cost-state" and main:
            notes["total"] = running_total(record)
            if run:
                run.notes["closing"] = notes["total"]
        elif run and record.get("subtype") == "compact_boundary":
            run.notes["compacted"] = True


def _read_status(path: Path, conversation: str, run: Run) -> None:
    with contextlib.suppress(OSError):
        written = path.stat().st_mtime
        if written != (run.notes["status"] or {}).get("time"):
            status = parse(path.read_bytes())
            if status.get("session_id") == conversation:
                run.see_status(amount(as_object(status.get("cost")).get("total_cost_usd")), written)
