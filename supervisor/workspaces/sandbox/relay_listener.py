"""The last program before a sandbox. It leaves a process outside, which starts a command for each call from inside.

Run by path as `python -I -S relay_listener.py FOLDER PREFIX SETTINGS BWRAP...`, and becomes bubblewrap. The process
that it leaves listens in FOLDER for as long as the sandbox lasts, and needs no supervisor. A caller writes a line to
the named pipe beside the socket, its bell, and then connects. The command is the far end of queue/relay.py, which is
too slow to load for every sandbox.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import posix
import sys

_ENDINGS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
# Its input is the bell and its output the listener. PATH is the sandbox's, so nothing is looked up there.
_ATTEND = 'path=$1; shift; while read -r _; do "$@" <&1 >&2 & done; command -p rm -f -- "$path" "$path.bell"'


def attend(path: str, listener: int, bell: int, settings: str) -> None:
    """As a shell: a waiting Python would keep 3 MB beside every sandbox."""
    # Whoever ends a run signals all its processes, and the pid file must still be given back.
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)
    posix.setsid()
    posix.chdir("/")
    posix.set_blocking(bell, True)
    for descriptor, source in enumerate((bell, listener, posix.open("/dev/null", posix.O_RDWR))):
        posix.dup2(source, descriptor)
    command = [sys.executable, "-E", "-P", "-m", "devspace.supervisor.queue.outside", settings]
    # Python loads code from the home, which may be one that the sandbox can write.
    environment = {name: value for name, value in posix.environ.items() if name != b"HOME"}
    posix.execve("/bin/sh", ["sh", "-c", _ATTEND, "relay-listener", path, *command], environment)


def main(folder: str, prefix: str, settings: str, program: str, *arguments: str) -> None:
    name = f"{prefix}{posix.urandom(4).hex()}"
    listener = socket.socket(socket.AF_UNIX)
    # The folder's own path may be too long for a socket.
    listener.bind(f"/proc/self/fd/{posix.open(folder, posix.O_RDONLY)}/{name}")
    listener.listen()
    posix.mkfifo(pipe := f"{folder}/{name}.bell", 0o600)
    bell = posix.open(pipe, posix.O_RDONLY | posix.O_NONBLOCK)
    # The only lasting writer, so the bell comes to its end when the sandbox does.
    held = posix.open(pipe, posix.O_WRONLY)
    if posix.fork():
        posix.set_inheritable(held, True)
        posix.execv(program, [program, "--sync-fd", str(held), *arguments])
    attend(f"{folder}/{name}", listener.fileno(), bell, settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
