"""Gets the outbox to Slack: in order within a thread, within the rate limits, and once."""

import hashlib
import logging
import time
from collections import defaultdict
from dataclasses import dataclass

from slack_sdk import WebClient

from devspace.tui.slack import api
from devspace.tui.slack.api import Json
from devspace.tui.slack.outbox import Content, Outbox
from devspace.tui.slack.state import place

EDIT_INTERVAL = 1.2
"""chat.update allows about 50 calls a minute. Edits made meanwhile are merged."""
LONGEST_PAUSE = 60
_CANNOT_EDIT = {"message_not_found", "cant_update_message", "edit_window_closed"}
_CANNOT_SHOW = {"invalid_blocks", "invalid_blocks_format", "msg_too_long", "msg_blocks_too_long", "no_text"}
log = logging.getLogger("devspace.slack")


@dataclass(frozen=True)
class Due:
    number: int
    name: str
    thread: str
    content: str
    ts: str
    unsure: bool
    """It was sent, but no answer came."""

    @property
    def method(self) -> str:
        return "edit" if self.ts else "post"


class Sender:
    def __init__(self, client: WebClient, outbox: Outbox) -> None:
        self.client, self.outbox, self.state = client, outbox, outbox.state
        self._not_before: dict[str, float] = defaultdict(float)
        """By method, for rate limits, and by thread, for failures."""
        self._failures: dict[str, int] = defaultdict(int)
        self._edited: dict[str, float] = defaultdict(float)

    def send_what_is_due(self) -> bool:
        """True if anything is left."""
        query = "SELECT number, name, thread, content, ts, unsure FROM messages WHERE due ORDER BY number"
        due = [Due(*row) for row in self.state.rows(query)]
        held: set[str] = set()
        # Posts keep their order. Among edits, the one that has waited longest goes first.
        for message in sorted(due, key=lambda message: self._edited[message.name] if message.ts else 0):
            ready = time.monotonic() >= max(self._not_before[message.method], self._not_before[message.thread])
            if not (ready and (message.ts or message.thread not in held) and self._attempt(message)) and not message.ts:
                held.add(message.thread)
        return bool(self.state.rows("SELECT 1 FROM messages WHERE due LIMIT 1"))

    def _attempt(self, message: Due) -> bool:
        try:
            self._edit(message) if message.ts else self._post(message)
        except api.FAILURES as failure:
            self._failed(message, failure)
            return False
        self._failures.pop(message.thread, None)
        return True

    def _edit(self, message: Due) -> None:
        self._edited[message.name] = time.monotonic()
        self._not_before["edit"] = time.monotonic() + EDIT_INTERVAL
        self.client.chat_update(channel=place(message.thread)[0], ts=message.ts, **_arguments(message))
        self._sent(message, message.ts)

    def _post(self, message: Due) -> None:
        channel, thread_ts = place(message.thread)
        if user := Content.load(message.content).only_for:
            # It is not worth a second try. Slack shows one in a thread only if that thread has replies.
            self._sent(message, "")
            where = thread_ts if self.state.thread(message.thread) else None
            self.client.chat_postEphemeral(channel=channel, thread_ts=where, user=user, **_arguments(message))
        elif message.unsure and (ts := self._find(message)):
            self._set(message, "ts = ?, unsure = 0", ts)
        else:
            self._set(message, "unsure = 1")
            options: Json = {"unfurl_links": False, "unfurl_media": False, **_arguments(message)}
            self._sent(message, self.client.chat_postMessage(channel=channel, thread_ts=thread_ts, **options)["ts"])

    def _find(self, message: Due) -> str:
        """Empty if it did not arrive, or Slack will not say: twice is better than never."""
        mark = _mark(message.name)
        try:
            for found in api.messages(self.client, *place(message.thread), oldest=0):
                if any(block.get("block_id", "").startswith(mark) for block in found.get("blocks", ())):
                    return str(found["ts"])
        except api.FAILURES as failure:
            if api.will_pass(failure):
                raise
        return ""

    def _failed(self, message: Due, failure: Exception) -> None:
        error = api.error_of(failure)
        if (pause := api.retry_after(failure)) is not None:
            self._not_before[message.method] = time.monotonic() + pause
            self._set(message, "unsure = ?", message.unsure)
        elif message.ts and error in _CANNOT_EDIT:
            self._set(message, "ts = '', due = ?", bool(Content.load(message.content).buttons))
        elif error in _CANNOT_SHOW:
            log.error("Slack refused this message (%s):\n%s", error, "\n".join(Content.load(message.content).sections))
            self._set(message, "due = 0")
        else:
            # Even "not_in_channel" or a revoked token can be put right, and the reply is then still wanted.
            self._failures[message.thread] += 1
            self._not_before[message.thread] = time.monotonic() + _pause(self._failures[message.thread])
            if self._failures[message.thread] == 1:
                log.warning("A message for %s is kept until Slack takes it: %s", message.thread, api.describe(failure))

    def _sent(self, message: Due, ts: str) -> None:
        """It stays due if it was changed meanwhile."""
        self._set(message, "ts = ?, unsure = 0, due = content != ?", ts, message.content)

    def _set(self, message: Due, assignments: str, *values: object) -> None:
        self.state.rows(f"UPDATE messages SET {assignments} WHERE number = ?", *values, message.number)


def _pause(failures: int) -> int:
    return min(1 << (failures - 1), LONGEST_PAUSE)


def _mark(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _arguments(message: Due) -> Json:
    content = Content.load(message.content)
    # Without `verbatim` and `parse`, Slack itself would turn plain words into mentions and links.
    blocks: list[Json] = [{"type": "section", "text": _markup(section)} for section in content.sections]
    if content.note:
        blocks.append({"type": "context", "elements": [_markup(content.note)]})
    if content.buttons:
        buttons = [
            {
                "type": "button",
                "text": {"type": "plain_text", "text": button.label},
                "action_id": f"button-{number}",
                "value": message.name,
            }
            for number, button in enumerate(content.buttons)
        ]
        blocks.append({"type": "actions", "elements": buttons})
    # Slack asks for new block ids in each edit.
    blocks[0]["block_id"] = _mark(message.name) + _mark(message.content)
    return {"text": "\n".join(content.sections), "blocks": blocks, "parse": "none"}


def _markup(text: str) -> Json:
    return {"type": "mrkdwn", "text": text, "verbatim": True}
