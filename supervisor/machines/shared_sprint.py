"""Keeps one sprint's tasks and the remote's claims in step. The last fetch is all that is believed."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import UNDER_WAY, Cause, Sprint, State, Task
from devspace.supervisor.gate.history import History, Landings, record_landing
from devspace.supervisor.gate.target import ledger_paths
from devspace.supervisor.gate.wording import sentence, short
from devspace.supervisor.machines import remote_tasks as elsewhere
from devspace.supervisor.machines.claims import NAMESPACE, Board, Claim, Standing
from devspace.supervisor.machines.connection import Contact
from devspace.supervisor.machines.exchange import Errand, News, Wish, exchange
from devspace.supervisor.machines.expiry import Expiry
from devspace.supervisor.spend.totals import sprint_totals
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.repo import slug
from devspace.supervisor.system.text import one_line
from devspace.supervisor.workers import messages
from devspace.supervisor.workers.context import Context

SPEND_INTERVAL = 30.0
UNUSED_CLAIM = 5.0
"""Seconds after which a claim on a task that did not start after all is given up."""
_JUST_NOW = 0.25


class SharedSprint:
    def __init__(self, ctx: Context, board: Board, history: History, machine: str) -> None:
        self.ctx = ctx
        self.board = board
        self.history = history
        self.machine = machine
        self.contact = Contact()
        self._job = ("sharing", board.sprint)
        self._news: News | None = None
        self._pushing = self._looked_first = False
        self._began = 0.0
        self._spend_at = 0.0
        self._renew_at = 0.0
        self._renewing = False
        self._settled = True
        self._asked: dict[int, float] = {}
        """Tasks that the scheduler wants to start, with when that was last not yet possible."""
        self._expiry = Expiry(ctx.store, board.sprint)

    @staticmethod
    def leave(store: Store, sprint: str) -> None:
        """The sprint has no remote, or no longer has one."""
        store.set_notice(f"remote {sprint}", "")
        for task in store.current(sprint):
            if task.cause is Cause.ELSEWHERE:
                elsewhere.set_free(store, task, "the sprint is no longer shared")

    def reconcile(self) -> None:
        tasks = self._tasks()
        if self._settled and not self._sprint.settled:
            # Someone has just asked for the sprint to go on.
            self.contact.start_afresh()
        self._settled = self._sprint.settled
        if self._news:
            self._follow(self._news, tasks)
        if self.ctx.busy(self._job) or self.ctx.stopping.is_set():
            return
        self._renewing = time.monotonic() >= self._renew_at
        errand, wait = self._errand(tasks), self.contact.wait
        if not errand and not self._live(tasks):
            self.contact.forget_trouble()
            self.ctx.store.set_notice(f"remote {self.board.sprint}", "")
        elif wait <= 0 or (not self.contact.trouble and (errand or not (self._fresh() or self._settled))):
            self._looked_first = not self._looked_first and self._is_a_guess(errand)
            self._start(Errand() if self._looked_first else errand)
        else:
            self.ctx.wake_in(wait)

    def claim(self, task: Task) -> bool:
        mine = self._mine(task)
        begun_here = _has_worktree(task) and task.machine == self.machine
        if (self.contact.trouble and begun_here) or (self._holds(task) and not self.contact.trouble):
            if mine and mine.inherited and mine.work and not _has_worktree(task):
                text = "Another machine began this task. Its unfinished work is in your worktree: go on from there."
                messages.tell(self.ctx.store, task, text, wakes=False)
            task.machine = self.machine
            self._asked.pop(task.serial, None)
            return True
        if task.serial not in self._asked:
            self.ctx.post()
        self._asked[task.serial] = time.monotonic()
        return False

    def claiming(self, task: Task) -> bool:
        return task.serial in self._asked and not self.contact.trouble and not self._holds(task)

    def starting_point(self, task: Task) -> str | None:
        mine = self._mine(task)
        if mine and mine.inherited and mine.work:
            return mine.work
        return (self._news and self._news.ahead) or None

    def pending(self) -> bool:
        if self.contact.cut_off or self._sprint.settled:
            return False
        tasks = self._tasks()
        unsure = bool(self.contact.trouble) or not self._fresh()
        return self._pushing or bool(self._errand(tasks)) or (self._live(tasks) and unsure)

    def give_way(self, task: Task, claim: Claim) -> None:
        if self._news:
            self._news.postings.claims[slug(task.id)] = claim
        elsewhere.mirror(self.ctx.store, task, claim)

    @property
    def _sprint(self) -> Sprint:
        return self.ctx.store.sprints[self.board.sprint]

    @property
    def _lease(self) -> float:
        return self.ctx.config(self.board.sprint).gate.lease

    def _tasks(self) -> list[Task]:
        tasks = self.ctx.store.tasks.values()
        return [t for t in tasks if t.sprint == self.board.sprint and not t.dropped and t.state is not State.LANDED]

    def _live(self, tasks: list[Task]) -> bool:
        """Whether the remote is worth asking: an active sprint is asked about once even if all has landed."""
        if self._sprint.active and (tasks or not self._news):
            return True
        return any(task.wanted or task.state in (State.RUNNING, State.LANDING) for task in tasks)

    def _fresh(self) -> bool:
        return self._news is not None and self.contact.is_fresh(self._lease)

    def _mine(self, task: Task) -> Claim | None:
        claim = self._news.postings.claims.get(slug(task.id)) if self._news else None
        return claim if claim and claim.owner == self.board.owner else None

    def _holds(self, task: Task) -> bool:
        mine = self._mine(task)
        return mine is not None and mine.standing is Standing.RUNNING and self._fresh()

    def _follow(self, news: News, tasks: list[Task]) -> None:
        store = self.ctx.store
        for task in tasks:
            if landing := news.landings.get((task.id, task.spec.edition)):
                # The gate reads the same history, and knows better whose landing it was.
                if task.state is not State.LANDING:
                    where = f" by {task.machine}" if task.cause is Cause.ELSEWHERE else ""
                    record_landing(store, task, landing, f"landed{where} as {short(landing.commit)}")
            else:
                self._follow_claim(task, news.postings.claims.get(slug(task.id)))
        ready = {task.serial for task in tasks if task.state is State.READY and (self._sprint.active or task.wanted)}
        self._asked = {serial: when for serial, when in self._asked.items() if serial in ready}

    def _follow_claim(self, task: Task, claim: Claim | None) -> None:
        store, name = self.ctx.store, slug(task.id)
        mirrored = task.cause is Cause.ELSEWHERE
        if claim is None or claim.owner == self.board.owner:
            if mirrored:
                elsewhere.set_free(store, task, f"{task.machine} gave up its claim")
            return
        reworded = not claim.standing.expires and claim.edition != task.spec.edition
        with store.transaction():
            if reworded or self._expiry.has_expired(claim, self._lease):
                self._expiry.make_void(name, claim)
                if mirrored:
                    why = "the task was reworded" if reworded else f"the claim of {claim.machine} expired"
                    elsewhere.set_free(store, task, why)
            elif not self._expiry.is_void(name, claim) and (mirrored or task.state is not State.KILLED):
                elsewhere.mirror(store, task, claim)
                if not claim.standing.expires:
                    self._expiry.make_void(name, claim)

    def _standing(self, task: Task) -> Standing | None:
        """What this machine's claim on the task should say, if it should have one."""
        if task.cause is Cause.ELSEWHERE:
            return None
        if task.state in (State.RUNNING, State.LANDING) or task.cause is Cause.LIMIT:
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
            return Standing.PAUSED if task.cause is Cause.STOP else Standing.WAITING
        if task.state is State.READY and _has_worktree(task) and task.machine == self.machine:
            return Standing.RUNNING if self._sprint.active and task.cause is not Cause.CAP else Standing.PAUSED
        return None

    def _errand(self, tasks: list[Task]) -> Errand:
        errand = Errand()
        if self._news is None:
            return errand
        left_over = dict(self._news.postings.claims)
        for task in tasks:
            if (task.id, task.spec.edition) not in self._news.landings:
                errand.wishes += filter(None, [self._wish(task, left_over.pop(slug(task.id), None))])
        for name, claim in left_over.items():
            landed = (claim.task, claim.edition) in self._news.landings
            unused = claim.owner == self.board.owner and not self._went_with_its_landing(claim)
            if landed or unused or self._expiry.has_expired(claim, self._lease):
                errand.wishes.append(Wish(name, claim.commit, None))
        commit, told = self._news.postings.spend.get(self.board.owner, ("", 0.0))
        working = any(task.state is State.RUNNING and task.cause is not Cause.ELSEWHERE for task in tasks)
        if errand or not working or time.monotonic() - self._spend_at >= min(SPEND_INTERVAL, self._lease / 3):
            spent = round(sprint_totals(self.ctx.store.db, self.board.sprint).priced_usd, 4)
            errand.spend = (commit, spent) if spent > told else None
        return errand

    def _went_with_its_landing(self, claim: Claim) -> bool:
        """The gate has dropped it since the last fetch."""
        tasks = self.ctx.store.tasks.values()
        return any(task.landed_as and (task.sprint, task.id) == (self.board.sprint, claim.task) for task in tasks)

    def _wish(self, task: Task, found: Claim | None) -> Wish | None:
        name, standing = slug(task.id), self._standing(task)
        mine = found is not None and found.owner == self.board.owner
        if standing is None:
            return Wish(name, found.commit, None) if found and mine else None
        if found and mine:
            # All of this machine's claims are renewed by one push.
            due = standing is Standing.RUNNING and self._renewing
            if (found.standing, found.edition) == (standing, task.spec.edition) and not due:
                return None
        elif standing is not Standing.RUNNING or (found and not self._expiry.is_void(name, found)):
            return None
        reason = "" if standing.expires else one_line(task.reason)
        claim = Claim(task.id, task.spec.edition, self.board.owner, self.machine, standing, self._lease, reason)
        if standing in (Standing.FAILED, Standing.KILLED):
            return Wish(name, found.commit if found else "", claim)
        if found and found.edition == task.spec.edition:
            claim = replace(claim, work=found.work, inherited=found.inherited or not mine)
        begun = task.worker and _has_worktree(task) and not task.start_over
        worktree = WorkerFolder(Path(task.worker.folder)).worktree if task.worker and begun else None
        return Wish(name, found.commit if found else "", claim, worktree)

    def _is_a_guess(self, errand: Errand) -> bool:
        """Every machine wants the same task next, and a fetch costs the remote less than a push that loses."""
        claims = self._news.postings.claims.values() if self._news else ()
        rivals = any(claim.owner != self.board.owner and claim.standing is Standing.RUNNING for claim in claims)
        return rivals and any(not wish.old for wish in errand.wishes) and self.contact.silence > _JUST_NOW

    def _start(self, errand: Errand) -> None:
        self.board.remote.environment = self.ctx.environment(self.board.sprint)
        self._pushing = bool(errand)
        if errand.spend:
            self._spend_at = time.monotonic()
        # Work in progress may be what the remote chokes on, and the claims matter more.
        with_work = self.contact.failures % 2 == 0
        work = partial(exchange, self.board, self.history, errand, ledger_paths(self.ctx.store), with_work)
        self._began = time.monotonic()
        self.ctx.background(self._job, work, self._heard, self._failed)

    def _heard(self, news: News) -> None:
        store, sprint = self.ctx.store, self._sprint
        before, self._news, self._pushing = self._news, news, False
        self._expiry.saw(news.postings.claims.values(), self._began)
        spent = sum(usd for owner, (_, usd) in news.postings.spend.items() if owner != self.board.owner)
        if spent != sprint.elsewhere_usd:
            sprint.elsewhere_usd = spent
            store.save_sprint(sprint)
        if before:
            self._follow_reworded(before.landings, news.landings)
        self._follow(news, self._tasks())
        if news.refusal:
            self._set_trouble(f"{news.refusal} The remote must take pushes to {NAMESPACE}/*", refused=True)
            return
        if self._renewing:
            self._renew_at, self._renewing = self._began + self._lease / 3, False
        quiet = before is not None and _outline(before) == _outline(news)
        self.contact.succeeded(self._lease, quiet, sprint.settled)
        store.set_notice(f"remote {sprint.name}", news.behind_because, sprint.name)

    def _follow_reworded(self, before: Landings, now: Landings) -> None:
        """A task that another machine has just landed is done, even if its ledger words it differently."""
        just_landed = {key[0]: landing for key, landing in now.items() if key not in before}
        for task in self._tasks():
            if task.id in just_landed and task.cause is Cause.ELSEWHERE:
                landing = just_landed[task.id]
                record_landing(self.ctx.store, task, landing, f"landed by {task.machine} as {short(landing.commit)}")

    def _failed(self, error: Exception) -> None:
        self._pushing = False
        self._expiry.lost_sight()
        self._set_trouble(sentence(error))

    def _set_trouble(self, trouble: str, refused: bool = False) -> None:
        store, sprint = self.ctx.store, self.board.sprint
        self.contact.failed(trouble, self._began, self._lease, refused)
        # One refusal may only be another machine's push holding the same ref.
        if refused and self.contact.failures == 1:
            store.log("claim", trouble, sprint=sprint)
        else:
            store.set_notice(f"remote {sprint}", f"Running work goes on, and nothing new is claimed. {trouble}", sprint)


def _has_worktree(task: Task) -> bool:
    return task.worker is not None and bool(task.worker.base)


def _outline(news: News) -> object:
    """All but the renewals."""
    return len(news.landings), {name: (claim.owner, claim.standing) for name, claim in news.postings.claims.items()}
