"""Widgets that show ready-made lines, and repaint only those that have changed."""

from itertools import zip_longest

from rich.text import Text
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from devspace.tui.screen.sources.pages import Page
from devspace.tui.screen.themes import styled_console


def _strip(widget: Widget, lines: list[Text], y: int) -> Strip:
    strip = Strip(lines[y].render(styled_console(widget.app.theme)) if y < len(lines) else [])
    return strip.adjust_cell_length(widget.size.width).apply_style(widget.rich_style)


class Lines(Widget):
    ALLOW_SELECT = False

    class Resized(Message):
        pass

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines: list[Text] = []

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
        return _strip(self, self.lines, y)

    def on_resize(self) -> None:
        self.post_message(self.Resized())


class Pager(ScrollView, can_focus=False, inherit_bindings=False):
    """Until a person scrolls, the page decides what is in view."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.page = Page([])
        self.home = 0

    def show(self, page: Page, rewind: bool = False) -> None:
        rewind = rewind or self.scroll_offset.y == min(self.home, self.max_scroll_y)
        self.page, height = page, self.size.height
        # A new size costs a layout, which pages that fit are spared.
        self.virtual_size = Size(0, max(len(page.lines), height))
        wanted = len(page.lines) if page.follow else page.focus - height // 2 if page.focus >= height else 0
        self.home = min(wanted, self.max_scroll_y)
        if rewind:
            self.move(self.home - self.scroll_offset.y)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        return _strip(self, self.page.lines, self.scroll_offset.y + y)

    def on_resize(self) -> None:
        self.show(self.page)

    def move(self, lines: int) -> None:
        if lines:
            self.scroll_to(y=self.scroll_offset.y + lines, animate=False, force=True)

    def turn(self, pages: int) -> None:
        self.move(pages * max(self.size.height - 1, 1))

    def go_to_file(self, step: int) -> None:
        here = self.scroll_offset.y
        ahead = [stop - here for stop in (0, *self.page.stops) if (stop - here) * step > 0]
        self.move(min(ahead, key=abs, default=0))
