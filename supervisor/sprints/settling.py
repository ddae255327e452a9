"""The step that marks a sprint as settled once nothing in it can move without a person. It runs last."""

import time
from collections import Counter, defaultdict

from devspace.supervisor.core.status import AtGate, RateLimited, Remote, Running, Stalled, State
from devspace.supervisor.core.task import Task
from devspace.supervisor.gate.gate import Gate
from devspace.supervisor.sprints.scheduling import Scheduling
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.launcher import job_key

# A dialog may be answered at once, by the person or by a hook of theirs.
_DIALOG_PATIENCE = 2


class Settling:
    def __init__(self, ctx: Context, scheduling: Scheduling, gate: Gate) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.scheduling = scheduling
        self.gate = gate
        self.moves: Counter[str] = Counter()

    def reconcile(self) -> None:
        moves_before, self.moves = self.moves, self.store.moves.copy()
        by_sprint = defaultdict(list)
        for task in self.store.tasks.active():
            if not task.dropped:
                by_sprint[task.sprint].append(task)
        for sprint in self.store.open_sprints():
            settled = not (
                sprint.name in self.scheduling.delayed
                or self.scheduling.ledgers.is_changing(sprint)
                or self.scheduling.sharing.pending(sprint.name)
                or self.gate.tidying(sprint)
                or self.gate.is_reading(sprint)
                or any(map(self._moves, by_sprint.get(sprint.name, ())))
            )
            if settled == sprint.settled:
                continue
            # What this round changed may let the next one start something, so only a quiet round counts.
            if settled and self.store.moves[sprint.name] != moves_before[sprint.name]:
                self.ctx.wake_in(0)
                continue
            counts = self.store.tasks.counts(sprint.name)
            with self.store.transaction():
                if settled and sprint.active and not (sprint.issue and sprint.issue.waits_for):
                    summary = ", ".join(f"{count} {state}" for state, count in counts.items())
                    finished = counts[State.LANDED] == counts.total()
                    stuck = counts[State.LANDED] + counts[State.KILLED] < counts.total()
                    text = f"{sprint.name} {'needs a person' if stuck else 'is finished'}: {summary}"
                    to_ship = not (sprint.issue or sprint.pull_request or sprint.source in (None, sprint.target))
                    if finished and sprint.is_spawned and to_ship:
                        text += f". To take it into {sprint.source}, run: devspace ship {sprint.name}"
                    # A spawned task that needs a person has said so itself.
                    self.store.log("sprint", text, sprint=sprint.name, alert=finished or not sprint.is_spawned)
                    # Tasks written into a finished ledger later wait to be asked for.
                    sprint.active = not finished
                sprint.settled = settled
                self.store.save_sprint(sprint)
            if settled:
                self.scheduling.ledgers.put_down(sprint)

    def _moves(self, task: Task) -> bool:
        if isinstance(task.status, Remote):
            in_touch = self.store.sprints[task.sprint].active and not self.scheduling.sharing.cut_off(task.sprint)
            return task.state is State.RUNNING and in_touch
        if isinstance(task.status, Running | Stalled | AtGate | RateLimited):
            return True
        if task.at_work and time.time() - task.since < _DIALOG_PATIENCE:
            return True
        return task.worker is not None and self.ctx.busy(job_key(task))
