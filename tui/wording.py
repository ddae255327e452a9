"""Wording that the commands, the screen and Slack share."""

import re
import textwrap

from devspace.supervisor.api.basics import duration, listing, short
from devspace.supervisor.api.overview import Overview
from devspace.supervisor.api.spend import dollars, spent_dollars
from devspace.supervisor.api.tasks import Spec, Sprint, State, Task, finding_text, findings

_COMMIT = re.compile(r"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")


def short_commits(text: str) -> str:
    return _COMMIT.sub(lambda found: short(found[0]), text)


def after_state(state: str, text: str) -> str:
    """For text that is shown next to the state, which it may begin with, as in "landed on main"."""
    return text.removeprefix(f"{state} ") if state == State.LANDED or text.startswith(f"{state} on ") else text


def spec_fields(spec: Spec) -> dict[str, str]:
    """What the ledger sets for a task besides its text. An approval covers these too."""
    fields = {
        "depends": ", ".join(spec.depends),
        "files": ", ".join(spec.files),
        "touches": ", ".join(spec.touches),
        "verify": spec.verify,
        "agent": spec.agent,
        "model": spec.model,
        "category": spec.category,
        "priority": {1: "high", -1: "low"}.get(spec.priority),
        "budget": None if spec.budget is None else dollars(spec.budget),
        "timeout": None if spec.timeout is None else duration(spec.timeout),
        "flags": ", ".join(["external"] * spec.external + ["heavy"] * spec.heavy + ["drops-tests"] * spec.drops_tests),
    }
    return {name: value for name, value in fields.items() if value}


def approval_text(task: Task, sprint: Sprint) -> str:
    """All that a person approves in an external task."""
    fields = [f"{name}: {value}" for name, value in spec_fields(task.spec).items()]
    context = sprint.context and f"\nThe sprint's text, which its worker is also given:\n{sprint.context}"
    return "\n".join(filter(None, (f"{task.key}: {task.spec.title}", task.spec.details, *fields, context)))


def evidence_text(task: Task) -> str:
    """What the gate found in work under review, with every line that a flag is about."""
    lines = [f"{task.key}: {task.spec.title}"]
    for found in findings(task):
        lines += [f"  {finding_text(found)}", textwrap.indent(found.details.rstrip("\n"), "    ")]
    return "\n".join(filter(None, lines))


def watch_text(overview: Overview) -> str:
    """Empty unless issues are being watched."""
    if not (watch := overview.watch):
        return ""
    spend = f"{spent_dollars(overview.watch_spend)} of {dollars(watch.daily_usd)} in 24 hours"
    waiting = f"; {watch.waiting} waiting for {watch.wanting}" * bool(watch.waiting)
    passed_over = f"; skipped: {listing(list(watch.passed_over))}" * bool(watch.passed_over)
    return f"Watching {watch.tracker.repository.full_name} for the label {watch.label}: {spend}{waiting}{passed_over}."
