"""Puts a sprint's branch through the gate into the branch that it came from."""

import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from devspace.supervisor.core.status import Reverted, State
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint, Unshippable
from devspace.supervisor.gate.checks import Verdict
from devspace.supervisor.gate.landing import MOST_RETRIES, Lander
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.gate.target import Moved, Obstacle, has_own_ledger, plan_paths
from devspace.supervisor.ledger.plans import is_export
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import listing, plural, short
from devspace.supervisor.workspaces.trees import private_index

_TICKING = 5


class Diverged(DevspaceError):
    """The source has moved since the sprint was cut, and the two do not go together."""

    def __init__(self, sprint: Sprint, source_tip: str, message: str, output: str = "") -> None:
        offer = f"To have a worker resolve that, run: devspace ship {shlex.quote(sprint.name)} --resolve"
        by_hand = f"Or merge {sprint.source} into {sprint.target} yourself, and ship again."
        super().__init__(f"Nothing was shipped: {message}", f"{output}\n{offer}\n{by_hand}".lstrip(), Exit.FAILED)
        brief = (
            f"Merge {sprint.source} into the work\n{sprint.source} has moved on, so this work cannot be shipped: "
            f"{message} Its commit {short(source_tip)} is merged into your worktree. Resolve any conflicts so that the "
            f"intent of both sides is kept, make the check pass, and change nothing else.\n{output}"
        )
        self.unshippable = Unshippable(source_tip, mask(brief).strip())


@dataclass(frozen=True)
class Shipment:
    """Runs in a background thread. Each method returns what to tell the person."""

    sprint: Sprint
    target: Lander
    notes: list[str] = field(default_factory=list)
    """To add to that."""

    @property
    def _git(self) -> Git:
        return self.target.branch.repo.git

    def ship(self, source: Lander) -> str:
        sprint = self.sprint
        commit = self.deliver(source)
        if sprint.target == sprint.source:
            ledger = f" The ticked ledger is committed as {short(commit)}" if commit else ""
            return f"The work of {sprint.name} lands straight on {sprint.target}, so it is there already.{ledger}"
        if not commit:
            return f"There is nothing to ship: {sprint.source} already has all of {sprint.target}."
        unchecked = "" if source.setting.config.gate.check else " (unchecked)"
        return f"Shipped {sprint.target} into {sprint.source}{unchecked} as {short(commit)}"

    def deliver(self, onto: Lander) -> str:
        """Land the target and the ledger on a branch. Returns the new commit, or "" if it had both already."""
        for _ in range(MOST_RETRIES):
            try:
                work = self.target.open()
                tip = work if onto.branch == self.target.branch else onto.open()
                onto.require_publishable(self.target.branch.name, work)
                commit = self._passing(onto, tip, work)
                if commit == tip:
                    # What is about to go into a pull request has passed only warm checks so far.
                    offered = onto is self.target and onto.setting.is_warm
                    if offered and not (verdict := self._noted(onto.check(tip))).passed:
                        raise Obstacle(f"Nothing was shipped: in a clean workspace, {verdict.what}.", verdict.output)
                    return ""
                onto.advance(tip, commit)
                return commit
            except Moved:
                continue
        raise onto.keeps_moving()

    def _passing(self, onto: Lander, tip: str, work: str) -> str:
        """The commit to move to. A check that lints every Markdown file may refuse the ledger, which then stays out."""
        ledger = self._ledger()
        commit, ticked = self._candidates(onto, tip, work, ledger)
        if ticked == tip:
            return tip
        onto.branch.require_room_for(onto.checkout, tip, ticked, onto.ledgers)
        if (verdict := self._noted(onto.check(ticked))).passed:
            return ticked
        is_worth_trying = commit not in (tip, ticked) and not verdict.hung
        if commit and is_worth_trying and self._noted(onto.check(commit)).passed:
            self.notes.append(f"{listing(ledger)} is left uncommitted, because with it {verdict.what}.")
            return commit
        raise self._refusal(onto, tip, work, verdict)

    def _noted(self, verdict: Verdict) -> Verdict:
        if flake := verdict.flake:
            self.notes.append(f"The check is flaky: {flake.as_flake}. The end of its output:\n{flake.output}")
        return verdict

    def _candidates(self, onto: Lander, tip: str, work: str, ledger: list[str]) -> tuple[str | None, str]:
        """Without the ticked ledger, unless it takes that to resolve the merge, and with it."""
        git, sprint, is_whole = self._git, self.sprint, True
        parents: tuple[str, ...]
        if git.is_ancestor(work, tip):
            parents, tree = (tip,), f"{tip}^{{tree}}"
        elif onto.can_fast_forward(tip, work):
            # As a fast-forward, each task stays one commit on the first-parent line.
            parents, tree = (work,), f"{work}^{{tree}}"
        else:
            merged = onto.merge(tip, work)
            if not merged.clean and not (merged.conflicts and set(merged.conflicts) <= set(ledger)):
                files = listing(merged.conflicts) or "a renamed folder"
                raise Diverged(sprint, tip, f"{sprint.target} conflicts with {sprint.source} in {files}.")
            parents, tree, is_whole = (tip, work), merged.tree, merged.clean
        plain = git.run("rev-parse", tree)
        subject = f"Ship {sprint.target}" if len(parents) > 1 else f"Tick the ledger of {sprint.name}"

        def commit(tree: str) -> str:
            is_there = len(parents) == 1 and tree == plain
            return (
                parents[0] if is_there else onto.commit(tree, parents, f"{subject}\n\nDevspace-Ship: {sprint.name}\n")
            )

        return commit(plain) if is_whole else None, commit(self._with_ledger(plain, ledger) if ledger else plain)

    def _ledger(self) -> list[str]:
        """The plan's files, except those that are not devspace's to commit to this repository."""
        checkout = Git(Path(self.sprint.checkout))
        paths = [
            path for path in plan_paths(self.sprint) if (checkout.path / path).is_file() and not is_export(Path(path))
        ]
        if paths and not has_own_ledger(self.sprint):
            self.notes[:] = [f"Left as it was, because your checkout holds another version: {listing(paths)}"]
            return []
        ignored = (
            checkout.attempt("check-ignore", "-z", "--stdin", stdin="\0".join(paths)).out.split("\0") if paths else []
        )
        return [path for path in paths if path not in ignored]

    def _with_ledger(self, tree: str, ledger: list[str]) -> str:
        with private_index(Git(Path(self.sprint.checkout))) as index:
            index.run("read-tree", tree)
            index.update(ledger, "--add")
            return index.tree()

    def _refusal(self, onto: Lander, tip: str, work: str, verdict: Verdict) -> DevspaceError:
        require_to_blame(onto, tip, verdict, "Nothing was shipped")
        why = f"{onto.branch.name} would fail the check: {verdict.what}."
        if not self._git.is_ancestor(tip, work):
            return Diverged(self.sprint, tip, why, verdict.output)
        return DevspaceError(f"Nothing was shipped: {why}", verdict.output, Exit.FAILED)


def require_to_blame(lander: Lander, tip: str, verdict: Verdict, lead: str) -> None:
    """For a commit on `tip` that failed the check. Raises Obstacle if the check hung, or fails without it too."""
    name = lander.branch.name
    if verdict.hung:
        raise Obstacle(f"{lead}: {verdict.what}.", verdict.output)
    if not (alone := lander.check(tip, f"checking {name}")).passed:
        raise Obstacle(f"{lead}: {name} is already red on its own: {alone.what}.", alone.output)


def source_for_detached(checkout: Git, sprint: Sprint) -> str | None:
    """The current branch, if it holds the commit that the sprint was cut from: nothing else may come with the work."""
    branch = checkout.current_branch()
    is_fit = branch and branch != sprint.target and checkout.is_ancestor(sprint.base, f"refs/heads/{branch}")
    return branch if is_fit else None


Offer = Callable[[Shipment, Remote], str]
"""Opens a pull request instead of merging."""


@dataclass(frozen=True)
class ShipRequest:
    """A person's request to ship, from when it is made until it is answered. For the main thread."""

    store: Store
    sprint: str
    offer: Offer | None
    done: Callable[[str | DevspaceError], None]

    def objection(self, sprint: Sprint) -> DevspaceError | None:
        if sprint.source is None:
            base = short(sprint.base)
            message = f"{sprint.name} was started from a detached HEAD, at {base}, and needs a branch to ship to."
            hint = f"Switch to one that holds that commit, other than {sprint.target}, and ship again."
            return DevspaceError(message, f"{hint} To make one, run: git switch -c NAME {base}")
        if self.offer and sprint.source == sprint.target:
            message = f"{sprint.name} lands straight on {sprint.target}, so there is no branch for a pull request."
            return DevspaceError(message, "Ship without --pr to commit the ticked ledger.")
        return None

    def is_due(self) -> bool:
        """Nothing of the sprint is in line, and what has just landed has had time to be ticked."""
        tasks = self.store.current(self.sprint)
        listed = (task for task in tasks if task.in_ledger)
        unticked = (task for task in listed if task.stale_tick or (task.state is State.LANDED and not task.spec.done))
        ticking = self.store.sprints[self.sprint].ledger and any(time.time() - t.since < _TICKING for t in unticked)
        return not ticking and not any(task.state is State.LANDING for task in tasks)

    def succeed(self, text: str) -> None:
        tasks = self.store.current(self.sprint)
        reverted = [task.id for task in tasks if isinstance(task.status, Reverted)]
        unlanded = sum(task.state is not State.LANDED for task in tasks) - len(reverted)
        self.store.log("ship", text, sprint=self.sprint)
        text += f"\nReverted, and so not in it: {listing(reverted, 10)}." * bool(reverted)
        self.done(text + f"\nNot landed, and so left out: {plural(unlanded, 'task')}." * bool(unlanded))

    def fail(self, error: DevspaceError) -> None:
        if isinstance(error, Diverged):
            self.store.sprints[self.sprint].unshippable = error.unshippable
            self.store.save_sprint(self.store.sprints[self.sprint])
        self.store.log("ship", error.message, sprint=self.sprint)
        self.done(error)
