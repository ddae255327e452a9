"""Takes an abandoned ledger's branch and claims off the remote, where a new run would find its work again."""

import shlex
import time
from functools import partial

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.remote import Remote
from devspace.supervisor.gate.shared import Claim, Standing
from devspace.supervisor.gate.target import Obstacle
from devspace.supervisor.machines.claims import Expiry, SprintRefs
from devspace.supervisor.machines.shared_sprint import sharing_job
from devspace.supervisor.machines.sharing import owner_of
from devspace.supervisor.system.text import listing
from devspace.supervisor.workers.context import Context, until
from devspace.supervisor.workspaces.snapshots import save_branch


class Withdrawal:
    """Spend stays on the remote, as it does in the store."""

    def __init__(self, ctx: Context, remote: Remote, sprint: Sprint) -> None:
        self.ctx = ctx
        self.refs = SprintRefs(remote, sprint.name, sprint.target, owner_of(ctx.repo))
        self._unreachable: Obstacle | None = None

    async def require_no_others_at_work(self) -> None:
        """A remote that is out of reach does not keep a person from ending the work here."""
        try:
            _, claims = await self.ctx.in_thread(self._look)
        except Obstacle as obstacle:
            self._unreachable = obstacle
        else:
            self._require_none_live(claims, "Nothing was changed. ")

    async def carry_out(self, with_branch: bool) -> list[str]:
        """Once the sprint is no longer shared. Returns what was done, or raises Obstacle with nothing deleted."""
        if self._unreachable:
            raise self._unreachable
        # An exchange that is under way may still push a claim.
        await until(lambda: not self.ctx.busy(sharing_job(self.refs.sprint)))
        tip, claims = await self.ctx.in_thread(self._look)
        self._require_none_live(claims)
        said = await self.ctx.in_thread(partial(self._save_and_delete, tip if with_branch else "", claims))
        for text in said:
            self.ctx.store.log("tidy", text, sprint=self.refs.sprint)
        return said

    def _look(self) -> tuple[str, dict[str, Claim]]:
        """The branch itself, not what stands in for it, and the claims."""
        with self.refs.remote.lock:
            tip = self.refs.fetch()
            return "" if self.refs.remote.stand_ins[self.refs.target] else tip, self.refs.read().claims

    def _require_none_live(self, claims: dict[str, Claim], lead: str = "") -> None:
        """Nothing watches a sprint at rest, so a claim also counts as expired if an earlier try saw it a lease ago."""
        store, sprint, now = self.ctx.store, self.refs.sprint, time.time()
        expiry, note = Expiry(store, sprint), f"claims seen {sprint}"
        held = [
            claim
            for name, claim in claims.items()
            if claim.owner != self.refs.owner
            and claim.standing not in (Standing.FAILED, Standing.KILLED)
            and not (claim.standing.expires and expiry.is_void(name, claim))
        ]
        earlier = store.note(note, {})
        seen = {claim.commit: earlier.get(claim.commit, now) for claim in held}
        store.set_note(note, seen)
        leases = {claim: claim.lease if claim.lease > 0 else self.ctx.config(sprint).gate.lease for claim in held}
        if live := [claim for claim in held if now - seen[claim.commit] <= leases[claim]]:
            tasks = listing([f"{claim.task} ({claim.standing} on {claim.machine})" for claim in live])
            raise Obstacle(
                f"Another machine is working on {sprint}: {tasks}.",
                f"{lead}Run `devspace kill ID` there first. If that machine is gone, its claim expires: "
                f"in {max(leases[claim] for claim in live):g} s, run: devspace abandon {shlex.quote(sprint)}",
            )

    def _save_and_delete(self, tip: str, claims: dict[str, Claim]) -> list[str]:
        refs, remote = self.refs, self.refs.remote
        # Whoever opened it, deleting the branch would close it.
        if tip and remote.has_pull_request(tip):
            tip = ""
        said = []
        if tip:
            saved = save_branch(remote.repo, f"{remote.name}/{refs.target}", tip, refs.sprint, "remote")
            said.append(f"Deleted {refs.target} on {remote.name}, at {tip}. Its commits are saved in {saved}.")
        for shipped in remote.shipped.get(refs.target, ()):
            saved = save_branch(remote.repo, shipped.name, shipped.tip, refs.sprint, "remote")
            said.append(f"Deleted what {remote.name} kept of the shipped {refs.target}. It is saved in {saved}.")
        for name, claim in claims.items():
            saved = save_branch(remote.repo, f"claims/{name}", claim.commit, refs.sprint, "claim")
            said.append(f"Deleted the claim on {name} on {remote.name}. It is saved in {saved}.")
        if said:
            refs.delete(tip, claims)
        return said
