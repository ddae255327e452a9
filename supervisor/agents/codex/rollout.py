"""Codex's session logs, one for each thread: the usage of every response, and the errors that no hook reports."""

import re
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.events import Event, Kind, Usage, Why
from devspace.supervisor.agents.logs import Json, as_object, as_text, new_records, parse, timestamp, token_count
from devspace.supervisor.spend.prices import FAST, FLEX

_SETTINGS = b'"thread_settings_applied"'
_WANTED = (b'"token_usage_record"', b'"task_complete"', b'"used_percent"', _SETTINGS)
_TIERS = {"fast": FAST, "priority": FAST, "flex": FLEX}
_AUTH = re.compile(r"\b401\b|unauthorized|log ?in|sign in|api key|missing environment variable", re.IGNORECASE)
_LIMIT = re.compile(r"\b(429|503|529)\b|(usage|rate)[ _]limit|quota|overloaded|capacity|high demand", re.IGNORECASE)
_REFUSED = re.compile(r"status\D{0,9}4\d\d\b|Incomplete response")
"""Codex words these as a lost connection too, but waiting does not mend them."""
_OUTAGE = re.compile(
    r"stream[ _]disconnected|connection[ _]failed|error sending request|request timed out"
    r"|status:? 5\d\d|internal_server_error",
    re.IGNORECASE,
)


def watch(session: Session, path: str, main: bool) -> None:
    """A log is named by a hook before its first request. What it holds by then was paid for elsewhere."""
    offsets = session.memory.setdefault("offsets", {})
    if path and path not in offsets:
        found = Path(path).stat() if Path(path).exists() else None
        offsets[path] = [found.st_ino, found.st_size] if found else [0, 0]
        for record in new_records(path, {}, (_SETTINGS,)):
            _note_tier(session.memory, path, as_object(record.get("payload")))
    if path and main:
        session.memory["log"] = path


def news(session: Session) -> Iterator[Event]:
    memory = session.memory
    for path in list(memory.get("offsets", ())):
        for record in new_records(path, memory["offsets"], _WANTED):
            payload, when = as_object(record.get("payload")), timestamp(record.get("timestamp"))
            if record.get("type") == "token_usage_record":
                tier = memory.get("tiers", {}).get(path, memory.get("service_tier"))
                yield Event(Kind.USAGE, usage=_usage(payload, when, _TIERS.get(tier, "")))
            elif payload.get("type") == "thread_settings_applied":
                _note_tier(memory, path, payload)
            elif limits := as_object(payload.get("rate_limits")):
                memory["resets_at"] = _reset(limits)
            elif path == memory.get("log") and when >= memory.get("launched", 0) and payload.get("error"):
                error = as_object(payload["error"])
                yield failure(
                    as_text(error.get("message")), str(error.get("codex_error_info")), memory.get("resets_at")
                )


def failure(message: str, code: str = "", resets_at: float | None = None) -> Event:
    message = as_text(as_object(parse(message).get("error")).get("message")) or message
    said = f"{code} {message}"
    if _LIMIT.search(said):
        return Event(Kind.FAILED, message, Why.LIMIT, resets_at=resets_at)
    # Before a login is blamed: a token cannot be refreshed without a network either.
    if _OUTAGE.search(said) and not _REFUSED.search(said):
        return Event(Kind.FAILED, message, Why.OUTAGE)
    return Event(Kind.FAILED, message, Why.AUTH if _AUTH.search(said) else Why.NONE)


def _note_tier(memory: Json, path: str, payload: Json) -> None:
    """A response does not name its service tier. The thread's settings do, whenever they change."""
    if settings := as_object(payload.get("thread_settings")):
        memory.setdefault("tiers", {})[path] = as_text(settings.get("service_tier"))


def _usage(payload: Json, when: float, tier: str) -> Usage:
    counts = as_object(payload.get("usage"))
    read, written = token_count(counts, "cached_input_tokens"), token_count(counts, "cache_write_input_tokens")
    return Usage(
        # With the thread, since a local provider may number its responses from one each time.
        f"{payload.get('thread_id')}/{payload.get('response_id')}",
        as_text(payload.get("model")) + tier,
        when,
        input=max(0, token_count(counts, "input_tokens") - read - written),
        output=token_count(counts, "output_tokens"),
        cache_read=read,
        cache_write_5m=written,
    )


def _reset(limits: Json) -> float | None:
    windows = (as_object(limits.get(name)) for name in ("primary", "secondary"))
    return max((w["resets_at"] for w in windows if w.get("resets_at") and w["used_percent"] >= 100), default=None)
