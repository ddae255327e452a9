"""A sprint's tasks in waves, with the critical path and what blocks what."""

from collections import defaultdict
from functools import partial

from rich.text import Text

from devspace.supervisor.api.basics import plural
from devspace.supervisor.api.ledgers import critical_path, levels
from devspace.supervisor.api.tasks import State, Task
from devspace.tui.screen.views.rows import mark
from devspace.tui.screen.views.text import LazyLines, cell, clip, fit, joined, line, wrap

_LONGEST_PATH_SHOWN = 12


def graph_lines(tasks: list[Task], chosen: str, width: int) -> tuple[LazyLines, int]:
    """The lines, and the number of the chosen task's line."""
    by_id = {task.id: task for task in tasks}
    unfinished = {task.id: task.spec for task in tasks if task.state != State.LANDED}
    path = critical_path(unfinished.values())
    critical = set(path) if len(path) > 1 else set()
    blocks = defaultdict(list)
    for spec in unfinished.values():
        for needed in spec.depends:
            blocks[needed].append(spec.id)
    name_width = min(max(len(task.id) for task in tasks), 16)
    title_width = min(max(len(task.spec.title) for task in tasks), max((width - name_width - 20) * 2 // 5, 6))

    def row(name: str, stem: tuple[str, str]) -> Text:
        task = by_id[name]
        sign, role = mark(task)
        waits = [needed for needed in task.spec.depends if needed in unfinished]
        links = [
            line(("needs ", "faint"), " ".join(waits[:20])) if waits and name in unfinished else "",
            line(("blocks ", "faint"), " ".join(blocks[name][:20])) if blocks[name] and name in unfinished else "",
        ]
        text = line(
            stem,
            (" ◆ " if name in critical else "   ", "gate"),
            (cell(f"{sign} {task.state}", 10), role),
            (cell(name, name_width + 1), "faint"),
            (cell(task.spec.title, title_width), "" if name in unfinished else "faint"),
            "  ",
            joined(links),
        )
        if name == chosen:
            text.pad_right(max(width - text.cell_len, 0))
            text.stylize_before("chosen")
        return fit(text, width)

    stems: dict[str, tuple[str, str]] = {}
    for number, wave in enumerate(levels(task.spec for task in tasks), 1):
        stems |= dict.fromkeys(wave, ("  │", "rule")) | {wave[-1]: ("  └", "rule"), wave[0]: (f"{number:>3}", "faint")}
    summary, note = _summary(path, width), wrap(line(("Each numbered wave needs only earlier ones.", "faint")), width)
    lines = LazyLines([*summary, *(partial(row, name, stem) for name, stem in stems.items()), line(), *note])
    return lines, len(summary) + [*stems].index(chosen) if chosen in stems else 0


def _summary(path: list[str], width: int) -> list[Text]:
    if len(path) < 2:
        return [line(("No task waits for another." if path else "Every task has landed.", "faint"))]
    shown = [clip(name, 24) for name in path[:_LONGEST_PATH_SHOWN]] + ["…"] * (len(path) > _LONGEST_PATH_SHOWN)
    length = (f"  ({plural(len(path), 'task')})", "faint")
    return wrap(line(("◆ critical path  ", "gate"), joined(shown, (" → ", "faint")), length), width, indent=2)
