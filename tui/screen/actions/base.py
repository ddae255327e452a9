"""What the groups of actions share. A method that is named after a command in `keys` carries it out."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from devspace.supervisor.api.basics import DevspaceError
from devspace.supervisor.api.tasks import Sprint, Task
from devspace.tui.cli.output import run_editor
from devspace.tui.screen.sources.board import Board
from devspace.tui.screen.sources.pages import Page
from devspace.tui.screen.views.terminal import printed_lines
from devspace.tui.screen.widgets.dialogs import CANCEL, Dialog, yes

if TYPE_CHECKING:
    from devspace.tui.screen.app import DevspaceApp

DEVSPACE = (sys.executable, "-E", "-P", "-m", "devspace.tui.cli.main")


class Actions:
    """`rules.why_not` has passed before an action is called, so the selection is of the kind that it needs."""

    def __init__(self, app: "DevspaceApp") -> None:
        self.app = app
        self.client = app.client
        self.dashboard = app.dashboard
        self.key = app.keymap.label

    @property
    def board(self) -> Board:
        return self.dashboard.board

    @property
    def task(self) -> Task:
        assert isinstance(self.dashboard.selected, Task)
        return self.dashboard.selected

    @property
    def sprint(self) -> Sprint:
        return self.board.overview.sprints[self.task.sprint]

    async def confirm(self, question: str, body: str, verb: str, doing: str, job: Callable[[], str]) -> None:
        await self.app.ask(Dialog(question, body, [yes(verb), CANCEL]), lambda _: self.app.work(doing, job))

    async def ask_text(
        self, title: str, body: str, verb: str, then: Callable[[str], object], text: str = "", lines: bool = True
    ) -> None:
        from devspace.tui.screen.widgets.compose import Compose

        await self.app.ask(Compose(title, body, verb, text, lines=lines), then)

    async def show_output(self, title: str, *arguments: str) -> None:
        """Show what a command that only reads prints, so that the screen and the command cannot disagree."""

        def read(width: int) -> Page:
            command = [*DEVSPACE, *arguments]
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            done = subprocess.run(command, cwd=self.app.repo.project, errors="replace", **pipes)  # type: ignore[call-overload]
            return Page(printed_lines(done.stdout, width))

        await self.app.ask(Dialog(title, read, large=True))

    def run_in_terminal(self, argv: Sequence[str], cwd: Path, before: str = "", pause: bool = False) -> int:
        """`pause` keeps the output on screen until the person has read it."""
        status = 0

        def run() -> None:
            nonlocal status
            # Ctrl-C is for the program. A handler, unlike SIG_IGN, is not passed on to it.
            previous = signal.signal(signal.SIGINT, lambda *_: None)
            try:
                print(before, end="\n" * bool(before), flush=True)
                status = subprocess.run(argv, cwd=cwd).returncode
                if pause:
                    with contextlib.suppress(EOFError):
                        input("\nPress Enter to go back to devspace. ")
            finally:
                signal.signal(signal.SIGINT, previous)

        self.app.lend_terminal(run)
        return status

    def edit(self, path: Path) -> None:
        if trouble := run_editor(path, lambda argv: self.run_in_terminal(argv, path if path.is_dir() else path.parent)):
            raise DevspaceError(trouble)
