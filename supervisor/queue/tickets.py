"""What is written down about those in a queue. Whether they live is for `marks` to say."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from shlex import join

import msgspec

from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line

MAX_BYTES = 65_536
_SECRET_NAME = r"[\w-]*(?:token|secret|passw(?:or)?d|credentials?|[_-]key|apikey)"
_SECRETS = re.compile(
    rf"""(\b{_SECRET_NAME}[\w-]*=|--{_SECRET_NAME}\s+|--key[=\s]+|bearer\s+)['"]*[^\s'"]+|(://[^\s:/@]*:)[^\s@]+(?=@)""",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Entry:
    """A holder, a waiter or a run outside the queue."""

    pid: int
    command: str
    since: float
    cwd: str = ""
    task: str = ""
    worker: str = ""


@dataclass
class Ticket:
    id: int
    who: Entry
    arrival: int = 0
    """Nanoseconds on the machine's monotonic clock: the order of the queue. 0 while the ticket's file is missing."""
    capacity: int = 1
    heartbeat: float = 0
    """Also monotonic. That clock stands still while the machine sleeps."""
    holding: bool = False
    outside: list[Entry] = field(default_factory=list)
    """The runs that the first in the queue is waiting for."""

    @property
    def label(self) -> str:
        return f"{self.id:08x}"

    def encode(self) -> bytes:
        return json.dumps(self, default=vars).encode()

    @classmethod
    def decode(cls, ticket: int, data: bytes) -> "Ticket | None":
        """None for a file that is missing, half written or not a ticket."""
        try:
            return msgspec.convert(json.loads(data.decode()) | {"id": ticket}, cls)
        except (ValueError, TypeError, RecursionError, msgspec.ValidationError):
            return None


def shown_command(argv: Sequence[str]) -> str:
    """One short line, without what looks like a secret: it is written to disk and shown to others."""
    line = one_line(join(argv), 400)
    return mask(_SECRETS.sub(lambda found: f"{found[1] or found[2]}***", line))
