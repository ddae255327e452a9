"""The first program inside a sandbox. It finishes what bubblewrap cannot do, then becomes the command.

Run by path as `python -I -S entry.py COMMAND...`, and imports next to nothing.
"""

import _signal as signal  # type: ignore[import-not-found]
import ctypes
import os
import sys

_CREATE_RULESET, _RESTRICT_SELF = 444, 446
_SCOPE_ABSTRACT_SOCKETS = 1


def shut_out_abstract_sockets() -> None:
    """They come with the network, not with the files: an X server has one. Landlock can do this from Linux 6.12."""
    call, rules = ctypes.CDLL(None).syscall, (ctypes.c_uint64 * 3)(0, 0, _SCOPE_ABSTRACT_SOCKETS)
    if (ruleset := call(_CREATE_RULESET, rules, ctypes.c_size_t(ctypes.sizeof(rules)), 0)) >= 0:
        call(_RESTRICT_SELF, ruleset, 0)


def main(argv: list[str]) -> int:
    shut_out_abstract_sockets()
    # A runner has bubblewrap ignore the first four, so that it outlasts the command. Python ignores the others.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # Pids start anew in here, and the runner is out of reach: a hook that gives up ends the command itself.
    os.environ["DEVSPACE_RUNNER_PID"] = str(os.getpid())
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"devspace: cannot run {argv[0]}: {error}", file=sys.stderr)
    return 127


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
