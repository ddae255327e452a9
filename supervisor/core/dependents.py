"""What builds on a task, for a person who is about to take it out."""

from collections import defaultdict
from collections.abc import Sequence

from devspace.supervisor.core.status import NOT_BEGUN, UNDER_WAY, State
from devspace.supervisor.core.task import Task

_GROUPS = (
    ({State.LANDED}, "Landed, and left on the target"),
    (UNDER_WAY, "Under way, and going on"),
    (NOT_BEGUN | {State.FAILED, State.KILLED}, "Not landed"),
)


def dependents(tasks: Sequence[Task], task: Task) -> list[Task]:
    """Those of its sprint that depend on it, directly or not, in the order given."""
    tasks = [one for one in tasks if one.sprint == task.sprint]
    needed_by = defaultdict(list)
    for one in tasks:
        for name in one.spec.depends:
            needed_by[name].append(one.id)
    found: set[str] = set()
    names = [task.id]
    while names:
        names += (new := set(needed_by[names.pop()]) - found)
        found |= new
    return [one for one in tasks if one.id in found]


def dependents_text(tasks: Sequence[Task], task: Task) -> str:
    """Empty if nothing depends on it."""
    found = dependents(tasks, task)
    groups = ((label, [one.id for one in found if one.state in states]) for states, label in _GROUPS)
    lines = [f"  {label}: {', '.join(names)}" for label, names in groups if names]
    return "\n".join([f"These depend on {task.id}:", *lines]) if lines else ""
