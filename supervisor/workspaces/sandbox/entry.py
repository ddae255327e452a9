"""The first program inside a sandbox. It finishes what bubblewrap cannot do, then becomes the command.

Run by path as `python -I -S entry.py COMMAND...`. Importing `os` and `ctypes` would double its time.
"""

import _ctypes
import _signal as signal  # type: ignore[import-not-found]
import posix
import sys

_CREATE_RULESET, _RESTRICT_SELF = 444, 446
_SCOPE_ABSTRACT_SOCKETS = 1


def shut_out_abstract_sockets() -> None:
    """They come with the network, not with the files: an X server has one. Landlock can do this from Linux 6.12."""
    syscall = _ctypes.dlsym(_ctypes.dlopen(None), "syscall")  # type: ignore[arg-type]
    rules = bytes(16) + _SCOPE_ABSTRACT_SOCKETS.to_bytes(8, sys.byteorder)
    if (ruleset := _ctypes.call_function(syscall, (_CREATE_RULESET, rules, len(rules), 0))) >= 0:
        _ctypes.call_function(syscall, (_RESTRICT_SELF, ruleset, 0))


def main(argv: list[str]) -> int:
    shut_out_abstract_sockets()
    # A runner has bubblewrap ignore the first four, so that it outlasts the command. Python ignores the others.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # Pids start anew in here, and the runner is out of reach: a hook that gives up ends the command itself.
    environment = posix.environ | {b"DEVSPACE_RUNNER_PID": b"%d" % posix.getpid()}
    search = environment.get(b"PATH", b"/usr/bin:/bin").decode(sys.getfilesystemencoding(), "surrogateescape")
    reason = "it was not found"
    for program in argv[:1] if "/" in argv[0] else (f"{folder or '.'}/{argv[0]}" for folder in search.split(":")):
        try:
            posix.execve(program, argv, environment)
        except OSError as error:
            reason = reason if isinstance(error, FileNotFoundError | NotADirectoryError) else str(error.strerror)
    print(f"devspace: cannot run {argv[0]}: {reason}", file=sys.stderr)
    return 127


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
