"""What a person may do to a task, and why not: one answer for the commands, the screen and chat."""

from dataclasses import dataclass
from enum import StrEnum

from devspace.supervisor.core.status import (
    Asking,
    AtDialog,
    Capped,
    Failed,
    Held,
    HeldUp,
    InReview,
    Killed,
    Landed,
    Paused,
    RateLimited,
    Ready,
    Remote,
    Reverted,
    Stalled,
    State,
    Unfunded,
)
from devspace.supervisor.core.task import Task
from devspace.supervisor.core.transitions import Resumable
from devspace.supervisor.system.errors import DevspaceError, Exit


class Action(StrEnum):
    START = "start"
    SEND = "send"
    APPROVE = "approve"
    REJECT = "reject"
    RESUME = "resume"
    """Carry on with its work and its conversation."""
    GRANT = "grant"
    """Raise its caps: `resume` with an amount, or at a cap."""
    RETRY = "retry"
    """Save its work, and start afresh."""
    ALLOW = "allow"
    """Widen its `files:`."""
    KILL = "kill"
    RESTORE = "restore"
    REVERT = "revert"
    """Take its landing off the target."""
    ATTACH = "attach"
    OPEN = "open"
    """Its worktree, in a shell or an editor."""


@dataclass(frozen=True)
class Unavailable:
    reason: str
    """A sentence."""
    instead: Action | None = None


@dataclass(frozen=True)
class Actions:
    task: Task
    refused: dict[Action, Unavailable]
    suggested: dict[Action, str]
    """What would move the task on, best first, each with what it means here. All of them are allowed."""

    def __contains__(self, action: Action) -> bool:
        return action not in self.refused

    def require(self, action: Action) -> None:
        if why := self.refused.get(action):
            hint = f"Run: devspace {why.instead} {self.task.key}" if why.instead else ""
            raise DevspaceError(why.reason, hint, Exit.FAILED if action is Action.SEND else Exit.BAD_INPUT)


def available_actions(task: Task) -> Actions:
    refused = {action: why for action in Action if (why := _why_not(action, task))}
    steps = _next_steps(task) | ({Action.ALLOW: "allow more files"} if task.outside_scope else {})
    suggested = {action: label for action, label in steps.items() if action not in refused}
    return Actions(task, refused, suggested)


def _why_not(action: Action, task: Task) -> Unavailable | None:
    status, worker = task.status, task.worker
    standing = f"{task.state} ({task.reason})" if task.reason and task.state not in task.reason else task.state

    def because(conclusion: str, instead: Action | None = None) -> Unavailable:
        return Unavailable(f"{task.id} is {standing}, {conclusion}.", instead)

    if task.dropped and action not in (Action.KILL, Action.RESTORE, Action.ATTACH, Action.OPEN):
        if task.is_abandoned:
            return Unavailable(f"{task.id} was abandoned.", Action.RESTORE if task.saved_ref else None)
        return Unavailable(f"{task.id} is no longer in its ledger. Put it back to carry on with it.")
    match action:
        case Action.START | Action.SEND | Action.RESUME | Action.GRANT if isinstance(status, Reverted):
            return Unavailable(f"{task.id} was reverted, so it can only start afresh.", Action.RETRY)
        case Action.START if not isinstance(status, Ready | Unfunded):
            return because("not ready")
        case Action.SEND if isinstance(status, Failed | Killed | Remote):
            return Unavailable(f"Not delivered: {because('and has no worker here to read it').reason}")
        case Action.APPROVE | Action.REJECT if isinstance(status, AtDialog):
            return because("at its agent's own dialog, which only you may answer", Action.ATTACH)
        case Action.APPROVE | Action.REJECT if not task.awaits_decision:
            rule = "Unless it is external or in review, a task needs no approval."
            return Unavailable(f"{task.id} is {standing}: there is nothing to {action}. {rule}")
        case Action.RESUME if not (isinstance(status, Resumable | HeldUp) or task.state is State.FAILED):
            return because("so there is nothing to resume", _way_on(task))
        case Action.GRANT if task.state in (State.LANDED, State.KILLED):
            return because("so there is nothing to resume", _way_on(task))
        case Action.RETRY if isinstance(status, Landed):
            return because("so there is nothing to retry. For more work, send it a message")
        case Action.RETRY if isinstance(status, Remote) and task.state is State.RUNNING:
            return because("so retry it on that machine")
        case Action.RETRY if task.state in (State.RUNNING, State.LANDING):
            return because("and must be killed first", Action.KILL)
        case Action.ALLOW if isinstance(status, Landed | Killed | Remote):
            return because("so there is nothing to allow here", _way_on(task))
        case Action.ALLOW if not task.spec.files:
            return Unavailable(f"{task.id} has no `files:`, so it may change any file already.")
        case Action.KILL if isinstance(status, Landed | Remote):
            return because("so there is nothing to kill here")
        case Action.RESTORE if not task.saved_ref:
            return Unavailable(f"No work of {task.id} has been saved.")
        case Action.REVERT if not isinstance(status, Landed):
            return because("so there is nothing to revert")
        case Action.REVERT if not task.landed_as:
            return Unavailable(f"{task.id} was only ticked, so it has no commit. To open it again, untick it.")
        case Action.ATTACH if not (worker and worker.workspace and worker.run.live and worker.pane):
            return because("and has no pane" if worker else "and has not started", _way_on(task))
        case Action.OPEN if not task.workspace:
            return because("and has no worktree", _way_on(task))
    return None


def _way_on(task: Task) -> Action | None:
    if isinstance(task.status, Killed):
        return Action.RESTORE if task.saved_ref else Action.RETRY
    return Action.APPROVE if isinstance(task.status, Held | InReview) else None


def _next_steps(task: Task) -> dict[Action, str]:
    match task.status:
        case Held():
            return {Action.APPROVE: "approve", Action.REJECT: "reject"}
        case InReview():
            return {Action.APPROVE: "review", Action.REJECT: "send back"}
        case AtDialog():
            return {Action.ATTACH: "attach"}
        case Asking():
            return {Action.SEND: "answer", Action.ATTACH: "attach"}
        case Stalled():
            return {Action.ATTACH: "attach", Action.RESUME: "restart its agent"}
        case HeldUp():
            return {Action.RESUME: "submit again"}
        case Capped() | Unfunded():
            return {Action.GRANT: "grant more"}
        case Paused() | RateLimited():
            return {Action.RESUME: "resume"}
        case Ready():
            return {Action.START: "start now"}
        case Reverted():
            return {Action.RETRY: "do it again", Action.KILL: "do without it"}
        case Failed():
            return {Action.RESUME: "carry on", Action.RETRY: "start afresh"}
        case Killed():
            return {Action.RESTORE: "restore", Action.RETRY: "start afresh"}
        case Remote():
            return {Action.RETRY: "take it over"}
    return {}
