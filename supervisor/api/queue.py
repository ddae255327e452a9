"""Looking at the machine's locks."""

from devspace.supervisor.queue.folder import lock_dir
from devspace.supervisor.queue.local_config import config_here
from devspace.supervisor.queue.outside import find_runs
from devspace.supervisor.queue.tickets import Entry
from devspace.supervisor.queue.view import Hold, QueueView, holds_between, parse_moment, read_queues
