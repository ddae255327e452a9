"""Fetching and pushing that never prompt, never hang and never force a branch."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from devspace.supervisor.gate.rewrites import Rewrites
from devspace.supervisor.gate.shipped import ShippedRef, find_shipped, local_copy, prefix, stand_in
from devspace.supervisor.gate.target import Obstacle
from devspace.supervisor.system.folder import FOLDER_VARIABLE
from devspace.supervisor.system.git import NO_HOOKS, GitError, Result
from devspace.supervisor.system.processes import end_all
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import one_line

SHORTEST_TIMEOUT = 30.0
LONGEST_TIMEOUT = 960.0
_GRACE = 3.0
"""Seconds that a fetch or push is given to finish once the supervisor is ending."""
_NO_PROMPTS = {"SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_LOGIN = re.compile(r"terminal prompts disabled|Authentication failed|Permission denied \(|Host key verification")


class Rejected(Obstacle):
    """The remote answered, and would not take a push."""


class Remote:
    """Safe in any thread. Holding `lock` keeps other threads from the remote and from its tracking refs."""

    def __init__(self, repo: Repo, name: str, stopping: threading.Event) -> None:
        self.repo = repo
        self.name = name
        self.environment: Mapping[str, str] = {}
        self.lock = threading.RLock()
        self.rewrites = Rewrites(repo, name)
        self.sources: dict[str, str] = {}
        """The branch that each target was cut from. History that it drops is in the target too."""
        self.shipped: dict[str, list[ShippedRef]] = {}
        """By branch, as last fetched."""
        self.stand_ins: dict[str, str] = {}
        """For each missing branch, the commit that takes its place after a ship."""
        self._recalled: set[str] = set()
        self._timeouts: dict[str, float] = {}
        self._owner = str(repo.data_dir / "remote")
        self._in_flight: set[int] = set()
        self._closed = False
        threading.Thread(target=self._abort_on_stop, args=(stopping,), daemon=True).start()

    def tracking(self, branch: str) -> str:
        return f"refs/remotes/{self.name}/{branch}"

    def fetch(self, branch: str, *refspecs: str) -> str:
        """The branch's commit on the remote, or the one that stands in for it after a ship, or ""."""
        source = self.sources.get(branch, branch)
        names = dict.fromkeys((source, branch))
        shipped = f"{prefix(branch)}*"
        with self.lock:
            if branch not in self._recalled:
                self._recall(branch)
            found = self._fetch(*map(self._refspec, names), f"+{shipped}:{local_copy(self.name, shipped)}", *refspecs)
            tips = {name: found.get(self.tracking(name), "") for name in names}
            self.shipped[branch] = find_shipped(found, self.name, branch)
            holders = partial(self._holders, source, tips[source])
            standing = "" if tips[branch] else stand_in(self.repo.git, self.shipped[branch], holders)
            self.stand_ins[branch] = standing
            # Where only copies of its commits stand in for it, the branch has dropped the originals.
            if any(one.tip == standing for one in self.shipped[branch]):
                tips[branch] = standing
            for name, tip in tips.items():
                self.rewrites.fetched(name, tip, moved_to=tips[source])
            return tips[branch] or standing

    def _refspec(self, branch: str) -> str:
        # A pattern, because naming a branch that does not exist is an error.
        return f"+refs/heads/{branch}*:{self.tracking(branch)}*"

    def _fetch(self, *refspecs: str) -> dict[str, str]:
        """Returns the refs that they match here, with their commits."""
        options = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        result = self._run("fetch", "fetch", *options, "--", self.name, *refspecs)
        if not result.ok:
            raise self._unreachable(result)
        patterns = (refspec.partition(":")[2] + depth for refspec in refspecs for depth in ("", "/**"))
        refs = self.repo.git.run("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return dict(line.split(" ") for line in refs.split("\n") if line)

    def _holders(self, source: str, source_tip: str, shipped: ShippedRef) -> Iterator[str]:
        """The tips of the branches that may have its shipment. Each is fetched only when it is asked for."""
        yield source_tip
        if shipped.source != source:
            yield self._tip_of(shipped.source)
        default = re.search(r"(?m)^ref: refs/heads/(.+)\tHEAD$", self._list("HEAD"))
        if default and default[1] not in (source, shipped.source):
            yield self._tip_of(default[1])

    def _tip_of(self, branch: str) -> str:
        return self._fetch(self._refspec(branch)).get(self.tracking(branch), "")

    def require_no_dropped_history(self, branch: str, commit: str, published: str) -> None:
        """For a local branch that has commits which the remote's lacks."""
        with self.lock:
            self._recall(branch)
        self.rewrites.require_none_in(branch, commit, published, self.sources.get(branch, branch))

    def _recall(self, branch: str) -> None:
        source = self.sources.get(branch, branch)
        for name in dict.fromkeys((source, branch)):
            self.rewrites.recall(name, moved_to=self.tracking(source))
        self._recalled.add(branch)

    def publish(self, branch: str, commit: str = "") -> None:
        """Push a local branch as it is, or as it was at `commit`."""
        git, published = self.repo.git, self.fetch(branch)
        commit = commit or git.run("rev-parse", f"refs/heads/{branch}")
        self.require_no_dropped_history(branch, commit, published)
        if published and not git.is_ancestor(published, commit):
            there = f"{self.name}/{branch}"
            raise Obstacle(f"{there} has commits that {branch} lacks.", f"Merge {there} into it, then ship again.")
        self.push_branch(branch, published, commit)

    def push_branch(
        self, branch: str, old: str, new: str, claims: Callable[[], Mapping[str, str]] | None = None
    ) -> None:
        """Move a branch forward from `old` and delete the refs in `claims`: all of it, or none if any has changed.

        A plain push would also succeed on a branch that has been set back meanwhile, and so undo that.
        A branch that was shipped is made again, and its shipped ref goes. Only a shared one has `claims`.
        """
        self.rewrites.require_none_in(branch, new, old, self.sources.get(branch, branch))
        ref, options = f"refs/heads/{branch}", []
        refspec = f"{new}:{ref}"
        hook = self.repo.git.run("rev-parse", "--path-format=absolute", "--git-path", "hooks/pre-push")
        if os.access(hook, os.X_OK):
            # A dry run runs the hook. It needs no lock, so claims are renewed however long the hook takes.
            self._push("hook", [refspec], {}, "--dry-run")
            options.append("--no-verify")
        with self.lock:
            standing = self.stand_ins.get(branch, "")
            if standing not in ("", old):
                raise Rejected(f"{branch} has been shipped on {self.name} meanwhile.")
            leases = {**(claims() if claims else {}), **self._shipped_leases(branch)}
            refspecs = [refspec, *(f":{one}" for one in leases)]
            if claims and not old:
                # It is also absent once another machine has made and shipped it. Pruning asks nothing of a remote
                # that has no shipped ref, and the bare lease fails on one that this clone has not seen.
                refspecs.append(f"refs/devspace/none/*:{prefix(branch)}*")
                options += ["--prune", "--force-with-lease"]
            options += ["--atomic"] * (len(refspecs) > 1)
            self._push("branch", refspecs, {ref: "" if standing else old, **leases}, *options)
            self._forget_shipped(branch)
            self.rewrites.pushed(branch, new)

    def retire(self, shipped: ShippedRef) -> None:
        """Rename a branch to its shipped ref, unless it has moved."""
        branch, copy = shipped.branch, local_copy(self.name, shipped.name)
        with self.lock:
            leases = {shipped.name: "", f"refs/heads/{branch}": shipped.tip, **self._shipped_leases(branch)}
            refspecs = [f"{shipped.tip if ref == shipped.name else ''}:{ref}" for ref in leases]
            self._push("claims", refspecs, leases, "--no-verify", "--atomic")
            self._forget_shipped(branch)
            self.shipped[branch], self.stand_ins[branch] = [shipped], shipped.tip
            self._update_copies(f"update {copy} {shipped.tip}", f"delete {self.tracking(branch)}")

    def _shipped_leases(self, branch: str) -> dict[str, str]:
        return {one.name: one.tip for one in self.shipped.get(branch, ())}

    def _forget_shipped(self, branch: str) -> None:
        self.stand_ins.pop(branch, None)
        if gone := self.shipped.pop(branch, None):
            self._update_copies(*(f"delete {local_copy(self.name, one.name)}" for one in gone))

    def _update_copies(self, *commands: str) -> None:
        """The remote has changed by now. Should this fail, the next fetch does the same."""
        self.repo.git.attempt(*NO_HOOKS, "update-ref", "--stdin", stdin="".join(f"{one}\n" for one in commands))

    def swap(self, refspecs: Sequence[str], leases: Mapping[str, str]) -> None:
        """Change devspace's own refs, each only if it still has its value in `leases` ("" for absent)."""
        with self.lock:
            self._push("claims", refspecs, leases, "--no-verify")

    def delete(self, branch: str, tip: str, claims: Mapping[str, str] | None = None) -> None:
        """A branch unless `tip` is "", its shipped refs, and those in `claims`: all, or none if any has changed."""
        with self.lock:
            leases = {f"refs/heads/{branch}": tip} if tip else {}
            leases |= {**(claims or {}), **self._shipped_leases(branch)}
            atomic = ["--atomic"] * (len(leases) > 1)
            self._push("claims", [f":{ref}" for ref in leases], leases, "--no-verify", *atomic)
            if tip or self.stand_ins.get(branch):
                # This is no purge: the branch may have been cut from commits of the person's that are yet to be pushed.
                self.rewrites.pushed(branch, "")
            self._forget_shipped(branch)

    def has_pull_request(self, tip: str) -> bool:
        """Whether one, open or not, ends at this commit. GitHub and GitLab keep a ref for each."""
        return tip in self._list("refs/pull/*/head", "refs/merge-requests/*/head").split()

    def _list(self, *patterns: str) -> str:
        result = self._run("list", "ls-remote", "--symref", "--", self.name, *patterns)
        if not result.ok:
            raise self._unreachable(result)
        return result.out

    def _push(self, kind: str, refspecs: Sequence[str], leases: Mapping[str, str], *more: str) -> None:
        options = ["--porcelain", "--no-follow-tags", "--no-recurse-submodules", *more]
        options += [f"--force-with-lease={ref}:{value}" for ref, value in leases.items()]
        result = self._run(kind, "push", *options, "--", self.name, *refspecs)
        if result.ok:
            return
        refusals = [line.rpartition("\t")[2] for line in result.out.split("\n") if line.startswith("!")]
        if not refusals and "failed to push some refs" not in result.err:
            raise self._unreachable(result)
        said = [line for line in result.err.split("\n") if not line.startswith(("hint:", "error: failed to push"))]
        why = _plain(" ".join([*said, *dict.fromkeys(refusals)])) or "the pre-push hook failed"
        raise Rejected(f"{self.name} refused the push: {why}.")

    def _abort_on_stop(self, stopping: threading.Event) -> None:
        stopping.wait()
        time.sleep(_GRACE)
        self._closed = True
        if self._in_flight:
            end_all(self._owner, grace=1)

    def require_open(self) -> None:
        if self._closed:
            raise Obstacle("The supervisor is ending.")

    def _run(self, kind: str, *args: str) -> Result:
        """Each `kind` of request has a time limit of its own."""
        self.require_open()
        environment = {**self.environment, **_NO_PROMPTS, "LC_ALL": "C", FOLDER_VARIABLE: self._owner}
        least = SHORTEST_TIMEOUT * (4 if kind in ("hook", "branch") else 1)
        timeout, began = self._timeouts.get(kind, least), time.monotonic()
        self._in_flight.add(threading.get_ident())
        try:
            return self.repo.git.attempt(*args, env=environment, timeout=timeout)
        except GitError as error:
            raise Obstacle(f"The remote {self.name} is unreachable: {error.message}") from None
        finally:
            self._in_flight.discard(threading.get_ident())
            # A large transfer or a slow hook would never finish under a fixed limit.
            self._timeouts[kind] = min(max(least, round(2 * (time.monotonic() - began))), LONGEST_TIMEOUT)

    def _unreachable(self, result: Result) -> Obstacle:
        why = _plain(result.err.partition("\n\n")[0])
        if _LOGIN.search(result.err):
            hint = f"Set up a credential helper or an SSH agent, so that this asks nothing: git fetch {self.name}"
            return Obstacle(f"The remote {self.name} asks for credentials: {why}.", hint)
        return Obstacle(f"The remote {self.name} is unreachable: {why}.")


def _plain(text: str) -> str:
    """What git said, on one line and without a password that a URL may hold."""
    return one_line(re.sub(r"(?<=://)[^/@\s]+@|\b(?:fatal|remote|error): ", "", text), 250).rstrip(".")
