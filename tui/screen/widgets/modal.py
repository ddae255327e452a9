"""A screen over the dashboard, which deals with each key in full before the next.

Textual passes keys through several queues. In a burst, as over a slow link, Enter or Backspace can then overtake the
text before it, and a message would be sent wrong.
"""

from textual import events
from textual.screen import ModalScreen
from textual.widgets import Input

from devspace.supervisor.system.text import one_line


def key_name(event: events.Key) -> str:
    """As keys are written in the keymap: a character stands for itself."""
    if event.is_printable and event.character and "+" not in event.key:
        return {",": "comma", " ": "space"}.get(event.character, event.character)
    return event.key


class Modal(ModalScreen[str | None], inherit_bindings=False):
    async def take(self, event: events.Key | events.Paste) -> None:
        if isinstance(event, events.Paste):
            self.write(event.text)
        elif self.press("escape" if event.key == "ctrl+c" else key_name(event)):
            return
        elif event.is_printable and event.character:
            self.write(event.character)
        elif editing := self.active_bindings.get(event.key):
            await self.app.run_action(editing.binding.action, editing.node)
        self.typed()

    def press(self, key: str) -> bool:
        """Whether the key was the screen's own, and not one for its text field."""
        raise NotImplementedError

    def write(self, text: str) -> None:
        if isinstance(field := self.focused, Input):
            field.replace(text if text == " " else one_line(text), *field.selection)

    def typed(self) -> None:
        """The text field may have changed."""
