"""Follows a session's transcripts, its subagents' and its status line."""

import contextlib
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.claude.entries import Block, Message, entries
from devspace.supervisor.agents.claude.home import private_home, transcripts_of
from devspace.supervisor.agents.claude.usage import Run, amount, is_billed, reply_usage, running_total
from devspace.supervisor.agents.events import Usage
from devspace.supervisor.agents.logs import Json, as_object, as_text, new_lines, parse, timestamp, token_count
from devspace.supervisor.spend.totals import UNKNOWN_MODEL

STATUS_FILE = "claude-status.json"
_INTERRUPTION = "[Request interrupted by user"
_LONGEST_FLUSH = 0.5
_MISSING_AFTER = 4
"""An agent's turns with no reply logged, after which they are not late but missing."""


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
            if replies := list(_read(file, offsets, notes, run)):
                session.memory.update(unlogged_turns={}, logs_nothing=False)
                yield from replies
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
    main, name, previous = file == notes["path"], file.rpartition("/")[2], Message()
    for entry in entries(new_lines(file, offsets)):
        kind, message = entry.type, entry.message
        if kind == "assistant" and is_billed(message):
            for block in message.blocks:
                if block.type == "tool_use":
                    _note_call(notes.setdefault("calls", {}).setdefault(name, []), message.id, as_text(block.id))
            # Each block of a reply has a line of its own, mostly with the same counts.
            if message.id == previous.id and message.usage == previous.usage:
                continue
            usage, previous = reply_usage(message, timestamp(entry.timestamp)), message
            if main:
                notes["replied"] = usage.time
                notes.pop("error", None)
            if run:
                run.log(name, usage)
            yield usage
        elif run and entry.subtype == "compact_boundary":
            run.notes["compacted"] = True
        elif main and entry.is_api_error_message:
            notes["error"] = token_count(as_object(entry.quota_limits), "resetsAt")
        elif main and kind == "user" and any(map(_is_interruption, message.blocks)):
            notes["interrupted"] = timestamp(entry.timestamp)
        elif main and kind == "cost-state":
            notes["total"] = running_total(entry)
            if run:
                run.notes["closing"] = notes["total"]


def _note_call(recent: list[list[str]], reply: str, call: str) -> None:
    """Keep one tool call from each of a file's last two replies that made any."""
    if not recent or recent[-1][0] != reply:
        recent[:] = [*recent[-1:], [reply, call]]


def _is_interruption(block: Block) -> bool:
    return as_text(block.text).startswith(_INTERRUPTION)


def _read_status(path: Path, conversation: str, run: Run) -> None:
    with contextlib.suppress(OSError):
        written = path.stat().st_mtime
        if written != (run.notes["status"] or {}).get("time"):
            status = parse(path.read_bytes())
            if status.get("session_id") == conversation:
                run.see_status(amount(as_object(status.get("cost")).get("total_cost_usd")), written)
