"""A diff with a cursor, in which a person comments on lines."""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress

from rich.text import Text

from devspace.supervisor.api.basics import DevspaceError, plural
from devspace.tui.screen.sources.comments import Comments, DiffLine
from devspace.tui.screen.sources.pages import Page
from devspace.tui.screen.views.text import clip, heading, line, prose
from devspace.tui.screen.widgets.compose import Compose
from devspace.tui.screen.widgets.dialogs import Choice, Dialog

_COMMENT = Choice(("enter", "c"), "comment", "comment")
_CLOSE = Choice(("escape", "q"), "close", None)


class CommentBox(Compose):
    """Saves as the person types, so that neither Esc nor a dropped connection loses a word."""

    def __init__(self, comments: Comments, place: DiffLine, text: str) -> None:
        super().__init__(f"Comment on {place.name}", clip(place.code, 200), "keep", text)
        self.comments, self.place = comments, place
        self.choices[-1] = Choice(("escape",), "keep", "submit")

    def on_text_area_changed(self) -> None:
        # `choose` says what is wrong, if it lasts.
        with suppress(DevspaceError, OSError):
            if self.is_active:
                self.comments.set(self.place, self.editor.text)

    def choose(self, choice: Choice) -> None:
        try:
            if choice.value:
                self.comments.set(self.place, self.editor.text)
        except (DevspaceError, OSError) as error:
            self.body = f"It could not be saved: {error}"
            self.choices[-1] = Choice(("escape",), "discard", None)
            self.draw()
        else:
            super().choose(choice)


class LineComments(Dialog):
    """Its result is "send", or None, which keeps the comments for later."""

    def __init__(self, title: str, diff: Callable[[int], Page], comments: Comments, verb: str) -> None:
        super().__init__(title, diff, large=True)
        self.comments, self.verb = comments, verb
        self.typed = comments.read()
        self.diff = self.annotated = Page([])
        self.rows: list[int] = []
        """Those that the cursor can be on."""
        self.cursor = 0
        self._offer()

    def _offer(self) -> None:
        send = Choice(("s",), f"{self.verb} {plural(len(self.typed), 'comment')}", "send")
        self.choices = [_COMMENT, *[send] * bool(self.typed), _CLOSE]

    @property
    def place(self) -> DiffLine | None:
        return self.annotated.places[self.rows[self.cursor]] if self.rows else None

    def show(self, page: Page) -> None:
        before, self.diff = self.place, page
        self.annotated = _annotated(page, self.typed, self.read_for - 1)
        places = self.annotated.places
        self.rows = list(places)
        self.cursor = next((at for at, place in enumerate(places.values()) if place == before), 0)
        self._move(0)

    def _move(self, steps: int) -> None:
        lines = list(self.annotated.lines)
        if self.rows:
            self.cursor = max(min(self.cursor + steps, len(self.rows) - 1), 0)
            row = self.rows[self.cursor]
            lines[row] = line(("▌", "accent"), lines[row][1:])
            lines[row].stylize("bold")
            lines[row].stylize("chosen", 0, 6)
        self.pager.show_page(Page(lines, stops=self.annotated.stops))
        if self.rows and (height := self.pager.size.height) > 4:
            top, row = self.pager.scroll_offset.y, self.rows[self.cursor]
            self.pager.move((max(min(top, row - 2), row + 3 - height) if self.cursor else 0) - top)

    def action_scroll(self, lines: int) -> None:
        self._move(lines)

    def action_turn(self, pages: int) -> None:
        self._move(pages * max(self.pager.size.height - 3, 1))

    def action_go_to_file(self, step: int) -> None:
        firsts = (bisect_left(self.rows, stop) - self.cursor for stop in self.annotated.stops)
        self._move(min((steps for steps in firsts if steps * step > 0), key=abs, default=0))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "go_to_file" or len(self.annotated.stops) > 1

    async def action_choose(self, number: int) -> None:
        if self.choices[number] is not _COMMENT:
            await super().action_choose(number)
        elif place := self.place:

            def kept(text: str | None) -> None:
                if text is not None:
                    self.typed = {one: words for one, words in (self.typed | {place: text}).items() if words}
                self._offer()
                self.show(self.diff)
                self.draw()

            await self.app.push_screen(CommentBox(self.comments, place, self.typed.get(place, "")), kept)


def _annotated(diff: Page, typed: dict[DiffLine, str], width: int) -> Page:
    """Each comment below its line. Those whose line has left the diff come first, and are sent all the same."""
    lines: list[Text] = []
    places, stops, starts = {}, [], set(diff.stops)

    def comment_on(place: DiffLine) -> list[Text]:
        return [line(("      » ", "key"), part) for part in prose(typed[place], width - 8, "warn")]

    shown = set(diff.places.values())
    if gone := [place for place in typed if place not in shown]:
        lines.append(heading("on lines that have changed since", width))
    for place in gone:
        places[len(lines)] = place
        lines += [line(" ", clip(f"{place.name}  {place.code}", width - 1)), *comment_on(place)]
    for row, text in enumerate(diff.lines):
        stops += [len(lines)] * (row in starts)
        here = diff.places.get(row)
        if here and here is not diff.places.get(row - 1):
            places[len(lines)] = here
        lines.append(text)
        if here in typed and here is not diff.places.get(row + 1):
            lines += comment_on(here)
    return Page(lines, stops=stops, places=places)
