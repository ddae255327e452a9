"""Fetches what was said while the app was not connected. Slack gives up redelivering an event within minutes."""

import logging
import threading
import time

from slack_sdk import WebClient

from devspace.tui.slack import api
from devspace.tui.slack.api import Json
from devspace.tui.slack.intake import Intake
from devspace.tui.slack.state import place

DAY = 86400
OLDEST_MESSAGE = DAY
"""An older request would come as a surprise, with a bill."""
OLDEST_THREAD = 7 * DAY
OVERLAP = 120
"""A connection is dead for a while before that is noticed, and Slack's clock is not ours."""
log = logging.getLogger("devspace.slack")


def catch_up(client: WebClient, intake: Intake, stopping: threading.Event) -> None:
    """Looks in the recent threads, and for new mentions in their channels."""
    now = time.time()
    oldest = max(intake.state.heard_until - OVERLAP, now - OLDEST_MESSAGE)
    recent = [thread for thread in intake.state.threads() if thread.following or thread.active > now - OLDEST_THREAD]
    threads = {place(thread.id) for thread in recent}
    missed: list[Json] = []
    for channel in {channel for channel, _ in threads}:
        # What was said before the app's first thread there may have been for another repository's devspace.
        first = min(thread.began for thread in recent if place(thread.id)[0] == channel)
        found = _read(client, channel, None, max(oldest, first), stopping)
        threads.update((channel, message["ts"]) for message in found if message.get("reply_count"))
        missed += found
    for channel, ts in threads:
        missed += _read(client, channel, ts, oldest, stopping)
    for message in sorted(missed, key=lambda message: float(message["ts"])):
        intake.message(message)


def _read(client: WebClient, channel: str, ts: str | None, oldest: float, stopping: threading.Event) -> list[Json]:
    while not stopping.is_set():
        try:
            # A thread's first message is returned however old it is.
            found = api.messages(client, channel, ts, oldest)
            return [message | {"channel": channel} for message in found if float(message["ts"]) >= oldest]
        except api.FAILURES as failure:
            if not api.will_pass(failure):
                log.warning("Messages missed in %s cannot be fetched: %s", channel, api.describe(failure))
                break
            stopping.wait(api.retry_after(failure) or 5)
    return []
