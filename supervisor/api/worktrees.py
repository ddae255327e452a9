"""A task's changes, and merging the target into them."""

# mypy: implicit-reexport
# ruff: noqa: F401
from devspace.supervisor.workers.instructions import conflict_note
from devspace.supervisor.workspaces.diffs import DiffSize, FileDiff, diff_size, file_diffs
from devspace.supervisor.workspaces.sync import merge_target
