"""The first process of every run, in a pane or on pipes: runs `setup`, then the agent, and reports how they ended.

Run by path as `python -I -S runner.py SOCKET SERIAL RUN`. It gets its `Invocation` over the socket, and holds
the run's locks. A worker's runner outlives its supervisor. A job's ends the run if the job's own process is killed.

Even a bare Python keeps 4 MB to itself, in every pane. So on Linux a worker's runner turns into `runner.sh` while the
agent runs, which calls this file with more arguments: to become the agent, and to take the process back.

It imports next to nothing: ctypes, json, signal, socket and typing would treble its start.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_MOST_LOCKS = 8
_PR_SET_CHILD_SUBREAPER = 36
_BEAT = 2
_JOB_BEAT = 0.25
_KILL_AFTER = 10
_SHELLS = ("/bin/dash", "/bin/ash")
"""Not bash, whose `wait` loses the exit status if a trapped signal comes at the same moment."""
_KEYS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


class Runner:
    def __init__(self, path: str, serial: int, run: int) -> None:
        self.path, self.serial, self.run = path, serial, run
        self.child = 0
        self.confined = False
        self.interrupted = 0.0
        """When this process was told to end."""
        self.held: list[int] = []
        self.invocation: dict[str, Any] = {}

    def fetch_invocation(self) -> None:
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
            _libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.take_signals()
        own = {"PWD": self.invocation["cwd"], "DEVSPACE_RUNNER_PID": str(os.getpid())}
        if "TERM" in os.environ:
            own["TERM"] = os.environ["TERM"]
        if setup := self.invocation["setup"]:
            print("devspace: running setup", flush=True)
            status = self.execute(setup, self.invocation["environment"] | own, stdin=os.open(os.devnull, os.O_RDONLY))
            if status != 0:
                self.report("exit", "setup", status)
                return status
            self.report("set-up")
        self.confined = self.invocation["in_sandbox"] is not None
        argv, environment = self.invocation["argv"], self.invocation["in_sandbox"] or self.invocation["environment"]
        # A job's runner has its owner to watch, and macOS would hide by what variable a shell is known as ours.
        if sys.platform == "linux" and not self.invocation["owner"]:
            self.leave_to_shell(argv, environment | own)
        status = self.execute(argv, environment | own)
        self.report("exit", "agent", status)
        return status

    def take_signals(self) -> None:
        for number in _KEYS:
            signal.signal(number, signal.SIG_IGN)
        for number in _ENDINGS:
            signal.signal(number, self.on_end)
        signal.signal(signal.SIGALRM, self.on_beat)
        beat = _JOB_BEAT if self.invocation["owner"] else _BEAT
        signal.setitimer(signal.ITIMER_REAL, beat, beat)

    def execute(self, argv: list[str], environment: dict[str, str], stdin: int = 0) -> int | None:
        """The exit status, negative for a signal. None if this process was told to end."""
        if self.interrupted:
            return None
        self.child = os.fork()
        if self.child == 0:
            self.become(argv, environment, stdin)
        return self.await_child()

    def become(self, argv: list[str], environment: dict[str, str], stdin: int) -> "NoReturn":
        try:
            for number in (*_KEYS, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            # Ctrl-C is for the agent, and would end bubblewrap. The first program inside takes these up again.
            for number in (signal.SIGINT, signal.SIGQUIT, *_ENDINGS) if self.confined else ():
                signal.signal(number, signal.SIG_IGN)
            if stdin:
                os.dup2(stdin, 0)
            os.chdir(self.invocation["cwd"])
            os.execvpe(argv[0], argv, environment)
        except (OSError, ValueError) as error:
            print(f"devspace: cannot run {argv[0]}: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(127)

    def await_child(self) -> int | None:
        while True:
            pid, status = os.waitpid(-1, os.WUNTRACED)
            if pid == self.child and os.WIFSTOPPED(status):
                # Ctrl-Z: there is no prompt here at which to bring it back.
                os.killpg(0, signal.SIGCONT)
                os.kill(pid, signal.SIGCONT)
            elif pid == self.child:
                self.child, status = 0, os.waitstatus_to_exitcode(status)
                return None if self.interrupted else _from_shell(status) if self.confined else status

    def leave_to_shell(self, argv: list[str], environment: dict[str, str]) -> None:
        """In this same process, which keeps the locks, the timer and the processes that it adopts.

        Returns only if it has been told to end, or lacks the shell or the file in memory that carries its state.
        """
        shell = next((path for path in _SHELLS if os.access(path, os.X_OK)), None)
        if not shell or (state := _libc("memfd_create", b"runner", 0)) < 0:
            return
        # A shell gives a command in the background /dev/null for its input.
        terminal = os.dup(0)
        invocation = {name: self.invocation[name] for name in ("cwd", "inbox", "owner")}
        os.write(state, marshal.dumps((invocation, self.held, self.confined, argv, environment, terminal)))
        records = " ".join(str(descriptor) for descriptor in self.held if os.pread(descriptor, 1, 0) == b"{")
        for number in _ENDINGS:
            signal.signal(number, signal.SIG_DFL)
        if self.interrupted:
            self.take_signals()
            return
        for descriptor in (*self.held, terminal):
            os.set_inheritable(descriptor, True)
        # A beat would end a shell that has not set its traps yet. With no record, it only backs up SIGCHLD.
        signal.setitimer(signal.ITIMER_REAL, 3 * _BEAT, _BEAT if records else 15 * _BEAT)
        script, wakings = f"{__file__.removesuffix('.py')}.sh", f"{128 + signal.SIGALRM} {128 + signal.SIGCHLD}"
        os.execv(shell, [shell, script, records, wakings, *sys.orig_argv, str(state)])

    def serve_shell(self, state: int, why: str = "", number: str = "") -> int | None:
        """Become the agent or, given the reason `why` the shell has stepped down, go on where `work` left off."""
        saved = marshal.loads(os.pread(state, os.fstat(state).st_size, 0))
        self.invocation, self.held, self.confined, argv, environment, terminal = saved
        for descriptor in (*self.held, terminal, state):
            os.set_inheritable(descriptor, False)
        if not why:
            self.become(argv, environment, terminal)
        self.take_signals()
        if why == "ended":
            status: int | None = _from_shell(int(number))
        else:
            self.on_end(getattr(signal, why), None)
            self.child = int(number) if _is_unreaped(int(number)) else 0
            status = self.await_child() if self.child else None
        self.report("exit", "agent", status)
        return status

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


def _libc(function: str, *arguments: int | bytes) -> int:
    import _ctypes

    return int(_ctypes.call_function(_ctypes.dlsym(_ctypes.dlopen(None), function), arguments))  # type: ignore[arg-type]


def _from_shell(status: int) -> int:
    """A shell tells of a signal by adding 128, and so does bubblewrap."""
    return 128 - status if 128 < status < 160 else status


def _is_unreaped(child: int) -> bool:
    try:
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except OSError:
        return False
    return True


def _json(value: object) -> str:
    """Of a number, a plain word or None."""
    return "null" if value is None else f'"{value}"' if isinstance(value, str) else str(value)


def main() -> int:
    runner = Runner(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    if sys.argv[4:]:
        status = runner.serve_shell(int(sys.argv[4]), *sys.argv[5:])
    else:
        try:
            runner.fetch_invocation()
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
