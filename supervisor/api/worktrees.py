"""A task's changes."""

from devspace.supervisor.workspaces.diffs import FileDiff, diff_size, file_diffs
