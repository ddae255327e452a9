"""Whole screens, compared with the text in snapshots/. After a wanted change: UPDATE_SNAPSHOTS=1 pytest tests/tui"""

import asyncio
import os
import random
import time
from pathlib import Path
from unittest import mock

import pytest
from rich.cells import cell_len

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.core.task import LogEntry
from devspace.tui.screen.app import DevspaceApp
from devspace.tui.screen.sources.board import read_board
from devspace.tui.screen.sources.pages import TABS, PageQuery, PageReader
from devspace.tui.screen.views.details import event_lines
from devspace.tui.screen.views.terminal import printed_lines, terminal_lines
from devspace.tui.screen.views.text import LazyLines, line
from tests.tui.screen.scene import write_scene

UPDATE = bool(os.environ.get("UPDATE_SNAPSHOTS"))


@pytest.fixture
def app(project):
    """The screen on a store that stands still, at a time that stands still, with no supervisor."""
    midday = time.mktime((2026, 6, 1, 12, 0, 0, 0, 0, -1))
    with mock.patch("time.time", lambda: midday):
        locks = write_scene(project)
        app = DevspaceApp(project.repo, read_board(project.repo, load_config(project.root)))
        app.feed.run = lambda: None
        app.dashboard.lock_poller.answer = lambda _: locks
        yield app


def shown(app):
    return "".join(f"{strip.text.rstrip()}\n" for strip in app.screen._compositor.render_strips())


async def see(app, *texts):
    deadline = time.monotonic() + 60
    while not all(text in shown(app) for text in texts):
        assert time.monotonic() < deadline, shown(app)
        await asyncio.sleep(0.02)


@pytest.mark.parametrize(
    ("name", "size", "keys", "last_to_come"),
    [
        ("overview-80x24", (80, 24), [], "2. No"),
        ("diff-200x50", (200, 50), ["down", "down", "d"], "In cents."),
        ("graph-120x40", (120, 40), ["g"], "critical path"),
    ],
)
def test_snapshot(app, name, size, keys, last_to_come):
    async def draw():
        async with app.run_test(size=size) as pilot:
            await pilot.press(*keys)
            await see(app, last_to_come, "+3 -1", "2 waiting")
            await pilot.pause()
            return shown(app)

    screen, path = asyncio.run(draw()), Path(__file__).with_name("snapshots") / f"{name}.txt"
    if UPDATE:
        path.write_text(screen, encoding="utf-8")
    assert screen == path.read_text(encoding="utf-8")


@pytest.mark.trial
def test_any_size_draws_and_from_80x24_shows_the_panels(app):
    sizes = [(1, 1), (10, 5), (30, 12), (60, 18), (80, 24), (149, 35), (150, 24), (81, 60), (400, 100)]

    async def resize():
        async with app.run_test() as pilot:
            for width, height in sizes:
                await pilot.resize_terminal(width, height)
                for tab in TABS:
                    app.dashboard.show_tab(tab, zoomed=tab == "graph")
                if width >= 80:
                    await see(app, "e2e queue", "lock holder", "git gate", "token spend", "q quit", "critical path")
                await pilot.press("question_mark", "escape", "ctrl+p", "escape")

    asyncio.run(resize())
    assert not app.return_code


def test_output_never_overflows_or_keeps_a_control_character():
    pieces = ["word", " ", "  ", "\n", "\t", "日本語", "🎉", "é", "─" * 30, "● ", "[b]", "\r", "\x07", "\x9b", "\x1b"]
    pieces += ["\x1b[31m", "\x1b[0m", "\x1b[2J", "\x1b]0;title\x07", "\x1b]8;;file:///x\x1b\\", "\x1b[38;5;999m"]
    chance = random.Random(7)
    for _ in range(300):
        output, width = "".join(chance.choices(pieces, k=40)), chance.randint(10, 60)
        for text in terminal_lines(output, width, reflow=True):
            assert cell_len(text.plain) <= width and text.plain.isprintable(), repr(output)


def test_a_paragraph_broken_for_a_wider_pane_is_broken_anew():
    pane = "● one two three four five six\n  seven eight\n  a line of its own\n" + "─" * 30
    lines = [text.plain for text in terminal_lines(pane, 22, reflow=True)]
    assert lines == ["● one two three four", "  five six seven eight", "  a line of its own", "─" * 22]


def test_a_rule_with_a_label_stays_one_line():
    assert [text.plain for text in terminal_lines("─" * 30 + " s/T-1 ─", 12)] == ["──── s/T-1 ─"]


def test_a_pane_whose_agent_has_exited_says_so(app):
    task = next(task for task in app.dashboard.board.overview.tasks if task.state == "failed")
    task.worker.files.last_screen.write_text("Giving up\n\nPane is dead (status 1, Mon Jun  1 12:00:00 2026)\n")
    page = PageReader(app.repo)(PageQuery("pane", task, app.dashboard.board, 60, 0))[1]
    assert [text.plain for text in page.lines] == ["Giving up", "", "The agent has exited."]


def test_a_long_name_in_the_log_does_not_run_into_the_next_column():
    (text,) = event_lines([LogEntry(1, 0, "", "planner-0123456789", "running", "", False)], 80, named=True)
    assert "… running" in text.plain


def test_a_long_page_makes_only_the_lines_that_are_looked_at_and_each_once():
    made = []
    lines = LazyLines(lambda n=n: made.append(n) or line(str(n)) for n in range(1000))
    assert [text.plain for text in (*lines[998:1040], lines[-1])] == ["998", "999", "999"]
    assert (len(lines), made) == (1000, [998, 999])


def test_a_commands_output_is_wrapped_and_made_safe_as_a_terminals_is():
    output = "Results\n\n  [red]T-1\tdone \x1b]0;title\x07\n  " + "日本語 " * 12 + "\n"
    assert [text.plain for text in printed_lines(output, 30)] == [text.plain for text in terminal_lines(output, 30)]
