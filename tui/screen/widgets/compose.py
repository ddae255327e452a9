"""A dialog that asks for text. Apart from the others, because Textual's editor is slow to import."""

from collections.abc import Sequence

from textual.widget import Widget
from textual.widgets import TextArea

from devspace.supervisor.api.basics import printable
from devspace.tui.screen.widgets.dialogs import Choice, Dialog

_NEW_LINE = Choice(("ctrl+j", "shift+enter", "alt+enter"), "new line", "")


class Compose(Dialog):
    """Its result is the text. Tab goes through `agents`, if there are several."""

    def __init__(
        self, title: str, body: str, verb: str, text: str = "", agents: Sequence[str] = (), lines: bool = True
    ) -> None:
        super().__init__(title, body)
        self.editor = TextArea(text, highlight_cursor_line=False)
        self.editor.cursor_blink = False
        self.agents = list(agents)
        self.standing = [Choice(("enter",), verb, "submit"), *[_NEW_LINE] * lines, Choice(("escape",), "cancel", None)]
        self._offer()

    def _offer(self) -> None:
        switch = [Choice(("tab",), f"agent: {self.agents[0]}", "agent")] if len(self.agents) > 1 else []
        self.choices = [*self.standing[:-1], *switch, self.standing[-1]]

    def fields(self) -> list[Widget]:
        return [self.editor]

    def on_mount(self) -> None:
        self.set_focus(self.editor)
        self.editor.move_cursor(self.editor.document.end)

    def write(self, text: str) -> None:
        """A pasted line break is text, and submits nothing."""
        clean = printable(text.replace("\r\n", "\n").replace("\r", "\n"))
        self.editor.replace(clean, *self.editor.selection, maintain_selection_offset=False)

    def choose(self, choice: Choice) -> None:
        if choice.value == "agent":
            self.agents.append(self.agents.pop(0))
            self._offer()
            self.refresh_bindings()
        elif choice is _NEW_LINE:
            self.write("\n")
        elif self.is_active:
            self.dismiss(choice.value and self.editor.text.strip())
