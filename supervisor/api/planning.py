"""From a goal to a ledger."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.planning import planner
from devspace.supervisor.planning.planner import Draft, Progress
