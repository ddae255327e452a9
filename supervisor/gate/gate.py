"""The gate's step: gathers what is waiting to land, runs one round at a time, and records what comes of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.task import NOT_BEGUN, Cause, Sprint, State, Task
from devspace.supervisor.gate import hand_back
from devspace.supervisor.gate.candidate import Refusal, Submission
from devspace.supervisor.gate.checks import Checker, Setting
from devspace.supervisor.gate.history import Landing, history_of, landing_message, record_landing
from devspace.supervisor.gate.landing import Memory, Track
from devspace.supervisor.gate.merge_queue import ForReview, Obstructed, Outcome, Round, Undecided
from devspace.supervisor.gate.retries import Parking, landing_settings
from devspace.supervisor.gate.ship_request import ShipRequest
from devspace.supervisor.gate.shipping import Shipment
from devspace.supervisor.gate.target import Branch, ledger_paths
from devspace.supervisor.gate.watch import Sighting, Watch
from devspace.supervisor.gate.wording import sentence, short
from devspace.supervisor.machines.claims import Claim
from devspace.supervisor.machines.sharing import Sharing
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.text import one_line
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workspaces.copies import copied_files

_JOB = "gate"


@dataclass
class _Running:
    sprint: str
    config: Config
    round: Round
    cancelled: bool = False


class Station:
    def __init__(self, ctx: Context, sharing: Sharing) -> None:
        self.ctx = ctx
        self.sharing = sharing
        self._checker = Checker(ctx.repo)
        self._memory = Memory()
        self._watch = Watch(ctx)
        self._parking = Parking(ctx)
        self._shipments: list[ShipRequest] = []
        self._running: _Running | None = None
        self._status = replace(ctx.store.gate_status(), step="idle", batch=[])
        self._shown = ""
        """The sprint whose target the status describes."""
        self._has_checkout = self._checker.folder.path.exists()

    @property
    def busy(self) -> bool:
        return self.ctx.busy(_JOB) or bool(self._shipments) or self._watch.busy

    @property
    def retrying(self) -> bool:
        """Work is held up by a remote or a checkout, and goes on by itself if the supervisor stays."""
        return self._parking.retrying or self.sharing.retrying

    def tidying(self, sprint: Sprint) -> bool:
        """The sprint's last check may have left processes or a checkout, which are being cleared away."""
        finished = self._running is None or not self._running.round.unfinished
        return not sprint.settled and self._shown == sprint.name and self.ctx.busy(_JOB) and finished

    def reconcile(self) -> None:
        ctx = self.ctx
        submitted = [task for task in ctx.store.tasks.values() if task.at_gate]
        if self._running:
            self._withdraw_changed(self._running)
        if not ctx.stopping.is_set():
            line = sorted(filter(self._in_line, submitted), key=lambda task: task.since)
            self._parking.keep_only(submitted)
            if not ctx.busy(_JOB):
                self._start_next(line)
            for sprint in ctx.store.sprints.values():
                self._watch.look(sprint)
        self._publish(submitted)

    def approve(self, task: Task) -> str:
        self._require_review(task)
        task.reviewed = task.submitted
        self.ctx.store.move(task, State.LANDING, f"approved at {short(task.submitted)}")
        return f"{task.id} is approved, and lands once it passes the gate."

    def reject(self, task: Task, comments: str) -> str:
        self._require_review(task)
        hand_back.return_with_comments(self.ctx.store, task, comments)
        return f"{task.id} has gone back to its worker."

    def requeue(self, task: Task) -> str:
        self._parking.forget(task)
        self.ctx.store.move(task, State.LANDING, "trying the gate again")
        return f"{task.id} is back in line at the gate."

    def ship(self, sprint: Sprint, pull_request: bool, done: Callable[[str | DevspaceError], None]) -> None:
        request = ShipRequest(self.ctx.store, sprint.name, pull_request, done)
        if objection := request.objection(sprint):
            done(objection)
        else:
            self._shipments.append(request)
            self.ctx.post()

    def _require_review(self, task: Task) -> None:
        if task.cause is not Cause.REVIEW:
            raise DevspaceError(f"{task.id} is {task.state}, not waiting for review.")

    def _in_line(self, task: Task) -> bool:
        if task.cause is Cause.REVIEW and not self.ctx.config(task.sprint).gate.review:
            self.ctx.store.move(task, State.LANDING, "review is no longer required")
        return task.state is State.LANDING or (task.cause is Cause.GATE and self._parking.is_due(task))

    def _withdraw_changed(self, running: _Running) -> None:
        for submission in running.round.submissions:
            if self._still_submitted(submission) is None:
                running.round.withdrawn.add(submission.serial)
        if landing_settings(self.ctx.config(running.sprint)) != landing_settings(running.config):
            running.cancelled = True

    def _still_submitted(self, submission: Submission) -> Task | None:
        task = self.ctx.store.tasks.get(submission.serial)
        return task if task and task.at_gate and task.submitted == submission.commit else None

    def _start_next(self, line: list[Task]) -> None:
        # Work that hung the check before would hold up, and be halved out of, any batch that it joined.
        line = [task for task in line if not self._parking.hung(task)] or line[:1]
        if request := next((one for one in self._shipments if one.is_due()), None):
            self._shipments.remove(request)
            self._start_shipment(request)
        elif line:
            self._start_round([task for task in line if task.sprint == line[0].sprint])
        elif self._has_checkout and not any(map(self._on_its_way, self.ctx.store.tasks.values())):
            self._has_checkout = False
            self.ctx.background(_JOB, self._checker.discard, lambda _: None, self._log_failure)

    def _on_its_way(self, task: Task) -> bool:
        """Whether the gate's checkout may soon be needed for it."""
        coming = task.state in NOT_BEGUN and not (task.dropped or self.ctx.store.sprints[task.sprint].settled)
        return coming or task.state in (State.RUNNING, State.LANDING) or self._parking.obstructed(task)

    def _start_round(self, tasks: list[Task]) -> None:
        ctx, sprint = self.ctx, self.ctx.store.sprints[tasks[0].sprint]
        config = ctx.config(sprint.name)
        # A round would only wait its turn behind fetches that get no answer.
        if why := self.sharing.cut_off(sprint.name):
            for task in tasks:
                self._parking.park(task, Obstructed(why), config)
            return
        for task in tasks:
            # Work that is obstructed stays shown as waiting, so that each retry does not alert again.
            if task.cause is Cause.GATE and not self._parking.obstructed(task):
                self.requeue(task)
        submissions = [
            Submission(
                task.serial,
                task.key,
                task.spec,
                task.submitted,
                landing_message(task),
                needs_review=config.gate.review and task.reviewed != task.submitted,
            )
            for task in tasks
        ]
        round_ = Round(submissions, lambda *news: ctx.post(partial(self._record, config, *news)))
        running = _Running(sprint.name, config, round_)
        make_track = self._track_maker(
            sprint, lambda: ctx.stopping.is_set() or running.cancelled or round_.batch_is_stale()
        )
        history = history_of(ctx.repo.git, sprint.name)

        def failed(error: Exception) -> None:
            for submission in round_.waiting():
                self._record(config, submission, Obstructed(sentence(error)))

        self._running = running
        self._start(sprint, lambda: round_.run(make_track(sprint.target), history), lambda _: None, failed)

    def _start_shipment(self, request: ShipRequest) -> None:
        ctx, sprint = self.ctx, self.ctx.store.sprints[request.sprint]
        make_track = self._track_maker(sprint, ctx.stopping.is_set)
        remote = self.sharing.remote(sprint.name, ctx.config(sprint.name).gate.remote or "origin")

        def work() -> str:
            shipment = Shipment(sprint, make_track(sprint.target))
            if request.pull_request:
                return shipment.open_pull_request(remote)
            return shipment.ship(make_track(sprint.source or sprint.target))

        def shipped(text: str) -> None:
            self._set_last(text, ok=True)
            request.succeed(text)

        self._start(sprint, work, shipped, lambda error: self._set_last(request.fail(error), ok=False))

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
                self._checker.sweep()

        def end(callback: Callable[..., None], result: object) -> None:
            self._running = None
            self._set_step("idle")
            self._has_checkout = self._checker.folder.path.exists()
            callback(result)

        self._shown = sprint.name
        self._set_step("merging")
        self.ctx.background(_JOB, work_and_sweep, partial(end, then), partial(end, failed))

    def _track_maker(self, sprint: Sprint, interrupted: Callable[[], bool]) -> Callable[[str], Track]:
        """Reads the store now; the function that it returns is for the background thread."""
        ctx, config, repo = self.ctx, self.ctx.config(sprint.name), self.ctx.repo_of(sprint.name)
        environment = ctx.environment(sprint.name)
        ledgers = ledger_paths(ctx.store)
        remote = self.sharing.remote(sprint.name, config.gate.remote) if config.gate.remote else None
        shared = self.sharing.board(sprint.name)

        def moved(branch: str, old: str, new: str) -> None:
            ctx.post(lambda: ctx.store.log("gate", f"{branch} moved from {old} to {new}", sprint=sprint.name))

        def stepped(step: str) -> None:
            ctx.post(partial(self._set_step, step))

        def make(name: str) -> Track:
            setting = Setting(config, environment, repo, copied_files(repo.root, config.copy))
            branch, board = Branch(ctx.repo, name), shared if name == sprint.target else None
            return Track(
                branch, setting, self._checker, self._memory, remote, board, ledgers, stepped, moved, interrupted
            )

        return make

    def _record(self, config: Config, submission: Submission, outcome: Outcome) -> None:
        store = self.ctx.store
        if isinstance(outcome, Landing):
            # Git is the truth, whatever became of the task in the instant that the branch was moving.
            task = store.tasks[submission.serial]
            target = store.sprints[task.sprint].target
            unchecked = "" if config.gate.check else " (unchecked)"
            record_landing(store, task, outcome, f"landed on {target}{unchecked} as {short(outcome.commit)}")
            self._set_last(f"{task.id} landed on {target}{unchecked}.", ok=True)
        elif current := self._still_submitted(submission):
            self._record_setback(config, current, outcome)

    def _record_setback(
        self, config: Config, task: Task, outcome: Refusal | ForReview | Undecided | Obstructed | Claim
    ) -> None:
        store = self.ctx.store
        match outcome:
            case Refusal():
                hand_back.refuse(store, task, outcome, config.gate.attempts)
                self._set_last(f"{task.id} {outcome.reason}", ok=False)
            case ForReview():
                reason = f"ready for review: devspace approve {task.key}, or devspace reject {task.key} COMMENTS"
                store.move(task, State.WAITING, reason, Cause.REVIEW)
            case Claim():
                self.sharing.give_way(task, outcome)
            case Undecided() | Obstructed():
                self._parking.park(task, outcome, config)
                self._set_last(outcome.reason, ok=False)

    def _set_step(self, step: str) -> None:
        self._status.step, self._status.step_since = step, time.time()

    def _set_last(self, text: str, ok: bool) -> None:
        self._status.last, self._status.last_ok = one_line(text, 500), ok

    def _log_failure(self, error: Exception) -> None:
        self.ctx.store.log("gate", f"The gate's checkout could not be removed: {sentence(error)}")

    def _publish(self, submitted: list[Task]) -> None:
        store, status = self.ctx.store, self._status
        status.batch = [submission.key for submission in self._running.round.batch] if self._running else []
        status.line = [task.key for task in submitted if task.state is State.LANDING and task.key not in status.batch]
        sprints = sorted(store.sprints.values(), key=lambda sprint: (not sprint.settled, sprint.name == self._shown))
        if sprints:
            shown = store.sprints[self._running.sprint] if self._running else sprints[-1]
            sighting = self._watch.sightings.get(shown.name, Sighting())
            status.check = self.ctx.config(shown.name).gate.check or "unchecked"
            status.target, status.ahead, status.behind = shown.target, sighting.ahead, sighting.behind
        store.set_note("gate", vars(status))
