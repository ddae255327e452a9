"""The agent CLIs, their homes and their events."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.agents import homes
from devspace.supervisor.agents.adapter import Adapter, Finding, Json, locate
from devspace.supervisor.agents.events import Event, Kind, Tool
from devspace.supervisor.agents.registry import adapter_for, agent_names, require_installed
from devspace.supervisor.workspaces.environment import with_additions
