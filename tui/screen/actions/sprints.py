"""Acting on the selected task's sprint."""

import os
import threading
from functools import partial, partialmethod
from pathlib import Path

from devspace.supervisor.api.overview import reading
from devspace.supervisor.api.tasks import read_sprint
from devspace.tui.screen.actions.base import Actions
from devspace.tui.screen.actions.rules import is_running


class SprintActions(Actions):
    changing_workers = threading.Lock()

    def start(self) -> None:
        if isinstance(item := self.dashboard.selected, Path):
            self.app.work(f"Starting {item.stem}", partial(self.client.run, item))
        elif is_running(self.sprint, self.board):
            self.app.work(f"Pausing {self.sprint.name}", partial(self.client.pause, self.sprint.name))
        else:
            self.app.work(f"Starting {self.sprint.name}", partial(self.client.start, self.sprint.name))

    def _change_workers(self, step: int) -> None:
        name, default = self.sprint.name, self.board.config.workers

        def change() -> str:
            # One at a time and from the stored number, so that quick presses add up.
            with self.changing_workers:
                with reading(self.app.repo) as db:
                    stored = read_sprint(db, name)
                return self.client.set_workers(name, ((stored and stored.workers) or default) + step)

        self.app.work("", change)

    more_workers = partialmethod(_change_workers, +1)
    fewer_workers = partialmethod(_change_workers, -1)

    async def open_ledger(self) -> None:
        def answered(text: str) -> None:
            from devspace.supervisor.api.ledgers import find_plan, stored_sprints

            path = self.app.repo.project / os.path.expanduser(text)  # noqa: PTH111  (Path's raises for an unknown user)
            sprints = stored_sprints(self.app.repo)
            found = find_plan(text if text in sprints else path, sprints)

            def loaded(answer: str) -> None:
                self.dashboard.reveal(found.name)
                self.dashboard.say(f"{answer} {self.key('start')} starts it.")

            self.app.work(f"Loading {path.name}", partial(self.client.load, found.path), loaded)

        body = "Its path from the repository's root. Nothing starts yet."
        await self.ask_text("Open which ledger?", body, "load", answered, lines=False)

    def edit_ledger(self) -> None:
        item = self.dashboard.selected
        self.edit(item if isinstance(item, Path) else Path(self.sprint.ledger or ""))

    def retry_failed(self) -> None:
        self.app.work("Retrying", partial(self.client.retry_failed, self.sprint.group))

    async def report(self) -> None:
        await self.show_output(f"Report on {self.sprint.name}", "report", "--", self.sprint.name)
