"""Takes a landed task off its target again, with a commit that passes the check as any landing does."""

import shlex
from dataclasses import dataclass, replace
from typing import Self

from devspace.supervisor.config.subjects import CONVENTIONAL
from devspace.supervisor.gate.history import Revert, history_of, merged_in, message_of, own_edition, revert_trailer
from devspace.supervisor.gate.landing import MOST_RETRIES, Lander
from devspace.supervisor.gate.shipping import require_to_blame
from devspace.supervisor.gate.squashes import is_shipped
from devspace.supervisor.gate.target import Moved
from devspace.supervisor.ledger.scopes import covers
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.text import listing, short
from devspace.supervisor.workspaces.merging import merge_change


@dataclass(frozen=True)
class Undone:
    revert: Revert
    notes: list[str]
    """For the person."""


@dataclass(frozen=True)
class Reversal:
    """For the gate's thread."""

    sprint: str
    task: str
    edition: str
    landing: str

    def land(self, lander: Lander) -> Undone:
        for _ in range(MOST_RETRIES):
            try:
                tip = lander.open()
                return self._as_on(lander.branch.repo.git, tip)._land_on(lander, tip)
            except Moved:
                continue
        raise lander.keeps_moving()

    def _as_on(self, git: Git, tip: str) -> Self:
        """After a rebase, the target has a copy of the landing."""
        copy = history_of(git, self.sprint).at(tip).get((self.task, self.edition))
        return replace(self, landing=copy.commit) if copy and copy.commit else self

    def _land_on(self, lander: Lander, tip: str) -> Undone:
        git = lander.branch.repo.git
        message, edition = self._own_landing(git)
        if earlier := history_of(git, self.sprint).reverts_at(tip).get((self.task, edition)):
            return Undone(earlier, [])
        self._require_only_its_own(git, message)
        tree, notes = self._without_it(lander, tip)
        subject = message.partition("\n")[0]
        subject = f"revert: {subject}" if CONVENTIONAL.match(subject) else f'Revert "{subject}"'
        trailer = revert_trailer(f"{self.sprint}/{self.task}", edition, self.landing)
        commit = lander.commit(tree, (tip,), f"{subject}\n\nThis reverts commit {self.landing}.\n\n{trailer}\n")
        lander.branch.require_room_for(lander.checkout, tip, commit, lander.ledgers)
        if not (verdict := lander.check(commit)).passed:
            require_to_blame(lander, tip, verdict, "Nothing was reverted")
            why = f"without {self.task}, {lander.branch.name} would fail the check: {verdict.what}."
            raise DevspaceError(f"Nothing was reverted: {why}", verdict.output, Exit.FAILED)
        if verdict.flake:
            notes.append(f"The check is flaky: {verdict.flake.as_flake}.")
        lander.advance(tip, commit)
        sprint = lander.sprint
        source = sprint.source != sprint.target and git.resolve(f"refs/heads/{sprint.source}")
        if source and is_shipped(git, self.landing, source):
            notes.append(
                f"{sprint.source} still has the task's work until you run: devspace ship {shlex.quote(sprint.name)}"
            )
        return Undone(Revert(commit, self.landing), notes)

    def _own_landing(self, git: Git) -> tuple[str, str]:
        """Its message, and the edition that it names: the task may have been reworded since."""
        message = message_of(git, self.landing)
        if not (edition := own_edition(message, f"{self.sprint}/{self.task}")):
            raise DevspaceError(
                f"{self.task} has no commit of its own any more: its work was squashed together with other work.",
                "Nothing was reverted. To take it out, spawn a task that does so.",
                Exit.FAILED,
            )
        return message, edition

    def _require_only_its_own(self, git: Git, message: str) -> None:
        """What a task merged would go with it, and the next shipment would then delete that from where it came."""
        before = f"{self.landing}^"
        merges = git.run("rev-list", "--merges", "--parents", self.landing, f"^{before}", "--").splitlines()
        joined = {parent for line in merges for parent in line.split()[2:]}
        # A landing's second parent is the worker's branch, unless the task was to merge that commit.
        if not merged_in(message):
            joined -= {git.resolve(f"{self.landing}^2")}
        if foreign := [one for one in (*merged_in(message), *joined) if not git.is_ancestor(one, before)]:
            raise DevspaceError(
                f"Nothing was reverted: {self.task} merged {short(foreign[0])}, whose changes would go with its own.",
                "Spawn a task that takes out only what should go.",
                Exit.FAILED,
            )

    def _without_it(self, lander: Lander, tip: str) -> tuple[str, list[str]]:
        git, union = lander.branch.repo.git, lander.setting.config.gate.union
        merged = merge_change(git, self.landing, f"{self.landing}^", tip)
        if merged.clean:
            return merged.tree, []
        if not (by_union := merge_change(git, self.landing, f"{self.landing}^", tip, union)).clean:
            raise self._conflict(git, tip, by_union.conflicts)
        shared = [path for path in merged.conflicts if covers(union, path)]
        return by_union.tree, [
            f"Its lines in {listing(shared)} are still there, since later work changed the lines next to them."
        ]

    def _conflict(self, git: Git, tip: str, files: list[str]) -> DevspaceError:
        paths = (f":(literal){path}" for path in files)
        later = git.run("rev-list", "--first-parent", tip, f"^{self.landing}", "--", *paths).split()
        landed = {landing.commit: task for (task, _), landing in history_of(git, self.sprint).at(tip).items()}
        tasks = [landed[commit] for commit in later if commit in landed]
        by = listing([landed.get(commit, short(commit)) for commit in later]) or "later work"
        first = f"Revert {listing(tasks)} first, or spawn" if tasks else "Spawn"
        return DevspaceError(
            f"Nothing was reverted: taking {self.task} out conflicts with {by} in {listing(files) or 'a folder'}.",
            f"{first} a task that takes it out.",
            Exit.FAILED,
        )
