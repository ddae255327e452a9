"""Quitting, reconnecting, alerts, keys, colour and awkward text, in a real terminal."""

import os
import re
import shlex
import shutil
import signal
import sys

import pytest
from rich.cells import cell_len

from devspace.supervisor.api.client import Client
from devspace.supervisor.system.locks import supervisor_pid
from tests.support.sandbox import DEVSPACE
from tests.support.waiting import until


def recording(terminal, path):
    """Returns a function that reads all that the terminal's program has written since."""
    path.touch()
    terminal.tmux("pipe-pane", f"cat >> {shlex.quote(str(path))}")
    return lambda: path.read_text(errors="replace")


@pytest.mark.trial
def test_two_screens_follow_a_crash_and_a_stop_and_ask_before_quitting(project, screen):
    Client(project.repo).spawn("Listen")
    one, two = screen(), screen()
    one.see("A-1 is at work")
    crashed = supervisor_pid(project.repo)
    os.kill(crashed, signal.SIGKILL)
    until(lambda: supervisor_pid(project.repo) not in (None, crashed), "a screen to start the supervisor again")
    one.press("n", "Second", "Enter")
    two.row("running", "A-2")
    one.see("A-2 is at work")

    one.press("q")
    one.see("leave 2 workers running?", "s stop them")
    one.escape("leave 2 workers")
    one.press("q", "s")
    assert one.status() == 0
    two.see("The supervisor was stopped", "paused")
    assert supervisor_pid(project.repo) is None

    two.press("r")
    two.see("running", without=["was stopped"])
    two.press("C-c", "y")
    assert two.status() == 0
    two.see("Left 1 worker running")
    assert sorted(task.state for task in project.overview().tasks) == ["paused", "running"]


@pytest.mark.parametrize("inside_tmux", [False, True])
def test_a_failure_rings_and_notifies(project, screen, tmp_path, inside_tmux):
    project.shell_agent("exit 3")
    terminal = screen(inside_tmux=inside_tmux)
    if inside_tmux:
        terminal = screen("tmux", "-S", terminal.socket, "attach")
    written = recording(terminal, tmp_path / "written")
    Client(project.repo).spawn("Doomed")
    until(lambda: "\a" in written() and "\x1b]9;devspace: A-1 failed: " in written(), written)


def test_rebound_keys_are_in_the_footer_and_the_help_and_the_mouse_works(project, screen):
    project.configure(screen={"keys": {"up": "up k", "kill": "K"}})
    Client(project.repo).load(project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two\n"))
    terminal = screen()
    terminal.click("Two")
    terminal.row("▌", "T-2")
    terminal.press("k")
    terminal.row("▌", "T-1")
    terminal.click("K kill")
    terminal.see("Kill T-1")
    terminal.click("Esc cancel")
    terminal.see(without=["Kill T-1"])
    terminal.press("?")
    assert re.search(r" K +Kill the worker", terminal.row("Kill the worker"))


def test_no_color_uses_none_and_still_shows_the_states(project, screen):
    project.shell_agent(r"printf '\033[31;44mred on blue\033[0m\n'; echo x > x; exec cat")
    Client(project.repo).spawn("Paint")
    terminal = screen(NO_COLOR="1")
    terminal.see("▌● running", "red on blue")
    shown = terminal.text(colours=True)
    terminal.press("n")
    terminal.see("Spawn a worker")
    shown += terminal.text(colours=True)
    codes = {int(code) for found in re.findall(r"\x1b\[([\d;]+)m", shown) for code in found.split(";")}
    assert 7 in codes
    assert not {code for code in codes if code >= 30} - {39, 49}


def test_text_stays_text(project, screen, tmp_path):
    project.shell_agent(r"""
        printf '\033]0;new title\007\033[2J[/bold] 出力 🎉\n'
        printf 'a\033]52;c;eA==\007b\n' > "$(printf '[x]\033[2Jname')"; exec cat
    """)
    titles = [
        "[/tmp] app/[id]/x",
        "日本語のとても長い題名です、切り詰められます",
        "👩‍👩‍👧 🎉 é",
        "\x1b]0;new title\x07\x1b[2Jplain",
    ]
    terminal = screen(size=(100, 30))
    written = recording(terminal, tmp_path / "written")
    for title in titles:
        Client(project.repo).spawn(title)
    until(lambda: terminal.text().count("+1 -0") == 4, terminal.text)
    rows = [
        row for row in terminal.see("[/bold] 出力 🎉", titles[0], "日本語の", "plain").split("\n") if "+1 -0" in row
    ]
    assert len({cell_len(row.partition("+1 -0")[0]) for row in rows if "👧" not in row}) == 1
    terminal.press("d")
    terminal.see("[x]name", "a�]52;c;eA==�b")
    terminal.press("k")
    terminal.see(f"Kill A-1: {titles[0]}?")
    assert not re.search(r"\x1b\](0|52);", written()) and "\x1b[2J" not in written()


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        ("repository", "not in a git repository"),
        ("commit", "no commits"),
        ("tmux", "tmux is not installed"),
        ("config", "wokers"),
        ("key", "Did you mean kill?"),
        ("agent", "no-such-agent was not found"),
        ("terminal", "needs a terminal"),
    ],
)
def test_one_clear_error_and_nothing_started(project, flaw, words):
    project.shell_agent("true")
    cwd = project.sandbox.home if flaw == "repository" else project.root
    if flaw == "commit":
        project.git("update-ref", "-d", "HEAD")
    elif flaw == "tmux":
        (project.sandbox.bin / "git").symlink_to(shutil.which("git"))
        project.env = project.env | {"PATH": str(project.sandbox.bin)}
    changes = {
        "config": {"wokers": 2},
        "key": {"screen": {"keys": {"kil": "K"}}},
        "agent": {"agents": {"sh": {"command": ["no-such-agent"]}}},
    }
    project.configure(**changes.get(flaw, {}))
    done = project.devspace(expect=2, cwd=cwd)
    assert words in done.stderr and "Traceback" not in done.stderr and not done.stdout
    assert not project.repo.state_dir.exists() and not project.sandbox.processes()


def test_a_suspended_screen_comes_back_up_to_date(project, screen):
    terminal = screen("bash", "--norc", "-ic", f"{shlex.quote(DEVSPACE)}; echo the shell; read -r; fg")
    terminal.press("C-z")
    terminal.see("the shell")
    Client(project.repo).spawn("Meanwhile")
    project.wait("A-1", "running")
    terminal.press("Enter")
    terminal.see("A-1 is at work", "token spend")
    terminal.press("?")
    terminal.see("Help: keys")


def test_the_configured_theme_is_used_and_can_be_switched(project, screen):
    project.configure(screen={"theme": "light"})
    terminal = screen(COLORTERM="truecolor")
    light, dark = "48;2;252;252;250m", "48;2;22;23;27m"
    assert light in terminal.text(colours=True) and dark not in terminal.text(colours=True)
    terminal.press("t")
    until(lambda: dark in (shown := terminal.text(colours=True)) and light not in shown, "the dark theme")


def test_a_crash_is_reported_without_local_variables(project, screen):
    program = """if True:
        import os
        from devspace.tui.screen import launch
        from devspace.tui.screen.actions.general import GeneralActions
        def crash(self):
            key = os.environ["API_KEY"]
            raise RuntimeError("out of order")
        GeneralActions.theme = crash
        raise SystemExit(launch.open_screen())
    """
    terminal = screen(sys.executable, "-c", program, API_KEY="made-up-key")
    terminal.press("t")
    assert terminal.status() == 1
    terminal.see("RuntimeError: out of order")
    assert not re.search("made-up-key|─ locals ─", terminal.tmux("capture-pane", "-p", "-S", "-"))


def test_keys_can_be_swapped_removed_and_given_to_a_command_of_the_palette(project, screen):
    project.configure(screen={"keys": {"spawn": "p", "plan": "n", "kill": "", "stop": "! f5", "log": "comma"}})
    Client(project.repo).load(project.ledger("- [ ] [T-1] One\n"))
    terminal = screen()
    terminal.see("p spawn", "n plan", without=["kill"])
    for keys, title in ((["k", "p"], "Spawn a worker"), (["!"], "Stop everything?"), (["F5"], "Stop everything?")):
        terminal.press(*keys)
        terminal.see(title, without=["Kill"])
        terminal.escape(title)
    terminal.press(",")
    terminal.row("│ Log")


def test_a_long_page_scrolls_by_key_and_wheel_and_follows_its_end(project, screen):
    project.shell_agent("seq -f 'line %g.' 30; exec cat")
    Client(project.repo).spawn("Count")
    terminal = screen()
    terminal.see("line 30.", without=["line 10."])
    terminal.press("PageUp")
    terminal.see("line 12.", without=["line 30."])
    terminal.tmux("send-keys", "-l", "\x1b[<65;10;10M" * 10)
    terminal.see("line 30.")
    terminal.press("z", "Home")
    terminal.see("line 1.")
