"""The first process of every run, in a pane or on pipes: runs `setup`, then the agent, and reports how they ended.

Run by path as `python -I -S runner.py SOCKET SERIAL RUN`. It gets its orders (see orders.py) over the socket, and holds
the run's locks. A worker's runner outlives its supervisor. A job's ends the run if the job's own process is killed.
"""

import contextlib
import ctypes
import json
import os
import signal
import socket
import sys
import time
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
_BEAT = 2
_JOB_BEAT = 0.25
_KILL_AFTER = 10


class Runner:
    def __init__(self, path: str, serial: int, run: int) -> None:
        self.path, self.serial, self.run = path, serial, run
        self.child = 0
        self.interrupted = 0.0
        """When this process was told to end."""
        self.held: list[int] = []
        self.orders: dict[str, Any] = {}

    def fetch_orders(self) -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self.path)
            connection.sendall(f"launch {self.serial} {self.run} {os.getpid()}\n".encode())
            connection.shutdown(socket.SHUT_WR)
            data, self.held, _, _ = socket.recv_fds(connection, 1, 8)
            while chunk := connection.recv(65536):
                data += chunk
        for descriptor in self.held:
            os.set_inheritable(descriptor, False)
        self.orders = json.loads(data[:-1])

    def work(self) -> int | None:
        if sys.platform == "linux":
            # Processes that detach become ours instead of init's, so they can still be found and ended.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, self.on_end)
        signal.signal(signal.SIGHUP, self.on_end)
        signal.signal(signal.SIGALRM, self.on_beat)
        beat = _JOB_BEAT if self.orders["owner"] else _BEAT
        signal.setitimer(signal.ITIMER_REAL, beat, beat)
        if setup := self.orders["setup"]:
            print("devspace: running setup", flush=True)
            status = self.execute(setup, quiet_input=True)
            if status != 0:
                self.report("exit", status=status, step="setup")
                return status
            self.report("set-up")
        status = self.execute(self.orders["argv"])
        self.report("exit", status=status, step="agent")
        return status

    def execute(self, argv: list[str], quiet_input: bool = False) -> int | None:
        """The exit status, negative for a signal. None if this process was told to end."""
        if self.interrupted:
            return None
        own = {"PWD": self.orders["cwd"], "DEVSPACE_RUNNER_PID": str(os.getpid())}
        if "TERM" in os.environ:
            own["TERM"] = os.environ["TERM"]
        self.child = os.fork()
        if self.child == 0:
            try:
                for number in (signal.SIGPIPE, signal.SIGXFSZ):
                    signal.signal(number, signal.SIG_DFL)
                if quiet_input:
                    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                os.chdir(self.orders["cwd"])
                os.execvpe(argv[0], argv, self.orders["environment"] | own)
            except (OSError, ValueError) as error:
                print(f"devspace: cannot run {argv[0]}: {error}", file=sys.stderr, flush=True)
            finally:
                os._exit(127)
        while True:
            pid, status = os.waitpid(-1, os.WUNTRACED)
            if pid == self.child and os.WIFSTOPPED(status):
                # Ctrl-Z: there is no shell here to bring it back.
                os.killpg(0, signal.SIGCONT)
                os.kill(pid, signal.SIGCONT)
            elif pid == self.child:
                self.child = 0
                return None if self.interrupted else os.waitstatus_to_exitcode(status)

    def on_end(self, number: int, _: object) -> None:
        self.interrupted = self.interrupted or time.monotonic()
        if number == signal.SIGHUP:
            signal.signal(number, signal.SIG_IGN)
            os.killpg(0, number)

    def on_beat(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            for descriptor in self.held:
                os.utime(descriptor)
        if self.orders["owner"] not in (None, os.getppid()):
            self.end_everything()
        # Whoever told us has usually told the agent too, so it gets a beat to end by itself.
        if self.interrupted and self.child and (waited := time.monotonic() - self.interrupted) > _BEAT:
            os.kill(self.child, signal.SIGKILL if waited > _KILL_AFTER else signal.SIGTERM)

    def end_everything(self) -> None:
        """In this same process, which keeps the locks and the processes that it has adopted."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        for descriptor in self.held:
            os.set_inheritable(descriptor, True)
        os.execv(sys.executable, [sys.executable, "-E", "-P", "-m", "devspace.supervisor.system.processes"])

    def report(self, kind: str, **facts: object) -> None:
        """Leave a note in the inbox (see inbox.py), waiting out a full disk."""
        path = f"{self.orders['inbox']}/{time.time_ns()}-{os.getpid()}"
        while True:
            try:
                with open(f"{path}.new", "w") as file:  # noqa: PTH123
                    json.dump({"serial": self.serial, "run": self.run, "kind": kind, **facts}, file)
                os.rename(f"{path}.new", f"{path}.json")  # noqa: PTH104
                break
            except OSError:
                if self.interrupted or not os.path.isdir(self.orders["inbox"]):  # noqa: PTH112
                    return
                time.sleep(1)
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self.path)
            connection.sendall(b"wake\n")


def main() -> int:
    runner = Runner(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    try:
        runner.fetch_orders()
    except (OSError, ValueError):
        print("devspace: the supervisor went away before this worker started. The next one will start it.")
        return 1
    status = runner.work()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    # tmux shows this in the dead pane.
    return 1 if status is None or status < 0 else status


if __name__ == "__main__":
    sys.exit(main())
