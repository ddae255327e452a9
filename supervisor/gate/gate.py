"""The gate's step: gathers what is waiting to land, runs one round at a time, and records what comes of it."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import NOT_BEGUN, AtGate, HeldUp, InReview, State
from devspace.supervisor.core.task import Evidence, Sprint, Task
from devspace.supervisor.gate import hand_back
from devspace.supervisor.gate.base_check import BaseChecks
from devspace.supervisor.gate.candidate import Submission
from devspace.supervisor.gate.checks import Interrupted
from devspace.supervisor.gate.history import Landing, history_of, record_landings
from devspace.supervisor.gate.landers import LanderMaker, Landers, Terms
from devspace.supervisor.gate.merge_queue import Round
from devspace.supervisor.gate.outcomes import ForReview, ForReviewer, Objection, Obstructed, Outcome, Refusal, Undecided
from devspace.supervisor.gate.retries import Retries, landing_settings
from devspace.supervisor.gate.reviewer import Reviews
from devspace.supervisor.gate.shared import Claim, Machines
from devspace.supervisor.gate.shipping import Offer, Shipment, ShipRequest
from devspace.supervisor.gate.subject_check import SubjectCheck, refusal_of_subject, withdraw_if_past
from devspace.supervisor.gate.target import Obstacle
from devspace.supervisor.gate.watch import TargetState, Watch
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.text import one_line, sentence, short
from devspace.supervisor.workers.agents import successor
from devspace.supervisor.workers.context import Context, until
from devspace.supervisor.workspaces.folders import set_aside_note

T = TypeVar("T")

_HOOK_WAIT = 10
_JOB = "gate"


@dataclass
class _Running:
    sprint: str
    config: Config
    terms: Terms
    round: Round
    submissions: dict[int, Submission] = field(default_factory=dict)
    """By serial, those that the round has and has not yet answered for."""
    cancelled: bool = False


@dataclass(frozen=True)
class _Turn:
    """A person's request for the gate."""

    sprint: str
    work: Callable[[Landers], Any]
    then: Callable[[Any], None]
    failed: Callable[[DevspaceError], None]
    is_due: Callable[[], bool] = lambda: True
    clean: bool = False


class Gate:
    def __init__(self, ctx: Context, sharing: Machines) -> None:
        self.ctx = ctx
        self.sharing = sharing
        self._watch = Watch(ctx)
        self._landers = LanderMaker(ctx, sharing, self._watch, lambda step: ctx.post(partial(self._set_step, step)))
        self._checkers = self._landers.checkers
        self._retries = Retries(ctx, self._watch)
        self._base_checks = BaseChecks(ctx, self._watch)
        self._reviews = Reviews(ctx)
        self._turns: list[_Turn] = []
        self._running: _Running | None = None
        self._status = replace(ctx.store.gate_status(), step="idle", batch=[])
        self._shown = ""
        """The sprint whose target the status describes."""
        self._has_checkout = self._checkers.has_checkout

    @property
    def busy(self) -> bool:
        return self.ctx.busy(_JOB) or bool(self._turns) or self._watch.busy

    @property
    def retrying(self) -> bool:
        """Work is held up by a remote or a checkout, and goes on by itself if the supervisor stays."""
        return self._retries.retrying or self.sharing.retrying

    def tidying(self, sprint: Sprint) -> bool:
        """The sprint's last check may have left processes or a checkout, which are being cleared away."""
        finished = self._running is None or not self._running.submissions
        return not sprint.settled and self._shown == sprint.name and self.ctx.busy(_JOB) and finished

    def is_reading(self, sprint: Sprint) -> bool:
        """Its target has moved, which may yet turn out to have taken a landing away."""
        return not sprint.settled and self._watch.is_reading(sprint)

    def is_using(self, sprint: Sprint) -> bool:
        """Its target, now or in a turn that waits. The checkout of its last check counts until it has gone."""
        has_turn = any(turn.sprint == sprint.name for turn in self._turns)
        return has_turn or (self._shown == sprint.name and self.ctx.busy(_JOB)) or self._watch.is_reading(sprint)

    def reconcile(self) -> None:
        ctx = self.ctx
        submitted = [task for task in ctx.store.tasks.active() if task.at_gate]
        if self._running:
            self._withdraw_changed(self._running)
        if not ctx.stopping.is_set():
            self._reviews.reconcile(submitted)
            line = sorted(filter(self._in_line, submitted), key=lambda task: task.since)
            self._retries.keep_only(submitted)
            withdraw_if_past(ctx)
            self._base_checks.steer(gate_is_wanted=bool(line or self._turns))
            if self._running:
                self._admit_arrivals(self._running, line)
            elif not ctx.busy(_JOB):
                self._start_next(line)
            self._watch.look_at_all()
        self._publish(submitted)

    def check_base(self, sprint: Sprint) -> None:
        """Check its target once a worker is at work, if the gate has nothing else to do."""
        self._base_checks.ask(sprint.name)

    async def check_subject(self, sprint: Sprint) -> None:
        """Post a notice if the hook will refuse its landings. A slow answer is posted without being waited for."""
        ctx, tasks = self.ctx, self.ctx.store.unfinished(sprint.name)
        if not tasks or ctx.config(sprint.name).gate.message:
            return
        if not await (check := SubjectCheck(ctx, sprint, tasks[0])).is_needed():
            return
        answered: list[object] = []

        def ask(landers: Landers) -> Obstacle | None:
            lander = landers(sprint.target)
            return refusal_of_subject(lander.hook, lander.branch.read()[0] or sprint.base, sprint.group, check.task)

        def record(refusal: Obstacle | None) -> None:
            check.record(refusal)
            answered.append(refusal)

        self._turns.append(_Turn(sprint.name, ask, record, answered.append))
        deadline = time.monotonic() + _HOOK_WAIT

        def is_over() -> bool:
            ctx.wake_in(left := deadline - time.monotonic())
            return bool(answered) or left <= 0

        ctx.post()
        await until(is_over)

    def try_again(self, task: Task) -> None:
        self._retries.forget(task)
        transitions.rejoin_line(self.ctx.store, task, "trying the gate again")

    def ship(self, sprint: Sprint, offer: Offer | None, done: Callable[[str | DevspaceError], None]) -> None:
        ctx, request = self.ctx, ShipRequest(self.ctx.store, sprint.name, offer, done)
        if objection := request.objection(sprint):
            done(objection)
            return
        remote = self.sharing.remote(sprint.name, ctx.config(sprint.name).gate.remote or "origin")

        def work(landers: Landers) -> str:
            shipment = Shipment(sprint, landers(sprint.target))
            said = offer(shipment, remote) if offer else shipment.ship(landers(sprint.source or sprint.target))
            return "\n".join([said, *shipment.notes])

        def shipped(text: str) -> None:
            self._set_last(text, ok=True)
            request.succeed(text)

        self._turns.append(_Turn(sprint.name, work, shipped, request.fail, request.is_due, clean=True))
        ctx.post()

    async def take_turn(self, sprint: Sprint, work: Callable[[Landers], T]) -> T:
        """Run `work` in the gate's thread, ahead of the work that waits, and with nothing else landing meanwhile."""
        result: Future[T] = Future()
        self._turns.append(_Turn(sprint.name, work, result.set_result, result.set_exception))
        self.ctx.post()
        await until(result.done)
        return result.result()

    def _in_line(self, task: Task) -> bool:
        ctx = self.ctx
        if self._reviews.is_under_way(task):
            return False
        moving = task.wanted or not ctx.store.sprints[task.sprint].paused
        routine = isinstance(task.status, InReview) and not task.doubt
        if routine and moving and not ctx.config(task.sprint).gate.review:
            transitions.rejoin_line(ctx.store, task, "review is no longer required")
        return isinstance(task.status, AtGate) or (isinstance(task.status, HeldUp) and self._retries.is_due(task))

    def _withdraw_changed(self, running: _Running) -> None:
        for submission in list(running.submissions.values()):
            if self._still_submitted(submission) is None:
                running.round.withdraw(running.submissions.pop(submission.serial))
        if landing_settings(self.ctx.config(running.sprint)) != landing_settings(running.config):
            running.cancelled = True

    def _admit_arrivals(self, running: _Running, line: list[Task]) -> None:
        """A round lasts as long as work keeps coming, unless that would keep anything else from the gate."""
        arrivals = [task for task in line if task.serial not in running.submissions and not self._retries.hung(task)]
        others_wait = any(task.sprint != running.sprint for task in arrivals) or self._due_turn()
        if arrivals and not others_wait and running.terms == Terms.of(self.ctx, running.sprint):
            self._admit(running, arrivals)

    def _admit(self, running: _Running, tasks: list[Task]) -> None:
        # They would only wait their turn behind fetches that get no answer.
        why_not = self.sharing.cut_off(running.sprint)
        for task in tasks:
            if why_not:
                self._retries.postpone(task, Obstructed(why_not), running.config)
                continue
            # Work that is obstructed stays shown as waiting, so that each retry does not alert again.
            if isinstance(task.status, HeldUp) and not self._retries.obstructed(task):
                self.try_again(task)
            running.submissions[task.serial] = Submission.of(task, running.config)
        running.round.admit([running.submissions[task.serial] for task in tasks if not why_not])

    def _due_turn(self) -> _Turn | None:
        return next((turn for turn in self._turns if turn.is_due()), None)

    def _still_submitted(self, submission: Submission) -> Task | None:
        task = self.ctx.store.tasks.get(submission.serial)
        return task if task and submission.stands_for(task) else None

    def _start_next(self, line: list[Task]) -> None:
        # Work that hung the check before would hold up, and be halved out of, any batch that it joined.
        line = [task for task in line if not self._retries.hung(task)] or line[:1]
        if turn := self._due_turn():
            self._start_turn(turn)
        elif line:
            self._start_round([task for task in line if task.sprint == line[0].sprint])
        elif base := self._base_checks.begin():
            terms = Terms.of(self.ctx, base.sprint.name)
            landers = self._landers.of(base.sprint, terms, lambda: self.ctx.stopping.is_set() or base.interrupted())
            self._start(base.sprint, partial(base.run, landers), self._base_checks.end, self._base_checks.end)
        elif self._has_checkout and not self._is_work_coming():
            self._has_checkout = False
            self.ctx.background(_JOB, self._checkers.discard, lambda _: self._name_set_aside(), self._log_failure)

    def _is_work_coming(self) -> bool:
        store = self.ctx.store
        moving = (sprint.name for sprint in store.open_sprints() if not sprint.settled)
        return any(map(store.tasks.waiting, moving)) or any(map(self._on_its_way, store.tasks.active()))

    def _on_its_way(self, task: Task) -> bool:
        """Whether the gate's checkout may soon be needed for it."""
        coming = task.state in NOT_BEGUN and not (task.dropped or self.ctx.store.sprints[task.sprint].settled)
        return coming or task.state in (State.RUNNING, State.LANDING) or self._retries.obstructed(task)

    def _start_round(self, tasks: list[Task]) -> None:
        ctx, sprint = self.ctx, self.ctx.store.sprints[tasks[0].sprint]
        self._base_checks.forget(sprint.name)

        def settled(submission: Submission, outcome: Outcome, evidence: Sequence[Evidence] | None = None) -> None:
            if running.submissions.get(submission.serial) is submission:
                del running.submissions[submission.serial]
            self._record(running.config, submission, outcome, evidence)

        def failed(error: Exception) -> None:
            for submission in round_.waiting():
                settled(submission, Obstructed(sentence(error)))

        def interrupted() -> bool:
            return ctx.stopping.is_set() or running.cancelled or round_.holds_withdrawn_work()

        round_ = Round(
            lambda *news: ctx.post(partial(settled, *news)),
            lambda *news: ctx.post(partial(self._keep_evidence, *news)),
        )
        running = _Running(sprint.name, ctx.config(sprint.name), Terms.of(ctx, sprint.name), round_)
        self._admit(running, tasks)
        if running.submissions:
            landers, history = (
                self._landers.of(sprint, running.terms, interrupted),
                history_of(ctx.repo.git, sprint.name),
            )
            self._running = running
            self._start(sprint, lambda: round_.run(landers(sprint.target), history), lambda _: None, failed)

    def _start_turn(self, turn: _Turn) -> None:
        def failed(error: Exception) -> None:
            if not isinstance(error, DevspaceError):
                why = "the supervisor was stopped" if isinstance(error, Interrupted) else sentence(error)
                error = DevspaceError(f"The gate did not finish: {why}", status=Exit.FAILED)
            self._set_last(error.message, ok=False)
            turn.failed(error)

        self._turns.remove(turn)
        sprint = self.ctx.store.sprints[turn.sprint]
        landers = self._landers.of(sprint, Terms.of(self.ctx, sprint.name), self.ctx.stopping.is_set, turn.clean)
        self._start(sprint, partial(turn.work, landers), turn.then, failed)

    def _start(
        self,
        sprint: Sprint,
        work: Callable[[], str | None],
        then: Callable[..., None],
        failed: Callable[[Exception], None],
    ) -> None:
        def work_and_sweep() -> str | None:
            try:
                return work()
            finally:
                self._checkers.sweep()

        def end(callback: Callable[..., None], result: object) -> None:
            self._running = None
            self._set_step("idle")
            self._has_checkout = self._checkers.has_checkout
            self._name_set_aside()
            callback(result)

        self._shown = sprint.name
        self._set_step("merging")
        self.ctx.background(_JOB, work_and_sweep, partial(end, then), partial(end, failed))

    def _record(
        self, config: Config, submission: Submission, outcome: Outcome, evidence: Sequence[Evidence] | None = None
    ) -> None:
        store = self.ctx.store
        # For a landing git is the truth, whatever became of the task in the instant that the branch was moving.
        task = store.tasks[submission.serial] if isinstance(outcome, Landing) else self._still_submitted(submission)
        if task is None or task.state is State.LANDED:
            return
        if evidence is not None:
            task.evidence = submission.renewed(evidence)
        if isinstance(outcome, Landing):
            target = store.sprints[task.sprint].target
            unchecked = "" if config.gate.check else " (unchecked)"
            reason = f"landed on {target}{unchecked} as {short(outcome.commit)}"
            record_landings(store, self.ctx.repo.git, [(task, outcome, reason)])
            self._set_last(f"{task.id} landed on {target}{unchecked}.", ok=True)
        else:
            self._record_setback(config, task, outcome)

    def _keep_evidence(self, submission: Submission, evidence: Sequence[Evidence]) -> None:
        if task := self._still_submitted(submission):
            task.evidence = submission.renewed(evidence)
            self.ctx.store.save(task)

    def _record_setback(self, config: Config, task: Task, outcome: Objection | Claim) -> None:
        store = self.ctx.store
        match outcome:
            case Refusal():
                hand_back.refuse(store, task, outcome, config.gate.attempts, successor(task, config))
                self._set_last(f"{task.id} {outcome.reason}", ok=False)
            case ForReview(doubt):
                doubt = one_line(doubt, 300)
                why = f"{doubt.removesuffix('.')}. Review it" if doubt else "ready for review"
                reason = f"{why}: devspace approve {task.key}, or devspace reject {task.key} COMMENTS"
                transitions.await_review(store, task, reason, doubt)
            case ForReviewer():
                self._reviews.start(task)
            case Claim():
                self.sharing.give_way(task, outcome)
            case Undecided() | Obstructed():
                self._retries.postpone(task, outcome, config)
                self._set_last(outcome.reason, ok=False)

    def _set_step(self, step: str) -> None:
        if step != self._status.step:
            self._status.step, self._status.step_since = step, time.time()

    def _set_last(self, text: str, ok: bool) -> None:
        self._status.last, self._status.last_ok = one_line(text, 500), ok

    def _name_set_aside(self) -> None:
        self.ctx.store.set_notice("set aside", set_aside_note(self.ctx.repo))

    def _log_failure(self, error: Exception) -> None:
        self.ctx.store.log("gate", f"The gate's checkout could not be removed: {sentence(error)}")

    def _publish(self, submitted: list[Task]) -> None:
        store, status = self.ctx.store, self._status
        status.sprint = "" if status.step == "idle" else self._shown
        status.batch = [submission.key for submission in self._running.round.being_checked()] if self._running else []
        status.line = [task.key for task in submitted if task.state is State.LANDING and task.key not in status.batch]
        sprints = sorted(store.open_sprints(), key=lambda sprint: (not sprint.settled, sprint.name == self._shown))
        if sprints:
            shown = store.sprints[self._running.sprint] if self._running else sprints[-1]
            state = self._watch.states.get(shown.name, TargetState())
            status.check = self.ctx.config(shown.name).gate.check or "unchecked"
            status.target = "" if shown.to_cut else shown.target
            status.ahead, status.behind = state.ahead, state.behind
        store.set_note("gate", vars(status))
