"""What logging in to an agent's separate homes needs."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.agents import homes
from devspace.supervisor.workspaces.environment import with_additions
