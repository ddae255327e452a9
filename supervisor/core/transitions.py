"""Every way in which a task's status may change. Any other is refused.

Each function returns the new status. Decorated, it takes the store first, and saves and logs the change.
"""

import functools
import time
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Concatenate, ParamSpec

from msgspec.structs import replace

from devspace.supervisor.core.status import (
    Asking,
    AtDialog,
    AtGate,
    Blocked,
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
    Running,
    Stalled,
    State,
    Status,
    Submitted,
    Suspended,
    Unfunded,
    Unlanded,
    Unstarted,
    Working,
)
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Evidence, Task
from devspace.supervisor.core.worker import Worktree
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line

P = ParamSpec("P")
Sources = type | UnionType

SOURCES: dict[str, Sources] = {}
"""For each transition, the statuses that it may start from."""

Pausable = Ready | Unfunded | Running | Stalled | AtDialog | RateLimited | AtGate | HeldUp
"""A question or a review is still one afterwards, and must not be resumed unanswered."""
Resumable = Unfunded | Suspended | Failed | Stalled | AtDialog | Asking
Restorable = Unstarted | Suspended | Failed | Killed


class IllegalTransition(Exception):
    """A bug in the caller."""


def _from(
    sources: Sources,
) -> Callable[[Callable[Concatenate[Task, P], Status]], Callable[Concatenate[Store, Task, P], None]]:
    def decorate(change: Callable[Concatenate[Task, P], Status]) -> Callable[Concatenate[Store, Task, P], None]:
        SOURCES[change.__name__] = sources

        @functools.wraps(change)
        def transition(store: Store, task: Task, /, *args: P.args, **options: P.kwargs) -> None:
            if not isinstance(task.status, sources):
                raise IllegalTransition(f"{task.key} cannot {change.__name__} from {type(task.status).__name__}")
            _enter(store, task, change(task, *args, **options))

        return transition

    return decorate


def _enter(store: Store, task: Task, status: Status) -> None:
    before, state, cause = task.status, task.state, task.cause
    task.status = replace(status, reason=mask(one_line(status.reason, 500)))
    # The scheduler says the same of each waiting task in every round.
    if task.status == before and isinstance(before, Unstarted | Remote):
        return
    if task.state != state:
        task.since = time.time()
        store.moves[task.sprint] += 1
    news = (task.state, task.cause) != (state, cause)
    with store.transaction():
        store.save(task)
        if news or (task.reason != before.reason and task.state not in (State.BLOCKED, State.READY)):
            store.log(task.state, task.reason, task, alert=news and task.needs_person and task.state != State.READY)


# The scheduler


@_from(Unstarted)
def block(task: Task, reason: str) -> Blocked:
    return Blocked(reason=reason)


@_from(Unstarted)
def hold(task: Task, reason: str) -> Held:
    return Held(reason=reason)


@_from(Unstarted)
def wait_to_start(task: Task, reason: str = "") -> Ready:
    return Ready(task.not_before, reason=reason)


@_from(Ready | Unfunded)
def wait_for_budget(task: Task, reason: str) -> Unfunded:
    return Unfunded(reason=reason)


@_from(Ready | Unfunded)
def start(task: Task, keep_wanted: bool) -> Running:
    """A run that is still live gives way to a new one, and how it ended no longer counts."""
    task.wanted &= keep_wanted
    task.begun.run.end()
    task.begun.report = task.begun.run.exited = None
    return Running()


@_from(Working | Submitted | RateLimited | Paused)
def requeue(task: Task, reason: str, not_before: float = 0) -> Ready:
    """Back to the scheduler, to go on in the same worktree and conversation. A submission is withdrawn."""
    return Ready(not_before, reason=reason)


# The agent


@_from(Working)
def work(task: Task) -> Running:
    return task.status if isinstance(task.status, Running) else Running()


@_from(Running)
def stall(task: Task, reason: str) -> Stalled:
    return Stalled(reason=reason)


@_from(Working)
def open_dialog(task: Task, reason: str) -> AtDialog:
    return AtDialog(reason=reason)


@_from(Working)
def ask(task: Task, question: str) -> Asking:
    return Asking(reason=question)


@_from(Working | Ready | Unfunded)
def reach_cap(task: Task, reason: str) -> Capped:
    return Capped(reason=reason)


@_from(Working)
def meet_rate_limit(task: Task, reason: str, until: float) -> RateLimited:
    return RateLimited(until, reason=reason)


@_from(Working | Submitted | Ready | Unfunded)
def fail(task: Task, reason: str) -> Failed:
    """Its worktree is left as it is."""
    return Failed(reason=reason)


@_from(Working | Submitted)
def submit(task: Task, commit: str, evidence: Sequence[Evidence] = ()) -> AtGate:
    worker, task.evidence, task.outside_scope = task.begun, [*evidence], []
    worker.report, worker.setbacks.crashes, worker.run.activity = None, 0, ""
    task.opinions = {subject: opinion for subject, opinion in task.opinions.items() if opinion.is_final}
    return AtGate(commit, task.reviewed and commit == task.submitted)


# The gate


@_from(Submitted)
def await_review(task: Task, reason: str, doubt: str = "") -> InReview:
    return InReview(task.submitted, mask(doubt), reason=reason)


@_from(InReview)
def pass_review(task: Task, reason: str) -> AtGate:
    return AtGate(task.submitted, reviewed=True, reason=reason)


@_from(Submitted)
def hold_up(task: Task, reason: str) -> HeldUp:
    return HeldUp(task.submitted, task.reviewed, reason=reason)


@_from(HeldUp | InReview)
def rejoin_line(task: Task, reason: str) -> AtGate:
    return AtGate(task.submitted, task.reviewed, reason=reason)


@_from(Submitted)
def escalate(task: Task, agent: str, reason: str) -> Ready:
    """Another agent goes on in the same worktree, with attempts of its own. What the task has spent still counts."""
    worker = task.begun
    worker.escalated_to, worker.setbacks.crashes, task.attempts = agent, 0, 0
    task.summary, task.no_change, task.open_points = "", "", []
    worker.run.end()
    return Ready(reason=reason)


@_from(Status)
def land(task: Task, commit: str, summary: str, open_points: list[str], reason: str) -> Landed:
    """Git is the truth, whatever became of the task while the branch was moving."""
    task.stale_tick = False
    task.summary, task.open_points, task.check_output = summary, [*open_points], ""
    return Landed(commit, task.submitted, reason=reason)


@_from(Landed)
def reopen(task: Task, reason: str, ticked: bool) -> Ready:
    """Its landing was taken off the target. It starts afresh, as after `retry`."""
    task.stale_tick, task.wanted = ticked, False
    return _afresh(task, reason)


@_from(Landed | Unstarted)
def revert(task: Task, reason: str, ticked: bool) -> Reverted:
    """The target has a commit that takes its landing out. A new store learns of that while it is still unstarted."""
    task.stale_tick, task.wanted = ticked, False
    _afresh(task, reason)
    return Reverted(reason=reason)


def shown_as_open(task: Task, reason: str) -> Task:
    """A copy, for whoever only reads the store and sees that `reopen` is due."""
    return replace(task, status=Ready(reason=reason))


# A person


@_from(Pausable)
def pause(task: Task, reason: str) -> Paused:
    return Paused(_place_in_line(task), reason=reason)


@_from(Resumable | Remote)
def resume(task: Task, has_news: bool) -> Ready | Running | AtGate:
    """Finished work needs no agent, unless there is news for it."""
    if task.state is State.FAILED:
        task.attempts = 0
    if not has_news and (place := _place_in_line(task)):
        return place
    if not has_news and task.worker and task.worker.is_done:
        return Running(reason="it had finished")
    return Ready(reason="resumed")


@_from(Unstarted | Suspended | Failed)
def finish_by_hand(task: Task) -> Running:
    """They ran `devspace done` in its worktree, or allowed the files that had kept it from landing."""
    return Running(reason="finished by a person")


@_from(Unstarted | AtDialog | Asking | InReview | HeldUp | Suspended | Reverted | Failed | Killed | Remote)
def retry(task: Task) -> Ready:
    """Its work is saved, and it starts afresh. What it has spent still counts."""
    return _afresh(task, "retried by a person")


@_from(Unlanded)
def kill(task: Task, reason: str) -> Killed:
    task.wanted, task.approval = False, ""
    return Killed(reason=reason)


@_from(Restorable)
def restore(task: Task) -> Paused:
    task.begun.workspace, task.begun.start_over = Worktree(), False
    return Paused(reason="restored; resume it to carry on")


@_from(Unstarted | Suspended | Reverted | Failed | Killed | Remote)
def tick(task: Task) -> Landed:
    return Landed(reason="ticked in the ledger")


@_from(Unstarted | Working | Submitted | Suspended | Remote)
def remove(task: Task) -> Paused:
    """Its work is kept as it is, since its line may only have been cut to be pasted somewhere else."""
    return Paused(removed=True, reason="removed from the ledger")


# Other machines


@_from(Unlanded)
def give_way(task: Task, machine: str, state_there: State, reason: str) -> Remote:
    """Any agent that it has here is ended, and its worktree is kept."""
    task.machine, task.wanted, task.approval = machine, False, ""
    task.started_at = task.started_at or time.time()
    return Remote(state_there, reason=reason)


@_from(Remote)
def take_back(task: Task, why: str) -> Held | Ready:
    task.machine = ""
    if task.workspace:
        task.workspace.merge_target = True
    if task.external:
        return Held(
            reason=f"{why}. It may have acted already. Check what it did, then run: devspace approve {task.key}"
        )
    task.started_at = task.started_at if task.worker else 0
    return Ready(reason=why)


def _afresh(task: Task, reason: str) -> Ready:
    if task.worker:
        task.worker.start_over = True
    task.attempts, task.open_points, task.evidence = 0, [], []
    task.summary = task.check_output = task.approval = task.no_change = ""
    task.sent_back_by, task.outside_scope = [], []
    return Ready(reason=reason)


def _place_in_line(task: Task) -> AtGate | None:
    return AtGate(task.submitted, task.reviewed) if task.submitted else None
