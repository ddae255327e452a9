"""A task's changes."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.workspaces.diffs import DiffSize, FileDiff, diff_size, file_diffs
