"""Puts a sprint's branch through the gate into the branch that it came from, or offers it as a pull request."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.checks import Colour, Verdict
from devspace.supervisor.gate.landing import MOST_RETRIES, Track
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.gate.target import Moved, Obstacle, ledger_path
from devspace.supervisor.gate.wording import listing, short
from devspace.supervisor.sprints.report import as_markdown, build_report
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.text import one_line, printable
from devspace.supervisor.workspaces.merging import merge
from devspace.supervisor.workspaces.trees import private_index

GH_TIMEOUT = 120
LONGEST_BODY = 60_000
"""GitHub takes 65,536 characters."""


@dataclass(frozen=True)
class Shipment:
    """Runs in a background thread. Each method returns what to tell the person."""

    sprint: Sprint
    target: Track

    @property
    def _git(self) -> Git:
        return self.target.branch.repo.git

    def ship(self, source: Track) -> str:
        sprint = self.sprint
        commit = self._deliver(source)
        if sprint.target == sprint.source:
            ledger = f" The ticked ledger is committed as {short(commit)}" if commit else ""
            return f"The work of {sprint.name} lands straight on {sprint.target}, so it is there already.{ledger}"
        if not commit:
            return f"There is nothing to ship: {sprint.source} already has all of {sprint.target}."
        unchecked = "" if source.setting.config.gate.check else " (unchecked)"
        return f"Shipped {sprint.target} into {sprint.source}{unchecked} as {short(commit)}"

    def open_pull_request(self, remote: Remote) -> str:
        sprint, environment = self.sprint, self.target.setting.environment
        gh = shutil.which("gh", path=environment.get("PATH"))
        if gh is None:
            raise DevspaceError("The GitHub CLI, gh, is not installed.", "Install it, or ship without --pr.")
        if remote.name not in self._git.run("remote").split("\n"):
            raise DevspaceError(f"There is no remote called {remote.name} to push to.", "Add it, or set gate.remote.")
        if self._git.is_ancestor(self.target.open(), f"refs/heads/{sprint.source}"):
            return f"There is nothing to ship: {sprint.source} already has all of {sprint.target}."
        self._deliver(self.target)
        branch = self.target.branch
        self.target.on_step(f"pushing to {remote.name}")
        remote.push_branch(f"{branch.ref}:{branch.ref}")
        self.target.on_step("opening a pull request")
        body = printable(as_markdown(build_report(branch.repo, sprint.name)))
        if len(body) > LONGEST_BODY:
            body = f"{body[:LONGEST_BODY]}\n\nThe rest is in `devspace report`."
        title = one_line(sprint.title or sprint.name)
        options = ["--base", str(sprint.source), "--head", sprint.target, "--title", title]
        try:
            done = subprocess.run(
                [gh, "pr", "create", *options, "--body-file", "-"],
                input=body,
                cwd=sprint.checkout,
                env={**environment, "GH_PROMPT_DISABLED": "1", "GIT_TERMINAL_PROMPT": "0"},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=GH_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise Obstacle(f"{sprint.target} is pushed, but gh gave no answer in {GH_TIMEOUT} s.") from None
        if done.returncode == 0:
            return f"Pushed {sprint.target} and opened {one_line(done.stdout)}"
        said = one_line(done.stderr or done.stdout, 500)
        if "already exists:" in said:
            return f"Pushed {sprint.target} to its open pull request {said.partition('already exists:')[2].strip()}"
        raise DevspaceError(f"{sprint.target} is pushed, but gh opened no pull request: {said}", status=Exit.FAILED)

    def _deliver(self, onto: Track) -> str:
        """Land the target and the ledger on a branch. Returns the new commit, or "" if it had both already."""
        for _ in range(MOST_RETRIES):
            try:
                work = self.target.open()
                tip = work if onto.branch == self.target.branch else onto.open()
                commit = self._candidate(onto, tip, work)
                if commit == tip:
                    return ""
                onto.branch.require_room_for(onto.checkout, tip, commit, onto.ledgers)
                if not (verdict := onto.check_candidate(commit)).passed:
                    raise self._refusal(onto, tip, verdict)
                onto.advance(tip, commit)
                return commit
            except Moved:
                continue
        raise onto.keeps_moving()

    def _candidate(self, onto: Track, tip: str, work: str) -> str:
        git, sprint = self._git, self.sprint
        ledger = self._ledger()
        parents: tuple[str, ...]
        if git.is_ancestor(work, tip):
            parents, tree = (tip,), f"{tip}^{{tree}}"
        elif git.is_ancestor(tip, work):
            # As a fast-forward, each task stays one commit on the first-parent line.
            parents, tree = (work,), f"{work}^{{tree}}"
        else:
            merged = merge(git, tip, work, onto.setting.config.gate.union)
            if not merged.clean and merged.conflicts != [ledger]:
                raise DevspaceError(
                    f"{sprint.target} conflicts with {sprint.source} in {listing(merged.conflicts)}.",
                    f"Nothing was shipped. Merge {sprint.source} into {sprint.target}, then ship again.",
                    Exit.FAILED,
                )
            parents, tree = (tip, work), merged.tree
        ticked = self._with_ledger(tree, ledger) if ledger else git.run("rev-parse", tree)
        if len(parents) == 1 and ticked == git.run("rev-parse", tree):
            return parents[0]
        subject = f"Ship {sprint.target}" if len(parents) > 1 else f"Tick the ledger of {sprint.name}"
        return onto.commit(ticked, parents, f"{subject}\n\nDevspace-Ship: {sprint.name}\n")

    def _ledger(self) -> str | None:
        """The ledger's path, unless it is not the kind of file that belongs in this repository."""
        path, checkout = ledger_path(self.sprint), Git(Path(self.sprint.checkout))
        if path is None or not (checkout.path / path).is_file():
            return None
        return None if checkout.attempt("check-ignore", "--quiet", "--", path).ok else path

    def _with_ledger(self, tree: str, ledger: str) -> str:
        with private_index(Git(Path(self.sprint.checkout))) as index:
            index.run("read-tree", tree)
            index.update([ledger], "--add")
            return index.tree()

    def _refusal(self, onto: Track, tip: str, verdict: Verdict) -> DevspaceError:
        name = onto.branch.name
        if verdict.colour is Colour.HUNG:
            return Obstacle(f"Nothing was shipped: {verdict.what}.", verdict.output)
        if not (alone := onto.check(tip, f"checking {name}")).passed:
            return Obstacle(f"Nothing was shipped: {name} is already red on its own: {alone.what}.", alone.output)
        message = f"Nothing was shipped: {name} would fail the check: {verdict.what}."
        return DevspaceError(message, verdict.output, Exit.FAILED)
