"""Gemini's telemetry, sent to a file in the session's folder and nowhere else.

It alone has the requests made on the side, such as routing, compression and web search, the replies that Gemini
throws away, and the refusal behind a quota dialog.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import asdict

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.events import Event, Kind, Usage
from devspace.supervisor.agents.gemini.chats import LIMIT_STATUSES, failure, usage_of
from devspace.supervisor.agents.gemini.home import session_dir, setting
from devspace.supervisor.agents.logs import Json, as_object, as_text, parse, timestamp

VARIABLES = {"OTEL_BLRP_SCHEDULE_DELAY": "20"}
"""Milliseconds that a record may wait before it is written, where the default is five seconds."""
_LARGEST = 16 << 20
"""Bytes. Every request adds a copy of the system prompt, so what has been read is thrown away."""
_IN_CHAT_LOGS = ("main", "subagent")
_DISCARDED = ("gemini_cli.chat.content_retry", "gemini_cli.chat.content_retry_failure")
"""These follow an empty or malformed reply, which is billed but kept out of the chat log."""
_WANTED = (b'"gemini_cli.api_response"', b'"gemini_cli.api_error"', b'"gemini_cli.chat.content_retry')


def users_own(own: Json, environment: Mapping[str, str]) -> bool:
    """Gemini has one destination for telemetry, and the user's keeps it."""
    return bool(setting(own, "telemetry.enabled")) or "GEMINI_TELEMETRY_ENABLED" in environment


def settings(session: Session, own: Json) -> Json:
    """Starts the file afresh: the last run's was read when that ended."""
    _file(session).unlink(missing_ok=True)
    session.memory["telemetry"] = 0
    if users_own(own, session.environment):
        return {}
    return {"telemetry": {"enabled": True, "target": "local", "outfile": str(_file(session)), "logPrompts": False}}


def news(session: Session) -> Iterator[Event]:
    for record in _new_records(session):
        facts = as_object(record.get("attributes"))
        name, role = facts.get("event.name"), facts.get("role")
        if name == "gemini_cli.api_response" and role in _IN_CHAT_LOGS:
            session.memory["last_reply"] = asdict(_usage(facts))
        elif name == "gemini_cli.api_response":
            yield Event(Kind.USAGE, usage=_usage(facts))
        elif name in _DISCARDED and session.memory.get("last_reply"):
            yield Event(Kind.USAGE, usage=Usage(**session.memory.pop("last_reply")))
        elif name == "gemini_cli.api_error" and role in _IN_CHAT_LOGS:
            session.memory.pop("last_reply", None)  # A retry that follows is for this error.
            if role == "main" and facts.get("status_code") in (401, *LIMIT_STATUSES):
                yield failure(as_text(facts.get("error")), facts["status_code"])


def _usage(facts: Json) -> Usage:
    stamp = facts.get("event.timestamp")
    counts = facts | {"cached_token_count": facts.get("cached_content_token_count")}
    name = f"{facts.get('session.id')}/{facts.get('role')}/{stamp}/{facts.get('duration_ms')}"
    return usage_of(name, as_text(facts.get("model")), timestamp(stamp), counts, "_token_count")


def _file(session: Session) -> Path:
    return session_dir(session) / "telemetry.json"


def _new_records(session: Session) -> Iterator[Json]:
    """The file is a run of indented JSON objects, so each ends with a line that is a lone brace."""
    try:
        # Never through a link of a confined worker's, as the file is cut short.
        descriptor = os.open(_file(session), os.O_RDWR | os.O_NOFOLLOW)
    except OSError:
        return
    with os.fdopen(descriptor, "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        if session.memory.get("telemetry", 0) == size > _LARGEST:
            size = file.truncate(0)  # Gemini appends, so it carries on from the start.
        if session.memory.get("telemetry", 0) > size:
            session.memory["telemetry"] = 0
        file.seek(session.memory.get("telemetry", 0))
        lines: list[bytes] = []
        for line in file:
            lines.append(line)
            if line == b"}\n":
                text, lines = b"".join(lines), []
                session.memory["telemetry"] = session.memory.get("telemetry", 0) + len(text)
                if any(map(text.__contains__, _WANTED)):
                    yield parse(text)
