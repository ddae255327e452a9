"""What ends a job early: its caps, its time, and a person."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from devspace.supervisor.agents.events import Usage
from devspace.supervisor.config.schema import Price
from devspace.supervisor.spend.explain import dollars
from devspace.supervisor.spend.meter import Payer, record
from devspace.supervisor.spend.totals import Totals, job_totals
from devspace.supervisor.system.text import duration

T = TypeVar("T")
TICK = 0.1
"""Seconds between looks at the clock."""


class Outcome(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    OUT_OF_TURNS = "out of turns"
    OUT_OF_BUDGET = "out of budget"
    TIMED_OUT = "timed out"
    CANCELLED = "cancelled"


class Stopped(Exception):
    """The job goes no further."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.outcome, self.reason = outcome, reason


class Clock:
    def __init__(self, cancel: threading.Event) -> None:
        self._cancel = cancel
        self._deadline, self._allowed = math.inf, 0.0

    def allow(self, seconds: float | None) -> None:
        """From now. An earlier deadline stands."""
        if seconds is not None and time.monotonic() + seconds < self._deadline:
            self._deadline, self._allowed = time.monotonic() + seconds, seconds

    def check(self) -> None:
        if self._cancel.is_set():
            raise Stopped(Outcome.CANCELLED, "Cancelled")
        if time.monotonic() >= self._deadline:
            raise Stopped(Outcome.TIMED_OUT, f"Timed out after {duration(math.ceil(self._allowed))}")

    def wait_for(self, attempt: Callable[[], T | None], announce: Callable[[], None]) -> T:
        """Try until `attempt` gives something. `announce` is called if the first try does not."""
        self.check()
        if not (found := attempt()):
            announce()
        while not found:
            time.sleep(TICK)  # Not the event's own wait: a signal handler that sets it could meet its lock held.
            self.check()
            found = attempt()
        return found


@dataclass
class Allowance:
    """One job's caps and what it has used of them."""

    db: sqlite3.Connection
    payer: Payer
    prices: Mapping[str, Price]
    usd: float
    turns: int
    _turn_that_crossed: int | None = None

    def spend(self, usage: Usage) -> None:
        record(self.db, self.payer, usage, self.prices)

    def totals(self) -> Totals:
        return job_totals(self.db, self.payer.task)

    def used_up(self) -> Stopped | None:
        """Why no further request may be made."""
        spent = self.totals()
        if spent.priced_usd >= self.usd:
            return Stopped(Outcome.OUT_OF_BUDGET, f"Reached maximum budget ({dollars(self.usd)})")
        if spent.turns >= self.turns:
            return Stopped(Outcome.OUT_OF_TURNS, f"Reached maximum number of turns ({self.turns})")
        return None

    def overrun(self) -> Stopped | None:
        """A request was made past a cap, with no hook to hold it. The one that reaches a cap may be the answer."""
        if not (stop := self.used_up()):
            return None
        turns = self.totals().turns
        self._turn_that_crossed = self._turn_that_crossed or min(turns, self.turns)
        return stop if turns > self._turn_that_crossed else None
