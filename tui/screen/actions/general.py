"""Commands about devspace as a whole."""

import shlex
from functools import partial

from devspace.supervisor.api.basics import DevspaceError, plural
from devspace.tui.screen import themes
from devspace.tui.screen.actions.base import DEVSPACE, Actions
from devspace.tui.screen.sources.board import is_live
from devspace.tui.screen.sources.pages import Page
from devspace.tui.screen.views.details import help_lines
from devspace.tui.screen.views.text import prose
from devspace.tui.screen.widgets.dialogs import CANCEL, Choice, Dialog
from devspace.tui.screen.widgets.palette import Palette


class GeneralActions(Actions):
    async def help(self) -> None:
        bindings = [active.binding for active in self.dashboard.active_bindings.values()]
        read = partial(help_lines, bindings, self.app.keymap)
        await self.app.ask(Dialog("Help: keys", lambda width: Page(read(width)), large=True))

    async def palette(self) -> None:
        await self.app.ask(Palette())

    def theme(self) -> None:
        if themes.colourless():
            self.dashboard.say("NO_COLOR is set, so the screen uses your terminal's own colours.", "warn")
        else:
            self.app.theme = "light" if self.app.theme == "dark" else "dark"

    def init(self) -> None:
        self._run_command("init")

    async def doctor(self) -> None:
        await self.show_output("Doctor", "doctor")

    async def clean(self) -> None:
        saves = self.client.old_saves()

        def read(width: int) -> Page:
            text = self.client.clean(False) or "There is nothing to clean."
            old = ["", "These saved refs are old. Each may be the only copy of some work:", *map(str, saves)]
            return Page(prose("\n".join([text, *old * bool(saves)]), width))

        def delete(answer: str) -> str:
            said = self.client.clean(True)
            return self.client.delete_saves(saves) if answer == "saves" else said

        # Not Enter: this cannot be undone.
        with_saves = [Choice(("s",), "delete the old saved refs too", "saves")] * bool(saves)
        dialog = Dialog("Delete these permanently?", read, [Choice(("y",), "delete", "yes"), *with_saves, CANCEL])
        await self.app.ask(dialog, lambda answer: self.app.work("Deleting", partial(delete, answer)))

    def suspend(self) -> None:
        self.app.action_suspend_process()

    async def stop(self) -> None:
        body = "Every worker is paused with its work kept, and the supervisor ends."
        await self.confirm("Stop everything?", body, "stop", "Stopping", self.client.stop)

    async def other_command(self) -> None:
        body = 'Type what follows `devspace`, such as: login claude, exec "Explain the build", or --help'
        await self.ask_text("Run a devspace command", body, "run", self._run_command, lines=False)

    def _run_command(self, text: str) -> None:
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise DevspaceError(f"That command cannot be read: {error}.") from None
        words = words[words[:1] == ["devspace"] :] or ["--help"]
        self.run_in_terminal([*DEVSPACE, *words], self.app.repo.project, pause=True)

    async def quit(self) -> None:
        live = sum(map(is_live, self.board.overview.tasks))
        starting = any(sprint.active and not sprint.settled for sprint in self.board.overview.sprints.values())
        running = plural(live, "worker") if live else "the sprint"
        if not (live or starting) or self.board.stopped:
            self.app.exit()
            return

        def answered(answer: str) -> None:
            if answer == "stop":
                self.app.work("Stopping the workers", self.client.stop, self.app.exit)
            else:
                self.app.exit(f"Left {running} running. To pause everything, run: devspace stop")

        title = f"Quit, and leave {running} running?"
        them = "them" if live > 1 else "it"
        body = f"Work goes on without this screen, within the caps. Stopping pauses {them}, and no work is lost."
        leave = Choice(("y", "enter", "l", "q"), f"leave {them} running", "leave")
        await self.app.ask(Dialog(title, body, [leave, Choice(("s",), f"stop {them}", "stop"), CANCEL]), answered)
