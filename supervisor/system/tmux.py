"""The one place that runs tmux. On devspace's private server, each worker has a session of one pane."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.text import one_line

if TYPE_CHECKING:
    import libtmux

_OPTIONS = {
    "default-shell": "/bin/sh",
    "exit-empty": "off",
    "remain-on-exit": "on",
    "update-environment": "",
    "default-terminal": "screen-256color",
    "escape-time": "10",
    "history-limit": "5000",
    "mouse": "on",
    "prefix": "None",
    "automatic-rename": "off",
    "status-interval": "0",
    "status-style": "reverse",
    # In the list of windows, a long name would be cut at both ends, and lose the task's id.
    "status-left": " #[bold]Ctrl-q#[nobold] back to devspace | #W",
    "status-left-length": "200",
    "status-right": "",
    "window-status-current-format": "",
}
_starting = threading.RLock()
_RELISTENS_WITHIN = 2


class TmuxError(DevspaceError):
    def __init__(self, message: str) -> None:
        super().__init__(message, status=Exit.FAILED)


class Tmux:
    def __init__(self, socket: Path) -> None:
        self.socket = socket

    def open_pane(self, pane: str, label: str, argv: Sequence[str], server_environment: Mapping[str, str]) -> int:
        """Run `argv` in the pane, making it if need be, and return its pid. A person who is attached stays so."""
        from libtmux.exc import LibTmuxException, TmuxSessionExists

        command, target = f"exec {shlex.join(argv)}", ("-t", _target(pane))
        show_pid = ("display-message", "-p", *target, "#{pane_pid}")
        # tmux expands #, and libtmux splits its answers at U+241E.
        name = _literal(one_line(label, 60).replace("#", "＃").replace("\u241e", " "))
        try:
            with _starting:
                if not self._is_listening():
                    self._start_server(server_environment)
                session = self._server().new_session(pane, window_name=name, window_command=command, x=120, y=36)
        except TmuxSessionExists:
            # An earlier run's last words must not be quoted as this one's. One call takes 4 ms; a Pane's three take 16.
            respawn = ("respawn-pane", "-k", *target, command, ";", "clear-history", *target)
            return int(self._run(*respawn, ";", *show_pid))
        except LibTmuxException as error:
            raise TmuxError(f"tmux could not open a pane: {error}") from None
        return int(session.pane_pid or self._run(*show_pid))

    def close_pane(self, pane: str) -> None:
        from libtmux import Session
        from libtmux.exc import LibTmuxException

        with suppress(LibTmuxException):
            Session(self._server(), session_id=f"={pane}").kill()

    def close(self) -> None:
        if self.socket.exists():
            from libtmux.exc import LibTmuxException

            with suppress(LibTmuxException):
                self._server().kill()
            self.socket.unlink(missing_ok=True)

    def capture(self, pane: str, history: int = 0, unwrapped: bool = False) -> str:
        """The screen with its colours, after `history` earlier lines. Empty if the pane has gone."""
        options = ("-p", "-e", *["-J"] * unwrapped, "-S", str(-history))
        return self._attempt("capture-pane", *options, "-t", _target(pane)).stdout.rstrip("\n")

    def last_output(self, pane: str) -> float:
        shown = self._attempt("display-message", "-p", "-t", _target(pane), "#{window_activity}").stdout
        return float(shown.strip() or 0)

    def terminals(self, pane_id: str) -> list[str]:
        """The terminals that are attached to the session of the pane with this %id."""
        return self._attempt("list-clients", "-t", pane_id, "-F", "#{client_tty}").stdout.split()

    def paste(self, pane: str, file: Path) -> None:
        target = ("-t", _target(pane))
        self._run("copy-mode", "-q", *target, ";", "load-buffer", "-b", pane, _literal(str(file).replace("#", "##")))
        self._run("paste-buffer", "-p", "-d", "-b", pane, *target)

    def press_enter(self, pane: str) -> None:
        self._run("send-keys", "-t", _target(pane), "Enter")

    def attach(self, pane: str) -> None:
        """Give the terminal to the pane until the person presses Ctrl-q."""
        if not (sys.__stdin__ and sys.__stdin__.isatty()):
            raise DevspaceError("Attaching needs a terminal.", "Over SSH, connect with: ssh -t")
        if not pane or self._attempt("has-session", "-t", f"={pane}").returncode:
            raise DevspaceError("That worker has no pane now.", "To start it again, resume or retry it.")
        # Without TMUX, this also works inside the user's own tmux.
        environment = {name: value for name, value in os.environ.items() if name != "TMUX"}
        argv = self._command("attach-session", "-t", f"={pane}")
        done = subprocess.run(argv, env=environment, stderr=subprocess.PIPE, text=True)
        if done.returncode and done.stderr:
            raise TmuxError(f"tmux could not attach: {done.stderr.strip()}")

    def _is_listening(self) -> bool:
        self._recover_socket()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def _start_server(self, environment: Mapping[str, str]) -> None:
        # Not through libtmux: the server keeps the environment that starts it, where any pane could read it.
        argv = self._command("-f", os.devnull, "start-server")
        for name, value in _OPTIONS.items():
            argv += [";", "set-option", "-g", name, value]
        argv += [";", "bind-key", "-n", "C-q", "detach-client"]
        done = subprocess.run(argv, cwd="/", env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise TmuxError(f"tmux could not start: {done.stderr.strip()}")

    def _run(self, *args: str) -> str:
        done = self._attempt(*args)
        if done.returncode:
            raise TmuxError(f"tmux {args[0]} failed: {one_line(done.stderr)}")
        return done.stdout

    def _attempt(self, *args: str) -> subprocess.CompletedProcess[str]:
        """For polling and typing. libtmux's objects drop text silently, and it would add 3 MB to the screen."""
        self._recover_socket()
        argv = self._command(*args)
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace")

    def _command(self, *args: str) -> list[str]:
        # -u: under cron's locale, tmux would otherwise replace all but ASCII.
        return [shutil.which("tmux") or "tmux", "-u", "-S", str(self.socket), *args]

    def _recover_socket(self) -> None:
        """After something has cleaned /tmp, the server lives on, and makes its socket again at SIGUSR1."""
        if self.socket.exists():
            return
        import psutil

        from devspace.supervisor.system.processes import REFUSALS, visible_pids

        with _starting:
            for pid in visible_pids():
                with suppress(*REFUSALS):
                    # The server leads a session, and keeps the arguments of the command that started it.
                    if os.getsid(pid) == pid and {str(self.socket), "start-server"} <= {*psutil.Process(pid).cmdline()}:
                        os.kill(pid, signal.SIGUSR1)
                        deadline = time.monotonic() + _RELISTENS_WITHIN
                        while not self.socket.exists() and time.monotonic() < deadline:
                            time.sleep(0.01)

    def _server(self) -> "libtmux.Server":
        return _server_class()(socket_path=self.socket)


@cache
def _server_class() -> type["libtmux.Server"]:
    """Made late, as importing libtmux takes 70 ms."""
    import libtmux

    class Server(libtmux.Server):
        def cmd(self, cmd: str, *args: Any, target: str | int | None = None) -> Any:
            return super().cmd("-u", cmd, *(() if target is None else ("-t", target)), *args)

    return Server


def _target(pane: str) -> str:
    return f"={pane}:"


def _literal(word: str) -> str:
    """tmux reads a final semicolon as the end of a command."""
    return f"{word[:-1]}\\;" if word.endswith(";") else word
