"""Returns work to the worker that wrote it."""

from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Task
from devspace.supervisor.gate.outcomes import Refusal
from devspace.supervisor.system.text import plural
from devspace.supervisor.workers.instructions import take_over

_SUBMIT_AGAIN = "When it is fixed, submit it again with `devspace done`."


def refuse(store: Store, task: Task, refusal: Refusal, attempts: int, successor: str | None = None) -> None:
    """After its last attempt `successor` takes over, or the task fails and its worktree is left as it is."""
    task.attempts += refusal.uses_attempt
    task.check_output, task.outside_scope = refusal.output, [*refusal.outside_scope]
    if refusal.stage:
        task.sent_back_by.append(refusal.stage)
    count = f"attempt {task.attempts} of {max(attempts, task.attempts)}" if refusal.uses_attempt else "no attempt used"
    text = f"devspace did not land your work ({count}).\n\n{refusal.message}\n\n{_SUBMIT_AGAIN}"
    with store.transaction():
        if task.attempts < attempts or not refusal.uses_attempt:
            _send_back(store, task, text, f"{refusal.reason} ({count})")
        elif successor:
            told = take_over(store.sprints[task.sprint].target, messages.delivered(store, task), refusal.message)
            _leave_word(store, task, f"{told}\n\n{_SUBMIT_AGAIN}", wakes=True)
            store.log("escalated", f"to {successor}: {refusal.reason} ({count})", task)
            transitions.escalate(store, task, successor, f"escalated to {successor}")
        else:
            # Kept for whoever resumes the task.
            _leave_word(store, task, text, wakes=False)
            transitions.fail(store, task, f"refused by the gate {plural(task.attempts, 'time')}: {refusal.reason}")
        if task.workspace and not refusal.mergeable:
            task.workspace.merge_target = False
            store.save(task)


def return_with_comments(store: Store, task: Task, comments: str) -> None:
    said = f"Their comments:\n\n{comments}" if comments.strip() else "They left no comments."
    with store.transaction():
        text = f"A person reviewed your work and sent it back. {said}\n\n{_SUBMIT_AGAIN}"
        _send_back(store, task, text, f"review: {comments.strip() or 'no comments'}", verbatim=True)


def _send_back(store: Store, task: Task, text: str, reason: str, verbatim: bool = False) -> None:
    _leave_word(store, task, text, wakes=True, verbatim=verbatim)
    store.log("hand-back", reason, task)
    transitions.requeue(store, task, f"handed back: {reason}")


def _leave_word(store: Store, task: Task, text: str, wakes: bool, verbatim: bool = False) -> None:
    messages.tell(store, task, text, wakes, verbatim)
    if task.workspace:
        task.workspace.merge_target = True
