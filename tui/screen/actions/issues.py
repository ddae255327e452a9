"""Working from GitHub issues."""

from functools import partial

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.spend import dollars
from devspace.tui.screen.actions.base import Actions


class IssueActions(Actions):
    async def spawn_issue(self) -> None:
        def spawned(key: str) -> None:
            self.dashboard.reveal(key)
            self.dashboard.say(f"Spawned {key}. Its pull request is opened once it has landed.")

        def answered(text: str) -> None:
            number = text.strip().removeprefix("#")
            if number and not number.isdecimal():
                raise DevspaceError(f"{text!r} is not an issue's number.", "Write it like 12.")
            if number:
                self.app.work(f"Reading #{number}", partial(self.client.spawn_issue, int(number)), spawned)

        body = "Its number. The task is pushed and gets a pull request that closes the issue."
        await self.ask_text("Work on which GitHub issue?", body, "spawn", answered, lines=False)

    async def watch(self) -> None:
        if self.board.overview.watch:
            body = "Work on issues that have already started continues."
            await self.confirm("Stop watching issues?", body, "stop", "Stopping", self.client.stop_watching)
            return
        settings = self.board.config.github
        body = f"Each becomes a task and a pull request. They may spend {dollars(settings.daily_usd)} in any 24 hours."
        await self.confirm(f"Work on issues labelled {settings.label}?", body, "watch", "Asking", self.client.watch)
