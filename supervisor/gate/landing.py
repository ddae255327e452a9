"""The way onto one branch: fetch, check, push, move. Tasks and shipments both go through it."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from devspace.supervisor.config.subjects import chore_subject
from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.checks import Checkers, Colour, Interrupted, Setting, Step, Verdict
from devspace.supervisor.gate.commit_hook import CommitHook, settings_in
from devspace.supervisor.gate.linear import replay
from devspace.supervisor.gate.remote import Rejected, Remote
from devspace.supervisor.gate.results import Results
from devspace.supervisor.gate.shared import SharedTarget
from devspace.supervisor.gate.squashes import last_shipped, merge_unshipped
from devspace.supervisor.gate.target import Branch, Moved, Obstacle
from devspace.supervisor.system.commits import Committer, Draft
from devspace.supervisor.system.text import listing
from devspace.supervisor.workspaces.merging import Merge

MOST_RETRIES = 5
"""How often a candidate is merged and checked again because someone else moved the branch first."""
_IF_PROTECTED = "If the branch is protected, land on another (gate.target) and ship with --pr."
_PAUSES = (0.1, 0.3, 1.0)
"""Between pushes that are refused though the branch has not moved: another push may have held its lock."""


@dataclass
class Passed:
    """What has been made or checked already, so that trying again does not repeat it."""

    results: Results
    commits: dict[tuple[Draft, bool], str] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    refused: bool = False


@dataclass
class Lander:
    """For one thread, and one round."""

    sprint: Sprint
    branch: Branch
    setting: Setting
    checkers: Checkers
    passed: Passed
    remote: Remote | None
    shared: SharedTarget | None
    """Only for the target of a shared sprint."""
    ledgers: Collection[str]
    on_step: Callable[[str], None]
    on_move: Callable[[str, str, str], None]
    """Given the branch, and its old and new commits."""
    interrupted: Callable[[], bool]
    clean: bool = False
    """Its checks use no earlier install and no `cache` folder."""
    checkout: Path | None = None
    """Where the branch is checked out, as of `open`."""
    trees: dict[str, str] = field(default_factory=dict)
    """Of commits, as far as they are known without asking git."""
    _published: str = ""
    _just_fetched: bool = False
    _shipped: dict[tuple[str, str], str] = field(default_factory=dict)

    @cached_property
    def _configured(self) -> list[str]:
        return settings_in(self.branch.repo.git)

    @cached_property
    def committer(self) -> Committer:
        git, environment, timeout = self.branch.repo.git, self.setting.environment, self.setting.config.gate.timeout
        may_sign = "commit.gpgsign" in self._configured
        return Committer(git, environment, timeout, self._require_wanted, self.passed.commits, may_sign)

    @cached_property
    def hook(self) -> CommitHook:
        return CommitHook(
            self.checkers, self.setting, self.on_step, self.interrupted, self._configured, self.passed.messages
        )

    def open(self) -> str:
        """The commit to build on: the branch's own, once it holds all that the remote has."""
        git, name = self.branch.repo.git, self.branch.name
        if self.remote and not self._just_fetched:
            self.on_step(f"fetching {self.remote.name}")
            self._published = self._fetch(self.remote)
        self._just_fetched = False
        tip, self.checkout = self.branch.read()
        if not tip:
            raise Obstacle(
                f"The branch {name} no longer exists.",
                "Create it again with `git branch`. `devspace log` shows its last commit.",
            )
        if not self.remote or self._published == tip:
            return tip
        if self._published and git.is_ancestor(tip, self._published):
            self.branch.move(tip, self._published, self.ledgers)
            return self._published
        self.remote.require_no_dropped_history(name, tip, self._published)
        return tip if not self._published or git.is_ancestor(self._published, tip) else self._join(tip)

    def is_unpushed(self, tip: str) -> bool:
        """Whether any landing on it would also add someone's own commits to the remote's branch."""
        return self._published not in ("", tip)

    def landable(self, work: str, onto: str) -> str:
        """The work, without any history under it that the remote has dropped."""
        return self.remote.rewrites.transplanted(work, onto) if self.remote else work

    def require_publishable(self, branch: str, commit: str) -> None:
        """Raise Obstacle if landing that branch here would restore history that the remote has dropped."""
        if self.remote:
            self.remote.require_no_dropped_history(branch, commit, self._published)

    def can_fast_forward(self, tip: str, work: str) -> bool:
        git = self.branch.repo.git
        merges = self.setting.config.gate.squash and git.run("rev-list", "-1", "--merges", work, f"^{tip}", "--")
        return not merges and git.is_ancestor(tip, work)

    def merge(self, tip: str, work: str) -> Merge:
        """Of another branch's work, less what has come here already as a squash or a copy."""
        union = self.setting.config.gate.union
        return merge_unshipped(self.branch.repo.git, tip, work, self._last_shipped(work, tip), union)

    def commit(self, tree: str, parents: tuple[str, ...], message: str) -> str:
        """A commit that the project accepts: named by `gate.message`, passed by its hook, and signed.

        Of two parents, the second is left out if the first has its work. Under `gate.squash` its commits are made
        again on the first. If nothing is then left to commit, this returns the commit that has the tree already.
        """
        git, gate = self.branch.repo.git, self.setting.config.gate
        if len(parents) == 2:
            tip, work = parents
            if (shipped := self._last_shipped(work, tip)) == work or gate.squash:
                parents = (replay(git, self.committer.commit, work, tip, shipped, tree),)
                if git.run("rev-parse", f"{parents[0]}^{{tree}}") == tree:
                    return parents[0]
        return self._named_commit(tree, parents, message)

    def _named_commit(self, tree: str, parents: tuple[str, ...], message: str) -> str:
        title, _, body = message.partition("\n")
        message = f"{chore_subject(self.setting.config.gate.message, self.sprint.group, title)}\n{body}"
        return self.committer.commit(Draft(tree, parents, self.hook.passed(message, parents[0])))

    def _last_shipped(self, work: str, tip: str) -> str:
        if (work, tip) not in self._shipped:
            self._shipped[work, tip] = last_shipped(self.branch.repo.git, work, tip)
        return self._shipped[work, tip]

    def check(
        self,
        commit: str,
        step: str = "checking",
        follow: Callable[[Step], None] = lambda _: None,
        *,
        command: str | None = None,
        confirm: bool = True,
        since: float = 0,
        interrupted: Callable[[], bool] | None = None,
    ) -> Verdict:
        """`command` stands in for the check. Without `confirm`, a red verdict may be a flake: blame nobody for it.

        A pass of the same files serves, unless it is from before `since`. Given `interrupted`, any thread may ask.
        """
        if known := self.recall(commit, command=command, confirm=confirm, since=since):
            return known
        self.on_step(step)

        def run() -> Verdict:
            with self.checkers.borrowed() as checker:
                unwanted = interrupted or self.interrupted
                return checker.run(commit, self.setting, unwanted, clean=self.clean, command=command, on_step=follow)

        return self.passed.results.judge(run, self._subject(commit, command), confirm)

    def recall(self, commit: str, *, command: str | None = None, confirm: bool, since: float) -> Verdict | None:
        """What `check` would answer without running anything."""
        if not (command or self.setting.config.gate.check):
            return Verdict(Colour.GREEN)
        return self.passed.results.recall(self._subject(commit, command), confirm, since)

    def _subject(self, commit: str, command: str | None) -> str:
        if commit not in self.trees:
            self.trees[commit] = self.branch.repo.git.run("rev-parse", f"{commit}^{{tree}}")
        return self.setting.subject(self.trees[commit], command or self.setting.config.gate.check or "", self.clean)

    def advance(self, old: str, new: str, tasks: Collection[str] = ()) -> None:
        """Move the branch to a commit that passed, and drop the claims on the tasks that it lands."""
        if self.remote is None:
            self.branch.move(old, new, self.ledgers)
        else:
            self._publish(self.remote, new, tasks)
            # It has landed now, whatever happens here. The next `open` catches up, or says why it cannot.
            self.branch.try_move(old, new, self.ledgers)
        self.passed.commits.clear()
        self.passed.messages.clear()
        self.on_move(self.branch.name, old, new)

    def _fetch(self, remote: Remote) -> str:
        return self.shared.fetch() if self.shared else remote.fetch(self.branch.name)

    def _publish(self, remote: Remote, commit: str, tasks: Collection[str]) -> None:
        self.on_step(f"pushing to {remote.name}")
        for pause in (None,) if self.passed.refused else (*_PAUSES, None):
            try:
                if self.shared:
                    self.shared.land(self._published, commit, tasks)
                else:
                    remote.push_branch(self.branch.name, self._published, commit)
                break
            except Rejected as rejected:
                if (published := self._fetch(remote)) != self._published:
                    self._published, self._just_fetched = published, True
                    raise Moved from None
                if pause is None:
                    self.passed.refused = True
                    raise Obstacle(rejected.message, _IF_PROTECTED) from None
            time.sleep(pause)
            self._require_wanted()
        self._published, self.passed.refused = commit, False

    def _require_wanted(self) -> None:
        if self.interrupted():
            raise Interrupted

    def _join(self, tip: str) -> str:
        """Land the local commits on the remote's line, which keeps its landings on the first-parent side."""
        assert self.remote
        name, is_linear = self.branch.name, self.setting.config.gate.squash
        both = f"{name} and {self.remote.name}/{name} each have commits of their own"
        there = f"{self.remote.name}/{name}"
        hint = f"Run: git rebase {there} {name}" if is_linear else f"Merge {there} into {name} yourself."
        if is_linear and self.checkout:
            raise Obstacle(f"{both}. gate.squash allows no merge, and {name} is checked out.", hint)
        merged = self.merge(self._published, tip)
        if not merged.clean:
            raise Obstacle(f"{both}, which conflict in {listing(merged.conflicts)}.", hint)
        message = f"Merge local commits into {name}\n\nDevspace-Join: {name}\n"
        # A merge keeps the local commits even if the remote has their changes, so that a checkout can follow.
        joined = (self.commit if is_linear else self._named_commit)(merged.tree, (self._published, tip), message)
        if not (verdict := self.check(joined)).passed:
            raise Obstacle(f"{both}, and on their merge {verdict.what}.", hint)
        self.advance(tip, joined)
        self.branch.move(tip, joined, self.ledgers)
        return joined

    def keeps_moving(self) -> Obstacle:
        return Obstacle(
            f"{self.branch.name} moved {MOST_RETRIES} times in a row while the gate was checking.",
            "It can land once nothing else is committing to that branch.",
        )
