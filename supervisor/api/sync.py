"""Merging the target into a task's worktree."""

from devspace.supervisor.workers.instructions import conflict_note
from devspace.supervisor.workspaces.set_up import update_dependencies
from devspace.supervisor.workspaces.sync import merge_target
