"""Turns what a worker reports, by hook, log or note, into its state, and decides what its hooks answer."""

import json
import time
from pathlib import Path

from devspace.supervisor.agents.adapter import HookCall, Moment, Verdict
from devspace.supervisor.agents.events import Event, Kind, Why
from devspace.supervisor.core.task import Cause, State, Task
from devspace.supervisor.runs import inbox
from devspace.supervisor.runs.screening import screen
from devspace.supervisor.spend import caps, meter
from devspace.supervisor.spend.totals import task_totals
from devspace.supervisor.system.text import one_line, printable
from devspace.supervisor.workers import messages, setbacks
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.instructions import REMINDER
from devspace.supervisor.workers.panes import last_words
from devspace.supervisor.workers.session import folder_of, running_adapter, session_of, worker_of

_WORK = (Kind.PROMPTED, Kind.TEXT, Kind.COMMAND_RUNNING, Kind.FILE_CHANGED, Kind.WORKING)


def launch_carrier(run: int) -> str:
    return f"run {run}"


class Listener:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.store = ctx.store

    def hook(self, task: Task, name: str, data: bytes) -> str | None:
        """The reply to the hook call called `name`. None keeps the agent waiting until it is ended."""
        worker = worker_of(task)
        adapter = running_adapter(self.ctx, task)
        try:
            payload = dict(json.loads(data))
        except (ValueError, TypeError):
            return ""
        # `devspace done` ran before the hook that follows it, and must be seen first.
        self.read_inbox()
        session = session_of(self.ctx, task, adapter)
        with self.store.transaction():
            call = adapter.read_hook(session, payload)
            events = [*call.events, *adapter.follow(session)]
            self._record_usage(task, events)
            verdict = self._verdict(task, call, name)
            carries_on = call.moment is Moment.TURN_END and bool(verdict.message)
            for event in events:
                if not (carries_on and event.kind is Kind.COMPLETED):
                    self._apply(task, event, call.subagent if event in call.events else None)
            if call.moment is not Moment.OTHER:
                worker.progress_at = time.time()
            self.store.save(task)
        return adapter.answer_hook(session, payload, verdict)

    def follow(self, task: Task) -> None:
        """Read what the agent's logs have gained."""
        worker = worker_of(task)
        adapter = running_adapter(self.ctx, task)
        before = json.dumps(worker.memory)
        events = adapter.follow(session_of(self.ctx, task, adapter))
        if not events and json.dumps(worker.memory) == before:
            return
        with self.store.transaction():
            self._record_usage(task, events)
            if events:
                self._halt_reason(task)
            for event in events:
                self._apply(task, event, None)
            self.store.save(task)

    def read_inbox(self) -> None:
        for note in inbox.drain(self.ctx.repo.common):
            task = self.store.tasks.get(note.serial)
            if task and _can_report(task) and note.run in (None, worker_of(task).run):
                with self.store.transaction():
                    self._take_note(task, note)
                    self.store.save(task)

    def _take_note(self, task: Task, note: inbox.Note) -> None:
        worker = worker_of(task)
        if note.kind == "done":
            worker.done_at, worker.asked = time.time(), ""
            task.summary = printable(note.text) or task.summary
            task.open_points = [one_line(point, 2000) for point in note.open_points]
            if note.run is None and not (task.at_work or task.at_gate):
                messages.discard(self.store, task)
                task.submitted = ""
                self.store.move(task, State.RUNNING, "finished by a person")
        elif note.kind == "blocked":
            worker.done_at, worker.asked = 0, one_line(note.text, 2000)
            if task.state is State.RUNNING:
                self._wait(task, worker.asked)
        elif note.kind == "set-up":
            worker.set_up, worker.progress_at, task.activity = True, time.time(), "starting"
        elif note.kind == "exit" and worker.live and not worker.ending:
            self.exited(task, note.status, note.step)

    def exited(self, task: Task, status: int | None, step: str = "agent") -> None:
        """The run is over. `status` is None if it was killed or vanished."""
        worker = worker_of(task)
        has_hooks = running_adapter(self.ctx, task).has_hooks
        worker.ending = worker.idle = True
        if not task.at_work:
            return
        if not folder_of(task).worktree.is_dir():
            worker.done_at = 0
            setbacks.restart(self.ctx, task, "the worktree was deleted")
        elif worker.done_at and (has_hooks or not status):
            return
        elif worker.asked or (task.state is State.WAITING and task.cause is Cause.QUESTION and not status):
            self._wait(task, worker.asked or task.reason)
        elif status is None:
            setbacks.restart(self.ctx, task, f"the {step} was killed, or its pane vanished")
        elif status:
            worker.done_at = 0
            what = f"the {step} exited with status {status}{last_words(self.ctx, worker)}"
            if (has_hooks and step == "agent") or setbacks.disk_is_full(self.ctx.repo):
                setbacks.restart(self.ctx, task, what)
            else:
                self.store.move(task, State.FAILED, what)
        elif has_hooks:
            self._wait(task, "the agent was closed before it finished; resume it, or kill it")
        else:
            worker.done_at = time.time()

    def _record_usage(self, task: Task, events: list[Event]) -> None:
        usages = [event.usage for event in events if event.usage]
        if not usages:
            return
        worker, config = worker_of(task), self.ctx.config(task.sprint)
        payer = meter.Payer(task.sprint, task.id, task.serial, "worker", worker.agent, worker.handed_back)
        for usage in usages:
            meter.record(self.store.db, payer, usage, config.prices)
        worker.progress_at, worker.limits_met = time.time(), 0
        caps.warn(self.store, task, config)

    def _halt_reason(self, task: Task) -> str:
        """Why the agent may make no further request. At a cap, this is what pauses it."""
        worker = worker_of(task)
        if not task.keeps_agent:
            return f"devspace has stopped this worker. {task.reason}"
        if not (reason := caps.over_cap(self.store, task, self.ctx.config(task.sprint))):
            return ""
        worker.ending = True
        # Work that is finished needs no more requests, so it goes on to the gate.
        if task.at_work and not worker.done_at:
            self.store.move(task, State.PAUSED, reason, Cause.CAP)
        return reason

    def _verdict(self, task: Task, call: HookCall, name: str) -> Verdict:
        halt = self._halt_reason(task)
        if call.moment is Moment.OTHER:
            return Verdict()
        if halt:
            return Verdict(halt=halt)
        if call.moment is Moment.BEFORE_TOOL and call.command:
            folder = folder_of(task)
            verdict = screen(call.command, call.cwd or folder.worktree, self.ctx.config(task.sprint), folder)
            if verdict.deny:
                self.store.log("refused", f"{one_line(call.command, 100)}: {verdict.deny}", task)
            return verdict
        if call.subagent or call.moment not in (Moment.AFTER_TOOL, Moment.TURN_END):
            return Verdict()
        return Verdict(message=self._message(task, call, name))

    def _message(self, task: Task, call: HookCall, name: str) -> str:
        worker = worker_of(task)
        if repeated := messages.carried(self.store, task, name):
            return repeated
        if not task.at_work:
            return ""
        finished = any(event.kind is Kind.COMPLETED and event.why is Why.NONE for event in call.events)
        if call.moment is Moment.TURN_END and not finished:
            return ""
        if messages.has_waking(self.store, task):
            worker.done_at, worker.asked = 0, ""
            self.store.move(task, State.RUNNING)
        elif call.moment is Moment.TURN_END:
            if worker.done_at or worker.asked or worker.reminded:
                return ""
            worker.reminded = True
            messages.tell(self.store, task, REMINDER)
            self.store.log("reminded", "stopped without `done` or `blocked`", task)
        text = messages.take(self.store, task, name)
        messages.confirm(self.store, task, name)
        return text

    def _apply(self, task: Task, event: Event, subagent: bool | None) -> None:
        """`subagent` is None for an event read from a log."""
        worker = worker_of(task)
        if event.kind is Kind.USAGE:
            return
        worker.heard_from = True
        if event.conversation and not subagent:
            worker.conversation = event.conversation
        if event.kind is Kind.PROMPTED:
            worker.briefed = True
            messages.confirm(self.store, task, launch_carrier(worker.run))
        if event.kind in (Kind.PROMPTED, Kind.COMMAND_RUNNING):
            worker.idle = False
        elif event.kind in (Kind.COMPLETED, Kind.CANCELLED, Kind.FAILED) and not subagent:
            worker.idle = True
        if not task.at_work or worker.ending:
            return
        if event.kind in _WORK or event.kind is Kind.STARTED:
            self._working(task, event, subagent)
        elif event.kind is Kind.NEEDS_INPUT:
            worker.dialog_in_subagent = bool(subagent)
            cause = Cause.QUESTION if event.why is Why.QUESTION else Cause.PROMPT
            self.store.move(task, State.WAITING, event.text or "the agent asks for permission", cause)
        elif worker.done_at or subagent:
            return
        elif event.kind is Kind.FAILED:
            self._failed(task, event)
        elif event.why is Why.BACKGROUND and not worker.asked:
            task.activity = "waiting for its background work"
        elif event.kind is Kind.CANCELLED:
            self._wait(task, worker.asked or "interrupted; it waits to be told what to do")
        else:
            self._wait(task, worker.asked or f"stopped without finishing. {one_line(event.text, 300)}")

    def _working(self, task: Task, event: Event, subagent: bool | None) -> None:
        worker = worker_of(task)
        worker.progress_at = time.time()
        task.activity = _activity(event, folder_of(task).worktree) or task.activity
        if event.kind is Kind.PROMPTED and task.state is State.WAITING:
            worker.asked = ""
        # One agent's work does not answer a dialog that another has open.
        answered = event.kind is Kind.PROMPTED or subagent in (None, worker.dialog_in_subagent)
        working = not worker.idle or worker.dialog_in_subagent
        if task.state is State.RUNNING or (answered and working and not worker.asked):
            worker.dialog_in_subagent = False
            self.store.move(task, State.RUNNING, task.reason if task.cause is Cause.NONE else "")

    def _failed(self, task: Task, event: Event) -> None:
        what = one_line(event.text, 200)
        if event.why is Why.LIMIT:
            setbacks.park(self.ctx, task, what, event.resets_at)
        elif event.why is not Why.AUTH:
            setbacks.restart(self.ctx, task, f"the agent failed: {what}")
        elif not task_totals(self.store.db, task.serial).turns and setbacks.try_another_home(self.ctx, task):
            self.store.move(task, State.READY, f"not logged in; trying another home. {what}")
        else:
            self._wait(task, f"the agent is not logged in; log in, then resume it. {what}")

    def _wait(self, task: Task, reason: str) -> None:
        self.store.move(task, State.WAITING, reason, Cause.QUESTION)


def _can_report(task: Task) -> bool:
    """It has a worktree whose work may yet land."""
    over = task.state in (State.LANDED, State.KILLED) or task.dropped or task.start_over
    return bool(task.worker and task.worker.base) and not over and task.cause is not Cause.ELSEWHERE


def _activity(event: Event, worktree: Path) -> str:
    if event.kind is Kind.COMMAND_RUNNING:
        return f"running {one_line(event.text, 100)}"
    if event.kind is Kind.FILE_CHANGED:
        return f"editing {one_line(event.text.removeprefix(f'{worktree}/'), 100)}"
    if event.kind is Kind.WORKING:
        return one_line(event.text, 100) or "thinking"
    return "thinking" if event.kind is Kind.PROMPTED else ""
