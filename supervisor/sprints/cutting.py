"""Makes a target just before a task needs it: for a spawned task, and for more work on a sprint that was at rest."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import count

from devspace.supervisor.config.schema import GateSettings
from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import State
from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.gate.shipped import cut_point
from devspace.supervisor.gate.squashes import is_shipped
from devspace.supervisor.gate.target import Branch, Target
from devspace.supervisor.gate.tidying import branch_job
from devspace.supervisor.gate.unwatched import tip_note
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workers.context import Context, until
from devspace.supervisor.workers.spawning import last_landed


def has_target(ctx: Context, task: Task, builds_on: Iterable[Task] = ()) -> bool:
    """Whether the task has a branch to start from. If not, that is being seen to: ask again."""
    sprint = ctx.store.sprints[task.sprint]
    if not (sprint.to_cut or sprint.shipped_as):
        return True
    if not ctx.busy(branch_job(sprint)):
        _cut(ctx, sprint, builds_on, partial(_not_made, ctx, task.serial))
    return False


async def bring_back_target(ctx: Context, name: str) -> None:
    """For a person's operation that needs the branch, which may have been tidied away."""
    await until(lambda: not ctx.busy(branch_job(ctx.store.sprints[name])))
    errors: list[Exception] = []
    if (sprint := ctx.store.sprints[name]).to_cut or sprint.shipped_as or sprint.to_tidy:
        _cut(ctx, sprint, [], errors.append)
        await until(lambda: not ctx.busy(branch_job(sprint)))
    if errors:
        raise errors[0]


def _cut(ctx: Context, sprint: Sprint, builds_on: Iterable[Task], failed: Callable[[Exception], None]) -> None:
    store, landed = ctx.store, last_landed(ctx.store, sprint)
    needed = (sprint, *(store.sprints[one.sprint] for one in builds_on))
    is_first = sprint.is_spawned and not any(one.started_at or one.landed_as for one in store.current(sprint.name))
    # An issue's work starts from GitHub's branch as it was fetched, whatever the local one holds.
    source = None if is_first and sprint.issue and sprint.base else sprint.source
    cut = _Cut(
        ctx.repo,
        Target(sprint.target, source, sprint.base),
        ctx.config(sprint.name).gate,
        shipped=[one.shipped_as for one in needed if one.shipped_as],
        last_tip=store.note(f"deleted {tip_note(sprint)}", "") or (landed.landed_as if landed else ""),
        is_first=is_first,
    )
    ctx.background(branch_job(sprint), cut.make, partial(_made, ctx, sprint), failed)


def _made(ctx: Context, sprint: Sprint, target: Target) -> None:
    if now := ctx.store.sprints.get(sprint.name):
        if now.ledger and now.base != target.base and now.owns_target(ctx.config(now.name).gate.target):
            # It begins anew, which is no news to the watch.
            ctx.store.set_note(tip_note(now), "")
        now.target, now.base, now.to_cut, now.shipped_as = target.branch, target.base, False, ""
        now.to_tidy = False
        ctx.store.save_sprint(now)
        ctx.store.set_note(f"deleted {tip_note(now)}", "")


def _not_made(ctx: Context, serial: int, error: Exception) -> None:
    if (task := ctx.store.tasks.get(serial)) and task.state is State.READY:
        transitions.fail(ctx.store, task, f"could not start. {error}")


@dataclass(frozen=True)
class _Cut:
    """For any thread."""

    repo: Repo
    known: Target
    gate: GateSettings
    shipped: list[str]
    """Commits of the source that the work needs, which may so far be only on a remote."""
    last_tip: str
    """Of the target, if it has been there before."""
    is_first: bool

    def make(self) -> Target:
        git, name, source = self.repo.git, self.known.branch, self.known.source
        patterns = (f"refs/{place}/{one}" for place in ("heads", "remotes/*") for one in (f"{name}*", source) if one)
        listed = git.run("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        refs = dict(line.split(" ") for line in listed.split("\n") if line)
        start, is_own = self._start(refs), name != self.gate.target and name != source
        if self.is_first and is_own:
            # Another clone, or a store that was lost, may have had the name.
            names = (f"{name}-{number}" if number > 1 else name for number in count(1))
            name = next(one for one in names if set(_copies(refs, one)) <= {start})
        branch = Branch(self.repo, name)
        tip = refs.get(branch.ref, "")
        again = "" if self.is_first else cut_point(git, self.gate.remote, name, source, start, tip)
        if not tip:
            published = refs.get(f"refs/remotes/{self.gate.remote}/{name}") or again
            branch.create(tip := published or (self.last_tip if self._is_missing_from(start) else start))
        if again and branch.try_move(tip, again):
            return Target(name, source, git.attempt("merge-base", again, start).out or again)
        # Other machines may have begun on a branch that has no landing yet.
        may_move = is_own and not (self.gate.remote and tip == self.known.base)
        if tip == start or (may_move and git.is_ancestor(tip, start) and branch.try_move(tip, start)):
            return Target(name, source, start)
        return Target(name, source, tip if self.is_first else self.known.base)

    def _is_missing_from(self, start: str) -> bool:
        """Whether it lacks the target's work: that was never shipped, or the source has been reset since."""
        git = self.repo.git
        if self.shipped and all(git.is_ancestor(commit, start) for commit in self.shipped):
            return False
        return bool(self.last_tip and git.resolve(self.last_tip)) and not is_shipped(git, self.last_tip, start)

    def _start(self, refs: dict[str, str]) -> str:
        """The source's tip, or a remote's if only that has the work to build on."""
        git, source = self.repo.git, self.known.source
        tips = _copies(refs, source) if source else [self.known.base]
        if not tips and self.is_first:
            raise DevspaceError(f"The branch {source} no longer exists.", "Create it again, then retry the task.")
        holding = (tip for tip in tips if all(git.is_ancestor(commit, tip) for commit in self.shipped))
        return next(holding, (tips or self.shipped or [self.known.base])[0])


def _copies(refs: dict[str, str], branch: str) -> list[str]:
    """Where the branch is, here and then on each remote."""
    return [commit for ref, commit in refs.items() if ref.split("/", 2 + ref.startswith("refs/remotes/"))[-1] == branch]
