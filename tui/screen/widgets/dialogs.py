"""Boxes over the dashboard: something to read, a choice to make, and the filter."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.widget import Widget
from textual.widgets import Input

from devspace.supervisor.system.errors import DevspaceError
from devspace.tui.screen.sources.pages import Page
from devspace.tui.screen.views.text import clip, line, prose
from devspace.tui.screen.widgets.lines import Lines, Pager
from devspace.tui.screen.widgets.modal import Modal

_SCROLL = {"up": -1, "down": 1, "home": -(10**9), "end": 10**9}
_TURN = {"pageup": -1, "pagedown": 1, "space": 1}
_FILES = {"[": -1, "]": 1}


@dataclass(frozen=True)
class Choice:
    keys: tuple[str, ...]
    """The first is the one shown."""
    label: str
    value: str | None


CANCEL = Choice(("escape", "n"), "cancel", None)
CLOSE = Choice(("escape", "q", "enter", "?"), "close", None)


def yes(label: str) -> Choice:
    return Choice(("y", "enter"), label, "yes")


class Dialog(Modal):
    """A title, a page and some choices. Its result is the chosen one's value."""

    def __init__(
        self, title: str, body: str | Callable[[int], Page], choices: Sequence[Choice] = (CLOSE,), large: bool = False
    ) -> None:
        """A `body` that is a function takes the width, and is called in a thread."""
        super().__init__(classes="large" if large else "")
        self.heading = title
        self.body = body
        self.choices = list(choices)
        self.pager = Pager("body")
        self.hints = Lines("choices", self._click_choice)
        self.places: list[tuple[int, int, Choice]] = []
        self.read_for = 0
        self.ready = isinstance(body, str)
        """Nothing can be agreed to before it has been shown."""

    def fields(self) -> list[Widget]:
        return []

    def compose(self) -> ComposeResult:
        yield Container(self.pager, *self.fields(), self.hints, id="box")

    def on_lines_resized(self) -> None:
        self.draw()

    def on_resize(self) -> None:
        self.draw()

    def draw(self) -> None:
        if not (width := self.hints.size.width or self.query_one("#box").size.width):
            return
        pager = self.pager
        pager.fixed = prose(clip(self.heading, 2 * width - 10), width, "bold")
        if isinstance(self.body, str):
            pager.page = Page(prose(self.body, width - 1) if self.body else [])
        elif self.read_for != width:
            self.read_for = width
            pager.page = pager.page if self.ready else Page([line(("Reading…", "faint"))])
            threading.Thread(target=self._read, args=(self.body, width), daemon=True).start()
        pager.fixed += [line()] * bool(pager.page.lines)
        most = self.app.size.height - 6 - 11 * bool(self.query("TextArea"))
        pager.styles.height = min(len(pager.fixed) + len(pager.page.lines), max(most, 3))
        pager.draw()
        self.hints.show_and_fit(self._hint_lines(width, scrolls=len(pager.fixed) + len(pager.page.lines) > most))

    def _hint_lines(self, width: int, scrolls: bool) -> list[Text]:
        lines, self.places = [line()], []
        more = [Choice(("↑↓ PgDn",), "scroll", None)] * scrolls
        more += [Choice(("[ ]",), "files", None)] * (scrolls and len(self.pager.page.stops) > 1)
        for choice in (*self.choices, *more):
            key = {"escape": "Esc", "enter": "Enter", "tab": "Tab", "ctrl+j": "Ctrl-j"}.get(choice.keys[0])
            hint = line((key or choice.keys[0], "key"), f" {clip(choice.label, 40)}", "   ")
            if lines[-1].cell_len + hint.cell_len > width + 3:
                lines.append(line())
            lines[-1].append(hint)
            self.places += [(len(lines) - 1, lines[-1].cell_len, choice)] * (choice not in more)
        return lines

    def _read(self, body: Callable[[int], Page], width: int) -> None:
        try:
            page, shown = body(width - 1), True
        except (DevspaceError, OSError) as error:
            page, shown = Page(prose(str(error), width - 1, "bad")), False
        self.call_later(self._take, page, shown, width)

    def _take(self, page: Page, shown: bool, width: int) -> None:
        if width == self.read_for:
            self.pager.page, self.ready = page, shown
            self.draw()

    def choose(self, choice: Choice) -> None:
        if self.is_active and (self.ready or choice.value is None):
            self.dismiss(choice.value)

    def _click_choice(self, event: events.Click) -> None:
        if choice := next((choice for y, end, choice in self.places if y == event.y and event.x < end), None):
            self.choose(choice)

    def press(self, key: str) -> bool:
        if choice := next((choice for choice in self.choices if key in choice.keys), None):
            self.choose(choice)
        elif self.focused:
            return False
        elif key in _SCROLL:
            self.pager.move(_SCROLL[key])
        elif key in _TURN:
            self.pager.turn(_TURN[key])
        elif key in _FILES:
            self.pager.go_to_file(_FILES[key])
        return True


class Filter(Modal):
    """Takes the footer's place, and filters as the person types. Enter keeps the filter, and Esc drops it."""

    def __init__(self, text: str, apply: Callable[[str], None]) -> None:
        super().__init__()
        self.apply = apply
        self.input = Input(text, "id, title, state or agent    Enter keep   Esc clear")
        self.input.cursor_blink = False

    def compose(self) -> ComposeResult:
        sign = Lines()
        sign.lines = [line(("/", "key"))]
        yield Container(sign, self.input, id="bar")

    def on_mount(self) -> None:
        self.set_focus(self.input)

    def typed(self) -> None:
        self.apply(self.input.value)

    def press(self, key: str) -> bool:
        if key not in ("escape", "enter", "up", "down"):
            return False
        self.apply("" if key == "escape" else self.input.value)
        self.dismiss()
        return True
