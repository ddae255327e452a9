"""Boxes over the dashboard: something to read, a choice to make, and the filter."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from msgspec import Struct
from textual import events
from textual.app import ComposeResult
from textual.binding import ActiveBinding, Binding, BindingType
from textual.containers import Container
from textual.screen import ModalScreen, Screen
from textual.widget import Widget
from textual.widgets import Footer, Input

from devspace.supervisor.api.basics import DevspaceError, one_line
from devspace.tui.screen.sources.pages import Page
from devspace.tui.screen.views.text import clip, line, prose
from devspace.tui.screen.widgets.lines import Lines, Pager


class KeyFooter(Footer):
    """Textual's is rebuilt at each change of screen, which loses a click, but never while the terminal lacks focus."""

    shown: object = None

    def bindings_changed(self, screen: Screen[object]) -> None:
        if (shown := [one.binding for one in screen.active_bindings.values() if one.binding.show]) != self.shown:
            self.shown = shown
            super().bindings_changed(screen)
            if not self.app.app_focus:
                self.refresh(recompose=True)


class Modal(ModalScreen[Any], inherit_bindings=False):
    """A screen over the dashboard, which deals with each key in full before the next.

    Textual passes keys through several queues. In a burst, as over a slow link, Enter or Backspace then overtakes the
    text before it, and a message would be sent wrong.
    """

    async def take(self, event: events.Key | events.Paste) -> None:
        if isinstance(event, events.Paste):
            self.write(event.text)
        elif self.focused and event.is_printable and event.character:
            self.write(event.character)
        elif active := self.active_bindings.get("escape" if event.key == "ctrl+c" else event.key):
            await self.app.run_action(active.binding.action, active.node)

    def write(self, text: str) -> None:
        if isinstance(field := self.focused, Input):
            field.replace(text if text == " " else one_line(text), *field.selection)


class Choice(Struct, frozen=True):
    keys: tuple[str, ...]
    """The first is the one shown."""
    label: str
    value: str | None


CANCEL = Choice(("escape", "n"), "cancel", None)
CLOSE = Choice(("escape", "q", "enter", "question_mark"), "close", None)


def yes(label: str) -> Choice:
    return Choice(("y", "enter"), label, "yes")


class Dialog(Modal):
    """A title, a page and some choices. Its result is the chosen one's value."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "scroll(-1)"),
        Binding("down", "scroll(1)"),
        Binding("home", "scroll(-1_000_000)"),
        Binding("end", "scroll(1_000_000)"),
        Binding("pageup", "turn(-1)"),
        Binding("pagedown,space", "turn(1)", "scroll", key_display="↑↓ PgDn"),
        Binding("[", "go_to_file(-1)"),
        Binding("]", "go_to_file(1)", "files", key_display="[ ]"),
    ]

    def __init__(
        self, title: str, body: str | Callable[[int], Page], choices: Sequence[Choice] = (CLOSE,), large: bool = False
    ) -> None:
        """A `body` that is a function takes the width, and is called in a thread."""
        super().__init__(classes="large" if large else "")
        self.heading = title
        self.body = body
        self.choices = list(choices)
        self.title_lines = Lines("title")
        self.pager = Pager()
        self.read_for = 0
        self.scrolls = False
        self.ready = isinstance(body, str)
        """Nothing can be agreed to before it has been shown."""

    def fields(self) -> list[Widget]:
        return []

    def compose(self) -> ComposeResult:
        yield Container(
            self.title_lines, self.pager, *self.fields(), Container(KeyFooter(compact=True), id="choices"), id="box"
        )

    def on_lines_resized(self) -> None:
        self.draw()

    def on_resize(self) -> None:
        self.draw()

    def draw(self) -> None:
        if not (width := self.query_one("#box").size.width):
            return
        page = self.pager.page
        if isinstance(self.body, str):
            page = Page(prose(self.body, width - 1) if self.body else [])
        elif self.read_for != width:
            self.read_for = width
            page = page if self.ready else Page([line(("Reading…", "faint"))])
            threading.Thread(target=self._read, args=(self.body, width), daemon=True).start()
        title = prose(clip(self.heading, 2 * width - 10), width, "bold") + [line()] * bool(page.lines)
        self.title_lines.show_and_fit(title)
        most = self.app.size.height - 6 - 11 * bool(self.fields()) - len(title)
        self.pager.styles.height = min(len(page.lines), max(most, 1))
        self.pager.show_page(page)
        self.scrolls = len(page.lines) > most
        self.refresh_bindings()

    def _read(self, body: Callable[[int], Page], width: int) -> None:
        try:
            page, shown = body(width - 1), True
        except (DevspaceError, OSError) as error:
            page, shown = Page(prose(str(error), width - 1, "bad")), False
        self.call_later(self._take, page, shown, width)

    def _take(self, page: Page, shown: bool, width: int) -> None:
        if width == self.read_for:
            self.ready = shown
            self.show(page)
            self.draw()

    def show(self, page: Page) -> None:
        self.pager.show_page(page)

    def choose(self, choice: Choice) -> None:
        if self.is_active and (self.ready or choice.value is None):
            self.dismiss(choice.value)

    @property
    def active_bindings(self) -> dict[str, ActiveBinding]:
        """Textual binds keys to a class, and the choices differ from one dialog to the next."""
        own = {
            key: ActiveBinding(self, Binding(key, f"choose({number})", clip(choice.label, 40)), enabled=True)
            for number, choice in enumerate(self.choices)
            for key in choice.keys
        }
        return own | {key: active for key, active in super().active_bindings.items() if key not in own}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action == "choose" or (self.scrolls and (action != "go_to_file" or len(self.pager.page.stops) > 1))

    async def action_choose(self, number: int) -> None:
        self.choose(self.choices[number])

    def action_scroll(self, lines: int) -> None:
        self.pager.move(lines)

    def action_turn(self, pages: int) -> None:
        self.pager.turn(pages)

    def action_go_to_file(self, step: int) -> None:
        self.pager.go_to_file(step)


class Filter(Modal):
    """Takes the footer's place, and filters as the person types. Enter keeps the filter, and Esc drops it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,up,down", "close(True)", priority=True),
        Binding("escape", "close(False)"),
    ]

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

    def on_input_changed(self) -> None:
        if self.is_active:
            self.apply(self.input.value)

    def action_close(self, keep: bool) -> None:
        self.apply(self.input.value if keep else "")
        self.dismiss()
