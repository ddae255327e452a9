"""The steps for pull requests and issues. Most supervisors never need them, and start sooner for not loading them."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from devspace.supervisor.core.issue import Watch
from devspace.supervisor.core.records import read_record
from devspace.supervisor.gate.gate import Gate
from devspace.supervisor.machines.sharing import Sharing
from devspace.supervisor.sprints.report import GITHUB_NOTICES, as_markdown, build_report
from devspace.supervisor.workers.context import Context, Step

if TYPE_CHECKING:
    from devspace.supervisor.github.following import PullRequests
    from devspace.supervisor.github.taking import Issues


class _OnceInUse(NamedTuple):
    is_in_use: Callable[[], bool]
    step: Callable[[], Step]

    def reconcile(self) -> None:
        if self.is_in_use():
            self.step().reconcile()


class GitHubSteps:
    def __init__(self, ctx: Context, gate: Gate, sharing: Sharing) -> None:
        self.ctx = ctx
        self.gate = gate
        self.sharing = sharing
        # Only they clear what an earlier supervisor has left of their notices.
        self._in_use = any(topic in GITHUB_NOTICES for topic in ctx.store.notices())

    @cached_property
    def pull_requests(self) -> "PullRequests":
        from devspace.supervisor.github.following import PullRequests

        return PullRequests(self.ctx, self.gate, lambda name: as_markdown(build_report(self.ctx.repo, name)))

    @cached_property
    def issues(self) -> "Issues":
        from devspace.supervisor.github.taking import Issues

        return Issues(self.ctx, self.sharing)

    @property
    def busy(self) -> bool:
        return self._is_in_use() and bool(self.pull_requests.following or self.issues.busy)

    @property
    def steps(self) -> list[Step]:
        return [
            _OnceInUse(self._is_in_use, lambda: self.pull_requests),
            _OnceInUse(self._is_in_use, lambda: self.issues),
        ]

    def _is_in_use(self) -> bool:
        """Stays true."""
        store = self.ctx.store
        self._in_use = (
            self._in_use
            or any(sprint.pull_request or sprint.issue for sprint in store.open_sprints())
            or read_record(store.db, Watch) is not None
        )
        return self._in_use
