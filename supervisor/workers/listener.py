"""Turns what a worker reports, by hook, log or note, into its status."""

import time
from pathlib import Path

from devspace.supervisor.agents.adapter import HookCall, Json, Moment, Verdict
from devspace.supervisor.agents.events import Event, Kind, Why
from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.status import Asking, Killed, Landed, Remote, Running, State
from devspace.supervisor.core.task import Task
from devspace.supervisor.core.worker import RUNNING_ITS_COMMAND, Done, Exited, Question
from devspace.supervisor.runs import inbox
from devspace.supervisor.runs.agent import Reading
from devspace.supervisor.spend import caps
from devspace.supervisor.system.errors import Exit
from devspace.supervisor.system.text import one_line, printable
from devspace.supervisor.workers import setbacks
from devspace.supervisor.workers.agents import running_adapter
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.instructions import REMINDER
from devspace.supervisor.workspaces.sandbox.hints import with_advice
from devspace.supervisor.workspaces.scope import outside_now

_WORK = (Kind.STARTED, Kind.PROMPTED, Kind.TEXT, Kind.COMMAND_RUNNING, Kind.FILE_CHANGED, Kind.WORKING)


class Listener:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.store = ctx.store

    def hear(self, task: Task, reading: Reading, memory: Json, hook: str = "") -> Verdict:
        """Record a reading together with the adapter's notes of how far it has read, and answer the hook, if any."""
        worker, call = task.begun, reading.call
        with self.store.transaction():
            worker.conversation.memory = memory
            self._record_usage(task, reading)
            halt = self._halt_reason(task)
            verdict = reading.verdict(lambda _: halt, lambda: self._message(task, call, hook))
            if verdict.deny:
                self.store.log(
                    "refused", f"{one_line(call.command or ' '.join(call.writes), 100)}: {verdict.deny}", task
                )
            carries_on = call.moment is Moment.TURN_END and bool(verdict.message)
            for events, subagent in ((call.events, call.subagent), (reading.logged, None)):
                for event in events:
                    if not (carries_on and event.kind is Kind.COMPLETED):
                        self._apply(task, event, subagent)
            if call.moment is not Moment.OTHER:
                worker.run.progress_at = time.time()
            self.store.save(task)
        return verdict

    def has_notes(self, task: Task) -> bool:
        """Whether it may have left any. Far cheaper than `read_inbox`, which looks into every confined worker's."""
        folders = [inbox.inbox_dir(self.ctx.repo.common), *([task.begun.files.inbox] if task.confined else [])]
        return any(next(folder.glob("*.json"), None) for folder in folders)

    def read_inbox(self) -> None:
        confined = {
            task.begun.files.inbox: (task.serial, task.begun.run.number)
            for task in self.store.tasks.active()
            if task.workspace and task.confined
        }
        for note in inbox.drain(inbox.inbox_dir(self.ctx.repo.common), confined):
            task = self.store.tasks.get(note.serial)
            if task and _can_report(task) and note.run in (None, task.begun.run.number):
                with self.store.transaction():
                    self._take_note(task, note)
                    self.store.save(task)

    def _take_note(self, task: Task, note: inbox.Note) -> None:
        worker, run = task.begun, task.begun.run
        if note.kind in ("done", "outside"):
            task.summary = printable(note.text or note.no_change) or task.summary
            task.open_points = [one_line(point, 2000) for point in note.open_points]
            task.no_change = one_line(note.no_change, 2000)
            run.done_refused = note.kind == "outside"
        if note.kind == "outside":
            task.outside_scope = note.outside_scope
            self.store.log("scope", f"`done` refused files outside its scope: {', '.join(note.outside_scope)}", task)
        elif note.kind == "done":
            worker.report = Done(time.time(), by_hand=note.run is None)
            if note.run is None and not (task.at_work or task.at_gate):
                messages.discard(self.store, task)
                transitions.finish_by_hand(self.store, task)
            elif note.run is None and isinstance(task.status, Asking) and not messages.has_waking(self.store, task):
                transitions.work(self.store, task)
        elif note.kind == "blocked":
            worker.report = Question(with_advice(one_line(note.text, 2000), worker.files, note.text))
            if task.state is State.RUNNING:
                transitions.ask(self.store, task, worker.question)
        elif note.kind == "set-up":
            run.set_up, run.progress_at = True, time.time()
            run.activity = "starting" if running_adapter(self.ctx, task).has_hooks else RUNNING_ITS_COMMAND
        elif note.kind == "exit" and run.live and not run.ending:
            self._exited(task, Exited(None if (note.status or 0) < 0 else note.status, note.step))

    def _exited(self, task: Task, exited: Exited) -> None:
        worker, run = task.begun, task.begun.run
        run.exited = exited
        run.end()
        # An exit status is the last word of a program without hooks, and must count even if a pause comes first.
        if task.state is not State.RUNNING or worker.question or running_adapter(self.ctx, task).has_hooks:
            return
        # A script that ends with `devspace done` exits as that did. While the fault stands, the gate hands it back.
        if exited.status == Exit.FAILED and run.done_refused and outside_now(worker.files):
            exited = run.exited = Exited(0, exited.step)
        if exited.status == 0:
            worker.report = Done(time.time())
        elif exited.status:
            worker.report = None

    def _record_usage(self, task: Task, reading: Reading) -> None:
        if not reading.usage:
            return
        config = self.ctx.config(task.sprint)
        caps.task_allowance(self.store, task, config).spend(*reading.usage)
        task.begun.run.progress_at, task.begun.setbacks.rate_limits = time.time(), 0
        caps.warn(self.store, task, config)

    def _halt_reason(self, task: Task) -> str:
        """Why the agent may make no further request. At a cap, this is what pauses it."""
        if not task.keeps_agent:
            return f"devspace has stopped this worker. {task.reason}"
        if reason := caps.over_cap(self.store, task, self.ctx.config(task.sprint)):
            task.begun.run.end()
            # Work that is finished needs no more requests, so it goes on to the gate.
            if task.at_work and not task.begun.is_done:
                transitions.reach_cap(self.store, task, reason)
        return reason

    def _message(self, task: Task, call: HookCall, hook: str) -> str:
        worker = task.begun
        if repeated := messages.carried(self.store, task, hook):
            return repeated
        finished = any(event.kind is Kind.COMPLETED and event.why is Why.NONE for event in call.events)
        if not task.at_work or (call.moment is Moment.TURN_END and not finished):
            return ""
        if messages.has_waking(self.store, task):
            worker.report = None
            transitions.work(self.store, task)
        elif call.moment is Moment.TURN_END:
            if worker.report or worker.run.reminded:
                return ""
            worker.run.reminded = True
            messages.tell(self.store, task, REMINDER)
            self.store.log("reminded", "stopped without `done` or `blocked`", task)
        text = messages.take(self.store, task, hook)
        messages.confirm(self.store, task, hook)
        return text

    def _apply(self, task: Task, event: Event, subagent: bool | None) -> None:
        """`subagent` is None for an event read from a log."""
        worker, run = task.begun, task.begun.run
        if event.kind is Kind.USAGE:
            return
        run.heard_from = True
        if event.conversation and not subagent:
            worker.conversation.id = event.conversation
        if event.kind is Kind.PROMPTED:
            worker.conversation.briefed = True
            messages.confirm(self.store, task, messages.by_launch(run.number))
        if event.kind in (Kind.PROMPTED, Kind.COMMAND_RUNNING):
            run.idle = False
        elif event.kind in (Kind.COMPLETED, Kind.CANCELLED, Kind.FAILED) and not subagent:
            run.idle = True
        if not task.at_work or run.ending:
            return
        if event.kind in _WORK:
            self._working(task, event, subagent)
        elif event.kind is Kind.NEEDS_INPUT:
            run.dialog_in_subagent = bool(subagent)
            wait = transitions.ask if event.why is Why.QUESTION else transitions.open_dialog
            wait(self.store, task, event.text or "the agent asks for permission")
        elif not (worker.is_done or subagent):
            self._turn_ended(task, event)

    def _working(self, task: Task, event: Event, subagent: bool | None) -> None:
        worker, run = task.begun, task.begun.run
        run.progress_at = time.time()
        run.activity = _activity(event, worker.files.worktree) or run.activity
        if event.kind is Kind.PROMPTED and task.state is State.WAITING and worker.question:
            worker.report = None
        # One agent's work does not answer a dialog that another has open.
        answered = event.kind is Kind.PROMPTED or subagent in (None, run.dialog_in_subagent)
        working = not run.idle or run.dialog_in_subagent
        if task.state is State.RUNNING or (answered and working and not worker.question):
            run.dialog_in_subagent = False
            if not isinstance(task.status, Running):
                transitions.work(self.store, task)

    def _turn_ended(self, task: Task, event: Event) -> None:
        question = task.begun.question
        if event.kind is Kind.FAILED:
            setbacks.after_failure(self.ctx, task, event)
        elif event.why is Why.BACKGROUND and not question:
            task.begun.run.activity = "waiting for its background work"
        elif event.kind is Kind.CANCELLED:
            transitions.ask(self.store, task, question or "interrupted; it waits to be told what to do")
        else:
            transitions.ask(self.store, task, question or f"stopped without finishing. {one_line(event.text, 300)}")


def _can_report(task: Task) -> bool:
    """It has a worktree whose work may yet land."""
    over = isinstance(task.status, Landed | Killed | Remote) or task.dropped
    return task.workspace is not None and not over and not task.begun.start_over


def _activity(event: Event, worktree: Path) -> str:
    if event.kind is Kind.COMMAND_RUNNING:
        return f"running {one_line(event.text, 100)}"
    if event.kind is Kind.FILE_CHANGED:
        return f"editing {one_line(event.text.removeprefix(f'{worktree}/'), 100)}"
    if event.kind is Kind.WORKING:
        return one_line(event.text, 100) or "thinking"
    return "thinking" if event.kind is Kind.PROMPTED else ""
