"""Widgets that show ready-made lines, and repaint only those that have changed."""

from collections.abc import Sequence
from itertools import zip_longest

from rich.style import Style
from rich.text import Text
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from devspace.tui.screen.sources.pages import Page
from devspace.tui.screen.themes import styled_console


class Lines(Widget):
    ALLOW_SELECT = False

    class Resized(Message):
        pass

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines: Sequence[Text] = []
        self.base_style = Style()

    def show(self, lines: Sequence[Text]) -> None:
        top, (width, height) = self.scroll_offset.y, self.size
        pairs = zip_longest(self.lines[top : top + height], lines[top : top + height])
        self.lines = lines
        if changed := [Region(0, y, width, 1) for y, (old, new) in enumerate(pairs) if old != new]:
            self.refresh(*changed)

    def show_and_fit(self, lines: list[Text]) -> None:
        """For a widget that is as tall as its text."""
        if len(lines) != len(self.lines):
            self.styles.height = len(lines)
        self.show(lines)

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual works this out anew each time, which took most of the time of drawing a line.
        self.base_style = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        if (at := self.scroll_offset.y + y) >= len(self.lines):
            return Strip.blank(self.size.width, self.base_style)
        strip = Strip(self.lines[at].render(styled_console(self.app.theme)))
        return strip.adjust_cell_length(self.size.width).apply_style(self.base_style)

    def on_resize(self) -> None:
        self.post_message(self.Resized())


class Pager(Lines, ScrollView, can_focus=False, inherit_bindings=False):
    """Until a person scrolls, the page decides what is in view."""

    def __init__(self) -> None:
        super().__init__()
        self.page = Page([])
        self.home = 0

    def show_page(self, page: Page, rewind: bool = False) -> None:
        rewind = rewind or self.scroll_offset.y == min(self.home, self.max_scroll_y)
        self.page, height = page, self.size.height
        self.show(page.lines)
        # A new size costs a layout, which pages that fit are spared.
        self.virtual_size = Size(0, max(len(page.lines), height))
        wanted = len(page.lines) if page.follow else page.focus - height // 2 if page.focus >= height else 0
        self.home = min(wanted, self.max_scroll_y)
        if rewind:
            self.move(self.home - self.scroll_offset.y)

    def on_resize(self) -> None:
        self.show_page(self.page)

    def move(self, lines: int) -> None:
        if lines:
            self.scroll_to(y=self.scroll_offset.y + lines, animate=False, force=True)

    def turn(self, pages: int) -> None:
        self.move(pages * max(self.size.height - 1, 1))

    def go_to_file(self, step: int) -> None:
        here = self.scroll_offset.y
        ahead = [stop - here for stop in (0, *self.page.stops) if (stop - here) * step > 0]
        self.move(min(ahead, key=abs, default=0))
