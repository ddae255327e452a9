"""The configuration, and what must be in place before a worker starts."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.config.loading import config_files, load_config
from devspace.supervisor.config.schema import Alerts, Config, E2eSettings
from devspace.supervisor.system.preflight import require_git, require_ready, require_tmux
