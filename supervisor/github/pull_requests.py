"""Pushes a target through the gate, and opens a pull request for it or brings the open one up to date."""

import time
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace

from devspace.supervisor.core.pull_request import PullRequest, PullState, Repository
from devspace.supervisor.core.status import State
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.landing import Lander
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.gate.shipping import Shipment
from devspace.supervisor.gate.squashes import is_shipped
from devspace.supervisor.gate.target import Obstacle
from devspace.supervisor.github.client import GitHub
from devspace.supervisor.github.description import body_of, renewed, title_of
from devspace.supervisor.github.replies import ListedPull, Settings
from devspace.supervisor.github.repository import find_base, repository_at
from devspace.supervisor.system.text import listing
from devspace.supervisor.workers.context import Context


def request_pull_request(store: Store, sprint: Sprint, closes: int = 0) -> None:
    """Have what has landed on the target pushed, offered and followed. Asking again changes nothing."""
    if not (sprint.pull_request and sprint.pull_request.is_followed):
        sprint.pull_request = PullRequest(closes=closes)
        store.save_sprint(sprint)


def offering_key(sprint: str) -> tuple[str, str]:
    """In `Context.jobs` while the gate has the sprint's pull request in hand."""
    return "offering", sprint


class ConflictingPush(Obstacle):
    """Someone has pushed to the pull request's branch, and that conflicts with what has landed here."""

    def __init__(self, message: str, hint: str, commit: str) -> None:
        super().__init__(message, hint)
        self.commit = commit


@dataclass(frozen=True)
class Offering:
    """A `shipping.Offer`: it runs in the gate's thread. After a crash at any point, running it again finishes it."""

    ctx: Context
    sprint: str
    report: Callable[[], str]
    by_person: bool = True
    """Only a person opens another pull request after one has ended, or grants more follow-ups."""

    def __call__(self, shipment: Shipment, remote: Remote) -> str:
        key = offering_key(self.sprint)
        known = self.ctx.call(self._take_in_hand)
        try:
            if not (self.by_person or (known and known.state in (PullState.OPENING, PullState.OPEN))):
                return "Nothing was pushed: the pull request is no longer wanted."
            issue = shipment.sprint.issue
            return self._offer(shipment, remote, known or PullRequest(closes=issue.number if issue else 0))
        finally:
            self.ctx.post(lambda: self.ctx.jobs.discard(key))

    def _take_in_hand(self) -> PullRequest | None:
        self.ctx.jobs.add(offering_key(self.sprint))
        return copy(self.ctx.store.sprints[self.sprint].pull_request)

    def _offer(self, shipment: Shipment, remote: Remote, known: PullRequest) -> str:
        sprint, lander, repo = shipment.sprint, shipment.target, remote.repo
        environment = lander.setting.environment
        lander.on_step("asking GitHub")
        base, repository = self._place(sprint, known, remote, environment)
        github = GitHub(repo, repository, environment)
        pushed_to = repository if base == remote.name else repository_at(repo, remote.name, environment)
        owner = GitHub(repo, pushed_to, environment).get("", Settings).full_name.partition("/")[0]
        head = f"{owner}:{sprint.target}"
        # By its head alone: GitHub gives a pull request another base when the one that it had is merged.
        offered = github.pages("pulls", ListedPull, head=head, state="open")
        pull = next((one for one in offered if one.number == known.number or one.base.ref == sprint.source), None)
        is_ours = pull is not None and pull.number == known.number
        if not is_ours and (why := self._has_ended(github, known, lander)):
            return why
        # The source here may be ahead of GitHub's, or behind it.
        sources = filter(
            None, (repo.git.resolve(f"refs/{place}/{sprint.source}") for place in ("heads", f"remotes/{base}"))
        )
        if not pull and any(is_shipped(repo.git, lander.open(), source) for source in sources):
            return f"There is nothing to ship: {sprint.source} already has all of {sprint.target}."
        if is_ours:
            self._take_in_pushes(shipment, remote)
        commit = self._passing(shipment)
        lander.on_step(f"pushing to {remote.name}")
        remote.publish(sprint.target, commit)
        if pull:
            if (body := renewed(pull.body or "", self.report(), known.closes)) != (pull.body or ""):
                github.send("PATCH", f"pulls/{pull.number}", ListedPull, body=body)
            said = f"Pushed {sprint.target} to its open pull request {pull.html_url}"
        else:
            lander.on_step("opening a pull request")
            opening = PullRequest(closes=known.closes, repository=repository, base_remote=base)
            self.ctx.call(lambda: self._save(opening))
            words = {"title": title_of(sprint), "body": body_of(self.report(), known.closes)}
            pull = github.send("POST", "pulls", ListedPull, head=head, base=sprint.source, **words)
            said = f"Pushed {sprint.target} and opened {pull.html_url}"
        found = PullRequest(PullState.OPEN, known.closes, github.repository, pull.number, pull.html_url)
        found.remote, found.base_remote = remote.name, base
        self.ctx.call(lambda: self._record(found, commit))
        return said

    def _place(
        self, sprint: Sprint, known: PullRequest, remote: Remote, environment: Mapping[str, str]
    ) -> tuple[str, Repository]:
        """Once chosen it stays, since the next supervisor may have another `GH_REPO`, or none."""
        if known.repository and not self.by_person:
            return known.base_remote, known.repository
        if sprint.issue:
            return sprint.issue.tracker.remote, sprint.issue.tracker.repository
        return find_base(remote.repo, remote.name, environment)

    def _has_ended(self, github: GitHub, known: PullRequest, lander: Lander) -> str:
        """Why the last pull request is not to be followed by another, or ""."""
        if known.state is PullState.MERGED and known.head == lander.branch.read()[0]:
            return f"There is nothing to ship: {known.url} has been merged."
        if known.state is not PullState.OPEN or known.repository != github.repository:
            return ""
        # The step has yet to see that, and to tidy up.
        if not self.by_person or github.get(f"pulls/{known.number}", ListedPull).merged_at:
            return f"Nothing was pushed: {known.url} is no longer open."
        return ""

    def _take_in_pushes(self, shipment: Shipment, remote: Remote) -> None:
        """Others may push to the branch too. Their commits are joined to ours as on any shared target: checked."""
        lander, name = shipment.target, shipment.sprint.target
        git, published, tip = remote.repo.git, remote.fetch(name), lander.branch.read()[0]
        if not (published and tip) or git.is_ancestor(published, tip):
            return
        remote.require_no_dropped_history(name, tip, published)
        if not (merged := lander.merge(published, tip)).clean:
            there = f"{remote.name}/{name}"
            message = f"{there} has commits that conflict with {name} in {listing(merged.conflicts)}."
            raise ConflictingPush(message, f"Merge {there} into it, then ship again.", published)
        replace(lander, remote=remote).open()

    def _passing(self, shipment: Shipment) -> str:
        """The commit to push. Only a person commits the ledger: the checkout's would undo an edit made on GitHub."""
        lander, store = shipment.target, self.ctx.store
        if self.by_person:
            shipment.deliver(lander)
            return lander.branch.read()[0]
        tip, landings = lander.open(), self.ctx.call(lambda: [task.landed_as for task in store.current(self.sprint)])
        # A landing has passed already, but perhaps only with what earlier checks had left behind.
        if tip in landings and not lander.setting.is_warm:
            return tip
        if not (verdict := lander.check(tip)).passed:
            raise Obstacle(f"Nothing was pushed: on {lander.branch.name}, {verdict.what}.", verdict.output)
        return tip

    def _record(self, found: PullRequest, commit: str) -> None:
        store = self.ctx.store
        pull = store.sprints[self.sprint].pull_request
        if not pull or (pull.repository, pull.number) != (found.repository, found.number):
            pull = found
        pull.state, pull.tidied, pull.remote, pull.base_remote = PullState.OPEN, False, found.remote, found.base_remote
        pull.move_to(commit)
        pull.trouble, pull.changed_at = "", time.time()
        if self.by_person:
            pull.follow_ups, pull.ci_attempts, pull.paused = 0, 0, False
        if pull.follow_up and (task := store.tasks.get(pull.follow_up.serial)) and task.state is State.LANDED:
            pull.follow_up.pushed = commit
        self._save(pull)

    def _save(self, pull: PullRequest) -> None:
        sprint = self.ctx.store.sprints[self.sprint]
        sprint.pull_request = pull
        self.ctx.store.save_sprint(sprint)
