"""A worker's scope, as `done` checks it."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.workspaces.scope import outside_now, undo_advice
