"""Opens the screen, once it is clear that it can be of use."""

import gc
import os
import signal

from devspace.supervisor.api.basics import DevspaceError, Exit
from devspace.supervisor.api.config import load_config, require_ready
from devspace.supervisor.api.repository import Repo
from devspace.tui.cli.output import can_prompt, say
from devspace.tui.screen.sources.board import read_board


def open_screen(repo: Repo | None = None, banner: str = "") -> int:
    repo = repo or Repo.find()
    require_ready(repo)
    config = load_config(repo.project)
    # Start-up makes much that lasts and little garbage, so collecting would only delay the first frame.
    gc.disable()
    from devspace.tui.screen.app import DevspaceApp

    board = read_board(repo, config)
    app = DevspaceApp(repo, board, banner)
    # Tasks that exist already may use other agents, and must be seen in any case.
    if not board.overview.tasks:
        from devspace.supervisor.api.agents import adapter_for, require_installed

        require_installed(adapter_for(config.agent, config), os.environ, repo.project)
    if not can_prompt():
        hint = "Without one, use `devspace status` or `devspace run LEDGER`. Over SSH, connect with: ssh -t"
        raise DevspaceError("The screen needs a terminal.", hint)

    def end_at_once(number: int, _: object) -> None:
        """A closed window or a dropped connection must not lose a plan, nor leave its planner spending."""
        signal.signal(number, signal.SIG_DFL)
        try:
            app.planning.shut_down()
        finally:
            signal.raise_signal(number)

    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, end_at_once)
    parting = app.run()
    for sentence in filter(None, [parting, app.planning.shut_down()]):
        say(sentence)
    return Exit.FAILED if app.return_code else Exit.OK
