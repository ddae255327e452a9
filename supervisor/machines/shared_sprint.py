"""Keeps one sprint's tasks and the remote's claims in step. The last fetch is all that is believed."""

import time
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.status import (
    NOT_BEGUN,
    UNDER_WAY,
    Landed,
    Paused,
    RateLimited,
    Ready,
    Remote,
    Reverted,
    State,
)
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.gate.history import History, Landings, Reverts, has_heard_of, record_landings, record_revert
from devspace.supervisor.gate.shared import Claim, Standing
from devspace.supervisor.gate.target import ledger_paths
from devspace.supervisor.machines.claims import NAMESPACE, Expiry, RecordWriter, Spend, SprintRefs
from devspace.supervisor.machines.connection import Connection
from devspace.supervisor.machines.exchange import ClaimUpdate, Fetched, Push, exchange
from devspace.supervisor.spend.totals import sprint_totals
from devspace.supervisor.system.commits import Committer
from devspace.supervisor.system.repo import slug
from devspace.supervisor.system.text import one_line, sentence, short
from devspace.supervisor.workers.context import Context

SPEND_INTERVAL = 30.0
UNUSED_CLAIM = 5.0
"""Seconds after which a claim on a task that did not start after all is given up."""
_JUST_NOW = 0.25


def sharing_job(sprint: str) -> tuple[str, str]:
    return "sharing", sprint


class SharedSprint:
    def __init__(self, ctx: Context, refs: SprintRefs, history: History, machine: str) -> None:
        self.ctx = ctx
        self.refs = refs
        self.history = history
        self.machine = machine
        self.connection = Connection()
        self._job = sharing_job(refs.sprint)
        self._fetched: Fetched | None = None
        self._pushing = self._looked_first = False
        self._began = self._fetched_at = 0.0
        self._spend_at = 0.0
        self._renew_at = 0.0
        self._renewing = False
        self._settled = True
        self._asked: dict[int, float] = {}
        """Tasks that the scheduler wants to start, with when that was last not yet possible."""
        self._named: set[int] = set()
        """Tasks that the last fetch showed a claim, a landing or a revert of."""
        self._expiry = Expiry(ctx.store, refs.sprint)

    @staticmethod
    def leave(store: Store, sprint: str) -> None:
        """The sprint has no remote, or no longer has one."""
        store.set_notice(f"remote {sprint}", "")
        for task in store.unfinished(sprint):
            if isinstance(task.status, Remote):
                transitions.take_back(store, task, "the sprint is no longer shared")

    def reconcile(self) -> None:
        tasks = self._tasks()
        if self._settled and not self._sprint.settled:
            # Someone has just asked for the sprint to go on.
            self.connection.start_afresh()
        self._settled = self._sprint.settled
        if self._fetched:
            self._follow(self._fetched, tasks)
        if self.ctx.busy(self._job) or self.ctx.stopping.is_set():
            return
        self._renewing = time.monotonic() >= self._renew_at
        push, wait = self._push(tasks), self.connection.wait
        if not push and not self._live(tasks):
            self.connection.forget_trouble()
            self.ctx.store.set_notice(f"remote {self.refs.sprint}", "")
        elif wait <= 0 or (not self.connection.trouble and (push or not (self._fresh() or self._settled))):
            self._looked_first = not self._looked_first and self._is_a_guess(push)
            self._start(Push() if self._looked_first else push)
        else:
            self.ctx.wake_in(wait)

    def claim(self, task: Task) -> bool:
        mine = self._mine(task)
        begun_here = task.workspace is not None and task.machine == self.machine
        if self.withdrawn and not begun_here:
            self._asked.pop(task.serial, None)
            return False
        if (self.connection.trouble and begun_here) or (self._holds(task) and not self.connection.trouble):
            if mine and mine.inherited and mine.work and not task.workspace:
                text = (
                    "Another machine began this task. The commits that it made are in your worktree: go on from there."
                )
                messages.tell(self.ctx.store, task, text, wakes=False)
            task.machine = self.machine
            self._asked.pop(task.serial, None)
            return True
        if task.serial not in self._asked:
            self.ctx.post()
        self._asked[task.serial] = time.monotonic()
        return False

    def claiming(self, task: Task) -> bool:
        return task.serial in self._asked and not self.connection.trouble and not self._holds(task)

    def starting_point(self, task: Task) -> str | None:
        mine = self._mine(task)
        if mine and mine.inherited and mine.work:
            return mine.work
        return (self._fetched and self._fetched.ahead) or None

    def pending(self) -> bool:
        if self.connection.cut_off or self._sprint.settled:
            return False
        tasks = self._tasks()
        unsure = bool(self.connection.trouble) or not self._fresh()
        return self._pushing or bool(self._push(tasks)) or (self._live(tasks) and unsure)

    def give_way(self, task: Task, claim: Claim) -> None:
        if self._fetched:
            self._fetched.state.claims[slug(task.id)] = claim
        _mirror(self.ctx.store, task, claim)

    @property
    def withdrawn(self) -> str:
        """Why no task is to begin. An `abandon` elsewhere frees every claim, but what began then could not land."""
        return self._fetched.withdrawn if self._fetched and self._fresh() else ""

    @property
    def _sprint(self) -> Sprint:
        return self.ctx.store.sprints[self.refs.sprint]

    @property
    def _waiting(self) -> Collection[Task]:
        return self.ctx.store.tasks.waiting(self.refs.sprint)

    @property
    def _lease(self) -> float:
        return self.ctx.config(self.refs.sprint).gate.lease

    def _tasks(self) -> list[Task]:
        """Those that have not landed. Of the waiting, which may be thousands, only the asked for and the named."""
        table, name = self.ctx.store.tasks, self.refs.sprint
        of_note = (table[serial] for serial in {*self._asked, *self._named} if serial in table.held)
        tasks = {task.serial: task for task in (*table.active(), *of_note, *table.in_state(name, State.KILLED))}
        own = (task for _, task in sorted(tasks.items()) if task.sprint == name)
        return [task for task in own if not (task.dropped or isinstance(task.status, Landed))]

    def _named_in(self, fetched: Fetched) -> set[int]:
        ids = {claim.task for claim in fetched.state.claims.values()}
        ids.update(task_id for task_id, _ in (*fetched.landings, *fetched.reverts))
        return {task.serial for task in (*self._tasks(), *self._waiting) if task.id in ids}

    def _live(self, tasks: list[Task]) -> bool:
        """Whether the remote is worth asking: an active sprint is, even if all has landed, as some may be reverted."""
        if self._sprint.active and (tasks or self._waiting or not self._fresh()):
            return True
        return any(task.wanted or task.state in (State.RUNNING, State.LANDING) for task in tasks)

    def _fresh(self) -> bool:
        return self._fetched is not None and self.connection.is_fresh(self._lease)

    def _mine(self, task: Task) -> Claim | None:
        claim = self._fetched.state.claims.get(slug(task.id)) if self._fetched else None
        return claim if claim and claim.owner == self.refs.owner else None

    def _holds(self, task: Task) -> bool:
        mine = self._mine(task)
        return mine is not None and mine.standing is Standing.RUNNING and self._fresh()

    def _follow(self, fetched: Fetched, tasks: list[Task]) -> None:
        landed = []
        for task in tasks:
            if landing := fetched.landings.get((task.id, task.spec.edition)):
                # The gate reads the same history, and knows better whose landing it was.
                # And a task that has been opened again since the fetch must not be landed by it.
                is_newer = task.state in NOT_BEGUN | {State.KILLED} and task.since > self._fetched_at
                if task.state is not State.LANDING and not (is_newer or isinstance(task.status, Reverted)):
                    where = f" by {task.machine}" if isinstance(task.status, Remote) else ""
                    landed.append((task, landing, f"landed{where} as {short(landing.commit)}"))
            else:
                self._follow_claim(task, fetched.state.claims.get(slug(task.id)))
        record_landings(self.ctx.store, self.ctx.repo.git, landed)
        ready = {task.serial for task in tasks if task.state is State.READY and (self._sprint.active or task.wanted)}
        self._asked = {serial: when for serial, when in self._asked.items() if serial in ready}

    def _follow_claim(self, task: Task, claim: Claim | None) -> None:
        store, name = self.ctx.store, slug(task.id)
        mirrored = isinstance(task.status, Remote)
        if claim is None or claim.owner == self.refs.owner:
            if mirrored:
                transitions.take_back(store, task, f"{task.machine} gave up its claim")
            return
        reworded = not claim.standing.expires and claim.edition != task.spec.edition
        with store.transaction():
            if reworded or self._expiry.has_expired(claim, self._lease):
                self._expiry.make_void(name, claim)
                if mirrored:
                    why = "the task was reworded" if reworded else f"the claim of {claim.machine} expired"
                    transitions.take_back(store, task, why)
            elif not self._expiry.is_void(name, claim) and (mirrored or task.state is not State.KILLED):
                _mirror(store, task, claim)
                if not claim.standing.expires:
                    self._expiry.make_void(name, claim)

    def _standing(self, task: Task) -> Standing | None:
        """What this machine's claim on the task should say, if it should have one."""
        if isinstance(task.status, Remote):
            return None
        if task.state in (State.RUNNING, State.LANDING) or isinstance(task.status, RateLimited):
            return Standing.RUNNING
        if task.serial in self._asked:
            if not self._holds(task):
                self._asked[task.serial] = time.monotonic()
            if time.monotonic() - self._asked[task.serial] < UNUSED_CLAIM:
                return Standing.RUNNING
            del self._asked[task.serial]
        if task.state in (State.FAILED, State.KILLED):
            return Standing(task.state.value)
        if task.state in UNDER_WAY:
            return Standing.PAUSED if isinstance(task.status, Paused) else Standing.WAITING
        if task.state is State.READY and task.workspace and task.machine == self.machine:
            return Standing.RUNNING if self._sprint.active and isinstance(task.status, Ready) else Standing.PAUSED
        return None

    def _push(self, tasks: list[Task]) -> Push:
        push = Push()
        if self._fetched is None:
            return push
        left_over = dict(self._fetched.state.claims)
        for task in tasks:
            if (task.id, task.spec.edition) not in self._fetched.landings:
                push.updates += filter(None, [self._update(task, left_over.pop(slug(task.id), None))])
        for name, claim in left_over.items():
            landed = (claim.task, claim.edition) in self._fetched.landings
            unused = claim.owner == self.refs.owner and not self._went_with_its_landing(claim)
            if landed or unused or self._expiry.has_expired(claim, self._lease):
                push.updates.append(ClaimUpdate(name, claim.commit, None))
        told = self._fetched.state.spend.get(self.refs.owner, Spend())
        working = any(task.state is State.RUNNING and not isinstance(task.status, Remote) for task in tasks)
        if push or not working or time.monotonic() - self._spend_at >= min(SPEND_INTERVAL, self._lease / 3):
            totals = sprint_totals(self.ctx.store.db, self.refs.sprint)
            spent = round(totals.counted_usd, 4)
            push.spend = Spend(spent, totals.is_estimate, told.commit) if spent > told.usd else None
        return push

    def _went_with_its_landing(self, claim: Claim) -> bool:
        """The gate has dropped it since the last fetch."""
        tasks = self.ctx.store.tasks.named(self.refs.sprint, [claim.task])
        return any(task.landed_as for task in tasks)

    def _update(self, task: Task, found: Claim | None) -> ClaimUpdate | None:
        name, standing = slug(task.id), self._standing(task)
        mine = found is not None and found.owner == self.refs.owner
        if standing is None:
            return ClaimUpdate(name, found.commit, None) if found and mine else None
        if found and mine:
            # All of this machine's claims are renewed by one push.
            due = standing is Standing.RUNNING and self._renewing
            if (found.standing, found.edition) == (standing, task.spec.edition) and not due:
                return None
        elif standing is not Standing.RUNNING or (found and not self._expiry.is_void(name, found)):
            return None
        reason = "" if standing.expires else one_line(task.reason)
        claim = Claim(task.id, task.spec.edition, self.refs.owner, self.machine, standing, self._lease, reason)
        # Under review, nothing of the work leaves this machine before a person has seen it.
        if standing in (Standing.FAILED, Standing.KILLED) or self.ctx.config(task.sprint).gate.review:
            return ClaimUpdate(name, found.commit if found else "", claim)
        if found and found.edition == task.spec.edition:
            claim = replace(claim, work=found.work, inherited=found.inherited or not mine)
        worktree = task.begun.files.worktree if task.workspace and not task.begun.start_over else None
        return ClaimUpdate(name, found.commit if found else "", claim, worktree)

    def _is_a_guess(self, push: Push) -> bool:
        """Every machine wants the same task next, and a fetch costs the remote less than a push that loses."""
        claims = self._fetched.state.claims.values() if self._fetched else ()
        rivals = any(claim.owner != self.refs.owner and claim.standing is Standing.RUNNING for claim in claims)
        return rivals and any(not update.old for update in push.updates) and self.connection.silence > _JUST_NOW

    def _start(self, push: Push) -> None:
        self.refs.remote.environment = self.ctx.environment(self.refs.sprint)
        self._pushing = bool(push)
        if push.spend:
            self._spend_at = time.monotonic()
        # Work in progress may be what the remote chokes on, and the claims matter more.
        with_work = self.connection.failures % 2 == 0
        remote, gate = self.refs.remote, self.ctx.config(self.refs.sprint).gate
        committer = Committer(remote.repo.git, remote.environment, gate.timeout, remote.require_open)
        writer = RecordWriter(committer, gate, self.refs.sprint)
        work = partial(exchange, self.refs, writer, self.history, push, ledger_paths(self.ctx.store), with_work)
        self._began = time.monotonic()
        self.ctx.background(self._job, work, self._take_in, self._failed)

    def _take_in(self, fetched: Fetched) -> None:
        store, sprint = self.ctx.store, self._sprint
        before, self._fetched, self._pushing = self._fetched, fetched, False
        self._fetched_at, self._named = time.time(), self._named_in(fetched)
        self._expiry.saw(fetched.state.claims.values(), self._began)
        others = [spend for owner, spend in fetched.state.spend.items() if owner != self.refs.owner]
        spent, is_estimate = sum(spend.usd for spend in others), any(spend.estimate for spend in others)
        if (spent, is_estimate) != (sprint.remote_usd, sprint.remote_is_estimate):
            sprint.remote_usd, sprint.remote_is_estimate = spent, is_estimate
            store.save_sprint(sprint)
        if before:
            self._follow_reworded(before.landings, fetched.landings)
        self._follow(fetched, self._tasks())
        self._follow_reverts(fetched.reverts)
        if fetched.is_miscut and not any(task.workspace for task in self._tasks()):
            sprint.to_cut = True
            store.save_sprint(sprint)
        if fetched.refusal:
            self._set_trouble(f"{fetched.refusal} The remote must take pushes to {NAMESPACE}/*", refused=True)
            return
        if self._renewing:
            self._renew_at, self._renewing = self._began + self._lease / 3, False
        quiet = before is not None and _outline(before) == _outline(fetched)
        self.connection.succeeded(self._lease, quiet, sprint.settled)
        store.set_notice(f"remote {sprint.name}", fetched.behind_because, sprint.name)

    def _follow_reworded(self, before: Landings, now: Landings) -> None:
        """A task that another machine has just landed is done, even if its ledger words it differently."""
        just_landed = {key[0]: landing for key, landing in now.items() if key not in before}
        for task in self._tasks():
            if task.id in just_landed and isinstance(task.status, Remote):
                landing = just_landed[task.id]
                reason = f"landed by {task.machine} as {short(landing.commit)}"
                record_landings(self.ctx.store, self.ctx.repo.git, [(task, landing, reason)])

    def _follow_reverts(self, reverts: Reverts) -> None:
        """The audit sees to a task that has landed here. A machine that slept through the landing would run it."""
        for task in self._tasks():
            revert = reverts.get((task.id, task.spec.edition))
            if revert and task.state in NOT_BEGUN and not has_heard_of(self.ctx.store, task, revert):
                record_revert(self.ctx.store, task, revert)

    def _failed(self, error: Exception) -> None:
        self._pushing = False
        self._expiry.lost_sight()
        self._set_trouble(sentence(error))

    def _set_trouble(self, trouble: str, refused: bool = False) -> None:
        store, sprint = self.ctx.store, self.refs.sprint
        self.connection.failed(trouble, self._began, self._lease, refused)
        # One refusal may only be another machine's push holding the same ref.
        if refused and self.connection.failures == 1:
            store.log("claim", trouble, sprint=sprint)
        else:
            store.set_notice(f"remote {sprint}", f"Running work goes on, and nothing new is claimed. {trouble}", sprint)


def _mirror(store: Store, task: Task, claim: Claim) -> None:
    """Show another machine's claim in this machine's task."""
    where, why = claim.machine, f": {claim.reason}" if claim.reason else ""
    state, reason = {
        Standing.RUNNING: (State.RUNNING, f"running on {where}"),
        Standing.PAUSED: (State.RUNNING, f"paused on {where}; another machine can take it when the claim expires"),
        Standing.WAITING: (State.WAITING, f"needs a person on {where}{why}"),
        Standing.FAILED: (State.FAILED, f"failed on {where}{why}"),
        Standing.KILLED: (State.KILLED, f"killed on {where}"),
    }[claim.standing]
    if task.workspace and not isinstance(task.status, Remote):
        store.log("claim", f"{where} has taken this task over. The work done here is kept on {task.begun.branch}", task)
    transitions.give_way(store, task, where, state, reason)


def _outline(fetched: Fetched) -> object:
    """All but the renewals."""
    return len(fetched.landings), {name: (claim.owner, claim.standing) for name, claim in fetched.state.claims.items()}
