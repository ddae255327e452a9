"""From `done` to the gate: a worker's edits are committed, and what cannot be goes back to it at no attempt's cost."""

from collections.abc import Sequence
from dataclasses import dataclass

from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import SUBMISSION, Evidence, Flag, Task
from devspace.supervisor.core.worker import Done
from devspace.supervisor.spend import caps
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.text import one_line, plural
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workspaces import commits, left_out
from devspace.supervisor.workspaces.left_out import LeftOut
from devspace.supervisor.workspaces.screening import CommitRefused, Environment

REFUSALS = 3
"""In a row, before the task fails."""
_MOST_LISTED = 50


@dataclass(frozen=True)
class Committed:
    commit: str
    left_out: LeftOut


def commit(
    folder: WorkerFolder, branch: str, message: str, environment: Environment, caches: Sequence[str]
) -> Committed | CommitRefused:
    """Slow. `caches` are patterns from the top of the worktree."""
    try:
        made = commits.commit_all(folder, branch, message, environment)
    except CommitRefused as refusal:
        return refusal
    return Committed(made, left_out.find(folder, caches))


def conclude(ctx: Context, task: Task, result: Committed | CommitRefused) -> None:
    store, worker = ctx.store, task.begun
    assert worker.workspace
    with store.transaction():
        if isinstance(result, CommitRefused):
            _refuse(store, task, result)
            return
        worker.setbacks.refusals = 0
        if (work := result.left_out.work) and not worker.workspace.told_left_out and _can_go_on(ctx, task):
            worker.workspace.told_left_out = True
            _send_back(store, task, _left_out_note(work), f"git leaves out {', '.join(work[:5])}")
        else:
            transitions.submit(store, task, result.commit, _evidence(worker.files, result.left_out))


def _evidence(folder: WorkerFolder, out: LeftOut) -> list[Evidence]:
    kinds = [
        ("left out of git", out.work + out.displaced, Flag.LEFT_OUT),
        ("treated as build output, and left out of git", out.built, None),
    ]
    where = f"kept under {folder.path} until `devspace clean`"
    return [
        Evidence(SUBMISSION, f"{what}: {one_line(', '.join(paths), 300)}; {where}", flag, "\n".join(_listed(paths)))
        for what, paths, flag in kinds
        if paths
    ]


def _listed(paths: list[str]) -> list[str]:
    more = len(paths) - _MOST_LISTED
    return [one_line(path, 1000) for path in paths[:_MOST_LISTED]] + [f"and {more} more"] * (more > 0)


def _can_go_on(ctx: Context, task: Task) -> bool:
    """Finished work is not held up for another run that would need a person's approval or money, or is not wanted."""
    report = task.begun.report
    by_hand = isinstance(report, Done) and report.by_hand
    return not (by_hand or task.external or caps.over_cap(ctx.store, task, ctx.config(task.sprint)))


def _left_out_note(paths: list[str]) -> str:
    listed = "".join(f"- {path}\n" for path in _listed(paths))
    return (
        f"These will not land, as git ignores them, cannot read them, or finds them in another repository:\n{listed}"
        "If the task needs one, add it with `git add -f` or fix .gitignore, make it readable, or take it out of its "
        "own repository. Never add a secret, or a file that was copied in, such as .env. Delete what was only scratch. "
        "What stays out is kept, and named to the person. Then run `devspace done` again."
    )


def _refuse(store: Store, task: Task, refusal: CommitRefused) -> None:
    setbacks = task.begun.setbacks
    setbacks.refusals += 1
    text = f"devspace did not commit your edits, as {refusal}\nThen run `devspace done` again."
    reason = f"{refusal.reason}: {refusal.details}".removesuffix(": ")
    if setbacks.refusals < REFUSALS:
        _send_back(store, task, text, reason)
        return
    task.begun.report, task.check_output = None, refusal.details
    # Kept for whoever resumes the task.
    messages.tell(store, task, text, wakes=False)
    transitions.fail(store, task, f"its edits were refused {plural(setbacks.refusals, 'time')}, as {reason}")


def _send_back(store: Store, task: Task, text: str, reason: str) -> None:
    task.begun.report = None
    messages.tell(store, task, text)
    store.log("hand-back", one_line(reason, 500), task)
    transitions.requeue(store, task, f"handed back: {reason}")
