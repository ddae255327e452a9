"""Which of the other machines' claims still bind.

No machine reads another's clock: a claim has expired when this machine has watched it stay the same for a whole lease.
"""

import time
from collections.abc import Iterable

from devspace.supervisor.core.store import Store
from devspace.supervisor.gate.shared import Claim


class Expiry:
    def __init__(self, store: Store, sprint: str) -> None:
        self.store = store
        self._note = f"void claims {sprint}"
        self._first_seen: dict[str, float] = {}
        self._watched_until = 0.0
        self._void: dict[str, str] = store.note(self._note, {})
        """By name, claims that bind no more: expired, or shown to a person, who may overrule them."""

    def saw(self, claims: Iterable[Claim], asked_at: float) -> None:
        now = time.monotonic()
        self._first_seen = {claim.commit: self._first_seen.get(claim.commit, now) for claim in claims}
        self._watched_until = asked_at
        self._void = {name: commit for name, commit in self._void.items() if commit in self._first_seen}

    def lost_sight(self) -> None:
        """The others may be cut off too, so this time says nothing about whether they live."""
        self._first_seen.clear()

    def has_expired(self, claim: Claim, own_lease: float) -> bool:
        age = self._watched_until - self._first_seen.get(claim.commit, self._watched_until)
        return claim.standing.expires and age > (claim.lease if claim.lease > 0 else own_lease)

    def is_void(self, name: str, claim: Claim) -> bool:
        return self._void.get(name) == claim.commit

    def make_void(self, name: str, claim: Claim) -> None:
        if not self.is_void(name, claim):
            self._void[name] = claim.commit
            self.store.set_note(self._note, self._void)
