import os
import pty
import signal
import subprocess
import sys

import psutil
import pytest

from devspace.supervisor.system.processes import is_running
from tests.support.sandbox import DEVSPACE
from tests.support.waiting import until

COUNTS_INTERRUPTS = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR1})
open("events", "w").write(f"terminal {all(map(os.isatty, (0, 1, 2)))} {input()}\\n")
count = 0
while signal.sigwait({signal.SIGINT, signal.SIGUSR1}) == signal.SIGINT:
    count += 1
    open("events", "a").write("interrupt\\n")
sys.exit(40 + count)
"""


def test_streams_arguments_and_status_pass_through(desk):
    script = 'cat; printf "[%s]" "$@"; echo oops >&2; yes | head -0; exit 42'
    done = desk.run("lock", "db", "--", "sh", "-c", script, "sh", "--", "--no-wait", "", "a b", expect=42, stdin="in")
    assert (done.stdout, done.stderr) == ("in[--][--no-wait][][a b]", "oops\n")


def test_a_script_without_a_first_line_runs_as_in_a_shell(desk):
    desk.script("plain", "echo $1")
    assert desk.run("lock", "--timeout", "60", "db", "plain", "-x").stdout == "-x\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_signals_reach_the_command(desk, number):
    trap = f"trap 'exit 9' {int(number)}; echo start a >> events; while :; do sleep 0.03; done"
    holder = desk.hold("a", command=["sh", "-c", trap], under=["env", "--default-signal"])
    holder.send_signal(number)
    assert holder.wait() == 9


def test_a_test_that_is_cut_short_is_ended_whole(desk):
    holder = desk.hold("a", command=["sh", "-c", "step a; echo done"])
    step = psutil.Process(desk.pid("a"))
    waiter = desk.wait_in_line("b")
    waiter.terminate()
    assert waiter.wait() == 143
    holder.terminate()
    assert holder.wait() == 143
    assert not is_running(step)
    assert "leave b" in desk.transitions()
    until(lambda: not desk.sandbox.processes(), "every process to end")


def test_the_command_has_the_terminal_and_gets_ctrl_c_once(desk):
    keyboard, terminal = pty.openpty()
    argv = ["setsid", "--ctty", DEVSPACE, "lock", "db", "--", sys.executable, "-Sc", COUNTS_INTERRUPTS]
    wrapper = subprocess.Popen(argv, cwd=desk.path, stdin=terminal, stdout=terminal, stderr=terminal)
    os.write(keyboard, b"typed\n")
    desk.wait_for("terminal True typed")
    # Held still, so that a second copy could not merge with the first.
    wrapper.send_signal(signal.SIGSTOP)
    os.write(keyboard, b"\x03")
    desk.wait_for("interrupt")
    wrapper.send_signal(signal.SIGUSR1)
    wrapper.send_signal(signal.SIGCONT)
    assert wrapper.wait() == 41
    os.close(keyboard)
    os.close(terminal)
