"""Follows the sprints that threads have started: one progress message each, a button for each decision, a report."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from devspace.supervisor.api.basics import mask, one_line, plural
from devspace.supervisor.api.client import MOST_RESTARTS, Client
from devspace.supervisor.api.jobs import IN_QUEUE
from devspace.supervisor.api.overview import Overview, read_overview
from devspace.supervisor.api.queue import read_queues
from devspace.supervisor.api.repository import Repo
from devspace.supervisor.api.sprints import build_report
from devspace.supervisor.api.tasks import ENDED, Action, Cause, Sprint, State, Task, available_actions
from devspace.supervisor.api.worktrees import file_diffs
from devspace.tui.slack import wording
from devspace.tui.slack.markup import code_block, escape
from devspace.tui.slack.outbox import Button, Outbox
from devspace.tui.slack.state import Thread
from devspace.tui.wording import approval_text

LONGEST_DIFF = 12_000
OUTDATED = "No longer needed."
_SHOWN_TASKS = 12
_HEADLINES = {Cause.CAP: "Cap reached", Cause.QUESTION: "Question", Cause.PROMPT: "Dialog open"}


@dataclass
class Ask:
    """Something that waits for a person."""

    sections: list[str]
    buttons: list[Button] = field(default_factory=list)


class Follower:
    def __init__(self, repo: Repo, outbox: Outbox) -> None:
        self.repo, self.outbox, self.state = repo, outbox, outbox.state
        self._restarts = 0

    def look(self) -> None:
        # A request that is under way is about to change the sprint, and to say so first.
        busy = {request.thread for stage in ("waiting", "running") for request in self.state.requests(stage)}
        if not (threads := [thread for thread in self.state.followed() if thread.id not in busy]):
            return
        overview = read_overview(self.repo, recent=0)
        for thread in threads:
            if sprint := overview.sprints.get(thread.sprint):
                self._follow(thread, sprint, overview)
        self._revive(overview, threads)

    def _follow(self, thread: Thread, sprint: Sprint, overview: Overview) -> None:
        tasks = [task for task in overview.tasks if task.sprint == sprint.name]
        prefix = f"{thread.id}/sprint/{_digest(sprint.name)}"
        self.outbox.show(thread.id, f"{prefix}/progress", _progress(tasks, overview.notices))
        asks = {f"{prefix}/ask/{_digest(matter)}": task for matter, task in _waiting_for_a_person(sprint, tasks)}
        for name in self.outbox.names(thread.id, f"{prefix}/ask/") - asks.keys():
            self.outbox.withdraw(name, OUTDATED)
            self.outbox.forget(name)
        for name, task in asks.items():
            if not self.outbox.content(name):
                ask = self._ask(sprint, task)
                self.outbox.post(thread.id, name, ask.sections, ask.buttons)
        report = f"{prefix}/report/{_digest([(task.id, task.state, task.since) for task in tasks])}"
        if sprint.settled and not asks:
            for name in self.outbox.names(thread.id, f"{prefix}/report/") - {report}:
                self.outbox.withdraw(name, OUTDATED)
            self._report(thread, sprint, tasks, report)

    def _report(self, thread: Thread, sprint: Sprint, tasks: list[Task], name: str) -> None:
        if not self.outbox.content(name):
            failed = any(task.state is State.FAILED for task in tasks)
            buttons = [_button("Retry failed tasks", "retry_failed", sprint.name)] if failed else []
            self.outbox.post(thread.id, name, wording.sprint_report(build_report(self.repo, sprint.name)), buttons)
        if all(task.state is State.LANDED for task in tasks):
            self.state.change(thread.id, following=False)

    def _ask(self, sprint: Sprint, task: Task | None) -> Ask:
        if task is None:
            return Ask(["The sprint is paused, with all work kept."], [_button("Resume", "start", sprint.name)])
        title = escape(f"{task.id} {one_line(task.spec.title)}")
        if task.cause is Cause.APPROVAL:
            lead = f"*Approval needed.* {escape(task.id)} reaches outside the repository."
            sections = [lead, escape(approval_text(task, sprint))]
        elif task.cause is Cause.REVIEW:
            how = escape(f"To send it back with comments, begin a reply with {task.id}.")
            lead = f"*Review needed.* {title}\n{escape(task.summary)}"
            sections = [lead, *wording.evidence(task), *self._diff(sprint, task), how]
        else:
            sections = [f"*{_HEADLINES.get(task.cause, 'Stuck')}.* {title}: {escape(task.reason)}"]
        buttons = {
            Action.APPROVE: _button("Approve", "approve", task.key, task.digest(sprint)),
            Action.REJECT: _button("Reject", "reject", task.key),
            Action.GRANT: _button("Grant more and continue", "resume", task.key),
            Action.RESUME: _button("Resume", "resume", task.key),
        }
        hints = {Action.SEND: "Reply here to answer.", Action.ATTACH: f"To attach, run: devspace attach {task.key}"}
        steps = available_actions(task).suggested
        sections[-1] += "".join(f"\n{escape(hints[action])}" for action in steps if action in hints)
        return Ask(sections, [buttons[action] for action in steps if action in buttons])

    def _diff(self, sprint: Sprint, task: Task) -> list[str]:
        diffs = file_diffs(self.repo, task, sprint.target)
        listing = "\n".join(f"{diff.path} +{diff.added} -{diff.removed}" for diff in diffs)
        patch = mask(f"{listing}\n\n" + "\n".join(diff.patch for diff in diffs))
        cut = ["The diff is cut short here. For all of it, press `d` in `devspace`."] * (len(patch) > LONGEST_DIFF)
        return [code_block(patch[:LONGEST_DIFF]), *cut]

    def _revive(self, overview: Overview, threads: list[Thread]) -> None:
        """As `run` does: with no supervisor, the workers are held at their next hook."""
        sprints = filter(None, (overview.sprints.get(thread.sprint) for thread in threads))
        if not any(sprint.active and not sprint.settled for sprint in sprints):
            self._restarts = 0
        elif overview.supervisor is None and self._restarts < MOST_RESTARTS:
            self._restarts += 1
            Client(self.repo).connect_pid()


def _waiting_for_a_person(sprint: Sprint, tasks: list[Task]) -> Iterator[tuple[object, Task | None]]:
    """Each with a value that changes if it is a new matter. None stands for the sprint itself."""
    if sprint.paused:
        if any(task.state not in ENDED for task in tasks):
            yield "paused", None
        return
    # One grant lifts the sprint's cap for all the tasks that have yet to begin.
    unstarted = [task for task in tasks if task.state is State.READY and task.cause is Cause.CAP]
    for task in tasks:
        if task.needs_person and task.state is not State.FAILED and task not in unstarted[1:]:
            granted = (task.extra_usd, task.extra_turns, sprint.extra_usd) if task.cause is Cause.CAP else ()
            yield (task.serial, task.cause, task.since, task.digest(sprint), task.submitted, granted), task


def _progress(tasks: list[Task], notices: list[str]) -> str:
    states = Counter(task.state for task in tasks)
    others = "".join(f", {number} {state}" for state, number in states.items() if state is not State.LANDED)
    moving = [task for task in tasks if task.state in (State.RUNNING, State.LANDING)][:_SHOWN_TASKS]
    queued = {entry.worker for entry in read_queues()[0].waiting} if moving else set()
    lines = [f"• {task.id} {one_line(task.spec.title, 60)}: {_activity(task, queued)}" for task in moving]
    standing = f"{states[State.LANDED]} of {plural(len(tasks), 'task')} landed{others}"
    return escape("\n".join([standing, *lines, *(one_line(notice) for notice in notices[:3])]))


def _activity(task: Task, queued: set[str]) -> str:
    """Without the command or path that `task.activity` names: a command may hold a secret."""
    if task.state is State.LANDING:
        return "at the gate"
    if task.worker and task.worker.folder in queued:
        return IN_QUEUE
    return {"running": wording.COMMAND, "editing": wording.EDITING}.get(task.activity.partition(" ")[0], "working")


def _button(label: str, operation: str, *arguments: str) -> Button:
    return Button(label, operation, {"with": list(arguments)})


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
