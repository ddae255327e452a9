"""The agent CLIs and their events."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.agents.adapter import Adapter, Finding, Json, locate
from devspace.supervisor.agents.events import Event, Kind, Tool
from devspace.supervisor.agents.registry import adapter_for, agent_names, require_installed
