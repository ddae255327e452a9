"""What checks have said of each tree, so that none is checked twice, and no flake decides anything."""

import contextlib
import json
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from devspace.supervisor.gate.checks import Colour, Verdict
from devspace.supervisor.system.repo import write_json

_KEPT = 200
_PASS_LASTS = 24 * 3600
_ALIBI_LASTS = 15 * 60


class Results:
    """By subject, which names the files, the commands and what they run with. Safe in any thread.

    Red takes two failures, and after a failure green takes two passes. Passes outlive the supervisor.
    """

    def __init__(self, file: Path) -> None:
        self._file, self._lock = file, threading.Lock()
        self._known: dict[str, tuple[float, Verdict]] = {}
        self._blamed = (0, 0.0)
        with contextlib.suppress(OSError, ValueError):
            self._known = {key: (at, Verdict(Colour.GREEN)) for key, at in json.loads(file.read_text()).items()}

    def recall(self, subject: str, confirm: bool, since: float = 0) -> Verdict | None:
        """The answer, if it takes no run. Without `confirm`, one failure is an answer."""
        at, verdict = self._known.get(subject, (0, None))
        if verdict and verdict.passed:
            # As an alibi, it does not bring along a flake that was other work's.
            verdict = replace(verdict, flake=None) if since else verdict
            return verdict if at > max(since, time.time() - _PASS_LASTS) else None
        return None if confirm else verdict

    def judge(self, run: Callable[[], Verdict], subject: str, confirm: bool) -> Verdict:
        """A hang is not repeated: it blames nobody, and costs a whole timeout."""
        is_first = not self._failure(subject)
        verdict = self._try(run, subject)
        return self._try(run, subject) if confirm and is_first and verdict.colour is Colour.RED else verdict

    def note_blame(self, serial: int) -> None:
        self._blamed = (serial, time.time())

    def alibi_since(self, serial: int) -> float:
        """How recent a pass of the target must be, to show that this task is at fault and not the machine.

        When a database stops overnight, one task after another fails on a target that once passed.
        """
        other, at = self._blamed
        return max(time.time() - _ALIBI_LASTS, at if other != serial else 0)

    def _failure(self, subject: str) -> Verdict | None:
        verdict = self.recall(subject, confirm=False)
        return replace(verdict, flake=None) if verdict and not verdict.passed else None

    def _try(self, run: Callable[[], Verdict], subject: str) -> Verdict:
        verdict = run()
        if verdict.passed and (failure := self._failure(subject)):
            verdict = replace(run(), flake=failure)
        if not verdict.hung:
            self._keep(subject, verdict)
        return verdict

    def _keep(self, subject: str, verdict: Verdict) -> None:
        with self._lock:
            others = [item for item in self._known.items() if item[0] != subject]
            self._known = dict([*others[1 - _KEPT :], (subject, (time.time(), verdict))])
            write_json(self._file, {key: at for key, (at, one) in self._known.items() if one.passed})
