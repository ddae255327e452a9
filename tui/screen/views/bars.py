"""The lines above and below everything else: the sprint's progress, standing notices, and the keys."""

from collections import Counter
from pathlib import Path

from rich.text import Text

from devspace.supervisor.api.basics import plural
from devspace.supervisor.api.tasks import Sprint, State, Task
from devspace.tui.screen.actions.rules import is_running, next_steps, why_not
from devspace.tui.screen.keys import Keymap
from devspace.tui.screen.sources.board import Board, Item
from devspace.tui.screen.views.pull_requests import standing_of
from devspace.tui.screen.views.text import clip, joined, line, prose, spread

# Each kind of progress has a character of its own, so that the bar reads without colour.
_PROGRESS = (
    ("━", "good", (State.LANDED,)),
    ("╍", "accent", (State.LANDING, State.RUNNING)),
    ("╌", "warn", (State.WAITING, State.HELD, State.PAUSED, State.FAILED)),
    ("┄", "rule", (State.READY, State.BLOCKED, State.KILLED)),
)
_FOOTER = (
    *("spawn", "attach", "message", "diff", "comment", "approve", "allow", "resume", "start_task", "restore", "retry"),
    *("kill", "plan", "start", "ship", "next_tab", "zoom", "back", "filter", "palette", "help", "quit"),
)
_FIRST_TO_STAY = (
    *("help", "quit", "back", "comment", "allow", "approve", "resume", "spawn", "attach", "kill", "start", "message"),
    *("start_task", "restore", "retry", "ship", "diff", "plan", "filter", "next_tab", "zoom", "palette"),
)
_LABELS = {"next_tab": "next tab", "palette": "more"}


def header(project: str, board: Board, sprint: Sprint | None, width: int) -> Text:
    needing = f"! {board.needing} need{'s' * (board.needing == 1)} you"
    right = line((needing, "urgent")) if board.needing else line()
    left = line(("devspace", "key"), " ", (clip(project, 24), "faint"))
    if sprint is None:
        return spread(left, right, width)
    states = board.states[sprint.group]
    flagged, at_work = board.flagged[sprint.group], board.at_work[sprint.group]
    workers = f"{at_work}/{plural(board.workers(sprint), 'worker')}"
    facts = joined(
        [
            f"{states[State.LANDED]}/{states.total()} landed",
            (workers if at_work or not flagged or width >= 100 else "", "faint"),
            _sprint_status(board, sprint),
            (f"{flagged} flagged" if flagged else "", "warn"),
        ]
    )
    titled = sprint.title not in ("", sprint.name) and not sprint.is_spawned and width >= 140
    title = f"{sprint.name}: {sprint.title}" if titled else sprint.group
    name = line("  ", (clip(title, width // 4), "bold"), " ")
    if width < 100:
        left = line(("devspace", "key"))
    room = width - left.cell_len - name.cell_len - facts.cell_len - 17
    return spread(line(left, name, _progress(states, min(max(room, 6), 40)), " ", facts), right, width)


def _sprint_status(board: Board, sprint: Sprint) -> tuple[str, str]:
    states = board.states[sprint.group]
    if states[State.LANDED] == states.total():
        if sprint.pull_request and not sprint.is_spawned:
            return standing_of(sprint.pull_request)
        return "done", "good"
    if board.stopped:
        return "stopped", "warn"
    return ("paused", "warn") if sprint.paused and not sprint.active and not sprint.is_spawned else ("", "")


def _progress(states: Counter[State], width: int) -> Text:
    bar, counted = line(), 0
    for character, role, group in _PROGRESS:
        counted += sum(states[state] for state in group)
        bar.append(character * (counted * width // states.total() - len(bar)), role)
    return bar


def notices(banners: list[str], trouble: str, board: Board, keymap: Keymap, width: int) -> list[Text]:
    standing = [trouble, *board.overview.notices]
    if board.stopped:
        start, resume = keymap.label("start"), keymap.label("resume")
        standing.insert(0, f"The supervisor was stopped. {start} carries on with a sprint, {resume} with one task.")
    if task := board.unfunded:
        standing.append(f"No task can start: {task.reason}. {keymap.label('resume')} on {task.id} grants more.")
    lines = [part for text in standing if text for part in prose(clip(f"! {text}", 2 * width - 12), width, "warn")]
    if len(lines) > 4:
        lines[3:] = [line((f"! There is more in the log: {keymap.label('log')}", "warn"))]
    return [*(part for text in banners if text for part in prose(text, width, "gate")), *lines]


def footer(board: Board, item: Item | None, keymap: Keymap, tab: str, zoomed: bool, width: int) -> dict[str, str]:
    """The commands that apply now, as many as fit, each with its label."""
    sprint = board.sprint_of(item)
    steps = next_steps(item) if isinstance(item, Task) else {}
    labels = _LABELS | steps | ({"attach": "load"} if isinstance(item, Path) else {})
    if sprint and is_running(sprint, board):
        labels["start"] = "pause"
    finished = sprint and not any(board.own_states(sprint)[state] for state in (State.READY, State.RUNNING))
    done = sprint and board.states[sprint.group][State.LANDED] == board.states[sprint.group].total()
    to_ship = finished and sprint and not sprint.shipped_as
    wanted = {"back": zoomed, "zoom": not zoomed, "ship": to_ship, "start": not done, "comment": tab == "diff"}
    wanted |= {name: name in steps for name in ("start_task", "restore", "retry", "allow")}
    wanted["kill"] = not (isinstance(item, Task) and item.state is State.KILLED)
    hints = {}
    for name in _FIRST_TO_STAY:
        label = labels.get(name, name)
        needed = len(f"{keymap.label(name)} {label}")
        if wanted.get(name, True) and keymap.keys[name] and needed <= width and not why_not(name, item, board, keymap):
            hints[name] = label
            width -= needed + 2
    return {name: hints[name] for name in _FOOTER if name in hints}
