"""Quotes from a worker's pane, to explain a state. No state is decided by the words on a screen."""

from devspace.supervisor.core.task import Worker
from devspace.supervisor.system.text import one_line, printable
from devspace.supervisor.system.tmux import Tmux
from devspace.supervisor.workers.context import Context


def screen_lines(ctx: Context, worker: Worker, history: int = 0) -> list[str]:
    lines = printable(Tmux(ctx.repo.tmux_socket).capture(worker.pane, history)).split("\n")
    worded = (line.strip(" │") for line in lines if any(map(str.isalnum, line)))
    return [line for line in worded if not line.startswith("Pane is dead")]


def last_words(ctx: Context, worker: Worker) -> str:
    lines = screen_lines(ctx, worker, history=5)
    return f": {one_line(' / '.join(lines[-3:]), 300)}" if lines else ""


def question_on(lines: list[str]) -> str:
    asks = sorted(lines, key=lambda line: ("?" not in line, "trust" not in line.casefold()))
    return f' ("{one_line(asks[0], 160)}")' if asks else ""
