import json
import os
import subprocess
import sys

import pytest

from devspace.supervisor.system.tmux import Tmux
from tests.support.waiting import until

SHOW = "import json, os, sys; print(json.dumps([os.getpid(), *sys.argv[1:]]), flush=True); input()"


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_a_pane_runs_its_words_as_given_is_reused_and_ends_alone(project, locale):
    os.environ.update(LANG=locale, SHELL="/bin/false")
    tmux = Tmux(project.repo.tmux_socket)

    def show(pane, *words):
        pid = tmux.open_pane(pane, "-C# é \u241e;", [sys.executable, "-c", SHOW, *words], os.environ)
        until(lambda: json.dumps([pid, *words]) in tmux.capture(pane), lambda: tmux.capture(pane))

    show("w10", "first")
    show("w1", "a b", "$HOME", "#{pane_id}", "it's", "end;")
    show("w1", "again;")
    assert "a b" not in tmux.capture("w1", history=100)
    tmux.close_pane("w1")
    tmux.close_pane("w1")
    assert not tmux.capture("w1") and "first" in tmux.capture("w10")
    tmux.close()
    until(lambda: not project.sandbox.processes("tmux"), "the server to end")


def test_looking_at_a_pane_does_not_load_libtmux(project):
    Tmux(project.repo.tmux_socket).open_pane("w1", "One", [sys.executable, "-c", SHOW, "first"], os.environ)
    look = (
        "import pathlib, sys; from devspace.supervisor.api.panes import Tmux; tmux = Tmux(pathlib.Path(sys.argv[1]))\n"
        "print(tmux.capture('w1'), tmux.last_output('w1') > 0, 'libtmux' in sys.modules)"
    )
    argv = [sys.executable, "-c", look, project.repo.tmux_socket]
    until(lambda: subprocess.check_output(argv, text=True).endswith('"first"] True False\n'), "the pane", timeout=20)


def test_a_deleted_socket_is_made_again(project):
    tmux = Tmux(project.repo.tmux_socket)
    tmux.open_pane("w1", "One", [sys.executable, "-c", SHOW, "first"], os.environ)
    until(lambda: "first" in tmux.capture("w1"), "the pane to start")

    tmux.socket.unlink()
    assert "first" in tmux.capture("w1")
    tmux.socket.unlink()
    tmux.open_pane("w2", "Two", ["cat"], os.environ)
    assert "first" in tmux.capture("w1")
    tmux.close()
    until(lambda: not project.sandbox.processes("tmux"), "the one server to end")
