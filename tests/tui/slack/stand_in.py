"""A stand-in for Slack on loopback: the Web API methods that the app uses, Socket Mode, and a file host.

It holds the app to Slack's documented rules: the scopes in the shipped manifest, the tokens, and the size limits.
"""

import asyncio
import itertools
import json
import threading
import time
import uuid
from collections import defaultdict
from importlib.resources import files

from aiohttp import web

from tests.support.waiting import until

BOT_TOKEN, APP_TOKEN, BOT, CHANNEL = "xoxb-stand-in", "xapp-stand-in", "UBOT", "C1"
MANIFEST = json.loads(files("devspace.tui.slack").joinpath("manifest.json").read_text())
SCOPES = {
    "auth.test": None,
    "chat.postMessage": "chat:write",
    "chat.postEphemeral": "chat:write",
    "chat.update": "chat:write",
    "conversations.history": "channels:history",
    "conversations.replies": "channels:history",
    "files.info": "files:read",
}
EVENTS = {"message": ("message.channels", "channels:history"), "app_mention": ("app_mention", "app_mentions:read")}
PAGE = 3


class Slack:
    def __init__(self):
        self.messages = []
        """As Slack would hold them, people's and the app's."""
        self.ephemeral, self.calls, self.downloads = [], [], []
        self.acknowledged, self.files = set(), {}
        self.faults = defaultdict(list)
        """By method, for its next calls: "ratelimited", "unanswered" (done, but with no answer), or an error's name."""
        self.connections, self.socket = 0, None
        self._last_ts = 0
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._serve())

    def close(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def say(self, text, thread=None, user="U1", deliver=True, **more):
        """A person's message. @devspace in it is a mention."""
        message = {"type": "message", "user": user, "ts": self._ts(), "text": text.replace("@devspace", f"<@{BOT}>")}
        message |= more | ({"thread_ts": thread["ts"]} if thread else {})
        self.messages.append(message)
        if deliver:
            self.deliver(message)
        return message

    def deliver(self, message, retry=0, **changes):
        """Returns once the app has acknowledged it."""
        event = message | {"channel": CHANNEL, "channel_type": "channel"} | changes
        subscription, scope = EVENTS[event["type"]]
        assert subscription in MANIFEST["settings"]["event_subscriptions"]["bot_events"]
        assert scope in MANIFEST["oauth_config"]["scopes"]["bot"]
        payload = {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{uuid.uuid4().hex}", "event": event}
        self._send("events_api", payload, retry_attempt=retry)

    def press(self, message, label, user="U1"):
        button = next(button for button in buttons(message) if button["text"]["text"] == label)
        payload = {
            "type": "block_actions",
            "team": {"id": "T1"},
            "user": {"id": user},
            "channel": {"id": CHANNEL},
            "container": {"type": "message", "message_ts": message["ts"], "channel_id": CHANNEL},
            "message": message,
            "actions": [button | {"block_id": "b", "action_ts": self._ts()}],
        }
        self._send("interactive", payload)

    def upload(self, data, name="shot.png", mimetype="image/png"):
        file = {"id": f"F{len(self.files)}", "name": name, "mimetype": mimetype}
        file["url_private"] = f"{self.url}/files-pri/{file['id']}"
        self.files[file["id"]] = (file, data)
        return file

    def refresh_connection(self):
        """As Slack does every few hours."""
        before = self.connections
        self._run(self.socket.send_json({"type": "disconnect", "reason": "refresh_requested"}))
        until(lambda: self.connections > before, "the app to reconnect")

    def replies(self, thread):
        return [
            message for message in self.messages if message.get("thread_ts") == thread["ts"] and "bot_id" in message
        ]

    def wait(self, thread, text, count=1):
        """The `count`th of the app's messages in the thread that has `text`, as it is at that moment."""

        def found():
            matching = [message for message in self.replies(thread) if text in message["text"]]
            return dict(matching[count - 1]) if len(matching) >= count else None

        return until(found, lambda: f"{text!r} in {[message['text'] for message in self.replies(thread)]}", 60)

    def _send(self, kind, payload, **more):
        envelope = str(uuid.uuid4())
        self._run(self.socket.send_json({"type": kind, "envelope_id": envelope, "payload": payload, **more}))
        until(lambda: envelope in self.acknowledged, "an acknowledgement")

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _ts(self):
        self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
        return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}"

    async def _serve(self):
        app = web.Application()
        app.router.add_route("*", "/api/{method}", self._api)
        app.router.add_get("/link", self._link)
        app.router.add_get("/files-pri/{id}", self._file)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _link(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": 1})
        self.socket = socket
        self.connections += 1
        async for frame in socket:
            if frame.type == web.WSMsgType.TEXT:
                self.acknowledged.add(frame.json()["envelope_id"])
        return socket

    async def _file(self, request):
        self.downloads.append(request.headers.get("Authorization"))
        if self.downloads[-1] != f"Bearer {BOT_TOKEN}" or request.match_info["id"] not in self.files:
            raise web.HTTPFound("/files-pri/sign-in")
        return web.Response(body=self.files[request.match_info["id"]][1])

    async def _api(self, request):
        method, token = request.match_info["method"], request.headers.get("Authorization", "").removeprefix("Bearer ")
        as_json = request.content_type == "application/json" and request.can_read_body
        arguments = {**request.query, **(await (request.json() if as_json else request.post()))}
        fault = self.faults[method].pop(0) if self.faults[method] else None
        self.calls.append((method, arguments, fault, time.monotonic()))
        if token != (APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN):
            return _error("invalid_auth")
        if method == "apps.connections.open":
            return web.json_response({"ok": True, "url": f"{self.url.replace('http', 'ws')}/link?ticket=1"})
        if SCOPES[method] not in (None, *MANIFEST["oauth_config"]["scopes"]["bot"]):
            return _error("missing_scope")
        if fault == "ratelimited":
            return _error(fault, status=429, headers={"Retry-After": "1"})
        if error := (fault != "unanswered" and fault) or _too_long(arguments):
            return _error(error)
        answer = getattr(self, "_" + method.replace(".", "_").lower())(arguments)
        if fault:
            request.transport.abort()
        return web.json_response({"ok": True, **answer})

    def _auth_test(self, _):
        return {"team": "Stand-in", "team_id": "T1", "user": "devspace", "user_id": BOT, "bot_id": "B1"}

    def _chat_postmessage(self, arguments):
        self.messages.append(arguments | {"type": "message", "user": BOT, "bot_id": "B1", "ts": self._ts()})
        # The app hears its own messages too.
        event = {"type": "event_callback", "team_id": "T1", "event": self.messages[-1]}
        if self.socket and not self.socket.closed:
            envelope = {"type": "events_api", "envelope_id": str(uuid.uuid4()), "payload": event}
            self._echo = asyncio.ensure_future(self.socket.send_json(envelope))
        return {"ts": self.messages[-1]["ts"]}

    def _chat_postephemeral(self, arguments):
        self.ephemeral.append(arguments)
        return {"message_ts": self._ts()}

    def _chat_update(self, arguments):
        next(message for message in self.messages if message["ts"] == arguments["ts"]).update(arguments)
        return {"ts": arguments["ts"]}

    def _files_info(self, arguments):
        return {"file": self.files[arguments["file"]][0]}

    def _conversations_history(self, arguments):
        parents = [message for message in reversed(self.messages) if "thread_ts" not in message]
        for parent in parents:
            parent["reply_count"] = sum(message.get("thread_ts") == parent["ts"] for message in self.messages)
        return _page([parent for parent in parents if float(parent["ts"]) > float(arguments["oldest"])], arguments)

    def _conversations_replies(self, arguments):
        ts, oldest = arguments["ts"], float(arguments["oldest"])
        thread = [m for m in self.messages if m["ts"] == ts or (m.get("thread_ts") == ts and float(m["ts"]) > oldest)]
        return _page(thread, arguments)


def buttons(message):
    return list(itertools.chain(*(block["elements"] for block in message["blocks"] if block["type"] == "actions")))


def _page(messages, arguments):
    start = int(arguments.get("cursor") or 0)
    cursor = str(start + PAGE) if start + PAGE < len(messages) else ""
    return {"messages": messages[start : start + PAGE], "response_metadata": {"next_cursor": cursor}}


def _too_long(arguments):
    blocks = arguments.get("blocks", [])
    sections = [block["text"]["text"] for block in blocks if block["type"] == "section"]
    if len(blocks) > 50 or not all(0 < len(section) <= 3000 for section in sections):
        return "invalid_blocks"
    return "msg_too_long" if len(arguments.get("text", "")) > 4000 else None


def _error(name, **response):
    return web.json_response({"ok": False, "error": name}, **response)
