"""Planning a sprint. It takes minutes, so it goes on behind the dashboard and waits there for a decision."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from devspace.supervisor.api.basics import DevspaceError, plural, read_text_file
from devspace.tui.screen.actions.base import Actions
from devspace.tui.screen.sources.pages import Page
from devspace.tui.screen.views.details import ledger_lines
from devspace.tui.screen.views.text import clip, prose
from devspace.tui.screen.widgets.dialogs import Choice, Dialog, yes

if TYPE_CHECKING:
    from devspace.supervisor.api.jobs import Draft, Progress


class PlanningActions(Actions):
    goal = ""
    """Kept until its plan is saved or discarded, so that a failure does not lose it."""
    draft: "Draft | None" = None
    running: tuple[threading.Thread, threading.Event] | None = None
    """The planner's thread, and the event that cancels it."""

    async def plan(self) -> None:
        if self.running:
            cancel = self.running[1]
            choices = [Choice(("x",), "cancel it", "cancel"), Choice(("escape", "enter"), "let it continue", None)]
            await self.app.ask(Dialog("The planner is still running", self.goal, choices), lambda _: cancel.set())
        elif self.draft:
            await self._review(self.draft)
        else:
            body = f"{self.board.config.agent} reads the repository and splits it into tasks. Nothing starts yet."
            await self.ask_text("Plan a sprint: what is the goal?", body, "plan", self._begin, self.goal)

    def _begin(self, goal: str) -> None:
        from devspace.supervisor.api.jobs import planner

        self.goal = goal
        self._run(partial(planner.plan, self.app.repo, self.board.config, goal, None))

    def _revise(self, draft: "Draft", comments: str) -> None:
        from devspace.supervisor.api.jobs import planner

        if comments:
            self._run(partial(planner.revise, self.app.repo, self.board.config, draft, comments))

    def _run(self, job: "Callable[[Progress, threading.Event], Draft]") -> None:
        cancel = threading.Event()

        def progress(step: str) -> None:
            self.app.call_later(self._show, clip(f"» Planning: {step}", self.app.size.width - 2))

        def plan() -> None:
            self.draft = job(progress, cancel)

        def ended(error: Exception | None) -> None:
            self.running = None
            self._show_draft()
            if error:
                raise error
            if self.board.config.alerts.bell:
                self.app.bell()

        self._show("» Planning…")
        self.running = (self.app.work("", plan, ended, ended), cancel)

    def _show(self, status: str) -> None:
        self.dashboard.planning = status
        self.dashboard.draw()

    def _show_draft(self) -> None:
        draft = self.draft
        self._show(
            f"! A plan of {plural(len(draft.tasks), 'task')} is ready. {self.key('plan')} shows it." if draft else ""
        )

    async def _review(self, draft: "Draft") -> None:
        from devspace.supervisor.api.jobs import planner

        def read(width: int) -> Page:
            try:
                planner.edited(self.board.config, draft, draft.text)
            except DevspaceError as error:
                return Page(prose(f"✗ Your edit is kept, but cannot be saved yet.\n{error}", width, "bad"))
            warnings = [part for text in draft.warnings for part in prose(f"! {text}", width, "warn")]
            return Page(warnings + ledger_lines("", draft.tasks, width, in_full=True))

        async def answered(answer: str) -> None:
            if answer == "revise":
                await self.ask_text("What should change?", "", "revise", partial(self._revise, draft))
            elif answer == "edit":
                await self._review(self._edited(draft))
            else:
                self._decide(draft, answer)

        others = {"s": "save and start", "e": "edit", "r": "revise", "x": "discard"}
        choices = [yes("save"), *(Choice((key,), label, label) for key, label in others.items())]
        dialog = Dialog(f"Plan: {draft.name}", read, [*choices, Choice(("escape",), "later", None)], large=True)
        await self.app.ask(dialog, answered)

    def _edited(self, draft: "Draft") -> "Draft":
        from devspace.supervisor.api.jobs import planner

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{draft.name}.md")
            path.write_text(draft.text, encoding="utf-8")
            self.edit(path)
            # The edit is kept even if it is not a valid ledger yet.
            self.draft = replace(draft, text=read_text_file(path).text)
        with contextlib.suppress(DevspaceError):
            self.draft = planner.edited(self.board.config, draft, self.draft.text)
        self._show_draft()
        return self.draft

    def _decide(self, draft: "Draft", answer: str) -> None:
        from devspace.supervisor.api.jobs import planner

        if answer == "discard":
            self.dashboard.say("Discarded the plan.")
        else:
            path = planner.save(self.app.repo, planner.edited(self.board.config, draft, draft.text))
            self.dashboard.reveal(path.stem)
            start = answer != "yes"
            self.app.work(f"Saved sprints/{path.name}", partial(self.client.run if start else self.client.load, path))
        self.goal, self.draft = "", None
        self._show_draft()

    def shut_down(self) -> str:
        """After the screen has closed: end the planner, and keep a plan that has been paid for."""
        if self.running:
            thread, cancel = self.running
            cancel.set()
            thread.join()
        if not self.draft:
            return "Planning was cancelled." if self.running else ""
        from devspace.supervisor.api.jobs import planner

        draft, self.draft = self.draft, None
        return f"The plan was saved as {os.path.relpath(planner.save(self.app.repo, draft))}"
