"""Gemini's conversation logs: the usage of the agent and its subagents, and the ends of turns that fire no hook."""

import copy
import math
import re
import time
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.events import Event, Kind, Usage, Why
from devspace.supervisor.agents.gemini.home import session_dir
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

_EXPLAINED_WITHIN = 10
LIMIT_STATUSES = (429, 503)
_LIMIT = re.compile(r"quota|exhausted|rate limit|overloaded|high demand|spend(ing)? cap|\b(429|503)\b", re.IGNORECASE)
_AUTH = re.compile(r"api[ _]key|unauthenticated|authenticat|credentials|auth method|\b401\b", re.IGNORECASE)
_OUTAGE = re.compile(
    r"fetch failed|socket hang up|TypeError: terminated"
    r"|\bE(CONN[A-Z]+|NOTFOUND|AI_AGAIN|TIMEDOUT|NETUNREACH|HOSTUNREACH)\b"
    r"|(code|status)\W{1,4}5\d\d\b"
)
_RESET = re.compile(r"(?:reset after|retry in|retry after) ((?:[\d.]+(?:h|ms|m|s))+)")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


def logs_of(session: Session, conversation: str) -> list[Path]:
    """Oldest first. Resuming briefly makes a second one."""
    found = (path for path in _logs(session) if path.name.endswith(f"-{conversation[:8]}.jsonl"))
    return sorted(found) if conversation else []


def resumable_log(session: Session) -> Path | None:
    """Gemini refuses to resume a conversation in which nothing was said."""
    return next((path for path in logs_of(session, session.conversation) if _history(path)), None)


def lost_prompt(session: Session, log: Path | None) -> str:
    """The last prompt, if Gemini took it out of the conversation again, as it does when the request for it fails."""
    prompt = as_text(session.memory.get("unanswered")) if session.conversation else ""
    return "" if log and any(prompt in text for text in _history(log)) else prompt


def _history(log: Path) -> list[str]:
    messages: dict[str, str] = {}
    for record in new_records(log, {}):
        if record.get("type") in ("user", "gemini") and not _is_preamble(record):
            messages[as_text(record.get("id"))] = _text(record)
        while record.get("$rewindTo") in messages:
            messages.popitem()
        for removed in as_object(record.get("$patch")).get("removeIds", ()):
            messages.pop(removed, None)
    return list(messages.values())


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
                if record.get("tokens") and when >= memory.get("prompted_at", 0):
                    memory.pop("unanswered", None)
                if ending := _ending(record, failed=bool(memory.get("no_reply_at"))):
                    memory.pop("no_reply_at", None)
                    yield ending
    if time.time() - (memory.get("no_reply_at") or math.inf) > _EXPLAINED_WITHIN:
        del memory["no_reply_at"]
        yield failure("Gemini ended its turn without a reply")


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


def _ending(record: Json, failed: bool) -> Event | None:
    text = _text(record)
    if record.get("type") == "error" and (failed or "API Error" in text):
        return failure(text)
    if record.get("type") == "info" and text.startswith("Request cancelled"):
        return Event(Kind.CANCELLED)
    return None


def _is_preamble(record: Json) -> bool:
    return _text(record).startswith("<session_context>")


def _text(record: Json) -> str:
    content = record.get("content")
    return as_text(content) or "".join(as_text(part.get("text")) for part in as_objects(content))


def failure(text: str, status: object = None) -> Event:
    """Tells a limit, an outage and a bad login from any other failure, by Gemini's words for it."""
    message = as_text(as_object(parse(text).get("error")).get("message")) or text
    if status in LIMIT_STATUSES or _LIMIT.search(text):
        spans = re.findall(r"(\d+(?:\.\d+)?)(h|ms|m|s)", found[1]) if (found := _RESET.search(text)) else []
        resets_at = time.time() + sum(float(count) * _SECONDS[unit] for count, unit in spans) if spans else None
        return Event(Kind.FAILED, message, Why.LIMIT, resets_at=resets_at)
    if _OUTAGE.search(text):
        return Event(Kind.FAILED, message, Why.OUTAGE)
    return Event(Kind.FAILED, message, Why.AUTH if status == 401 or _AUTH.search(text) else Why.NONE)
