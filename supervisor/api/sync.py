"""Merging the target into a task's worktree."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.workers.instructions import conflict_note
from devspace.supervisor.workspaces.sync import merge_target
