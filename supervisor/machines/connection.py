"""How a shared sprint stands with its remote: when it was last heard, what is wrong, and when to ask again."""

import time

from devspace.supervisor.gate.target import KEEP_TRYING

SHORTEST_POLL = 2.0
LONGEST_POLL = 15.0
LONGEST_BACK_OFF = 30.0
PATIENT_TRIES = 4
PATIENT_SILENCE = 20.0
"""Stands in for those tries where each takes a whole timeout."""
PATIENT_SECONDS = 120.0
"""How long a remote that was working may be away before the sprint counts as held up."""


class Connection:
    def __init__(self) -> None:
        self.trouble = ""
        self.failures = 0
        self._heard_at = 0.0
        self._next_at = 0.0
        self._poll = SHORTEST_POLL
        self._trouble_since = 0.0
        self._patient_until = 0.0

    @property
    def silence(self) -> float:
        """Seconds since the last fetch, by the wall clock: the monotonic one stops while the machine sleeps."""
        return abs(time.time() - self._heard_at)

    @property
    def wait(self) -> float:
        return self._next_at - time.monotonic()

    @property
    def retrying(self) -> bool:
        return bool(self.trouble) and time.monotonic() < self._trouble_since + KEEP_TRYING

    @property
    def cut_off(self) -> str:
        now = time.monotonic()
        tried = self.failures >= PATIENT_TRIES or now - self._trouble_since >= PATIENT_SILENCE
        return self.trouble if tried and now >= self._patient_until else ""

    def is_fresh(self, lease: float) -> bool:
        return self.silence < min(lease / 2, 2 * LONGEST_POLL)

    def start_afresh(self) -> None:
        self.failures, self._next_at, self._heard_at = 0, 0.0, 0.0
        self._trouble_since = time.monotonic()

    def forget_trouble(self) -> None:
        self.trouble, self.failures = "", 0

    def succeeded(self, lease: float, quiet: bool, settled: bool) -> None:
        now = time.monotonic()
        self._heard_at = time.time()
        self._poll = min(self._poll * 1.5, LONGEST_POLL) if quiet else SHORTEST_POLL
        self._next_at = now + (LONGEST_POLL if settled else min(self._poll, lease / 6))
        self._patient_until = now + min(PATIENT_SECONDS, lease)
        self.forget_trouble()

    def failed(self, trouble: str, began: float, lease: float, refused: bool) -> None:
        now = time.monotonic()
        if not self.failures:
            self._trouble_since = began
        if refused:
            self._patient_until = 0
        self.trouble, self.failures = trouble, self.failures + 1
        self._next_at = now + min(0.25 * 2 ** min(self.failures, 8), LONGEST_BACK_OFF, lease / 6)
