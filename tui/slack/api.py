"""Slack's Web API: which failures will pass, and reading a conversation."""

import http.client
from collections.abc import Iterator
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

Json = dict[str, Any]
FAILURES = (SlackClientError, OSError, http.client.HTTPException)
_PASSING = {"", "ratelimited", "internal_error", "fatal_error", "request_timeout", "service_unavailable"}


def error_of(failure: Exception) -> str:
    """Slack's name for it, or empty if Slack gave none."""
    data = getattr(failure.response, "data", None) if isinstance(failure, SlackApiError) else None
    name = str(data.get("error", "")) if isinstance(data, dict) else ""
    return name if name.isidentifier() else ""


def will_pass(failure: Exception) -> bool:
    return error_of(failure) in _PASSING


def retry_after(failure: Exception) -> float | None:
    """The seconds that Slack asks for, if this is a rate limit. A call that is limited has had no effect."""
    if not isinstance(failure, SlackApiError) or getattr(failure.response, "status_code", 0) != 429:
        return None
    headers = {name.lower(): value for name, value in failure.response.headers.items()}
    return float(headers.get("retry-after", 30))


def describe(failure: Exception) -> str:
    return error_of(failure) or str(failure).partition("\n")[0]


def messages(client: WebClient, channel: str, thread_ts: str | None, oldest: float) -> Iterator[Json]:
    """A thread's messages, or with no `thread_ts`, the channel's own."""
    arguments: Json = {"channel": channel, "oldest": f"{oldest:.6f}", "limit": 200}
    pages = (
        client.conversations_replies(ts=thread_ts, **arguments)
        if thread_ts
        else client.conversations_history(**arguments)
    )
    for page in pages:
        yield from page["messages"]
