"""The last program before a sandbox. It leaves a process outside, which starts a command for each call from inside.

Run by path as `python -I -S doorman.py FOLDER PREFIX SETTINGS BWRAP...`, and becomes bubblewrap. The process that it
leaves listens in FOLDER for as long as the sandbox lasts, and needs no supervisor. The command is the far end of
queue/relay.py, which is too slow to load for every sandbox.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import posix
import sys

_ENDINGS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)


def attend(listener: socket.socket, lifeline: int, settings: str) -> None:
    import select

    # Whoever ends a run signals all its processes, and the pid file must still be given back.
    for number in (*_ENDINGS, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    posix.setsid()
    for descriptor in range(3):
        posix.dup2(posix.open("/dev/null", posix.O_RDWR), descriptor)
    command = [sys.executable, "-E", "-P", "-m", "devspace.supervisor.queue.outside", settings]
    # Python loads code from the home, which may be one that the sandbox can write.
    environment = {name: value for name, value in posix.environ.items() if name != b"HOME"}
    while lifeline not in select.select([listener.fileno(), lifeline], [], [])[0]:
        connection, _ = listener._accept()  # type: ignore[attr-defined]
        posix.posix_spawn(command[0], command, environment, file_actions=[(posix.POSIX_SPAWN_DUP2, connection, 0)])
        posix.close(connection)


def main(folder: str, prefix: str, settings: str, program: str, *arguments: str) -> None:
    # The folder's own path may be too long for a socket.
    path = f"/proc/self/fd/{posix.open(folder, posix.O_RDONLY)}/{prefix}{posix.urandom(4).hex()}"
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen()
    lifeline, held = posix.pipe()
    if posix.fork():
        posix.set_inheritable(held, True)
        posix.execv(program, [program, "--sync-fd", str(held), *arguments])
    try:
        posix.close(held)
        posix.chdir("/")
        attend(listener, lifeline, settings)
    finally:
        posix.unlink(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
