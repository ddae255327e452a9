"""The first process of every run, in a pane or on pipes: runs `setup`, then the agent, and reports how they ended.

Run by path as `python -I -S runner.py SOCKET SERIAL RUN`. It gets its `Invocation` over the socket, and holds
the run's locks. A worker's runner outlives its supervisor. A job's ends the run if the job's own process is killed.

It imports next to nothing: json, signal, socket and typing would more than double its start, from 12 ms to 29.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import ctypes
import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_LOCKS = 8
_PR_SET_CHILD_SUBREAPER = 36
_BEAT = 2
_JOB_BEAT = 0.25
_KILL_AFTER = 10


class Runner:
    def __init__(self, path: str, serial: int, run: int) -> None:
        self.path, self.serial, self.run = path, serial, run
        self.child = 0
        self.confined = False
        self.interrupted = 0.0
        """When this process was told to end."""
        self.held: list[int] = []
        self.invocation: dict[str, Any] = {}

    def fetch_orders(self) -> None:
        connection = self.send(f"launch {self.serial} {self.run} {os.getpid()}")
        data, attached, _, _ = connection.recvmsg(1, socket.CMSG_LEN(4 * _MOST_LOCKS))
        while chunk := connection.recv(65536):
            data += chunk
        connection.close()
        self.held = [descriptor for _, _, numbers in attached for descriptor in memoryview(numbers).cast("i")]
        for descriptor in self.held:
            os.set_inheritable(descriptor, False)
        self.invocation = marshal.loads(data[:-1])

    def send(self, header: str) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(self.path)
        connection.sendall(f"{header}\n".encode())
        return connection

    def work(self) -> int | None:
        if sys.platform == "linux":
            # Processes that detach become ours instead of init's, so they can still be found and ended.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, self.on_end)
        signal.signal(signal.SIGHUP, self.on_end)
        signal.signal(signal.SIGALRM, self.on_beat)
        beat = _JOB_BEAT if self.invocation["owner"] else _BEAT
        signal.setitimer(signal.ITIMER_REAL, beat, beat)
        if setup := self.invocation["setup"]:
            print("devspace: running setup", flush=True)
            status = self.execute(setup, quiet_input=True)
            if status != 0:
                self.report("exit", "setup", status)
                return status
            self.report("set-up")
        status = self.execute(self.invocation["argv"], self.invocation["in_sandbox"])
        self.report("exit", "agent", status)
        return status

    def execute(
        self, argv: list[str], in_sandbox: dict[str, str] | None = None, quiet_input: bool = False
    ) -> int | None:
        """The exit status, negative for a signal. None if this process was told to end."""
        if self.interrupted:
            return None
        own = {"PWD": self.invocation["cwd"], "DEVSPACE_RUNNER_PID": str(os.getpid())}
        if "TERM" in os.environ:
            own["TERM"] = os.environ["TERM"]
        self.confined = in_sandbox is not None
        self.child = os.fork()
        if self.child == 0:
            try:
                for number in (signal.SIGPIPE, signal.SIGXFSZ):
                    signal.signal(number, signal.SIG_DFL)
                # Ctrl-C is for the agent, and would end bubblewrap. The first program inside takes these up again.
                for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP) if self.confined else ():
                    signal.signal(number, signal.SIG_IGN)
                if quiet_input:
                    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                os.chdir(self.invocation["cwd"])
                os.execvpe(argv[0], argv, (in_sandbox or self.invocation["environment"]) | own)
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
                return None if self.interrupted else self.meaning(os.waitstatus_to_exitcode(status))

    def meaning(self, status: int) -> int:
        """bubblewrap tells of a signal as a shell does."""
        return 128 - status if self.confined and 128 < status < 160 else status

    def on_end(self, number: int, _: object) -> None:
        self.interrupted = self.interrupted or time.monotonic()
        if number == signal.SIGHUP:
            signal.signal(number, signal.SIG_IGN)
            os.killpg(0, number)

    def on_beat(self, *_: object) -> None:
        try:
            for descriptor in self.held:
                os.utime(descriptor)
        except OSError:
            pass
        if self.invocation["owner"] not in (None, os.getppid()):
            self.end_everything()
        # Whoever told us has usually told the agent too, so it gets a beat to end by itself.
        if self.interrupted and self.child and (waited := time.monotonic() - self.interrupted) > _BEAT:
            # bubblewrap passes no signal on, so that goes to this whole process group.
            os.kill(0 if self.confined else self.child, signal.SIGKILL if waited > _KILL_AFTER else signal.SIGTERM)

    def end_everything(self) -> None:
        """In this same process, which keeps the locks and the processes that it has adopted."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        for descriptor in self.held:
            os.set_inheritable(descriptor, True)
        os.execv(sys.executable, [sys.executable, "-E", "-P", "-m", "devspace.supervisor.system.processes"])

    def report(self, kind: str, step: str = "", status: int | None = None) -> None:
        """Leave a note in the inbox (see inbox.py), waiting out a full disk."""
        path = f"{self.invocation['inbox']}/{time.time_ns()}-{os.getpid()}"
        note = {"serial": self.serial, "run": self.run, "kind": kind, "step": step, "status": status}
        as_json = "{" + ", ".join(f'"{name}": {_json(value)}' for name, value in note.items()) + "}"
        while True:
            try:
                with open(f"{path}.new", "w") as file:  # noqa: PTH123
                    file.write(as_json)
                os.rename(f"{path}.new", f"{path}.json")  # noqa: PTH104
                break
            except OSError:
                if self.interrupted or not os.path.isdir(self.invocation["inbox"]):  # noqa: PTH112
                    return
                time.sleep(1)
        try:  # noqa: SIM105
            self.send("wake").close()
        except OSError:
            pass


def _json(value: object) -> str:
    """Of a number, a plain word or None."""
    return "null" if value is None else f'"{value}"' if isinstance(value, str) else str(value)


def main() -> int:
    runner = Runner(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    try:
        runner.fetch_orders()
    except (OSError, ValueError, EOFError):
        print("devspace: the supervisor went away before this worker started. The next one will start it.")
        return 1
    status = runner.work()
    try:
        while True:
            os.wait()
    except ChildProcessError:
        # tmux shows this in the dead pane.
        return 1 if status is None or status < 0 else status


if __name__ == "__main__":
    sys.exit(main())
