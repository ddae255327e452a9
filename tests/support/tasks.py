"""Tasks in any status, without the way there."""

from typing import get_args

from devspace.supervisor.core.status import Cause, RateLimited, Remote, State, Status, Submitted
from devspace.supervisor.core.worker import Conversation, Worker, Worktree


def put(store, task, status):
    task.status = status
    store.save(task)
    return task


def status_of(state, cause=None, reason="", commit="0" * 40):
    """The status that `status --json` would show as this state and cause."""
    cause = cause or {State.PAUSED: Cause.STOP, State.WAITING: Cause.QUESTION, State.HELD: Cause.APPROVAL}.get(
        state, ""
    )
    (kind,) = (kind for kind in get_args(Status) if kind is not Remote and (kind.state, kind.cause) == (state, cause))
    data = {"commit": commit} if issubclass(kind, Submitted) else {"until": 0} if kind is RateLimited else {}
    return kind(**data, reason=reason)


def worker_at(folder, branch, base="", agent="sh"):
    return Worker(str(folder), branch, workspace=Worktree(base), conversation=Conversation(agent))
