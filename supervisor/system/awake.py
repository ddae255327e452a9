"""Keeps the machine from going to sleep by itself."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

# Each holds for as long as `cat` runs, which is until this process closes its input or dies.
_CAFFEINATE = ("caffeinate", "-i", "cat")
_INHIBIT = ("systemd-inhibit", "--what=idle:sleep", "--who=devspace", "--why=Agents are at work", "cat")


class Awake:
    """Does nothing on a machine that has neither program, or that refuses."""

    def __init__(self) -> None:
        self._wanted = False
        self._holder: subprocess.Popen[bytes] | None = None

    def keep(self, wanted: bool) -> None:
        if wanted and not self._wanted:
            with contextlib.suppress(OSError):
                argv, unheard = _CAFFEINATE if sys.platform == "darwin" else _INHIBIT, subprocess.DEVNULL
                # With no terminal, on which it might ask for a password.
                self._holder = subprocess.Popen(
                    argv, cwd="/", stdin=subprocess.PIPE, stdout=unheard, stderr=unheard, start_new_session=True
                )
        elif self._holder and (not wanted or self._holder.poll() is not None):
            with self._holder as holder:
                holder.kill()
            self._holder = None
        self._wanted = wanted


@contextlib.contextmanager
def kept_awake() -> Iterator[None]:
    awake = Awake()
    awake.keep(True)
    try:
        yield
    finally:
        awake.keep(False)
