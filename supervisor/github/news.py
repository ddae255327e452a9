"""Which of a repository's quiet pull requests are worth polling, for one conditional request. For any thread."""

from contextlib import suppress
from dataclasses import dataclass

from devspace.supervisor.core.pull_request import MergeState, PullRequest
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.github.client import GitHub
from devspace.supervisor.github.replies import ListedPull
from devspace.supervisor.system.errors import DevspaceError


@dataclass(frozen=True)
class Quiet:
    sprint: str
    pull: PullRequest
    base: str
    base_remote: Remote


class News:
    def __init__(self) -> None:
        self._fetched: dict[tuple[str, str], tuple[str | None, str]] = {}
        """By remote and branch: the repository's last push when it was fetched, and its tip."""
        self._tried: dict[str, tuple[str, str]] = {}
        """By sprint: the two commits that were last merged."""

    def sprints_with_any(self, github: GitHub, quiet: list[Quiet]) -> list[str]:
        page = github.get("pulls", list[ListedPull], state="all", sort="updated", direction="desc")
        listed = {pull.number: pull for pull in page}
        pushed_at = next((pull.base.repo.pushed_at for pull in page if pull.base.repo), None)

        def has_news(one: Quiet) -> bool:
            found = listed.get(one.pull.number)
            if found and found.updated_at != one.pull.updated_at:
                return True
            return self._has_new_conflict(one, found.base.ref if found else one.base, pushed_at)

        return [one.sprint for one in quiet if has_news(one)]

    def _has_new_conflict(self, one: Quiet, base: str, pushed_at: str | None) -> bool:
        """GitHub's list does not show one, and asking about each would use up the quota. git costs none."""
        if one.pull.merge is MergeState.CONFLICTING:
            return False
        remote, key = one.base_remote, (one.base_remote.name, base)
        if key not in self._fetched or self._fetched[key][0] != pushed_at:
            self._fetched[key] = (pushed_at, "")
            # The next push tries again, and so does the pull request's own poll, which says what is wrong.
            with suppress(DevspaceError):
                self._fetched[key] = (pushed_at, remote.fetch(base))
        pair = (self._fetched[key][1], one.pull.head)
        if not all(pair) or self._tried.get(one.sprint) == pair:
            return False
        self._tried[one.sprint] = pair
        # Its output tells a conflict from a commit that has not been fetched.
        merged = remote.repo.git.attempt("merge-tree", "--write-tree", "--no-messages", *pair)
        return not merged.ok and bool(merged.out)
