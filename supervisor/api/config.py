"""The configuration, its caps on spend, and what must be in place before a worker starts."""

from devspace.supervisor.config.loading import config_files, load_config
from devspace.supervisor.config.schema import Alerts, Config, E2eSettings
from devspace.supervisor.spend.caps import WARN_AT, sprint_cap, task_cap
from devspace.supervisor.system.preflight import require_git, require_ready, require_tmux
