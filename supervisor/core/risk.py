"""How much of a person's attention a task's work deserves, and its evidence in words."""

from collections import defaultdict
from collections.abc import Iterable

from devspace.supervisor.core.task import Evidence, Flag, Task

_RANKS = {flag: rank for rank, flag in enumerate(Flag)}


def riskiest_first(task: Task) -> tuple[bool, list[int], bool, int]:
    """A sort key: what the gate would not land alone, then by flags, open points and how often it was sent back."""
    flags = sorted({_RANKS[found.flag] for found in task.evidence if found.flag})
    return not task.doubt, [*flags, len(_RANKS)], not task.open_points, -task.attempts


def findings(task: Task) -> list[Evidence]:
    """Its evidence: what is flagged, riskiest first, then the rest as the gate found it."""
    return sorted(task.evidence, key=lambda found: _RANKS[found.flag] if found.flag else len(_RANKS))


def tasks_by_flag(tasks: Iterable[Task]) -> dict[str, list[str]]:
    """Each flagged finding, with the ids of its tasks. When no check is set, they all share one."""
    flagged = defaultdict(list)
    for task in tasks:
        for text in dict.fromkeys(finding_text(found) for found in findings(task) if found.flag):
            flagged[text].append(task.id)
    return flagged


def finding_text(found: Evidence) -> str:
    return f"{found.flag or found.stage}: {found.text}"
