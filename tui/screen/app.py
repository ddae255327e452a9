"""The Textual app: it binds the keys, follows the supervisor, and gives the actions what they all need."""

import gc
import inspect
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from textual import events
from textual.app import App, SuspendNotSupported
from textual.binding import Binding
from textual.reactive import Reactive
from textual.screen import Screen

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.client import Client
from devspace.supervisor.api.repository import Repo
from devspace.tui.screen import themes
from devspace.tui.screen.actions.general import GeneralActions
from devspace.tui.screen.actions.issues import IssueActions
from devspace.tui.screen.actions.navigation import NavigationActions
from devspace.tui.screen.actions.planning import PlanningActions
from devspace.tui.screen.actions.shipping import ShippingActions
from devspace.tui.screen.actions.sprints import SprintActions
from devspace.tui.screen.actions.undo import UndoActions
from devspace.tui.screen.actions.workers import WorkerActions
from devspace.tui.screen.dashboard import Dashboard
from devspace.tui.screen.keys import COMMANDS, Keymap, key_label
from devspace.tui.screen.sources.board import Board
from devspace.tui.screen.sources.feed import Feed, FeedUpdate
from devspace.tui.screen.widgets.dialogs import Modal

T = TypeVar("T")
_EXPECTED = (DevspaceError, OSError, sqlite3.Error)


def _raise(error: BaseException) -> None:
    """A thread that died in silence would leave a screen that looks alive and is out of date."""
    raise error


class DevspaceApp(App[str], inherit_bindings=False):
    """Its result is a parting sentence for the terminal."""

    TITLE = "devspace"
    CSS_PATH = "app.tcss"
    # This would add a key for the palette that [screen.keys] could not change.
    ENABLE_COMMAND_PALETTE = False
    ansi_theme_dark = Reactive(themes.terminal_colours("dark"), init=False)
    ansi_theme_light = Reactive(themes.terminal_colours("light"), init=False)
    batches = 0
    frame_dropped = False

    def __init__(self, repo: Repo, board: Board, banner: str = "") -> None:
        super().__init__(ansi_color=themes.colourless() or None)
        self.repo = repo
        self.client = Client(repo)
        self.keymap = Keymap(board.config.screen.keys)
        self.dashboard = Dashboard(repo, board, self.keymap, banner, self.perform)
        self.feed = Feed(self.client, board, partial(self.call_later, self._take_update))
        self.planning = PlanningActions(self)
        groups = (
            WorkerActions(self),
            SprintActions(self),
            ShippingActions(self),
            IssueActions(self),
            UndoActions(self),
            NavigationActions(self),
            GeneralActions(self),
            self.planning,
        )
        self.actions = {name: getattr(group, name) for group in groups for name in COMMANDS if hasattr(group, name)}
        self.animation_level = "none"
        for theme in themes.THEMES:
            self.register_theme(theme)
        # A plain assignment has the stylesheet parsed again. Only a light theme needs that, for the agents' colours.
        self.set_reactive(App.theme, themes.PLAIN if themes.colourless() else board.config.screen.theme)
        self.stylesheet.set_variables(self.get_css_variables())

    def on_mount(self) -> None:
        self.set_keymap(self.keymap.changes)
        if not self.current_theme.dark:
            self.mutate_reactive(App.theme)

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return {"faint": "ansi_default", "chosen": "ansi_default"}

    def get_key_display(self, binding: Binding) -> str:
        return binding.key_display or key_label(binding.key)

    def get_default_screen(self) -> Screen[None]:
        return self.dashboard

    def on_ready(self) -> None:
        """The first frame is out, so nothing that starts here can delay it."""
        gc.freeze()
        gc.enable()
        threading.excepthook = lambda failure: self.call_later(_raise, failure.exc_value)
        # After `fg`, Textual would repaint only what has changed since.
        self.app_resume_signal.subscribe(self, lambda _: self.refresh(layout=True))
        self.feed.start()
        self.dashboard.start_polling()

    def on_unmount(self) -> None:
        self.feed.close()
        threading.excepthook = threading.__excepthook__

    @contextmanager
    def batch_update(self) -> Iterator[None]:
        """Textual throws away a frame that falls into a batch, such as its footer's, and counts it as drawn."""
        self.batches += 1
        try:
            with super().batch_update():
                yield
        finally:
            self.batches -= 1
            if self.frame_dropped and not self.batches and self.screen_stack:
                self.frame_dropped = False
                self.screen.refresh()

    def post_display_hook(self) -> None:
        self.frame_dropped |= bool(self.batches)

    def bell(self) -> None:
        """Textual rings as it begins to report a crash, and prints only the first report. Its own would show local
        variables, and those may hold the environment."""
        if self.return_code and sys.exception():
            from rich.traceback import Traceback

            self.panic(Traceback(show_locals=False))
        super().bell()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded and isinstance(self.screen, Modal):
            await self.screen.take(event)
        else:
            await super().on_event(event)

    async def perform(self, name: str) -> None:
        self.dashboard.say("")
        if reason := self.dashboard.why_not(name):
            self.dashboard.say(reason, "warn")
        else:
            await self._attempt(self.actions[name])

    async def _attempt(self, step: Callable[..., object], *arguments: object) -> None:
        try:
            if inspect.isawaitable(result := step(*arguments)):
                await result
        except _EXPECTED as error:
            self.dashboard.say(str(error), "bad")

    async def ask(self, dialog: Modal, then: Callable[[str], object] | None = None) -> None:
        """Open a dialog. `then` gets its answer, unless it is cancelled."""

        async def answered(answer: str | None) -> None:
            if then and answer is not None:
                await self._attempt(then, answer)

        await self.push_screen(dialog, answered)

    def work(
        self,
        doing: str,
        job: Callable[[], T],
        then: Callable[[T], object] | None = None,
        failed: Callable[[Exception], object] | None = None,
        must_finish: bool = False,
    ) -> threading.Thread:
        """Run `job` in a thread. By default its result, a sentence, or its error is shown."""

        def run() -> None:
            try:
                outcome = partial(then or self._report, job())
            except _EXPECTED as error:
                outcome = partial(failed or self._report, error)
            self.feed.nudged.set()
            self.call_later(self._attempt, outcome)

        self.dashboard.say(doing and f"{doing}…", "faint", lasting=True)
        # Not a Textual worker, whose thread would keep the process alive until a long check has ended.
        thread = threading.Thread(target=run, daemon=not must_finish)
        thread.start()
        return thread

    def _report(self, outcome: object) -> None:
        self.dashboard.say(str(outcome), "bad" if isinstance(outcome, Exception) else "")

    def lend_terminal(self, program: Callable[[], object]) -> None:
        problem = None
        try:
            with self.suspend():
                # An exception that left this block would leave the screen suspended.
                try:
                    program()
                except _EXPECTED as error:
                    problem = error
        except SuspendNotSupported:
            raise DevspaceError("The screen cannot be suspended here. Run this from a terminal instead.") from None
        if problem:
            raise problem

    def _take_update(self, _: FeedUpdate) -> None:
        # The newest only: many pile up while a person is attached.
        if self.feed.latest is not self.dashboard.latest:
            self.dashboard.take_update(self.feed.latest)
