"""The command palette: every command by name, those that apply to the selected task first."""

from collections.abc import Mapping

from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Input

from devspace.tui.screen.keys import COMMANDS, Command, Keymap
from devspace.tui.screen.views.text import line, spread
from devspace.tui.screen.widgets.lines import Lines
from devspace.tui.screen.widgets.modal import Modal

_STEPS = {"up": -1, "down": 1, "pageup": -10, "pagedown": 10}


class Palette(Modal):
    """Its result is a command's name."""

    def __init__(self, keymap: Keymap, applies: Mapping[str, bool]) -> None:
        super().__init__()
        self.keymap = keymap
        self.applies = applies
        self.input = Input(placeholder="Search the commands")
        self.input.cursor_blink = False
        self.list = Lines("matches", self._click)
        self.place = ("", 0)
        """The search, and the chosen match's place among its results."""

    def compose(self) -> ComposeResult:
        yield Container(self.input, self.list, id="box")

    def on_mount(self) -> None:
        self.set_focus(self.input)

    @property
    def matches(self) -> list[Command]:
        """A command that is named exactly comes first. Those with no key come early, as they are found only here."""
        search = self.input.value.casefold().strip()
        found = [
            command
            for command in COMMANDS.values()
            if command.in_palette
            and all(word in f"{command.name} {command.summary}".lower() for word in search.split())
        ]
        keys = self.keymap.keys
        return sorted(found, key=lambda one: (one.name != search, not self.applies[one.name], bool(keys[one.name])))

    @property
    def index(self) -> int:
        return self.place[1] if self.place[0] == self.input.value else 0

    @property
    def top(self) -> int:
        return max(self.index - self.list.size.height + 1, 0)

    def draw(self) -> None:
        lines = []
        for at, command in enumerate(self.matches):
            words = line(("▌", "accent") if at == self.index else " ", command.summary)
            text = spread(
                words, line(("".join(self.keymap.labels(command.name)[:1]), "key"), " "), self.list.size.width
            )
            if not self.applies[command.name]:
                text.stylize("faint", 1)
            if at == self.index:
                text.stylize_before("chosen")
            lines.append(text)
        self.list.show(lines[self.top :] or [line((" No command matches.", "faint"))])

    def on_lines_resized(self) -> None:
        self.draw()

    def typed(self) -> None:
        self.draw()

    def _click(self, event: events.Click) -> None:
        self._choose(self.top + event.y)

    def _choose(self, index: int) -> None:
        if self.is_active and index < len(self.matches):
            self.dismiss(self.matches[index].name)

    def _move(self, step: int) -> None:
        self.place = (self.input.value, max(min(self.index + step, len(self.matches) - 1), 0))
        self.draw()

    def on_mouse_scroll_down(self) -> None:
        self._move(+1)

    def on_mouse_scroll_up(self) -> None:
        self._move(-1)

    def press(self, key: str) -> bool:
        if key in _STEPS:
            self._move(_STEPS[key])
        elif key == "enter":
            self._choose(self.index)
        elif key == "escape":
            self.dismiss(None)
        return key in (*_STEPS, "enter", "escape")
