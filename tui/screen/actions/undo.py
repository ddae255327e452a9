"""Taking work back: a landed task, or a whole sprint."""

from functools import partial

from devspace.supervisor.api.tasks import dependents_text
from devspace.tui.screen.actions.base import Actions
from devspace.tui.screen.sources.pages import Page, read_diff
from devspace.tui.screen.views.text import line, prose
from devspace.tui.screen.widgets.dialogs import CANCEL, Choice, Dialog, yes


class UndoActions(Actions):
    async def revert(self) -> None:
        task, board = self.task, self.board
        body = f"A new commit takes these changes off {self.sprint.target}, once it has passed the gate. "
        body += f"{task.id} then waits for you.\n{dependents_text(board.overview.tasks, task)}"

        def read(width: int) -> Page:
            return read_diff(self.app.repo, task, board, width).after([*prose(body.strip(), width), line()])

        dialog = Dialog(f"Revert {task.id}: {task.spec.title}?", read, [yes("revert"), CANCEL], large=True)
        job = partial(self.client.revert, task.key)
        await self.app.ask(dialog, lambda _: self.app.work(f"Reverting {task.id}", job))

    async def abandon(self) -> None:
        name = self.sprint.name

        def read(width: int) -> Page:
            return Page(prose("\n".join(self.client.what_abandoning_does(name)), width))

        def job() -> str:
            said = self.client.abandon(name)
            kept = self.client.kept_files(name)
            return "\n".join(
                [said, *["Files that cannot be saved in git stay until you run `clean`:"] * bool(kept), *kept]
            )

        async def done(said: str) -> None:
            self.dashboard.say(f"Abandoned {name}.")
            if self.app.screen is self.dashboard:
                await self.app.ask(Dialog(*said.partition("\n")[::2]))

        # Not Enter: it ends every worker of the sprint.
        dialog = Dialog(f"Abandon {name}?", read, [Choice(("y",), "abandon", "yes"), CANCEL])
        await self.app.ask(dialog, lambda _: self.app.work(f"Abandoning {name}", job, done, must_finish=True))
