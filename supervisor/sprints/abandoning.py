"""`abandon`: ends a sprint or a spawned task for good. Its work is saved under refs before anything is removed."""

import os
import shlex
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from devspace.supervisor.config.schema import GateSettings
from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.status import Killed, Landed
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.gate.gate import Gate
from devspace.supervisor.gate.reopening import Audit
from devspace.supervisor.gate.target import Branch, Obstacle, has_own_ledger, plan_paths
from devspace.supervisor.gate.tidying import put_away
from devspace.supervisor.ledger.plans import take_back_entry, take_back_ids, tick
from devspace.supervisor.machines.withdrawal import Withdrawal
from devspace.supervisor.sprints.ledgers import ledger_topic
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.text import listing
from devspace.supervisor.workers.context import Context, until
from devspace.supervisor.workers.launcher import job_key
from devspace.supervisor.workers.lifecycle import Workers
from devspace.supervisor.workspaces.snapshots import save_branch


def describe(store: Store, sprint: Sprint, gate: GateSettings) -> list[str]:
    """What would happen. It needs no supervisor, so looking starts nothing."""
    tasks = store.current(sprint.name)
    landed, at_work = [one.id for one in tasks if one.landed_as], [one.id for one in tasks if one.workspace]
    lines = [f"The workers, worktrees and branches of {listing(at_work, 10)} are removed."] * bool(at_work)
    if not sprint.owns_target(gate.target):
        lines += [f"What has landed on {sprint.target} stays there: {listing(landed, 10)}."] * bool(landed)
    elif not sprint.to_cut:
        unshipped = f"any unshipped work of {listing(landed, 10)}"
        lines.append(f"The branch {sprint.target} is deleted{f', with {unshipped}' if landed else ''}.")
    if gate.remote and not sprint.is_spawned:
        branch = f", and so is {sprint.target} there" * _takes_remote_branch(sprint, gate)
        lines.append(f"Every machine's claims on {gate.remote} are deleted{branch}.")
    if sprint.ledger:
        added = " Those that `spawn --sprint` added are removed." * any(task.appended for task in tasks)
        lines.append(f"The ledger stays, and tasks whose work is deleted are unticked.{added}")
    return [*lines, "All commits, edits and new files are saved under refs first."]


def _takes_remote_branch(sprint: Sprint, gate: GateSettings) -> bool:
    return sprint.owns_target(gate.target) and not sprint.has_pull_request


class Abandonment:
    """A crash at any point leaves a sprint that can be abandoned again, or carried on with."""

    def __init__(self, ctx: Context, gate: Gate, workers: Workers, name: str) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.gate = gate
        self.workers = workers
        self.name = name
        remote = None if self.sprint.is_spawned else ctx.config(name).gate.remote
        self._withdrawal = Withdrawal(ctx, gate.sharing.remote(name, remote), self.sprint) if remote else None

    @property
    def sprint(self) -> Sprint:
        return self.store.sprints[self.name]

    @property
    def tasks(self) -> list[Task]:
        """With those that have left the ledger, which may still have worktrees."""
        return self.store.tasks.of_sprint(self.name)

    @property
    def _owns_target(self) -> bool:
        return self.sprint.owns_target(self.ctx.config(self.name).gate.target)

    async def carry_out(self) -> list[str]:
        """Returns what was taken out of the ledger."""
        _, checkout = await self.ctx.in_thread(Branch(self.ctx.repo, self.sprint.target).read)
        if checkout and self._owns_target:
            hint = "Nothing was changed. Switch that checkout to another branch first."
            raise Obstacle(f"{self.sprint.target} is checked out in {checkout}.", hint)
        if self._withdrawal:
            await self._withdrawal.require_no_others_at_work()
        self.sprint.active, self.sprint.paused = False, True
        self.store.save_sprint(self.sprint)
        for task in self.tasks:
            self.workers.troubles.pop(task.serial, None)
        await until(self._has_ended)
        # As the ledger's own job, or each tick would be put back at once.
        done: Future[list[str]] = Future()
        untick = self._unticker()
        self.ctx.background(("ledger", self.name), untick, partial(self._forget, done), done.set_exception)
        await until(done.done)
        return done.result()

    async def clear_remote(self) -> list[str]:
        """After `carry_out`. Returns what was done there, or raises Obstacle."""
        with_branch = _takes_remote_branch(self.sprint, self.ctx.config(self.name).gate)
        # A new run may have begun meanwhile.
        return await self._withdrawal.carry_out(with_branch) if self._withdrawal and self.sprint.abandoned else []

    def _has_ended(self) -> bool:
        """Kills what has not, including whatever is added or lands meanwhile."""
        for task in self.tasks:
            if task.serial in self.workers.troubles:
                hint = f"The rest of {self.name} is still there. Fix the cause, and abandon it again."
                raise DevspaceError(self.workers.troubles[task.serial][1], hint, Exit.FAILED)
            if not isinstance(task.status, Landed | Killed):
                transitions.kill(self.store, task, "abandoned by a person")
                self.ctx.post()
        has_worker = (
            task.workspace or task.is_live or self.ctx.busy(job_key(task)) for task in self.tasks if task.worker
        )
        return not (any(has_worker) or self.gate.is_using(self.sprint) or self.ctx.busy(("ledger", self.name)))

    def _unticker(self) -> Callable[[], list[str]]:
        """Leaves ticked what stays landed, and what a person ticked. Reads the store now, for another thread."""
        repo, git, sprint = self.ctx.repo, self.ctx.repo.git, self.sprint
        tasks = [task for task in self.store.current(self.name) if task.in_ledger]
        stays_on = sprint.source if self._owns_target else sprint.target
        audit = Audit(git, self.store, sprint, None)

        def untick() -> list[str]:
            if not (sprint.ledger and Path(sprint.ledger).exists() and has_own_ledger(sprint)):
                return []
            found = audit.find((stays_on and git.resolve(f"refs/heads/{stays_on}")) or sprint.base)
            gone = [task for task in tasks if task.landed_as in found.lost or task.stale_tick]
            # A revert that was never shipped goes too, and the task that it took out is back.
            back = [task for task in tasks if (task.id, task.spec.edition) in found.present]
            for chosen, done in ((gone, False), (back, True)):
                if chosen:
                    tick(Path(sprint.ledger), *(task.spec for task in chosen), done=done, choice=sprint.format)
            staged = _staged_ledger(sprint)
            # An entry that is still ticked no longer reads as it was written, and so stays.
            said = _take_back_tasks(repo, sprint, [task for task in tasks if task.appended], staged)
            if staged is not None:
                take_back_ids(Path(sprint.ledger), staged, sprint.format)
            return said

        return untick

    def _forget(self, done: Future[list[str]], said: list[str]) -> None:
        """Its records stay for their spend and saved work, but nothing lists them."""
        store, sprint = self.store, self.sprint
        with store.transaction():
            for task in self.tasks:
                if not isinstance(task.status, Landed | Killed):
                    transitions.kill(store, task, "abandoned by a person")
                task.dropped, task.in_ledger = True, False
                messages.discard(store, task)
                store.save(task)
            sprint.left_pull_request = sprint.has_pull_request
            sprint.abandoned, sprint.ledger, sprint.pull_request, sprint.unshippable = True, None, None, None
            put_away(store, sprint, sprint.shipped_as)
            for topic in (ledger_topic(self.name), f"tick {self.name}"):
                store.set_notice(topic, "")
            store.log("sprint", f"{self.name} was abandoned", sprint=self.name)
            for text in said:
                store.log("sprint", text, sprint=self.name)
        done.set_result(said)


def _staged_ledger(sprint: Sprint) -> bytes | None:
    """As git would check it out. None unless it is one file that git knows."""
    if not (Path(str(sprint.ledger)).is_file() and (paths := plan_paths(sprint))):
        return None
    git, name = Git(Path(sprint.checkout)), f":0:{paths[0]}"
    if not (staged := git.attempt("cat-file", "--filters", name)).ok:
        return None
    # git's answer comes without its last line end. In a batch, that is one which git has added.
    return os.fsencode(staged.out) + b"\n" * git.run("cat-file", "--batch", stdin=name).endswith("\n")


def _take_back_tasks(repo: Repo, sprint: Sprint, added: list[Task], staged: bytes | None) -> list[str]:
    """Those that `spawn --sprint` wrote, unless git has them by now. The ledger is saved first."""
    ledger, git = Path(str(sprint.ledger)), repo.git
    if not (added := [task for task in added if f"[{task.id}]".encode() not in (staged or b"")]):
        return []
    blob = git.run("hash-object", "-w", "--no-filters", "--", str(ledger))
    tree = git.run("mktree", "-z", stdin=f"100644 blob {blob}\t{ledger.name}\0")
    saved = save_branch(repo, ledger.name, git.commit_tree(tree, [], "Save the ledger\n"), sprint.name, "ledger")
    ends_line = staged is None or staged.endswith(b"\n")
    gone = [task.id for task in added if take_back_entry(ledger, task.appended, ends_line, sprint.format)]
    show = shlex.join(["git", "show", f"{saved}:{ledger.name}"])
    return [f"Took {listing(gone, 10)} out of the ledger. To see it as it was, run: {show}"] * bool(gone)
