"""What code asks of every plan, whatever the model made of the prompt."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger.graph import levels
from devspace.supervisor.ledger.scopes import overlap

_REVIEW = Spec(
    id="",
    title="Review the sprint as a whole",
    details="Purpose: Find contradictions and duplication between tasks that were written apart.",
    category="review",
)


def weaknesses(tasks: Sequence[Spec]) -> list[str]:
    """Worth sending back, though the plan can run with them."""
    before = _ancestors(tasks)
    return [
        f"{one.id} and {other.id} share files but neither depends on the other, so they would have to take turns."
        for one, other in itertools.combinations(tasks, 2)
        if one.id not in before[other.id] and other.id not in before[one.id] and overlap(one.footprint, other.footprint)
    ]


def with_closing_review(tasks: Sequence[Spec]) -> list[Spec]:
    """The review follows all the work. External tasks that build on the work, such as a release, follow the review."""
    before = _ancestors(tasks)
    inner = [task for task in tasks if not task.external]
    needed = set().union(*(before[task.id] for task in inner))
    review = next((task for task in reversed(inner) if task.category == "review" and task.id not in needed), None)
    review = review or replace(_REVIEW, id=_next_id(tasks))
    others = [task for task in tasks if task.id != review.id]
    last = [task for task in others if task.external and task.id not in needed]
    work = [task for task in others if task not in last]
    covered = set().union(*(before[task.id] for task in work))
    # No `touches`: what the review has to mend may be anywhere.
    review = replace(review, depends=tuple(task.id for task in work if task.id not in covered), touches=())
    last = [
        replace(task, depends=tuple(dict.fromkeys((*task.depends, review.id)))) if task.depends else task
        for task in last
    ]
    return [*work, review, *last]


def with_choices_kept(tasks: Sequence[Spec], earlier: Sequence[Spec]) -> list[Spec]:
    """A revision keeps the fields that only a person sets, every `external` mark, and a verify that it forgot."""
    titles = {task.title for task in tasks}
    by_title = {task.title: task for task in earlier}
    retitled = {task.id: task for task in earlier if task.title not in titles}
    kept = []
    for task in tasks:
        if old := by_title.get(task.title) or retitled.get(task.id):
            task = replace(task, agent=old.agent, model=old.model, budget=old.budget, timeout=old.timeout)
            task = replace(task, files=old.files, drops_tests=old.drops_tests)
            task = replace(task, external=task.external or old.external, done=old.done and old.title == task.title)
            if old.title == task.title:
                task = replace(task, verify=task.verify or old.verify)
        kept.append(task)
    return kept


def _ancestors(tasks: Sequence[Spec]) -> dict[str, set[str]]:
    depends = {task.id: task.depends for task in tasks}
    before: dict[str, set[str]] = {}
    for name in itertools.chain.from_iterable(levels(tasks)):
        before[name] = set(depends[name]).union(*(before[other] for other in depends[name]))
    return before


def _next_id(tasks: Sequence[Spec]) -> str:
    numbers = (int(re.sub(r"\D", "", task.id.partition("-")[2])) for task in tasks)
    return f"T-{max(numbers) + 1}"
