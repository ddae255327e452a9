"""The running Slack app: Bolt in Socket Mode, and the loops behind it."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable
from typing import Any

from slack_bolt import Ack, App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk import WebClient

from devspace.supervisor.api.basics import DevspaceError, Exit, learn, learn_folder
from devspace.supervisor.api.repository import Repo
from devspace.tui.slack import api
from devspace.tui.slack.api import Json
from devspace.tui.slack.dispatch import Dispatcher
from devspace.tui.slack.intake import Intake, Users, catch_up
from devspace.tui.slack.outbox import Outbox
from devspace.tui.slack.sender import Sender
from devspace.tui.slack.sprints import Follower
from devspace.tui.slack.state import State

TICK = 0.2
LAST_WORDS = 5
"""Seconds that the outbox is given when the app stops. What is left goes out at the next start."""
HEARD_EVERY = 30
log = logging.getLogger("devspace.slack")


class Service:
    def __init__(self, repo: Repo, bot_token: str, app_token: str) -> None:
        learn({"SLACK_BOT_TOKEN": bot_token, "SLACK_APP_TOKEN": app_token})
        learn_folder(repo.project)
        self.users, self.state = Users(repo), State(repo)
        # The SDK's own retry would post a message twice if only the answer was lost.
        base_url = os.environ.get("SLACK_API_URL") or WebClient.BASE_URL
        self.client = WebClient(bot_token, base_url, retry_handlers=[])
        self.identity = _checked("SLACK_BOT_TOKEN", self.client.auth_test)
        self.outbox = Outbox(self.state)
        self.sender = Sender(self.client, self.outbox)
        self.dispatcher = Dispatcher(repo, self.client, self.outbox, self.users)
        self.follower = Follower(repo, self.outbox)
        self.intake = Intake(self.outbox, self.users, self.identity["user_id"], self.dispatcher.interrupt)
        self.stopping = threading.Event()
        self._app_token = app_token
        self._connections = self._caught_up_with = 0

    def run(self, connected: Callable[[], None]) -> None:
        """Until `stopping` is set."""
        self.dispatcher.recover()
        # One listener at a time keeps events in the order in which they came.
        socket = SocketModeHandler(self._app(), self._app_token, concurrency=1)
        socket.client.message_listeners.append(self._count_connections)
        try:
            _checked("SLACK_APP_TOKEN", socket.connect)
            connected()
            loops = [
                self._loop(self.sender.send_what_is_due, TICK),
                self._loop(lambda: self._take_requests(socket.client.is_connected()), TICK),
                self._loop(self.follower.look, 1),
            ]
            for loop in loops:
                loop.join()
        finally:
            self.stopping.set()
            self.dispatcher.shut_down()
            socket.close()  # type: ignore[no-untyped-call]
        deadline = time.monotonic() + LAST_WORDS
        while self.sender.send_what_is_due() and time.monotonic() < deadline:
            time.sleep(TICK)

    def _app(self) -> App:
        # With this and its secret set, as for a project's own Slack app, Bolt would ignore the bot token.
        hidden = {name: os.environ.pop(name) for name in ("SLACK_CLIENT_ID",) if name in os.environ}
        # An event is acknowledged only after its listener has stored it, so a crash means that it comes again.
        app = App(name="devspace", client=self.client, process_before_response=True, request_verification_enabled=False)
        os.environ.update(hidden)

        @app.event("message")
        @app.event("app_mention")
        def on_message(event: Json) -> None:
            # An edit sends `app_mention` again, and must not start what the first version did not.
            if "edited" not in event:
                self.intake.message(event)

        @app.action(re.compile(r"button-\d+"))
        def on_press(ack: Ack, body: Json) -> None:
            self.intake.press(body)
            ack()

        return app

    def _count_connections(self, _client: object, message: Json, _raw: str | None) -> None:
        self._connections += message.get("type") == "hello"

    def _take_requests(self, connected: bool) -> None:
        """After a gap, nothing starts until what was missed is in: it may come earlier in a thread, or be "stop"."""
        if not self._connections:
            return
        now, connections = time.time(), self._connections
        silence = now - self.state.heard_until
        # A machine that has slept still believes for a while that it is connected.
        if connections != self._caught_up_with or (connected and silence > 2 * HEARD_EVERY):
            catch_up(self.client, self.intake, self.stopping)
            self._caught_up_with = connections
        if not self.stopping.is_set():
            if connected and silence > HEARD_EVERY:
                self.state.heard_until = now
            self.dispatcher.start_what_is_next()

    def _loop(self, step: Callable[[], object], pause: float) -> threading.Thread:
        def repeat() -> None:
            trouble = ""
            while not self.stopping.wait(pause):
                try:
                    step()
                    trouble = ""
                except Exception as error:
                    # Such as a full disk. All that matters is stored, so the next round can do what this one did not.
                    if trouble != (trouble := repr(error)):
                        log.error("%s", error, exc_info=not isinstance(error, DevspaceError))

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        return thread


def _checked(variable: str, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except api.FAILURES as failure:
        if api.will_pass(failure):
            raise DevspaceError(
                f"Slack cannot be reached: {api.describe(failure)}", "Try again.", Exit.FAILED
            ) from None
        hint = "Copy it again from the app's settings at https://api.slack.com/apps"
        raise DevspaceError(f"Slack refused {variable}: {api.describe(failure)}", hint) from None
