"""Why a command does not apply to the selected row. What a task allows is for `available_actions` to say."""

from pathlib import Path

from devspace.supervisor.api.tasks import Action, Cause, Sprint, State, Task, available_actions
from devspace.tui.screen.keys import Keymap
from devspace.tui.screen.sources.board import Board, Item

_ACTIONS = {
    "start_task": Action.START,
    "message": Action.SEND,
    "approve": Action.APPROVE,
    "reject": Action.REJECT,
    "resume": Action.RESUME,
    "carry_on": Action.RESUME,
    "retry": Action.RETRY,
    "allow": Action.ALLOW,
    "kill": Action.KILL,
    "restore": Action.RESTORE,
    "revert": Action.REVERT,
    "attach": Action.ATTACH,
    "editor": Action.OPEN,
    "shell": Action.OPEN,
}
_COMMANDS = {action: name for name, action in reversed(_ACTIONS.items())} | {Action.GRANT: "resume"}
_ON_A_LEDGER = {"attach", "editor", "start", "edit_ledger", "zoom"}
_ON_A_SPRINT = {"add_task", "more_workers", "fewer_workers", "ship", "abandon", "retry_failed", "report"}
_ON_A_ROW = {*_ACTIONS, *_ON_A_LEDGER, *_ON_A_SPRINT, "diff", "comment", "graph", "next_tab", "previous_tab"}


def next_steps(task: Task) -> dict[str, str]:
    """The commands that would move the task on, each with what it means here."""
    return {_COMMANDS[action]: label for action, label in available_actions(task).suggested.items()}


def is_running(sprint: Sprint, board: Board) -> bool:
    """Whether the start key pauses it."""
    return sprint.active and not board.stopped


def has_landings(sprint: Sprint, board: Board) -> bool:
    """A revert is shipped too."""
    reverted = (task for task in board.overview.tasks if task.cause is Cause.REVERTED and task.sprint == sprint.name)
    return bool(board.own_states(sprint)[State.LANDED] or any(reverted))


def why_not(name: str, item: Item | None, board: Board, keymap: Keymap) -> str:
    """Empty if the command applies."""
    key = keymap.label
    if not board.items and (name in _ON_A_ROW or name == "filter"):
        return f"There are no tasks yet. {key('spawn')} spawns a worker, and {key('plan')} plans a sprint."
    if name not in _ON_A_ROW:
        return ""
    if item is None:
        return f"No task is selected. {key('back')} clears the filter."
    if isinstance(item, Path):
        unloaded = f"{item.name} is not loaded. {key('start')} starts it, and {key('attach')} only loads it."
        return "" if name in _ON_A_LEDGER else unloaded
    if not isinstance(item, Task):
        return "" if name == "kill" else f"{item.name} runs without a pane or a ledger. {key('kill')} stops it."
    if name in _ACTIONS and (refused := available_actions(item).refused.get(_ACTIONS[name])):
        steps = next_steps(item)
        if refused.instead:
            steps = {(other := _COMMANDS[refused.instead]): steps.get(other, refused.instead)}
        return " ".join([refused.reason, *(f"To {label}, press {key(other)}." for other, label in steps.items())])
    sprint = board.overview.sprints[item.sprint]
    if name == "comment" and not item.worker:
        return f"{item.id} has not started, so it has no diff."
    if name == "ship" and not has_landings(sprint, board):
        return f"Nothing has landed in {sprint.name}, so there is nothing to ship."
    if name == "retry_failed" and not board.states[sprint.group][State.FAILED]:
        return f"No task of {sprint.group} has failed."
    if name == "add_task" and sprint.is_spawned:
        return f"{item.id} is not in a sprint. {key('spawn')} spawns another, and {key('message')} asks it for more."
    if name == "edit_ledger" and not sprint.ledger:
        return "Spawned tasks have no ledger."
    if name == "fewer_workers" and board.workers(sprint) <= 1:
        return f"A sprint needs at least one worker. {key('start')} pauses the sprint."
    return ""
