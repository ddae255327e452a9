"""Widgets that show ready-made lines, and repaint only those that have changed."""

from collections.abc import Callable
from itertools import zip_longest

from rich.text import Text
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from devspace.tui.screen.looks import painter
from devspace.tui.screen.sources.pages import Page
from devspace.tui.screen.views.text import line

WHEEL_LINES = 3


class Lines(Widget):
    ALLOW_SELECT = False

    class Resized(Message):
        pass

    def __init__(self, id: str | None = None, clicked: Callable[[events.Click], object] | None = None) -> None:
        super().__init__(id=id)
        self.lines: list[Text] = []
        self.clicked = clicked

    def show(self, lines: list[Text]) -> None:
        changed = [y for y, (old, new) in enumerate(zip_longest(self.lines, lines)) if old != new]
        self.lines = lines
        if changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def show_and_fit(self, lines: list[Text]) -> None:
        """For a widget that is as tall as its text."""
        if len(lines) != len(self.lines):
            self.styles.height = len(lines)
        self.show(lines)

    def render_line(self, y: int) -> Strip:
        text = self.lines[y] if y < len(self.lines) else line()
        strip = Strip(text.render(painter(self.app.theme)))
        return strip.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    async def on_click(self, event: events.Click) -> None:
        if self.clicked:
            self.app.call_next(self.clicked, event)


class Pager(Lines):
    """A page that scrolls, below some lines that stay."""

    def __init__(self, id: str | None = None, clicked: Callable[[events.Click], object] | None = None) -> None:
        super().__init__(id, clicked)
        self.fixed: list[Text] = []
        self.page = Page([])
        self.top: int | None = None
        """None until a person scrolls: the page then decides what is in view."""

    @property
    def room(self) -> int:
        return max(self.size.height - len(self.fixed), 1)

    @property
    def text_width(self) -> int:
        """The last column is the scroll bar's."""
        return max(self.size.width - 1, 10)

    @property
    def first_line(self) -> int:
        last_top = max(len(self.page.lines) - self.room, 0)
        if self.top is not None:
            return min(self.top, last_top)
        if self.page.follow:
            return last_top
        return min(self.page.focus - self.room // 2, last_top) if self.page.focus >= self.room else 0

    def move(self, lines: int) -> None:
        self.top = max(self.first_line + lines, 0)
        if self.page.follow and self.top >= len(self.page.lines) - self.room:
            self.top = None
        self.draw()

    def turn(self, pages: int) -> None:
        self.move(pages * max(self.room - 1, 1))

    def go_to_file(self, step: int) -> None:
        here = self.first_line
        ahead = [stop - here for stop in (0, *self.page.stops) if (stop - here) * step > 0]
        self.move(min(ahead, key=abs, default=0))

    def draw(self) -> None:
        first, total, room = self.first_line, len(self.page.lines), self.room
        shown = self.page.lines[first : first + room]
        if total > room:
            thumb = max(room * room // total, 1)
            at = round((room - thumb) * first / (total - room))
            for y in range(at, at + thumb):
                shown[y] = line(shown[y], " " * (self.text_width - shown[y].cell_len), ("▐", "rule"))
        self.show([*self.fixed, *shown])

    def on_mouse_scroll_down(self) -> None:
        self.move(WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self.move(-WHEEL_LINES)
