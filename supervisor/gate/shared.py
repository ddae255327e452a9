"""What the gate needs to know of a sprint that other machines share. `machines` provides it."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from devspace.supervisor.core.task import Task
from devspace.supervisor.gate.remote import Remote


class Standing(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    WAITING = "waiting"
    FAILED = "failed"
    KILLED = "killed"

    @property
    def expires(self) -> bool:
        """The others need a person, and running the task elsewhere would only spend the money again."""
        return self in (Standing.RUNNING, Standing.PAUSED)


@dataclass(frozen=True)
class Claim:
    task: str
    edition: str
    owner: str
    machine: str
    """The owner, as people know it."""
    standing: Standing
    lease: float
    reason: str = ""
    inherited: bool = False
    """`work` came from another machine, and this one has not begun on it yet."""
    work: str = ""
    """The worker's latest commit: the parent of the claim's commit."""
    commit: str = ""


class ClaimLost(Exception):
    def __init__(self, claims: dict[str, Claim]) -> None:
        self.claims = claims
        """The other machines' claims, by task id."""


class SharedTarget(Protocol):
    """Safe in any thread."""

    def fetch(self) -> str:
        """Returns the target's commit on the remote, or ""."""

    def land(self, old: str, new: str, tasks: Collection[str]) -> None:
        """Push the target and drop these tasks' claims, together or not at all. Raises ClaimLost or Rejected."""


class Machines(Protocol):
    @property
    def retrying(self) -> bool: ...

    def remote(self, sprint: str, name: str) -> Remote: ...

    def shared_target(self, sprint: str) -> SharedTarget | None: ...

    def cut_off(self, sprint: str) -> str: ...

    def give_way(self, task: Task, claim: Claim) -> None: ...
