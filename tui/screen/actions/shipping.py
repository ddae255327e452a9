"""Shipping a sprint or a spawned task: what would go, and what to do if it cannot."""

from functools import partial

from devspace.supervisor.api.basics import plural
from devspace.supervisor.api.tasks import Sprint, State, riskiest_first, tasks_by_flag
from devspace.tui.screen.actions.base import Actions
from devspace.tui.screen.sources.board import Board
from devspace.tui.screen.sources.pages import Page
from devspace.tui.screen.views.text import line, prose
from devspace.tui.screen.widgets.dialogs import CANCEL, Choice, Dialog, yes


class ShippingActions(Actions):
    async def ship(self) -> None:
        sprint = self.sprint
        choices = [yes("ship"), Choice(("p",), "open a pull request", "pull request"), CANCEL]

        def answered(answer: str) -> None:
            job = partial(self.client.ship, sprint.name, answer != "yes")
            self.app.work(f"Shipping {sprint.name}", job, failed=partial(self._refused, sprint.name))

        title = f"Ship {sprint.name}{f' to {sprint.source}' if sprint.source else ''}?"
        await self.app.ask(Dialog(title, partial(self._read, sprint, self.board), choices, large=True), answered)

    def _read(self, sprint: Sprint, board: Board, width: int) -> Page:
        from devspace.supervisor.api.shipping import preview_shipment
        from devspace.tui.screen.views.diff import diff_lines

        states, check = board.own_states(sprint), board.check(sprint)
        body = f"{states[State.LANDED]} of {plural(states.total(), 'task')} landed on {sprint.target}. "
        body += f"The merge must pass `{check}` first." if check else "No check is set, so the merge is unchecked."
        preview = preview_shipment(self.app.repo, sprint, board.config.gate.union)
        lead = prose(body, width)
        if not preview.source:
            why = f"It began on a detached HEAD. To ship it, switch to a branch that holds {sprint.base[:12]}."
            lead += prose(why, width, "warn")
        elif not sprint.source:
            lead += prose(f"It began on a detached HEAD, and goes to your current branch, {preview.source}.", width)
        if preview.conflicts:
            lead += prose(f"It conflicts with {preview.source} in {', '.join(preview.conflicts)}.", width, "bad")
        landed = [task for task in board.overview.tasks if task.sprint == sprint.name and task.state is State.LANDED]
        for text, names in tasks_by_flag(sorted(landed, key=riskiest_first)).items():
            lead += prose(f"! {', '.join(names)} {text}", width, "warn")
        if not preview.files:
            return Page(lead + prose(f"It changes no file of {preview.source}.", width, "faint") * bool(preview.source))
        lines, starts, _ = diff_lines(tuple(preview.files), width)
        return Page(lines, stops=starts).after([*lead, line()])

    async def _refused(self, sprint: str, error: Exception) -> None:
        self.dashboard.say(str(error), "bad")
        # Not over another dialog, and not with Enter: the person may be in the middle of something else.
        if self.client.can_resolve(sprint) and self.app.screen is self.dashboard:
            choices = [Choice(("y",), "start a worker", "yes"), CANCEL]
            dialog = Dialog(f"Have a worker resolve {sprint}?", str(error), choices)
            await self.app.ask(dialog, lambda _: self.app.work("Starting", partial(self.client.resolve, sprint)))
