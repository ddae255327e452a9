"""Remembers the history that a remote has dropped, as by a force-push to purge a key, so that no push restores it."""

import json
import threading
from dataclasses import asdict, dataclass, field

from devspace.supervisor.gate.target import Obstacle
from devspace.supervisor.system.repo import Repo, slug, write_json
from devspace.supervisor.system.text import short
from devspace.supervisor.workspaces.merging import merge_change


@dataclass
class _Branch:
    """One of the remote's, as far as this clone has seen it."""

    tip: str = ""
    former: list[str] = field(default_factory=list)
    """Tips that it has dropped."""
    oldest: list[str] = field(default_factory=list)
    """Whatever holds any dropped commit holds one of these."""


class Rewrites:
    """Safe in any thread. It keeps only the ids of commits, so `git gc` is free to delete what was purged."""

    def __init__(self, repo: Repo, remote: str) -> None:
        self.git = repo.git
        self.remote = remote
        self._file = repo.state_dir / "remotes" / f"{slug(remote)}.json"
        self._lock = threading.RLock()
        try:
            stored = json.loads(self._file.read_bytes())
            self._branches: dict[str, _Branch] = {name: _Branch(**seen) for name, seen in stored.items()}
        except (OSError, ValueError, TypeError):
            self._branches = {}

    def pushed(self, branch: str, tip: str) -> None:
        with self._lock:
            self._branches.setdefault(branch, _Branch()).tip = tip
            self._save()

    def fetched(self, branch: str, tip: str, moved_to: str = "") -> None:
        """`moved_to` is the tip of the branch that it ships to. What that holds has not been dropped."""
        with self._lock:
            seen = self._branches.setdefault(branch, _Branch())
            if seen.tip != tip:
                # A deleted branch has dropped only what no other holds.
                others = () if tip else ("--not", f"--remotes={self.remote}", "--not")
                self._note_dropped(seen, [seen.tip], [tip, moved_to], *others)
                self.pushed(branch, tip)

    def recall(self, branch: str, moved_to: str = "") -> None:
        """Take in what the user's own fetches and pushes have seen of the branch."""
        with self._lock:
            ref = f"refs/remotes/{self.remote}/{branch}"
            if not (tip := self.git.resolve(ref)):
                return
            logged = self.git.attempt("rev-list", "--walk-reflogs", ref, "--").out.split()
            # A clone logs no entry for the value that it begins with.
            first = self.git.resolve(f"{ref}@{{{len(logged)}}}") if logged else None
            self._note_dropped(self._branches.setdefault(branch, _Branch()), [*logged, first or ""], [tip, moved_to])
            self.fetched(branch, tip, moved_to)

    def dropped_from(self, commit: str, published: str = "") -> str:
        """The branch whose dropped history a push of `commit` would restore, or "". `published` is there already."""
        with self._lock:
            rewritten = {name: seen for name, seen in self._branches.items() if seen.oldest}
            if not rewritten:
                return ""
            outgoing = set(self._list([commit], [published]))
            for name, seen in rewritten.items():
                # A person may have put it back.
                if any(not self.git.is_ancestor(one, seen.tip) for one in outgoing.intersection(seen.oldest)):
                    return name
            return ""

    def require_none_in(self, local: str, commit: str, published: str, instead: str) -> None:
        """Raise Obstacle if the branch `local` holds dropped history. A deleted branch gives way to `instead`."""
        if not (name := self.dropped_from(commit, published)):
            return
        living = (one for one in (name, instead) if self._branches.get(one, _Branch()).tip)
        onto = f"{self.remote}/{next(living, 'HEAD')}"
        fork = self._last_dropped(name, commit)
        if fork and fork != commit:
            command = f"git rebase --rebase-merges --onto {onto} {short(fork)} {local}"
        else:
            command = f"git branch -f {local} {onto} (where it is checked out: git reset --keep {onto})"
        raise Obstacle(
            f"{self.remote}/{name} was force-pushed or deleted, and {local} holds history that it dropped.",
            f"devspace will not push that back. To go on without it, run: {command}",
        )

    def transplanted(self, work: str, onto: str) -> str:
        """The work itself, or if it was begun on dropped history, a commit on `onto` with only its own changes."""
        if not (name := self.dropped_from(work, onto)):
            return work
        git = self.git
        fork = self._last_dropped(name, work)
        if fork and (merged := merge_change(git, fork, work, onto)).clean:
            return git.commit_tree(merged.tree, [onto], f"Carry the work over the rewrite of {name}")
        raise Obstacle(
            f"The work builds on history that {self.remote}/{name} has dropped, and does not apply without it.",
            "To save it and start afresh, retry the task.",
        )

    def _last_dropped(self, name: str, commit: str) -> str:
        former = [one for one in self._branches[name].former if self.git.resolve(one)]
        return self.git.attempt("merge-base", commit, *former).out if former else ""

    def _note_dropped(self, seen: _Branch, former: list[str], kept: list[str], *options: str) -> None:
        if not any(former):
            return
        rows = [row.split() for row in self._list(former, kept, "--parents", *options)]
        dropped = {commit for commit, *_ in rows}
        oldest = {commit for commit, *parents in rows if dropped.isdisjoint(parents)}
        if tips := dropped.intersection(former).difference(seen.former):
            seen.former, seen.oldest = [*seen.former, *sorted(tips)], sorted(oldest.union(seen.oldest))
            self._save()

    def _list(self, tips: list[str], without: list[str], *options: str) -> list[str]:
        revisions = [*filter(None, tips), *(f"^{one}" for one in without if one)]
        listed = self.git.run("rev-list", "--ignore-missing", *options, "--stdin", stdin="\n".join(revisions) + "\n")
        return listed.splitlines()

    def _save(self) -> None:
        write_json(self._file, {name: asdict(seen) for name, seen in self._branches.items()})
