"""Taking a turn at a lock. Apart from `queue`, so that joining the line loads as little as it can."""

from devspace.supervisor.config.schema import LockSettings
from devspace.supervisor.queue.local_config import config_here
from devspace.supervisor.queue.lock_queue import E2E
from devspace.supervisor.queue.turn import DEFAULT_TIMEOUT, TurnRequest, take_turn
