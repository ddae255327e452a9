"""Tells a limit and a bad login from any other failure, by Gemini's words for it."""

import re
import time

from devspace.supervisor.agents.events import Event, Kind, Why
from devspace.supervisor.agents.logs import as_object, as_text, parse

LIMIT_STATUSES = (429, 503)
_LIMIT = re.compile(r"quota|exhausted|rate limit|overloaded|high demand|spend(ing)? cap|\b(429|503)\b", re.IGNORECASE)
_AUTH = re.compile(r"api[ _]key|unauthenticated|authenticat|credentials|auth method|\b401\b", re.IGNORECASE)
_RESET = re.compile(r"(?:reset after|retry in|retry after) ((?:[\d.]+(?:h|ms|m|s))+)")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


def failure(text: str, status: object = None) -> Event:
    message = as_text(as_object(parse(text).get("error")).get("message")) or text
    if status in LIMIT_STATUSES or _LIMIT.search(text):
        spans = re.findall(r"(\d+(?:\.\d+)?)(h|ms|m|s)", found[1]) if (found := _RESET.search(text)) else []
        resets_at = time.time() + sum(float(count) * _SECONDS[unit] for count, unit in spans) if spans else None
        return Event(Kind.FAILED, message, Why.LIMIT, resets_at=resets_at)
    return Event(Kind.FAILED, message, Why.AUTH if status == 401 or _AUTH.search(text) else Why.NONE)
