"""Follows a session's transcripts, its subagents' and its status line."""

import contextlib
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.claude.home import private_home, transcripts_of
from devspace.supervisor.agents.claude.usage import Run, amount, is_billed, reply_usage, running_total
from devspace.supervisor.agents.events import Usage
from devspace.supervisor.agents.logs import (
    Json,
    as_object,
    as_objects,
    as_text,
    new_records,
    parse,
    timestamp,
    token_count,
)
from devspace.supervisor.spend.totals import UNKNOWN_MODEL

STATUS_FILE = "claude-status.json"
_INTERRUPTION = "[Request interrupted by user"
_LONGEST_FLUSH = 0.5
_MISSING_AFTER = 4
"""An agent's turns with no reply logged, after which they are not late but missing."""


class _Block(TypedDict, total=False):
    type: Any
    id: Any
    text: Any


class _Message(TypedDict, total=False):
    id: Any
    model: Any
    usage: Any
    content: list[_Block] | str


class _Line(TypedDict, total=False):
    """All that is read of a line. Most of a transcript is the output of tools, which is never decoded."""

    type: Any
    subtype: Any
    timestamp: Any
    message: _Message
    isApiErrorMessage: Any
    quotaLimits: Any
    totalCostUSD: Any
    modelUsage: Any


_LINE = msgspec.json.Decoder(_Line)


def status_file(session: Session) -> Path:
    return (private_home(session).ours if session.is_confined else session.folder) / STATUS_FILE


def name_conversation(session: Session) -> str:
    """Knowing the name, `new_usage` finds the transcript, so caps hold even where a policy turns hooks off."""
    name = session.memory["unreported"] = str(uuid.uuid4())
    return name


def note_transcript(session: Session, conversation: str, path: str) -> None:
    """`/clear` starts a new one. The earlier ones are still followed: their last lines may come late."""
    session.memory.setdefault("transcripts", {}).setdefault(conversation, {})["path"] = path
    session.memory.pop("unreported", None)


def begin_run(session: Session, conversation: str) -> None:
    """The run opens once the lines from before it have been read."""
    session.memory["transcripts"][conversation]["starting"] = True
    session.memory.pop("batches", None)


def expect_reply(session: Session, agent: str, calls: list[str]) -> None:
    """The reply that made these tool calls is due: the CLI writes in batches, so quick tools can outrun their cost.

    A job cannot be resumed, so it waits for that reply. A worker waits only for the one before, which is almost always
    there. That keeps its hooks quick, and still lets no more than one request past a cap.
    """
    batches = session.memory.setdefault("batches", {})
    session.memory["due"] = calls if session.memory.get("headless") else batches.get(agent)
    batches[agent] = calls
    session.memory.setdefault("unlogged_turns", {}).setdefault(agent, []).extend(calls[:1])


def expect_last_reply(session: Session, since: float) -> None:
    """A turn has ended, and what follows, such as a hand-back or the sprint's report, must find all its cost."""
    session.memory["due_since"] = since


def new_usage(session: Session) -> Iterator[Usage]:
    if name := session.memory.get("unreported"):
        for file in transcripts_of(private_home(session).logs, name):
            note_transcript(session, name, str(file))
    calls, since = session.memory.pop("due", None), session.memory.pop("due_since", None)
    deadline = time.monotonic() + _LONGEST_FLUSH
    yield from _new_usage(session)
    while _is_behind(session, calls, since) and time.monotonic() < deadline:
        time.sleep(0.01)
        yield from _new_usage(session)
    yield from _missing_turns(session)


def _missing_turns(session: Session) -> Iterator[Usage]:
    """If the transcript is off, or its format has changed, hooks still count turns: each at an estimate."""
    for calls in session.memory.get("unlogged_turns", {}).values():
        if len(calls) >= (1 if session.memory.get("logs_nothing") else _MISSING_AFTER):
            session.memory["logs_nothing"] = True
            while calls:
                yield Usage(f"missing {calls.pop()}", UNKNOWN_MODEL, time.time())


def _is_behind(session: Session, calls: list[str] | None, since: float | None) -> bool:
    transcripts = session.memory.get("transcripts", {}).values()
    if since:
        return all(notes.get("replied", 0) < since for notes in transcripts)
    seen = (call for notes in transcripts for replies in notes.get("calls", {}).values() for _, call in replies)
    return bool(calls) and set(calls or ()).isdisjoint(seen)


def _new_usage(session: Session) -> Iterator[Usage]:
    offsets = session.memory.setdefault("offsets", {})
    for conversation, notes in session.memory.get("transcripts", {}).items():
        starting = notes.pop("starting", False)
        run = Run(notes["run"]) if "run" in notes else None
        if run and not starting:
            _read_status(status_file(session), conversation, run)
        for file in _files(notes["path"]):
            for usage in _read(file, offsets, notes, run):
                session.memory.update(unlogged_turns={}, logs_nothing=False)
                yield usage
        if run:
            yield from run.unlogged()
        if starting:
            notes["run"] = Run.begin(f"{conversation} {time.time_ns()}", notes.get("total")).notes


def take_limit_reset(session: Session, conversation: str) -> tuple[bool, float | None]:
    """Whether the transcript's last reply is an error, and the time that it gives for the limit to lift."""
    error = session.memory.get("transcripts", {}).get(conversation, {}).pop("error", None)
    return (False, None) if error is None else (True, error or None)


def interrupted_at(session: Session, conversation: str) -> float:
    return float(session.memory.get("transcripts", {}).get(conversation, {}).get("interrupted", 0))


def _files(transcript: str) -> Iterator[str]:
    yield transcript
    # Workflows and subagents' own subagents log further down.
    for folder, _, names in os.walk(f"{transcript.removesuffix('.jsonl')}/subagents"):
        yield from (f"{folder}/{name}" for name in names if name.endswith(".jsonl"))


def _read(file: str, offsets: Json, notes: Json, run: Run | None) -> Iterator[Usage]:
    main, name, previous = file == notes["path"], file.rpartition("/")[2], None
    for record in new_records(file, offsets, decoder=_LINE):
        kind, message = record.get("type"), as_object(record.get("message"))
        if kind == "assistant" and is_billed(message):
            _note_call(notes.setdefault("calls", {}).setdefault(name, []), message)
            # Each block of a reply has a line of its own, mostly with the same counts.
            if previous == (previous := (message["id"], message["usage"])):
                continue
            usage = reply_usage(message, timestamp(record.get("timestamp")))
            if main:
                notes["replied"] = usage.time
                notes.pop("error", None)
            if run:
                run.log(name, usage)
            yield usage
        elif run and record.get("subtype") == "compact_boundary":
            run.notes["compacted"] = True
        elif main and record.get("isApiErrorMessage"):
            notes["error"] = token_count(as_object(record.get("quotaLimits")), "resetsAt")
        elif main and kind == "user" and any(map(_is_interruption, as_objects(message.get("content")))):
            notes["interrupted"] = timestamp(record.get("timestamp"))
        elif main and kind == "cost-state":
            notes["total"] = running_total(record)
            if run:
                run.notes["closing"] = notes["total"]


def _note_call(recent: list[list[str]], reply: Json) -> None:
    """Keep one tool call from each of a file's last two replies that made any."""
    for block in as_objects(reply.get("content")):
        if block.get("type") == "tool_use" and (not recent or recent[-1][0] != reply["id"]):
            recent[:] = [*recent[-1:], [reply["id"], as_text(block.get("id"))]]


def _is_interruption(block: Json) -> bool:
    return as_text(block.get("text")).startswith(_INTERRUPTION)


def _read_status(path: Path, conversation: str, run: Run) -> None:
    with contextlib.suppress(OSError):
        written = path.stat().st_mtime
        if written != (run.notes["status"] or {}).get("time"):
            status = parse(path.read_bytes())
            if status.get("session_id") == conversation:
                run.see_status(amount(as_object(status.get("cost")).get("total_cost_usd")), written)
