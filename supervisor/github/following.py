"""The step that sees each pull request through: opens it, has what happens to it mended, pushes that, and replies.

One follow-up at a time goes from the worker through the gate to GitHub. An event is marked as handled in the
transaction that adds its task, and a push or a reply first looks whether it has happened, so none is done twice.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import partial

from devspace.supervisor.core import transitions
from devspace.supervisor.core.pull_request import Ci, FollowUp, MergeState, PullRequest, PullState, Repository
from devspace.supervisor.core.status import Killed, Reverted, State
from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.gate.gate import Gate
from devspace.supervisor.gate.target import Branch, Obstacle
from devspace.supervisor.gate.tidying import put_away
from devspace.supervisor.github.client import GitHub, Limited, Offline, Unavailable
from devspace.supervisor.github.feedback import reply_of, send_replies
from devspace.supervisor.github.news import News, Quiet
from devspace.supervisor.github.polling import MOST_FOLLOW_UPS, Poll, PollResult, Work, merge_work
from devspace.supervisor.github.pull_requests import ConflictingPush, Offering, offering_key
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import listing, one_line, sentence
from devspace.supervisor.workers import spawning
from devspace.supervisor.workers.context import Context

SOONEST, LATEST = 3.0, 900.0
"""Seconds between polls of one pull request: the longer it has been quiet, the rarer they are."""
_SURVEY_EVERY = 60.0
_SETTLED_AFTER = 300.0
"""Once CI has passed and nothing has come after it for so long, the survey shows all that is likely to happen."""
_LONGEST_OUTAGE_PAUSE = 300.0
_LOG, _NOTICE = "pull-request", "pull requests"


@dataclass
class _Timer:
    due: float = 0
    setbacks: int = 0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self.due

    def wait(self, seconds: float) -> None:
        self.due, self.setbacks = time.monotonic() + seconds, 0

    def back_off(self, longest: float = LATEST) -> None:
        self.due = time.monotonic() + min(SOONEST * 2 ** min(self.setbacks, 16), longest)
        self.setbacks += 1


class PullRequests:
    def __init__(self, ctx: Context, gate: Gate, report: Callable[[str], str]) -> None:
        """`report` gives a sprint's, in Markdown, from any thread."""
        self.ctx = ctx
        self.store = ctx.store
        self.gate = gate
        self.report = report
        self._timers: defaultdict[str, _Timer] = defaultdict(_Timer)
        self._writes: defaultdict[str, _Timer] = defaultdict(_Timer)
        self._survey, self._outage = _Timer(), _Timer()
        self._news = News()
        self._in_line: set[str] = set()
        """At the gate, to be pushed."""
        self._seen: dict[str, float] = {}
        """Each one's `changed_at`, which a push moves."""
        self.store.set_notice(_NOTICE, "")

    @property
    def following(self) -> dict[str, PullRequest]:
        """By sprint. The supervisor stays while there are any."""
        pulls = ((sprint.name, sprint.pull_request) for sprint in self.store.open_sprints())
        return {name: pull for name, pull in pulls if pull and pull.is_followed}

    def reconcile(self) -> None:
        following = self.following
        if not following and self._outage.setbacks:
            self._reached()
        if not following or self.ctx.stopping.is_set() or self.store.note("stopped") or not self._outage.is_due:
            return
        for name, pull in following.items():
            if not (name in self._in_line or self.ctx.busy(offering_key(name)) or self.ctx.busy(("pull", name))):
                self._advance(self.store.sprints[name], pull)
        self._look_for_news(following)

    def _advance(self, sprint: Sprint, pull: PullRequest) -> None:
        name, follow_up = sprint.name, pull.follow_up
        task = self.store.tasks.get(follow_up.serial) if follow_up else None
        if pull.paused and not sprint.paused:
            pull.paused = False
            self.store.save_sprint(sprint)
        if self._seen.get(name) != pull.changed_at:
            self._seen[name] = pull.changed_at
            self._timers[name].due = min(self._timers[name].due, time.monotonic() + SOONEST)
        may_write = self._writes[name].is_due
        if pull.state is PullState.OPENING:
            if may_write and not pull.paused:
                self._push(sprint)
        elif pull.state is not PullState.OPEN:
            if may_write:
                self._finish(sprint, pull, task)
        elif follow_up and (task is None or task.dropped or isinstance(task.status, Killed | Reverted)):
            self._end_follow_up(name)
        elif follow_up and task and task.state is State.LANDED and may_write and not pull.paused:
            if follow_up.pushed:
                self._reply(sprint, pull, follow_up, task)
            else:
                self._push(sprint)
        elif self._timers[name].is_due:
            self._poll(sprint, pull)

    def _github(self, name: str, pull: PullRequest) -> GitHub:
        assert pull.repository
        return GitHub(self.ctx.repo, pull.repository, self.ctx.environment(name))

    def _look_for_news(self, following: dict[str, PullRequest]) -> None:
        later = time.monotonic() + _SURVEY_EVERY
        quiet = {name: pull for name, pull in following.items() if pull.number and self._timers[name].due > later}
        if not quiet or not self._survey.is_due or self.ctx.busy("pulls"):
            return
        clients = {pull.repository: self._github(name, pull) for name, pull in quiet.items()}
        places: defaultdict[Repository | None, list[Quiet]] = defaultdict(list)
        for name, pull in quiet.items():
            base, remote = str(self.store.sprints[name].source), self.gate.sharing.remote(name, pull.base_remote)
            places[pull.repository].append(Quiet(name, copy(pull), base, remote))

        def survey() -> list[str]:
            return [name for place in places for name in self._news.sprints_with_any(clients[place], places[place])]

        def surveyed(names: list[str]) -> None:
            self._reached()
            for name in names:
                self._timers[name].wait(0)

        self._survey.wait(_SURVEY_EVERY)
        self.ctx.background("pulls", survey, surveyed, self._note_outage)

    def _poll(self, sprint: Sprint, pull: PullRequest) -> None:
        ctx, name = self.ctx, sprint.name
        poll = Poll(
            self._github(name, pull),
            deepcopy(pull),
            Branch(ctx.repo, sprint.target),
            self.gate.sharing.remote(name, pull.remote),
            self.gate.sharing.remote(name, pull.base_remote),
            [task.landed_as for task in self.store.current(name)],
            ctx.config(name),
            may_start_work=not (self._is_busy(name, pull) or pull.paused),
        )
        seen, failed = partial(self._take_in, name, poll), partial(self._failed, name, self._timers[name])
        ctx.background(("pull", name), poll.run, seen, failed)

    def _is_busy(self, name: str, pull: PullRequest) -> bool:
        return bool(pull.follow_up) or any(task.follows for task in self.store.unfinished(name))

    def _take_in(self, name: str, poll: Poll, polled: PollResult) -> None:
        self._reached()
        # A person may have shipped or paused it meanwhile.
        if (pull := self.following.get(name)) != poll.known or pull is None or self.store.note("stopped"):
            return
        # Or have begun a follow-up of their own, which need not be confined.
        if polled.work and self._is_busy(name, pull):
            return
        sprint = self.store.sprints[name]
        with self.store.transaction():
            self._update(sprint, pull, polled)
            if pull.state is PullState.OPEN and not self._is_unpushed(pull):
                self._set_trouble(
                    sprint, pull, self._start(sprint, pull, polled.work) if polled.work else polled.trouble
                )
            if pull != poll.known:
                self.store.save_sprint(sprint)
        if pull.state is not PullState.OPEN:
            self._writes[name].wait(0)
        elif polled.merge is MergeState.UNKNOWN:
            # Asking is what sets GitHub to work it out.
            self._timers[name].back_off()
        elif (quiet := time.time() - pull.changed_at) > _SETTLED_AFTER and pull.ci is Ci.PASSING:
            self._timers[name].wait(LATEST)
        else:
            self._timers[name].wait(min(max(SOONEST, quiet / (20 if pull.ci is Ci.PENDING else 4)), LATEST))

    def _is_unpushed(self, pull: PullRequest) -> bool:
        task = self.store.tasks.get(pull.follow_up.serial) if pull.follow_up else None
        return task is not None and task.state is State.LANDED

    def _update(self, sprint: Sprint, pull: PullRequest, polled: PollResult) -> None:
        found, feedback, was_ready = polled.pull, polled.feedback, pull.is_ready
        before = (pull.head, pull.ci, pull.review, pull.merge, pull.updated_at)
        pull.move_to(found.head.sha)
        pull.updated_at = found.updated_at
        if found.state != "open":
            pull.state, pull.trouble = PullState.MERGED if found.merged_at else PullState.CLOSED, ""
            pull.merge_commit = (found.merged_at and found.merge_commit_sha) or ""
            self._log(sprint, f"{pull.url} was {pull.state}", alert=True)
            return
        pull.ci, pull.review = polled.ci, feedback.review
        pull.merge = pull.merge if polled.merge is MergeState.UNKNOWN else polled.merge
        pull.handled += feedback.passed_over
        if pull.ci is Ci.PASSING:
            pull.ci_attempts = 0
        if feedback.strangers:
            names = listing(sorted(feedback.strangers))
            self._log(
                sprint,
                f"Ignored, as their authors are not known to have write access: the comments of {names} on {pull.url}",
            )
        if before != (pull.head, pull.ci, pull.review, pull.merge, pull.updated_at):
            pull.changed_at = time.time()
        if pull.is_ready and not (was_ready or polled.work):
            self._log(sprint, f"{pull.url} passes CI and can be merged", alert=True)

    def _start(self, sprint: Sprint, pull: PullRequest, work: Work) -> str:
        """Returns why it cannot be started, or ""."""
        landed = [task for task in self.store.current(sprint.name) if task.landed_as]
        author = next((task for task in landed if task.landed_as == work.landing), None)
        # A follow-up of an external task waits for approval.
        last = max(landed, key=lambda task: (not task.external, task.since), default=None)
        if not (asked := author or last):
            return "It needs more work, and none of its tasks has landed here to follow up."
        task = spawning.follow_up(self.ctx, asked, mask(work.text), merge=work.merge)
        task.from_github = True
        if not (author or work.merge):
            # The cause may be in any task's files.
            scopes = [one.spec.files for one in landed if not one.follows]
            files = dict.fromkeys(pattern for scope in scopes for pattern in scope) if all(scopes) else ()
            task.spec = replace(task.spec, files=tuple(files))
        self.store.save(task)
        owed = pull.follow_up or work
        pull.follow_up = FollowUp(task.serial, owed.threads, owed.answers_conversation)
        pull.handled += work.keys
        pull.follow_ups += 1
        pull.ci_attempts += work.is_for_ci
        self._log(sprint, f"{task.id} is working on {pull.url}: {task.spec.title}")
        return ""

    def _push(self, sprint: Sprint) -> None:
        name = sprint.name
        self._in_line.add(name)
        offering = Offering(self.ctx, name, partial(self.report, name), by_person=False)
        self.gate.ship(sprint, offering, partial(self._pushed, name))

    def _pushed(self, name: str, outcome: str | DevspaceError) -> None:
        self._in_line.discard(name)
        pull, timer = self.following.get(name), self._writes[name]
        if pull is None or self.ctx.stopping.is_set():
            return
        sprint = self.store.sprints[name]
        may_pass = isinstance(outcome, Unavailable | Obstacle)
        with self.store.transaction():
            if pull.state is PullState.OPENING and not may_pass:
                pull.state = PullState.NOT_OPENED
                self._set_trouble(sprint, pull, outcome if isinstance(outcome, str) else sentence(outcome))
            elif isinstance(outcome, ConflictingPush) and pull.follow_ups < MOST_FOLLOW_UPS:
                work = merge_work(f"{pull.remote}/{sprint.target}", outcome.commit)
                self._set_trouble(sprint, pull, self._start(sprint, pull, work))
            elif isinstance(outcome, DevspaceError):
                self._failed(name, timer, outcome)
            elif pull.follow_up and not pull.follow_up.pushed:
                # It has been merged or closed, as the next poll finds.
                timer.back_off()
                self._timers[name].wait(0)
            else:
                self._reached()
                timer.wait(0)
            self.store.save_sprint(sprint)

    def _reply(self, sprint: Sprint, pull: PullRequest, follow_up: FollowUp, task: Task) -> None:
        def sent(refusals: list[str]) -> None:
            for refusal in refusals:
                self._log(sprint, f"A reply was not posted: {refusal}")
            self._end_follow_up(sprint.name)

        def send() -> list[str]:
            # Joined to what others pushed, its commit may have been made anew.
            commit = task.landed_as if self.ctx.repo.git.is_ancestor(task.landed_as, head) else head
            return send_replies(github, pull.number, follow_up, reply_of(task, commit))

        github, head = self._github(sprint.name, pull), follow_up.pushed
        failed = partial(self._failed, sprint.name, self._writes[sprint.name])
        self.ctx.background(("pull", sprint.name), send, sent, failed)

    def _end_follow_up(self, name: str) -> None:
        if pull := self.following.get(name):
            pull.follow_up, pull.changed_at = None, time.time()
            self.store.save_sprint(self.store.sprints[name])
            self._writes[name].wait(0)

    def _finish(self, sprint: Sprint, pull: PullRequest, task: Task | None) -> None:
        name, git, branch = sprint.name, self.ctx.repo.git, Branch(self.ctx.repo, sprint.target)
        if task and task in self.store.unfinished(name):
            transitions.kill(self.store, task, f"its pull request was {pull.state}")
        if self.gate.is_using(sprint):
            return
        remote, base_remote = (self.gate.sharing.remote(name, one) for one in (pull.remote, pull.base_remote))

        def has_more() -> bool:
            if pull.state is PullState.CLOSED:
                return False
            # Work that builds on this one is cut from the merge.
            base_remote.fetch(str(sprint.source))
            merged = git.resolve(pull.head) or remote.tracking(branch.name)
            return bool(tip := branch.read()[0]) and not git.is_ancestor(tip, merged)

        def end(has_more: bool) -> None:
            if self.following.get(name) != pull or pull.state is PullState.OPEN:
                return
            now = self.store.sprints[name]
            with self.store.transaction():
                now.pull_request, pull.follow_up, pull.trouble, pull.tidied = pull, None, "", True
                self.store.save_sprint(now)
                if has_more:
                    self._log(now, f"{now.target} stays: it has commits that {pull.url} lacked", alert=True)
                elif not put_away(self.store, now, pull.merge_commit):
                    self._log(now, f"{now.target} stays, for the tasks that are unfinished")

        self.ctx.background(("pull", name), has_more, end, partial(self._failed, name, self._writes[name]))

    def _failed(self, name: str, timer: _Timer, error: Exception) -> None:
        self._note_outage(error)
        if (pull := self.following.get(name)) and not (isinstance(error, Unavailable) or self.ctx.stopping.is_set()):
            timer.back_off()
            self._set_trouble(self.store.sprints[name], pull, sentence(error))
            self.store.save_sprint(self.store.sprints[name])

    def _note_outage(self, error: Exception) -> None:
        """That is no pull request's own trouble, and all of them wait."""
        if isinstance(error, Unavailable) and self._outage.is_due:
            # One request that is lost on the way is no news, and the words of the next differ only in its address.
            if not isinstance(error, Offline) or (self._outage.setbacks and _NOTICE not in self.store.notices()):
                self.store.set_notice(_NOTICE, f"Pull requests are waiting: {sentence(error)}")
            self._outage.back_off(_LONGEST_OUTAGE_PAUSE)
            if isinstance(error, Limited):
                self._outage.due = time.monotonic() + error.until - time.time()

    def _reached(self) -> None:
        self._outage.wait(0)
        self.store.set_notice(_NOTICE, "")

    def _set_trouble(self, sprint: Sprint, pull: PullRequest, trouble: str) -> None:
        if (trouble := mask(one_line(trouble, 500))) not in ("", pull.trouble):
            self._log(sprint, f"{pull.url or f'The pull request of {sprint.name}'}: {trouble}", alert=True)
        pull.trouble = trouble

    def _log(self, sprint: Sprint, text: str, alert: bool = False) -> None:
        self.store.log(_LOG, text, sprint=sprint.name, alert=alert)
