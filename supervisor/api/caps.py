"""The caps on spend."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.spend.caps import WARN_AT, sprint_cap, task_cap
