"""Turns Slack's events into stored requests. Nothing from a user who is not listed gets past this module."""

import contextlib
import logging
import re
import threading
import time
from collections.abc import Callable

from slack_sdk import WebClient

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.config import load_config
from devspace.supervisor.api.repository import Repo
from devspace.tui.slack import api
from devspace.tui.slack.api import Json
from devspace.tui.slack.markup import as_typed, escape
from devspace.tui.slack.outbox import Outbox
from devspace.tui.slack.state import UserRequest, place

_FROM_A_PERSON = (None, "file_share", "thread_broadcast")
_STOP = re.compile(r"[\s*_`:,]*(please\s+)?(stop|cancel)([\s,]+please)?[\s*_`.!]*", re.IGNORECASE)
DAY = 86400
OLDEST_MESSAGE = DAY
"""An older request would come as a surprise, with a bill."""
OLDEST_THREAD = 7 * DAY
OVERLAP = 120
"""A connection is dead for a while before that is noticed, and Slack's clock is not ours."""
log = logging.getLogger("devspace.slack")


class Users:
    """The configuration's list, read afresh each time, so that taking someone off it needs no restart."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.listed = load_config(repo.project).chat.users

    def __contains__(self, user: str) -> bool:
        # While the file is broken, the last good list still lets people say "stop".
        with contextlib.suppress(DevspaceError):
            self.listed = load_config(self.repo.project).chat.users
        return user in self.listed


class Intake:
    """Each method returns once its event is stored, and may be given the same event again."""

    def __init__(self, outbox: Outbox, users: Users, own_id: str, on_stop: Callable[[UserRequest], None]) -> None:
        self.outbox, self.state, self.users, self.on_stop = outbox, outbox.state, users, on_stop
        self._mention = re.compile(rf"<@{re.escape(own_id)}(\|[^>]*)?>[:,]?")

    def message(self, event: Json) -> None:
        if event.get("subtype") not in _FROM_A_PERSON or "bot_id" in event or "user" not in event:
            return
        # Not the event's id: one message comes as `message` and as `app_mention`, and again whenever it is edited.
        name, thread_id = (f"{event['channel']}:{ts}" for ts in (event["ts"], event.get("thread_ts") or event["ts"]))
        text, mentions = self._mention.subn("", event.get("text") or "")
        text, files = as_typed(text).strip(), api.essentials(event.get("files", ()))
        action = "stop" if _STOP.fullmatch(text) else "message"
        request = UserRequest(
            name, thread_id, float(event["ts"]), event["user"], action, {"text": text, "files": files}
        )
        with self.state.transaction():
            thread = self.state.thread(thread_id)
            if not mentions and not (thread and request.time >= thread.began):
                return
            if self.state.knows(name):
                if files:
                    self.state.amend(request)  # An `app_mention` may come first, and without them.
                return
            if request.user not in self.users:
                self._turn_away(request, tell=bool(mentions))
                return
            self.state.change(thread_id, began=min(request.time, thread.began) if thread else request.time)
            self.state.add(request)
            if action == "stop":
                self.on_stop(request)

    def press(self, body: Json) -> None:
        """The first press of any of a message's buttons takes them all away."""
        pressed, user = body["actions"][0], body["user"]["id"]
        name, moment = pressed.get("value", ""), pressed["action_ts"]
        with self.state.transaction():
            if not (content := self.outbox.content(name)) or not content.buttons:
                return
            button = content.buttons[int(pressed["action_id"].removeprefix("button-"))]
            thread = self.outbox.thread_of(name)
            request = UserRequest(f"{thread}:{moment}", thread, float(moment), user, button.action, button.arguments)
            if self.state.knows(request.id):
                return
            if user not in self.users:
                self._turn_away(request, tell=True)
                return
            self.outbox.withdraw(name, f"{button.label}: chosen by <@{escape(user)}>")
            self.state.change(thread)
            self.state.add(request)

    def _turn_away(self, request: UserRequest, tell: bool) -> None:
        """Its id is kept, so that it is not taken up later if the user is added to the list."""
        self.state.finish(request)
        if tell:
            text = f"You are not listed in `[chat] users` in devspace.toml. Your id is `{escape(request.user)}`."
            self.outbox.post(request.thread, f"{request.id}/refused", [text], only_for=request.user)


def catch_up(client: WebClient, intake: Intake, stopping: threading.Event) -> None:
    """Fetches what was said while the app was not connected, as Slack gives up redelivering an event within minutes.

    Looks in the recent threads, and for new mentions in their channels.
    """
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
