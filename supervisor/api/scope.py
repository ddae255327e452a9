"""A worker's scope, as `done` checks it."""

from devspace.supervisor.workspaces.scope import outside_now, undo_advice
