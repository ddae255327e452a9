"""Reads from the store all that the gate's thread needs of one sprint, since that thread may not."""

from collections.abc import Callable
from dataclasses import dataclass

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.checks import Checkers, Setting
from devspace.supervisor.gate.landing import Lander, Passed
from devspace.supervisor.gate.results import Results
from devspace.supervisor.gate.shared import Machines
from devspace.supervisor.gate.target import Branch, ledger_paths
from devspace.supervisor.gate.watch import Watch
from devspace.supervisor.workers.agents import checks_confined
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workspaces.copies import named_files

Landers = Callable[[str], Lander]
"""Given a branch's name."""


@dataclass(frozen=True)
class Terms:
    """What a sprint's checks depend on besides its configuration. A task that arrives later may change them."""

    environment: dict[str, str]
    ledgers: set[str]
    confined: bool
    from_github: bool

    @classmethod
    def of(cls, ctx: Context, sprint: str) -> "Terms":
        from_github = ctx.store.tasks.has_text_from_github(sprint)
        return cls(ctx.environment(sprint), ledger_paths(ctx.store), checks_confined(ctx, sprint), from_github)


class LanderMaker:
    def __init__(self, ctx: Context, sharing: Machines, watch: Watch, on_step: Callable[[str], None]) -> None:
        """`on_step` is called from any thread."""
        self.ctx, self.sharing, self.watch, self.on_step = ctx, sharing, watch, on_step
        self.checkers = Checkers(ctx.repo)
        self._passed = Passed(Results(ctx.repo.state_dir / "passed.json"))

    def of(self, sprint: Sprint, terms: Terms, interrupted: Callable[[], bool], clean: bool = False) -> Landers:
        """Reads the store now; the function that it returns is for the background thread."""
        ctx, config, repo = self.ctx, self.ctx.config(sprint.name), self.ctx.repo_of(sprint.name)
        remote = self.sharing.remote(sprint.name, config.gate.remote) if config.gate.remote else None
        shared = self.sharing.shared_target(sprint.name)

        def moved(branch: str, old: str, new: str) -> None:
            self.watch.own_moves.add(branch, old, new)
            ctx.post(lambda: ctx.store.log("gate", f"{branch} moved from {old} to {new}", sprint=sprint.name))

        def make(name: str) -> Lander:
            copied = named_files(repo, config.copy)
            return Lander(
                sprint,
                Branch(ctx.repo, name),
                Setting(config, terms.environment, repo, copied, terms.confined, terms.from_github),
                self.checkers,
                self._passed,
                remote,
                shared if name == sprint.target else None,
                terms.ledgers,
                self.on_step,
                moved,
                interrupted,
                clean,
            )

        return make
