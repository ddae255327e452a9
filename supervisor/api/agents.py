"""The agent CLIs and their events."""

from devspace.supervisor.agents.adapter import Adapter, Finding, locate
from devspace.supervisor.agents.events import Event, Kind, Tool
from devspace.supervisor.agents.logs import Json
from devspace.supervisor.agents.registry import adapter_for, agent_names, installed_instead, require_installed
