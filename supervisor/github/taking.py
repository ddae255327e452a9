"""The step that makes tasks of labelled issues, and sees each issue's task through to its pull request.

An issue is marked as taken in the transaction that adds its task, so a crash neither loses it nor takes it twice.
"""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.config.schema import Config
from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.issue import Issue, Taken, Tracker, WaitReason, Watch
from devspace.supervisor.core.pull_request import PullState
from devspace.supervisor.core.records import read_record
from devspace.supervisor.core.status import Capped, Landed, RateLimited, State, Unfunded
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import AD_HOC, Sprint, Task
from devspace.supervisor.gate.shared import Machines
from devspace.supervisor.github.client import Offline
from devspace.supervisor.github.issues import Found, IssueReader, Standing, Survey, Verdicts
from devspace.supervisor.github.pull_requests import request_pull_request
from devspace.supervisor.spend import backup, caps
from devspace.supervisor.spend.explain import dollars
from devspace.supervisor.spend.totals import watched_today
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import sentence
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.spawning import spawn

T = TypeVar("T")

LOOK_EVERY = 20.0
_RARER_AT_REST = 6
"""For an issue whose pull request waits for people, which may take weeks."""
MOST_STUCK = 5
"""Tasks that need a person. Past that something is likely wrong with all of them, and would use up every issue."""
WATCH = f"{AD_HOC}/watch"
"""In the place of a sprint's name, for the environment of the command that asks about issues."""


def under_way(store: Store) -> list[tuple[Sprint, Issue]]:
    """The issues that are being worked on, or whose pull request is open."""

    def goes_on(sprint: Sprint) -> bool:
        if pull := sprint.pull_request:
            return pull.state in (PullState.OPENING, PullState.OPEN)
        return not sprint.shipped_as and any(task.state is not State.KILLED for task in store.current(sprint.name))

    taken = ((sprint, sprint.issue) for sprint in store.open_sprints() if sprint.issue)
    return [(sprint, issue) for sprint, issue in taken if not issue.stopped and goes_on(sprint)]


def take(ctx: Context, found: Found, repo: Repo, environment: Mapping[str, str], by_watch: bool) -> Task:
    store, issue = ctx.store, found.issue
    with store.transaction():
        task = spawn(ctx, found.spec, repo, issue.tracker.branch, environment, base=found.base, wanted=not by_watch)
        sprint, taken = store.sprints[task.sprint], _taken(store)
        # Even under `gate.target`: a pull request needs a branch to itself.
        branch = f"sprint/issue-{issue.number}"
        is_used = any(other.target == branch for other in store.sprints.values())
        sprint.issue, sprint.target = issue, f"{branch}-{task.id}" if is_used else branch
        task.from_github, issue.under_daily_cap = True, by_watch
        taken.seen_at[issue.key] = found.updated_at
        taken.watched += [task.id] * by_watch
        store.save(task)
        store.save_sprint(sprint)
        store.save_record(Taken, taken)
        outdated = ", without the later edits of someone who has no write access" * found.is_outdated
        store.log("issue", f"took #{issue.number}{outdated}: {found.spec.title}", task)
        if by_watch:
            backup.back_up(store.db, [task.id])
    return task


class Issues:
    def __init__(self, ctx: Context, sharing: Machines) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.sharing = sharing
        self.busy = False
        """More will happen without a person, so the supervisor stays."""
        self._polled: dict[str, tuple[float, Hashable]] = {}
        self._troubles: dict[str, str] = {}
        self._verdicts: tuple[Hashable, Verdicts] = (None, {})

    def reconcile(self) -> None:
        watch, issues = read_record(self.store.db, Watch), under_way(self.store)
        self.busy = bool(watch)
        for sprint, issue in issues:
            is_done = self._is_done(sprint)
            self.busy |= not sprint.paused and (is_done or bool(issue.waits_for))
            at_rest = bool(sprint.pull_request and not sprint.pull_request.follow_up)
            if self._is_due(sprint.name, (is_done, at_rest), _RARER_AT_REST if at_rest else 1):
                reader = self._reader(issue.tracker, sprint.name)
                self._ask(sprint.name, partial(reader.standing, issue), partial(self._heed, sprint.name, is_done))
        watched = [
            task for sprint, issue in issues if issue.under_daily_cap for task in self.store.current(sprint.name)
        ]
        awaiting_funds = self._resume_within_cap(watched)
        if watch:
            self._survey(watch, issues, watched, awaiting_funds)
        asked = {sprint.name for sprint, _ in issues} | ({WATCH} if watch else set())
        if self._polled or "issues" in self.store.notices():
            self._polled = {name: last for name, last in self._polled.items() if name in asked}
            self._troubles = {name: text for name, text in self._troubles.items() if name in asked}
            trouble, shown = next(filter(None, self._troubles.values()), ""), self.store.notices()
            # Pull requests may be waiting for the same reason.
            is_news = trouble and not any(text.endswith(trouble) for topic, text in shown.items() if topic != "issues")
            self.store.set_notice("issues", f"Issues are waiting: {trouble}" if is_news else "")

    def _reader(self, tracker: Tracker, name: str) -> IssueReader:
        return IssueReader(tracker, self.sharing.remote(name, tracker.remote), self.ctx.environment(name))

    def _is_due(self, name: str, situation: Hashable, rarer: int = 1) -> bool:
        """Every so often, and at once when the situation has changed."""
        moment, last = self._polled.get(name, (float("-inf"), None))
        if self.ctx.busy(("issue", name)) or (last == situation and time.monotonic() < moment + rarer * LOOK_EVERY):
            return False
        if self.store.note("stopped"):
            return False
        self._polled[name] = (time.monotonic(), situation)
        return True

    def _ask(self, name: str, question: Callable[[], T], then: Callable[[T], None]) -> None:
        def answered(answer: T) -> None:
            self._troubles.pop(name, None)
            try:
                then(answer)
            except DevspaceError as error:
                self.store.reload()
                failed(error)

        def failed(error: Exception) -> None:
            # One lost request is no news, and the words for the next differ only in its address.
            if isinstance(error, Offline) and name not in self._troubles:
                self._troubles[name] = ""
            elif not (isinstance(error, Offline) and self._troubles[name]):
                self._troubles[name] = sentence(error)

        self.ctx.background(("issue", name), question, answered, failed)

    def _is_done(self, sprint: Sprint) -> bool:
        """All its work has landed, and has yet to be offered."""
        tasks = self.store.current(sprint.name)
        landed = any(isinstance(task.status, Landed) for task in tasks)
        return landed and not (sprint.pull_request or self.store.unfinished(sprint.name))

    def _heed(self, name: str, was_done: bool, standing: Standing) -> None:
        """A pull request is opened only on the word of a poll that began after the work had landed."""
        store, sprint = self.store, self.store.sprints.get(name)
        if not (sprint and (issue := sprint.issue)):
            return
        with store.transaction():
            taken = _taken(store)
            taken.seen_at[issue.key] = max(standing.updated_at, taken.seen_at.get(issue.key, ""))
            store.save_record(Taken, taken)
            if standing.why_stop:
                self._stop(sprint, issue, f"the issue #{issue.number} {standing.why_stop}")
            elif standing.waits_for != issue.waits_for:
                issue.waits_for, sprint.base = standing.waits_for, standing.base
                store.save_sprint(sprint)
            elif was_done and self._is_done(sprint):
                request_pull_request(store, sprint, closes=issue.number)

    def _stop(self, sprint: Sprint, issue: Issue, why: str) -> None:
        """Work is saved as by `kill`. A pull request that is open stays so, for a person to merge or close."""
        issue.stopped, issue.waits_for = why, []
        if pull := sprint.pull_request:
            pull.paused, sprint.paused, sprint.active = True, True, False
            if pull.state is PullState.OPENING:
                pull.state, pull.trouble = PullState.NOT_OPENED, why
        self.store.save_sprint(sprint)
        for task in self.store.unfinished(sprint.name):
            transitions.kill(self.store, task, why)
        self.store.log("issue", f"work has stopped: {why}", sprint=sprint.name)

    def _resume_within_cap(self, watched: list[Task]) -> bool:
        """Carry on with what the daily cap paused, once there is room for more than a step. Whether any still waits."""
        waiting = False
        for task in (task for task in watched if isinstance(task.status, Capped)):
            config, sprint = self.ctx.config(task.sprint), self.store.sprints[task.sprint]
            if sprint.paused or caps.task_allowance(self.store, task, config).reached() not in (None, caps.Limit.DAY):
                continue
            if watched_today(self.store.db).counted_usd <= caps.WARN_AT * config.github.daily_usd:
                transitions.resume(self.store, task, messages.has_waking(self.store, task))
                self.ctx.post()
            else:
                waiting = True
        self.busy |= waiting or any(isinstance(task.status, Unfunded) for task in watched)
        return waiting

    def _survey(
        self, watch: Watch, issues: list[tuple[Sprint, Issue]], watched: list[Task], awaiting_funds: bool
    ) -> None:
        """Issues are taken only as workers come free, so that each starts from the branch and the text of its day."""
        subject = (watch.tracker, watch.label)
        at_work, is_stuck = sum(map(_needs_worker, watched)), sum(task.needs_person for task in watched) >= MOST_STUCK
        if not self._is_due(WATCH, (subject, at_work, is_stuck, awaiting_funds)):
            return
        if self._verdicts[0] != subject:
            self._verdicts = (subject, {})
        repo = Repo(Path(watch.checkout), self.ctx.repo.common, watch.subfolder)
        reader, verdicts = self._reader(watch.tracker, WATCH), self._verdicts[1]
        skip: dict[str, str | None] = {**_taken(self.store).seen_at, **{issue.key: None for _, issue in issues}}
        spent = watched_today(self.store.db).counted_usd
        workers = self.store.workers_for_spawned()

        def survey() -> tuple[Config, WaitReason, Survey]:
            config = load_config(repo.project)
            is_capped = awaiting_funds or spent >= config.github.daily_usd
            wanting = WaitReason.FUNDS if is_capped else WaitReason.PERSON if is_stuck else WaitReason.WORKER
            room = (workers or config.workers) - at_work if wanting is WaitReason.WORKER else 0
            return config, wanting, reader.survey(watch.label, skip, room, verdicts)

        self._ask(WATCH, survey, lambda answer: self._take_all(subject, repo, *answer))

    def _take_all(self, subject: Hashable, repo: Repo, config: Config, wanting: WaitReason, survey: Survey) -> None:
        store = self.store
        # A person may have stopped it meanwhile, or have spawned one of these.
        if not (watch := read_record(store.db, Watch)) or (watch.tracker, watch.label) != subject:
            return
        for found in survey.found:
            if all(issue.key != found.issue.key for _, issue in under_way(store)):
                found = replace(found, spec=replace(found.spec, agent=watch.agent, model=watch.model))
                take(self.ctx, found, repo, self.ctx.environment(WATCH), by_watch=True)
        with store.transaction():
            for name, why in survey.passed_over.items():
                if watch.passed_over.get(name) != why:
                    store.log("issue", f"{name} is skipped: {why}", sprint=AD_HOC)
            if wanting is WaitReason.FUNDS and survey.waiting and not (watch.wanting is wanting and watch.waiting):
                cap = f"the cap of {dollars(config.github.daily_usd)} for 24 hours (github.daily_usd)"
                store.log("budget", f"no more issues are started while {cap} is used up", sprint=AD_HOC, alert=True)
            watch.passed_over, watch.waiting = survey.passed_over, survey.waiting
            watch.daily_usd, watch.wanting = config.github.daily_usd, wanting
            store.save_record(Watch, watch)


def _needs_worker(task: Task) -> bool:
    return task.state in (State.READY, State.RUNNING, State.LANDING) or isinstance(task.status, RateLimited)


def _taken(store: Store) -> Taken:
    return read_record(store.db, Taken) or Taken()
