"""What the app says about jobs, plans and sprints. Everything returned is escaped."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from devspace.supervisor.api.agents import Event, Kind
from devspace.supervisor.api.basics import one_line, plural
from devspace.supervisor.api.jobs import IN_QUEUE, Draft, JobResult
from devspace.supervisor.api.spend import Totals, count, dollars, spent_dollars
from devspace.supervisor.api.sprints import Report, standing
from devspace.supervisor.api.tasks import Flag, Task, finding_text, findings
from devspace.tui.slack.markup import FENCE, code_block, escape

ASKS_FOR_PLAN = "NEEDS-A-PLAN"
INSTRUCTIONS = f"""\
You are answering in a Slack thread, and the person sees only your last message. Write it as short plain text.
Put each thing that is unfinished, untested or for them to decide on a line of its own that begins "Open:".
You work in a copy of the repository, and your edits are committed for you.
If the request is too large for one session and splits into parts that several agents could do side by side,
change nothing and answer with only {ASKS_FOR_PLAN}. It is then planned as a sprint.
"""
SEE_IMAGES = (
    "Look at the attached images. If your tools cannot open them here, make copies, and delete those afterwards."
)
HELP = (
    "Say what you want done. Begin with `plan` to have it split into a sprint for several workers. "
    "Replies continue the conversation, and `stop` cancels."
)
COMMAND, EDITING, THINKING = "running a command", "editing files", "thinking"
KEPT_OVER = {(IN_QUEUE, COMMAND), (EDITING, THINKING)}
"""A CLI may announce a command after its hook has queued it, and an edit is over before it could be shown."""
LONGEST_ANSWER = 60_000
_ABOUT_LINES = (Flag.CHECK_EDITED, Flag.TESTS_DROPPED, Flag.TESTS_EDITED)
_LISTED_FILES = 30
_OPEN = re.compile(r"^[-*• ]*Open:\**[ \t]*(\S.*)\n?", re.MULTILINE)


def activity(event: Event) -> str:
    """Empty if the event says nothing new. Commands are not shown: they may hold secrets."""
    if event.kind == Kind.COMMAND_RUNNING:
        return COMMAND
    if event.kind == Kind.FILE_CHANGED:
        return EDITING
    if event.kind == Kind.WORKING and event.text and not event.tool:
        return one_line(event.text)
    return THINKING if event.kind in (Kind.STARTED, Kind.WORKING) else ""


def job_report(result: JobResult, kept_in: Path | None) -> list[str]:
    """`kept_in` holds the whole of an answer that is too long to post."""
    answer = _OPEN.sub("", result.text[:LONGEST_ANSWER]).strip()
    points = [result.error] if result.error else []
    points += _OPEN.findall(result.text[:LONGEST_ANSWER])
    if result.refused:
        points.append(result.refusals)
    if kept_in:
        points.append(f"The answer is cut short here. All of it is in {kept_in}")
    results = [escape(answer) + (f"\n{FENCE}" if answer.count(FENCE) % 2 else "")] if answer else []
    if result.files:
        more = len(result.files) - _LISTED_FILES
        listed = "\n".join([*map(one_line, result.files[:_LISTED_FILES]), *([f"and {more} more"] if more > 0 else [])])
        where = f"on the branch {result.branch}" if result.branch else f"in {result.folder}"
        results.append(f"{plural(len(result.files), 'file')} changed, {escape(where)}\n{code_block(listed)}")
    return _report(results or ["None."], points, [_spend(result.totals)])


def sprint_report(report: Report) -> list[str]:
    results = [escape(standing(report))]
    for task in report.results:
        results.append(_bullets([f"{task.id} {task.spec.title}" + (f": {task.summary}" if task.summary else "")]))
        results.append(_bullets(report.evidence(task), "    ◦"))
    if report.results and report.sprint.source and report.sprint.source != report.sprint.target:
        command = f"devspace ship {os.path.relpath(report.sprint.ledger or '.', report.sprint.checkout)}"
        results.append(escape(f"To bring that into {report.sprint.source}, run: {command}"))
    spend = [_spend(report.total), _bullets(f"{name}: {spent_dollars(totals)}" for name, totals in report.spend)]
    return _report(results, [f"{name} {point}" for name, point in report.open_points], spend)


def evidence(task: Task) -> list[str]:
    """For a decision, so with every line of the diff that a flag is about. A command's output may hold a secret."""
    sections = []
    for found in findings(task):
        sections.append(_bullets([finding_text(found)]))
        sections += [code_block(found.details)] if found.flag in _ABOUT_LINES and found.details else []
    return sections


def plan(draft: Draft, spent: Totals, sprint_cap: float) -> list[str]:
    """The whole ledger, since that is what Start agrees to."""
    return [
        f"*Plan: {plural(len(draft.tasks), 'task')}*",
        code_block(draft.text.strip()),
        _bullets(draft.warnings),
        escape(f"Planning cost {spent_dollars(spent)}; the sprint stops at {dollars(sprint_cap)}. Reply to change it."),
    ]


def _report(results: list[str], open_points: list[str], spend: list[str]) -> list[str]:
    parts = {"Results": results, "Open points": [_bullets(open_points) or "None."], "Spend": spend}
    return ["\n".join([f"*{title}*", *filter(None, lines)]) for title, lines in parts.items()]


def _bullets(lines: Iterable[str], sign: str = "•") -> str:
    return "\n".join(f"{sign} {escape(one_line(line, 2000))}" for line in lines)


def _spend(totals: Totals) -> str:
    if totals == Totals():
        return "None reported."
    return escape(f"{spent_dollars(totals)} for {plural(totals.turns, 'turn')} and {count(totals.tokens)} tokens")
