import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from devspace.supervisor.system.processes import is_running
from tests.supervisor.queue.conftest import in_turn, kill, watchdog_of
from tests.support.waiting import until

CLOSES_DESCRIPTORS = [sys.executable, "-Sc", "import os; os.closerange(3, 1024); os.execvp('step', ['step', 'a'])"]
NAMESPACES = ["unshare", "--user", "--map-current-user", "--pid", "--net", "--fork"]


def test_a_dead_holder_is_taken_over_and_a_dead_waiter_vanishes(desk):
    holder = desk.hold("a")
    dead = desk.wait_in_line("b")
    desk.wait_in_line("c")
    kill(dead)
    assert [entry.command for entry in desk.queue().waiting] == ["step c"]
    kill(watchdog_of(holder))
    os.killpg(holder.pid, signal.SIGKILL)
    desk.wait_for("start c")
    assert desk.events == ["start a", "start c"]
    assert {"evict b", "take over a"} <= set(desk.transitions())


@pytest.mark.parametrize("loss", ["the wrapper", "the wrapper and the watchdog", "the wrapper and the folder"])
def test_a_test_that_outlives_its_wrapper_keeps_the_lock(desk, loss):
    holder = desk.hold("a", command=() if "watchdog" in loss else CLOSES_DESCRIPTORS)
    waiter = desk.wait_in_line("b")
    if "watchdog" in loss:
        kill(watchdog_of(holder))
    kill(holder)
    if "folder" in loss:
        shutil.rmtree(desk.locks, ignore_errors=True)
    assert "held by" in desk.refused().stderr
    desk.finish("b", "a")
    assert waiter.wait() == 0
    assert desk.events == in_turn("a", "b")


@pytest.mark.parametrize("wrapper", ["lives", "is killed", "is frozen"])
def test_a_server_left_behind_holds_nothing(desk, wrapper):
    holder = desk.hold("a", command=["sh", "-c", "sleep 600 & echo $! > server.pid; step a"])
    if wrapper != "lives":
        holder.send_signal(signal.SIGKILL if wrapper == "is killed" else signal.SIGSTOP)
    desk.finish("a")
    desk.run("lock", "db", "--timeout", "60", "--", "true")
    assert is_running(psutil.Process(desk.pid("server")))
    holder.send_signal(signal.SIGCONT)
    assert holder.wait() == (-9 if wrapper == "is killed" else 0)
    assert [record["event"] for record in desk.log()].count("release") == 2


@pytest.mark.parametrize("deleted", ["files", "folder"])
def test_deleting_the_locks_admits_nobody_and_keeps_the_order(desk, deleted):
    holder = desk.hold("a")
    waiters = [desk.wait_in_line(name) for name in "bc"]
    # Stopped, so that they cannot put anything back before the newcomers look.
    stopped = [watchdog_of(holder), *waiters]
    for process in stopped:
        process.send_signal(signal.SIGSTOP)
    for path in desk.locks.iterdir():
        path.unlink()
    if deleted == "folder":
        desk.locks.rmdir()
    last = desk.wait_in_line("d", "--capacity", "5")
    for process in reversed(stopped):
        process.send_signal(signal.SIGCONT)
    until(lambda: [entry.command for entry in desk.queue().holders] == ["step a"], "the ticket to come back")
    desk.finish(*"dcba")
    assert last.wait() == 0
    assert desk.events == in_turn(*"abcd")


def test_a_frozen_waiter_is_dropped_and_rejoins_at_the_back(desk):
    desk.quick_clocks()
    desk.hold("a")
    frozen = desk.wait_in_line("b")
    desk.wait_in_line("c")
    frozen.send_signal(signal.SIGSTOP)
    desk.finish("a", "b")
    desk.wait_for("start c")
    desk.wait_in_line("d")
    frozen.send_signal(signal.SIGCONT)
    desk.hear("b", "is now last in the queue")
    desk.finish("c", "d")
    assert frozen.wait() == 0
    assert desk.events == in_turn(*"acdb")
    assert [line for line in desk.transitions() if line.endswith(" b")][:3] == ["join b", "evict b", "join b"]


def test_no_wait_is_refused_when_the_lock_is_free_but_somebody_waits(desk):
    holder = desk.hold("a")
    waiter = desk.wait_in_line("b")
    waiter.send_signal(signal.SIGSTOP)
    desk.finish("a")
    holder.wait()
    assert "first in the queue is `step b`" in desk.refused().stderr


def test_one_frozen_in_the_middle_of_joining_blocks_nobody_for_long(desk):
    desk.quick_clocks("""
import os, signal
publish = member.Member._publish
def freeze_first(self):
    member.Member._publish = publish
    os.kill(os.getpid(), signal.SIGSTOP)
    publish(self)
member.Member._publish = freeze_first""")
    frozen = desk.start("a")
    until(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED)
    desk.quick_clocks()
    desk.hold("b")
    frozen.send_signal(signal.SIGCONT)
    desk.hear("a", "Waiting for")
    desk.finish("a", "b")
    assert frozen.wait() == 0
    assert desk.events == in_turn("b", "a")


def test_nobody_is_dropped_when_the_whole_machine_has_slept(desk):
    holder = desk.hold("a")
    sleepers = [psutil.Process(desk.wait_in_line("b").pid)]
    # To this one, the others' heartbeats are an hour old when it wakes.
    desk.quick_clocks("""
import os, time
member.HEARTBEAT = 1
real = time.monotonic
time.monotonic = lambda: real() + 3600 * os.path.exists("slept")
lock_queue.FROZEN_AFTER = member.FROZEN_AFTER = 10""")
    desk.wait_in_line("c", "--timeout", "9000")
    for process in (*sleepers, watchdog_of(holder)):
        process.suspend()
    (desk.path / "slept").touch()
    desk.hear("c", "1h00m so far")
    assert not list(desk.locks.glob("*.dropped"))


@pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode != 0,
    reason="needs pid and network namespaces",
)
def test_sandboxes_that_cannot_see_each_other_take_turns(desk):
    desk.hold("a", under=[*NAMESPACES, "--mount-proc"])
    desk.wait_in_line("b", under=NAMESPACES)
    desk.wait_in_line("c")
    shutil.rmtree(desk.locks, ignore_errors=True)
    last = desk.wait_in_line("d", under=[*NAMESPACES, "--mount-proc"])
    until(lambda: [entry.command for entry in desk.queue().holders] == ["step a"])
    assert "lock" in psutil.Process(desk.queue().holders[0].pid).cmdline()
    desk.finish(*"dcba")
    assert last.wait() == 0
    assert desk.events == in_turn(*"abcd")
