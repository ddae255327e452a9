"""What reaches the terminal, which is not always what the widgets hold."""

import asyncio
import os
import threading
from types import SimpleNamespace
from unittest import mock

from textual import events
from textual.drivers.headless_driver import HeadlessDriver

from benchmarks.screen import Pty
from devspace.supervisor.config.loading import load_config
from devspace.tui.screen.app import DevspaceApp
from devspace.tui.screen.sources.board import read_board
from devspace.tui.screen.views.text import line
from tests.support.waiting import until


def test_a_frame_that_falls_into_a_batch_is_drawn_after_it(project):
    """At start-up the terminal reports its size while the footer is being built, which Textual does in a batch."""
    written = []

    class Recorder(HeadlessDriver):
        is_headless = False
        write = written.append

    app = DevspaceApp(project.repo, read_board(project.repo, load_config(project.root)))
    app.driver_class, app.feed.run = Recorder, lambda: None

    async def written_out(text):
        await asyncio.to_thread(until, lambda: text in "".join(written), f"{text} on the terminal", timeout=20)

    async def race():
        async with app.run_test(headless=False, size=(200, 50)) as pilot:
            await written_out("quit")
            await pilot.pause()
            with app.batch_update():
                app.dashboard.parts["spend"].show([line("changed in a batch")])
                await pilot.pause()
                app.screen.post_message(events.Resize(app.size, app.size))
                await pilot.pause()
            await written_out("changed in a batch")

    asyncio.run(race())


def test_a_late_reader_in_the_benchmark_cannot_take_the_next_terminals_output(tmp_path):
    """The first reader is held up until the second terminal is open, which could have its descriptor's number."""
    here, late = SimpleNamespace(root=tmp_path, env=os.environ), threading.Event()
    read, reads = os.read, []

    def held_up(descriptor, size):
        if threading.current_thread() is not threading.main_thread():
            if threading.current_thread() in reads:
                late.wait()
            reads.append(threading.current_thread())
        return read(descriptor, size)

    with mock.patch("os.read", held_up):
        terminals = []
        for _ in range(2):
            terminals.append(Pty(here, "sh", "-c", "printf 'token spend'; exec sleep 60"))
            terminals[-1].close()
        late.set()
    assert terminals[0].master != terminals[1].master
