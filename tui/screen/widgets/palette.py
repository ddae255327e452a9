"""The command palette: every command by name, those that apply to the selected task first."""

import asyncio
from functools import partial
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.command import Command, CommandList, CommandPalette, Hit, Hits, Provider
from textual.content import Content
from textual.widgets import Input

from devspace.tui.screen.dashboard import Dashboard
from devspace.tui.screen.keys import COMMANDS
from devspace.tui.screen.widgets.dialogs import Modal


class Commands(Provider):
    async def search(self, query: str) -> Hits:
        """A command that is named exactly comes first. Those with no key come early, as they are found only here."""
        dashboard, matcher, found = self.screen, self.matcher(query), []
        assert isinstance(dashboard, Dashboard)
        for name, binding in COMMANDS.items():
            score = max(matcher.match(binding.tooltip), matcher.match(name)) if query else 1
            if score and not binding.system:
                key, applies = "".join(dashboard.keymap.labels(name)[:1]), not dashboard.why_not(name)
                text = Content.assemble((f"{key:<7}", "bold $primary"), (binding.tooltip, "" if applies else "$faint"))
                found.append(((name == query.casefold(), score, applies, not key), text, name))
        for place, (_, text, name) in enumerate(sorted(found, key=lambda one: one[0], reverse=True), 1):
            yield Hit(1 / place, text, partial(dashboard.perform, name))

    def discover(self) -> Hits:
        return self.search("")


class Palette(CommandPalette, Modal):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose", priority=True)]
    searched = ""

    def __init__(self) -> None:
        super().__init__([Commands], placeholder="Search the commands")

    def on_input_changed(self, event: Input.Changed) -> None:
        self.searched = event.value

    async def take(self, event: events.Key | events.Paste) -> None:
        """Textual searches in the background, so a quick Enter would run a match for the text as it was before."""
        if isinstance(event, events.Key) and event.key in ("enter", "up", "down"):
            while self.is_active and (self.workers or self.searched != self.query_one(Input).value):
                await asyncio.sleep(0.01)
        await super().take(event)

    def action_choose(self) -> None:
        if isinstance(option := self.query_one(CommandList).highlighted_option, Command):
            self.dismiss()
            self.app.call_next(option.hit.command)
