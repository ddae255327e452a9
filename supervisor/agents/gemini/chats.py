"""Gemini's conversation logs: the usage of the agent and its subagents, and the ends of turns that fire no hook."""

import copy
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.events import Event, Kind, Usage
from devspace.supervisor.agents.gemini.errors import failure
from devspace.supervisor.agents.gemini.home import session_dir
from devspace.supervisor.agents.logs import Json, as_object, as_objects, as_text, new_records, timestamp, token_count


def logs_of(session: Session, conversation: str) -> list[Path]:
    """Oldest first. Resuming briefly makes a second one."""
    found = (path for path in _logs(session) if path.name.endswith(f"-{conversation[:8]}.jsonl"))
    return sorted(found) if conversation else []


def resumable_log(session: Session) -> Path | None:
    """Gemini refuses to resume a conversation in which nothing was said."""
    for path in logs_of(session, session.conversation):
        for record in new_records(path, {}):
            if record.get("type") == "gemini" or (record.get("type") == "user" and not _is_preamble(record)):
                return path
    return None


def news(session: Session) -> Iterator[Event]:
    memory = session.memory
    for path in _logs(session):
        main = path.parent.name == "chats"
        for record in new_records(path, memory.setdefault("offsets", {})):
            when = timestamp(record.get("timestamp"))
            if record.get("type") == "gemini" and record.get("tokens"):
                counts = as_object(record["tokens"])
                usage = usage_of(as_text(record.get("id")), as_text(record.get("model")), when, counts)
                yield Event(Kind.USAGE, usage=usage)
            if main and when >= memory.get("launched", 0):
                memory["reply"] = _reply(record, memory.get("reply"))
                yield from _ending(record)


def final_reply(session: Session) -> str | None:
    """The model's words, if they are the last thing in the conversation. Leaves the log for `news` to read."""
    reply, offsets = session.memory.get("reply"), copy.deepcopy(session.memory.get("offsets", {}))
    for path in logs_of(session, session.memory.get("conversation", "")):
        for record in new_records(path, offsets):
            reply = _reply(record, reply)
    return reply


def usage_of(name: str, model: str, when: float, counts: Json, suffix: str = "") -> Usage:
    """Gemini's input includes what was cached, and its output leaves out the thoughts that are billed with it."""
    sent, cached, tool, output, thoughts = (
        token_count(counts, kind + suffix) for kind in ("input", "cached", "tool", "output", "thoughts")
    )
    return Usage(name, model, when, input=max(0, sent - cached) + tool, output=output + thoughts, cache_read=cached)


def _logs(session: Session) -> list[Path]:
    return sorted(session_dir(session).glob("tmp/*/chats/**/*.jsonl"))


def _reply(record: Json, earlier: str | None) -> str | None:
    if record.get("type") == "gemini":
        return None if record.get("toolCalls") else _text(record)
    return None if record.get("type") == "user" and not _is_preamble(record) else earlier


def _ending(record: Json) -> Iterator[Event]:
    text = _text(record)
    if record.get("type") == "error" and "API Error" in text:
        yield failure(text)
    elif record.get("type") == "info" and text.startswith("Request cancelled"):
        yield Event(Kind.CANCELLED)


def _is_preamble(record: Json) -> bool:
    return _text(record).startswith("<session_context>")


def _text(record: Json) -> str:
    content = record.get("content")
    return as_text(content) or "".join(as_text(part.get("text")) for part in as_objects(content))
