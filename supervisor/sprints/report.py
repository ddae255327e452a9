"""A sprint's report: results, open points and spend, each apart. Read from the store, with or without a supervisor."""

import re
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from devspace.supervisor.core.risk import finding_text, findings, riskiest_first, tasks_by_flag
from devspace.supervisor.core.status import State
from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import Sprint, Task, pull_request_line
from devspace.supervisor.core.task_table import in_ledger_order
from devspace.supervisor.gate.unwatched import show_as_open
from devspace.supervisor.spend.explain import ASSUMED_RATE, dollars, spent_dollars
from devspace.supervisor.spend.totals import Totals, sprint_totals, summed, totals_by_task
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import listing, one_line, plural, printable

if TYPE_CHECKING:
    from devspace.supervisor.workspaces.diffs import DiffSize

_MOST_MEASURED = 20
"""Of the tasks that wait at the gate, each of which takes several git calls."""
GITHUB_NOTICES = ("pull requests", "issues")
_SPEND_HEADINGS = ("Task", "Turns", "Input", "Output", "Cache read", "Cache write", "Cost")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Report:
    sprint: Sprint
    tasks: list[Task]
    """The riskiest first, and among equals the largest."""
    spend: list[tuple[str, Totals]]
    """By task id, then planning and whatever else counts toward the sprint."""
    total: Totals
    costs: dict[int, Totals]
    sizes: "dict[int, DiffSize]"
    """Both by serial."""
    pull_requests: list[str] = field(default_factory=list)
    """How each stands, then anything that keeps GitHub from being asked."""

    @property
    def results(self) -> list[Task]:
        return [task for task in self.tasks if task.state == State.LANDED]

    @property
    def open_points(self) -> list[tuple[str, str]]:
        """Every task that has not landed, the flags of those that have, then what the workers left open."""
        unfinished = (task for task in self.tasks if task.state != State.LANDED)
        points = [(task.id, point) for task in unfinished for point in (_why_unfinished(task), *self.evidence(task))]
        points += [(listing(ids, 10), text) for text, ids in tasks_by_flag(self.results).items()]
        return points + [(task.id, point) for task in self.tasks for point in task.open_points]

    def evidence(self, task: Task) -> list[str]:
        """What the gate found, a line each, then the size of the work and its cost."""
        size, totals = self.sizes.get(task.serial), self.costs.get(task.serial)
        figures = [f"{plural(size.files, 'file')}, +{size.added} -{size.removed}"] if size else []
        figures += [spent_dollars(totals)] if totals and (size or task.evidence) else []
        return [*map(finding_text, findings(task)), *["; ".join(figures)] * bool(figures)]


def build_report(repo: Repo, sprint_name: str) -> Report:
    with closing(connect(repo, create=False)) as db:
        db.execute("BEGIN")
        store = Store(db)
        show_as_open(repo, store)
        sprint, *others = named = store.find_sprints(sprint_name)
        every = [task for one in named for task in store.tasks.of_sprint(one.name)]
        tasks, dropped = in_ledger_order(every), [task for task in every if task.dropped]
        if others:
            sprint = replace(
                sprint, name=sprint.group, title="", target="their own branches", shipped_as="", abandoned=False
            )
        by_task = totals_by_task(db)
        spend = [
            (f"{task.id} (removed)" if task.dropped else task.id, by_task[task.serial])
            for task in (*tasks, *dropped)
            if task.serial in by_task
        ]
        if (planning := summed(db, "sprint = ? AND serial = 0", [sprint.name])) != Totals():
            spend.append(("planning", planning))
        total = sprint_totals(db, sprint.name)
        pulls = [line for one in named if (line := pull_request_line(one))]
        pulls += [text for topic, text in store.notices().items() if pulls and topic in GITHUB_NOTICES]
    sizes = _sizes(repo, {one.name: one for one in named}, sorted(tasks, key=riskiest_first))
    lines = {serial: size.added + size.removed for serial, size in sizes.items()}
    tasks = sorted(tasks, key=lambda task: (riskiest_first(task), -lines.get(task.serial, 0)))
    return Report(sprint, tasks, spend, total, by_task, sizes, pulls)


def _sizes(repo: Repo, sprints: dict[str, Sprint], tasks: list[Task]) -> "dict[int, DiffSize]":
    from devspace.supervisor.workspaces.diffs import diff_size, landed_sizes  # `run` starts sooner without it.

    sizes = {}
    # A damaged repository is one more reason to want the report.
    with suppress(DevspaceError):
        landed = landed_sizes(repo, (task.landed_as for task in tasks))
        sizes = {task.serial: landed[task.landed_as] for task in tasks if task.landed_as in landed}
        for task in [task for task in tasks if task.at_gate][:_MOST_MEASURED]:
            sizes[task.serial] = diff_size(repo, task, sprints[task.sprint].target)
    return sizes


def as_markdown(report: Report, with_pull_requests: bool = False) -> str:
    """As a pull request's own body it leaves out how that stands, which GitHub shows."""
    results = [
        f"- **{task.id}** {_escaped(task.spec.title)}{commit_note(task)}"
        + (f": {_escaped(task.summary)}" if task.summary else "")
        + "".join(f"\n  - {_escaped(text)}" for text in report.evidence(task))
        for task in report.results
    ]
    open_points = [f"- **{name}** {_escaped(point)}" for name, point in report.open_points]
    pulls = [f"- {_escaped(line)}" for line in report.pull_requests if with_pull_requests]
    table = [f"| {' | '.join(row)} |" for row in spend_rows(report)]
    if table:
        table.insert(1, "|---" + "|--:" * (len(_SPEND_HEADINGS) - 1) + "|")
    parts = [
        f"# {_escaped(title(report))}",
        _escaped(standing(report)),
        *(["## Pull requests", "\n".join(pulls)] if pulls else []),
        "## Results",
        "\n".join(results) or "Nothing has landed.",
        "## Open points",
        "\n".join(open_points) or "None.",
        "## Spend",
        "\n".join(table),
        *spend_notes(report),
    ]
    return "\n\n".join(filter(None, parts))


def title(report: Report) -> str:
    return one_line(report.sprint.title or report.sprint.name)


def standing(report: Report) -> str:
    if report.sprint.abandoned:
        return "It was abandoned."
    others = Counter(task.state for task in report.tasks if task.state != State.LANDED)
    rest = "".join(f", {count} {state}" for state, count in others.items())
    flagged = sum(any(found.flag for found in task.evidence) for task in report.tasks)
    flags = f" {plural(flagged, 'task')} {'is' if flagged == 1 else 'are'} flagged." if flagged else ""
    sprint, count = report.sprint, f"{len(report.results)} of {plural(len(report.tasks), 'task')}"
    shipped = f" Shipped into {sprint.source} as {sprint.shipped_as[:8]}." if sprint.shipped_as else ""
    return f"{count} landed on {sprint.target}{rest}.{shipped}{flags}"


def commit_note(task: Task) -> str:
    return f" ({task.landed_as[:8]})" if task.landed_as else ""


def _why_unfinished(task: Task) -> str:
    reason = f": {task.reason}" if task.reason else ""
    can_restore = task.saved_ref and task.state == State.KILLED
    saved = f"; to get its work back, run: devspace restore {task.id}" if can_restore else ""
    return f"{task.spec.title} ({task.state}{reason}){saved}"


def spend_rows(report: Report) -> list[tuple[str, ...]]:
    if report.total == Totals():
        return []
    rows: list[tuple[str, ...]] = [_SPEND_HEADINGS]
    for name, totals in [*report.spend, ("Total", report.total)]:
        counts = (totals.turns, totals.input, totals.output, totals.cache_read, totals.cache_write)
        rows.append((name, *(f"{count:,}" for count in counts), spent_dollars(totals)))
    return rows


def spend_notes(report: Report) -> list[str]:
    notes = ["No agent has reported any."] if report.total == Totals() else []
    if report.total.is_estimate:
        notes.append(f"~ marks an estimate: a model with no price is counted at {ASSUMED_RATE}.")
    if report.sprint.remote_usd:
        notes.append(
            f"Other machines spent {dollars(report.sprint.remote_usd, report.sprint.remote_is_estimate)} more."
        )
    return notes


def _escaped(text: str) -> str:
    """An agent's words, as one line that holds no link, image, HTML or table cell."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(mask(printable(text)).split()))
