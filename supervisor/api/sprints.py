"""What `run` checks before it starts, and a sprint's report."""

from devspace.supervisor.sprints.preflight import require_runnable
from devspace.supervisor.sprints.report import (
    Report,
    as_markdown,
    build_report,
    commit_note,
    spend_notes,
    spend_rows,
    standing,
    title,
)
from devspace.supervisor.workspaces.starting_point import unseen_edits, where_work_starts
