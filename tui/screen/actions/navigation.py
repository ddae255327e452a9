"""Moving about, and what can be read without changing anything."""

from functools import partial, partialmethod

from devspace.supervisor.api.overview import reading
from devspace.supervisor.api.spend import explain
from devspace.tui.screen.actions.base import Actions
from devspace.tui.screen.sources.pages import TABS, Page, read_events
from devspace.tui.screen.views.spend import spend_lines
from devspace.tui.screen.widgets.dialogs import Dialog, Filter


class NavigationActions(Actions):
    def page_up(self) -> None:
        self._step(-self.dashboard.tasks.room)

    def page_down(self) -> None:
        self._step(self.dashboard.tasks.room)

    def _step(self, rows: int) -> None:
        if self.dashboard.zoomed:
            self.dashboard.pager.move(rows)
        else:
            self.dashboard.tasks.select(self.dashboard.tasks.index + rows)

    up = partialmethod(_step, -1)
    down = partialmethod(_step, +1)
    first = partialmethod(_step, -(10**9))
    last = partialmethod(_step, 10**9)

    async def filter(self) -> None:
        self.dashboard.show_tab(self.dashboard.tab, zoomed=False)
        await self.app.ask(Filter(self.dashboard.tasks.filter, self.dashboard.set_filter))

    def _turn_tab(self, step: int) -> None:
        self.dashboard.show_tab(TABS[(TABS.index(self.dashboard.tab) + step) % len(TABS)], self.dashboard.zoomed)

    next_tab = partialmethod(_turn_tab, +1)
    previous_tab = partialmethod(_turn_tab, -1)

    def _toggle(self, tab: str) -> None:
        if self.dashboard.tab == tab:
            self.dashboard.show_tab(TABS[0], zoomed=False)
        else:
            self.dashboard.show_tab(tab, self.dashboard.zoomed or self.dashboard.pager.size.height < 10)

    diff = partialmethod(_toggle, "diff")
    graph = partialmethod(_toggle, "graph")

    def zoom(self) -> None:
        self.dashboard.show_tab(self.dashboard.tab, not self.dashboard.zoomed)

    def scroll_up(self) -> None:
        self.dashboard.pager.turn(-1)

    def scroll_down(self) -> None:
        self.dashboard.pager.turn(+1)

    def _go_to_file(self, step: int) -> None:
        if self.dashboard.tab == "diff":
            self.dashboard.pager.go_to_file(step)
        else:
            self.dashboard.say(f"This moves between the files of a diff. {self.key('diff')} shows the diff.", "warn")

    previous_file = partialmethod(_go_to_file, -1)
    next_file = partialmethod(_go_to_file, +1)

    def back(self) -> None:
        if self.dashboard.tasks.filter and not self.dashboard.zoomed:
            self.dashboard.set_filter("")
        else:
            self.dashboard.show_tab(TABS[0], zoomed=False)

    async def spend(self) -> None:
        board = self.board

        def read(width: int) -> Page:
            with reading(self.app.repo) as db:
                return Page(spend_lines(explain(db), board, width))

        await self.app.ask(Dialog("Spend", read, large=True))

    async def log(self) -> None:
        await self.app.ask(Dialog("Log", partial(read_events, self.app.repo, None), large=True))

    async def queue(self) -> None:
        await self.show_output("Locks", "queue")
