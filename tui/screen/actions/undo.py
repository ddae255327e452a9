"""Taking work back: a landed task, or a whole sprint."""

from functools import partial

from devspace.supervisor.api.tasks import dependents_text
from devspace.tui.screen.actions.base import Actions
from devspace.tui.screen.sources.pages import Page, read_diff
from devspace.tui.screen.views.text import line, prose
from devspace.tui.screen.widgets.dialogs import CANCEL, Dialog, yes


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
