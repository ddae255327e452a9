"""Why a command does not apply to the selected row. The supervisor has the last word; this answers at once."""

from pathlib import Path

from devspace.supervisor.core.status import ENDED, NOT_BEGUN, Cause, State
from devspace.supervisor.core.task import Sprint, Task
from devspace.tui.screen.keys import Keymap
from devspace.tui.screen.sources.board import Board, Item

_ON_A_TASK = {"start_task", "message", "approve", "reject", "resume", "carry_on", "retry", "kill", "restore", "shell"}
_ON_A_LOADED_ROW = _ON_A_TASK | {"more_workers", "fewer_workers", "ship", "retry_failed", "report", "diff", "graph"}
_ON_A_ROW = _ON_A_LOADED_ROW | {"attach", "editor", "start", "edit_ledger", "zoom", "next_tab", "previous_tab"}


def retries(task: Task) -> bool:
    """Whether the resume key starts the task afresh."""
    return task.state in (State.FAILED, State.KILLED)


def is_running(sprint: Sprint, board: Board) -> bool:
    """Whether the start key pauses it."""
    return sprint.active and not board.stopped


def why_not(name: str, item: Item | None, board: Board, keymap: Keymap) -> str:
    """Empty if the command applies."""
    key = keymap.label
    if not board.items and (name in _ON_A_ROW or name == "filter"):
        return f"There are no tasks yet. {key('spawn')} spawns a worker, and {key('plan')} plans a sprint."
    if item is None:
        return f"No task is selected. {key('back')} clears the filter." if name in _ON_A_ROW else ""
    if isinstance(item, Path):
        unloaded = f"{item.name} is not loaded. {key('start')} starts it, and {key('attach')} only loads it."
        return unloaded if name in _ON_A_LOADED_ROW or name.endswith("_tab") else ""
    sprint = board.overview.sprints[item.sprint]
    if name == "ship" and not board.states[sprint.name][State.LANDED]:
        return f"Nothing has landed in {sprint.name}, so there is nothing to ship."
    if name == "retry_failed" and not board.states[sprint.name][State.FAILED]:
        return f"No task of {sprint.name} has failed."
    if name == "edit_ledger" and not sprint.ledger:
        return "Spawned tasks have no ledger."
    if name == "fewer_workers" and board.workers(sprint) <= 1:
        return f"One worker is the fewest. {key('start')} pauses the sprint."
    problem = _task_problem(name, item, keymap)
    return problem and f"{item.id} {problem}"


def _task_problem(name: str, task: Task, keymap: Keymap) -> str:
    state, worker, key = task.state, task.worker, keymap.label
    now = {State.LANDED: "has landed", State.FAILED: "has failed", State.KILLED: "was killed"}.get(state, f"is {state}")
    if task.cause == Cause.REMOTE and (name in _ON_A_TASK or name in ("attach", "editor")):
        stopped = state != State.RUNNING
        way = f"Act on it there, or take it over: {key('retry')}." if stopped else "Act on it there."
        takes_over = stopped and (name == "retry" or (name == "resume" and retries(task)))
        return "" if takes_over else f"{now} on {task.machine or 'another machine'}. {way}"
    match name:
        case "attach" if not (worker and worker.run.live and worker.pane):
            ways = {State.READY: "start_task", State.HELD: "approve"}
            way = "" if state in (State.LANDED, State.BLOCKED, State.LANDING) else ways.get(state, "resume")
            if state == State.RUNNING:
                return "is still starting. Try again in a moment."
            return f"{now} and has no pane." + (f" {key(way)} starts it." if way else "")
        case "message" if state in ENDED:
            return f"{now} and has no worker to read a message."
        case "approve" | "reject" if task.cause == Cause.PROMPT:
            return f"waits on its agent's own dialog, which only you may answer. {key('attach')} attaches."
        case "approve" | "reject" if state != State.HELD and task.cause != Cause.REVIEW:
            return f"{now}: there is nothing to {name}."
        case "resume" if task.cause in (Cause.PROMPT, Cause.REVIEW, Cause.APPROVAL):
            way = f"{key('attach')} attaches" if task.cause == Cause.PROMPT else f"{key('approve')} shows it"
            return f"waits for your {'answer' if task.cause == Cause.PROMPT else 'decision'}. {way}."
        case "resume" if not (retries(task) or state in (State.PAUSED, State.WAITING) or task.needs_person):
            return f"{now}: there is nothing to resume or retry."
        case "carry_on" if state != State.FAILED:
            return f"{now}. This is for a task that has failed."
        case "retry" if state in (State.RUNNING, State.LANDING):
            return f"{now}. Kill it first: {key('kill')}."
        case "retry" if state == State.LANDED or (state in NOT_BEGUN and not worker):
            return f"{now}: there is nothing to retry."
        case "kill" if state in (State.LANDED, State.KILLED):
            return f"{now}: there is nothing to kill."
        case "restore" if not task.saved_ref:
            return "has no saved work to restore."
        case "start_task" if state != State.READY:
            return f"{now}. Only a ready task can be started." + (f" ({task.reason})" if task.reason else "")
        case "editor" | "shell" if not (worker and worker.workspace):
            return f"{now} and has no worktree."
    return ""
