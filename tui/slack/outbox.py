"""The messages that the app shows. Each is stored under a name first, and `sender` gets it to Slack."""

import json
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from devspace.tui.slack.markup import into_messages
from devspace.tui.slack.state import State


@dataclass(frozen=True)
class Button:
    """What it does stays here. Slack is given only the message's name and the button's number."""

    label: str
    action: str
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Content:
    sections: list[str]
    """Already escaped."""
    buttons: list[Button] = field(default_factory=list)
    note: str = ""
    """What became of the buttons."""
    only_for: str = ""
    """A user who alone is shown it."""

    @classmethod
    def load(cls, text: str) -> "Content":
        record = json.loads(text)
        return cls(**record | {"buttons": [Button(**button) for button in record["buttons"]]})

    def dump(self) -> str:
        return json.dumps(asdict(self))


class Outbox:
    def __init__(self, state: State) -> None:
        self.state = state

    def post(
        self, thread: str, name: str, sections: Iterable[str], buttons: Sequence[Button] = (), only_for: str = ""
    ) -> None:
        """Once for each name. A long text becomes several messages, the last of which has the name and buttons."""
        *earlier, last = into_messages(sections)
        parts = [(f"part/{uuid.uuid4().hex}", Content(part)) for part in earlier]
        with self.state.transaction():
            if not self.content(name):
                for part, content in [*parts, (name, Content(last, list(buttons), only_for=only_for))]:
                    query = "INSERT INTO messages (name, thread, content) VALUES (?, ?, ?)"
                    self.state.rows(query, part, thread, content.dump())

    def show(self, thread: str, name: str, text: str) -> None:
        """One short message that is edited in place."""
        with self.state.transaction():
            if self.content(name):
                self._replace(name, Content(into_messages([text])[0]))
            else:
                self.post(thread, name, into_messages([text])[0])

    def content(self, name: str) -> Content | None:
        found = self.state.rows("SELECT content FROM messages WHERE name = ?", name)
        return Content.load(found[0][0]) if found else None

    def thread_of(self, name: str) -> str:
        return str(self.state.rows("SELECT thread FROM messages WHERE name = ?", name)[0][0])

    def names(self, thread: str, prefix: str) -> set[str]:
        query = "SELECT name FROM messages WHERE thread = ? AND instr(name, ?) = 1"
        return {name for (name,) in self.state.rows(query, thread, prefix)}

    def forget(self, name: str) -> None:
        """The message stays in Slack, and its name can be used for a new one."""
        self.state.rows("UPDATE messages SET name = 'former/' || number WHERE name = ?", name)

    def withdraw(self, name: str, note: str) -> None:
        """Replace a message's buttons with a note."""
        with self.state.transaction():
            if (content := self.content(name)) and content.buttons:
                self._replace(name, replace(content, buttons=[], note=note))

    def _replace(self, name: str, content: Content) -> None:
        query = "UPDATE messages SET content = ?1, due = 1 WHERE name = ?2 AND content != ?1"
        self.state.rows(query, content.dump(), name)
