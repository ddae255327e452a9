"""Adds tasks that no ledger lists: one that stands alone, one beside a ledger, and a follow-up of one that has landed.

Each only changes the store, so a step may call it inside a transaction of its own. The scheduler does the rest: it
cuts the branch when the task is about to start, and fails the task, saying why, if it cannot.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.issue import Taken
from devspace.supervisor.core.records import read_record
from devspace.supervisor.core.status import Asking, Failed, Killed, Landed
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import AD_HOC, FOLLOW_UP, Spec, Sprint, Task
from devspace.supervisor.core.worker import Setbacks
from devspace.supervisor.system.checkout import CheckedOutFile
from devspace.supervisor.system.repo import CONFIG_FILE, Repo
from devspace.supervisor.system.secrets import mask
from devspace.supervisor.system.text import one_line
from devspace.supervisor.workers.context import Context

_WORDS_IN_BRANCH = 5


def spec_of(text: str, agent: str | None = None, model: str | None = None) -> Spec:
    """The first line is the title. It has no id yet."""
    first, _, rest = text.partition("\n")
    title = one_line(first, 120)
    return Spec("", title, rest.strip() if title == first.strip() else text.strip(), agent=agent, model=model)


def spawn(
    ctx: Context,
    spec: Spec,
    repo: Repo,
    source: str | None,
    environment: Mapping[str, str] | None = None,
    *,
    base: str = "",
    wanted: bool = False,
    mark: str = "",
) -> Task:
    """Add a task with a `Sprint` of its own, which is cut from the branch `source` and ships to it.

    `spec.id` is replaced by the next free one. `spec.depends` names other spawned tasks, such as "A-1": this one waits
    until they have been shipped (`Sprint.shipped_as`), and is only then cut, so it has their work.
    `repo` is the checkout whose configuration applies, and a bad one raises. `base` stands in for a `source` of None.
    Unless it is `wanted`, the task waits its turn: `workers` counts all spawned tasks together.
    `mark` is for `SprintConfigs.take_anew`.
    """
    store, number = ctx.store, _next_number(ctx)
    spec = replace(spec, id=f"A-{number}")
    sprint = Sprint(f"{AD_HOC}/{spec.id}", str(repo.root), None, "", source, base, mask(spec.title))
    sprint.subfolder, sprint.active, sprint.paused, sprint.to_cut = repo.subfolder, True, False, True
    sprint.workers = store.workers_for_spawned()
    ctx.configs.take_anew(sprint, mark)
    sprint.target = ctx.configs.of(sprint).gate.target or _branch_for(spec)
    if environment is not None:
        ctx.environments[sprint.name] = dict(environment)
    with store.transaction():
        store.save_sprint(sprint)
        task = store.add(sprint.name, spec, number)
        task.wanted = wanted
        transitions.wait_to_start(store, task)
    ctx.post()
    return task


def add_beside_ledger(ctx: Context, sprint: Sprint, spec: Spec) -> Task:
    """Add a task that only the store knows of to a sprint."""
    position = len(ctx.store.current(sprint.name))
    task = ctx.store.add(sprint.name, replace(spec, id=f"A-{_next_number(ctx)}"), position)
    task.in_ledger = False
    ctx.store.save(task)
    return task


def follow_up(ctx: Context, task: Task, text: str, *, merge: str = "") -> Task:
    """Have more done on the work of `task`, which has landed, whether or not its sprint has been shipped.

    Returns the task that will do it, which has landed once `landed_as` is set. That is a new one, T-1-F1, with the
    same sprint, scope and agent and a task's cap of its own; it goes on in the author's conversation if that is still
    there. While an earlier follow-up is unfinished, the text goes to that one as a message instead, so
    `open_follow_up` tells whoever would rather wait. The sprint's cap covers them all.

    `merge` is a commit to merge into the worktree first, leaving any conflicts to the worker (`Task.to_merge`).
    For a whole sprint, pass `last_landed`. Set `from_github` on the result, in the same transaction, if need be.
    """
    store = ctx.store
    with store.transaction():
        if follower := open_follow_up(store, task):
            _tell(store, follower, text, merge)
        else:
            _renew_rules(ctx, store.sprints[task.sprint])
            follower = _add_follow_up(store, task, text, merge)
        # Only this task goes on: the rest of a sprint that is at rest stays so.
        follower.wanted, sprint = True, store.sprints[task.sprint]
        sprint.settled, sprint.active = False, sprint.active or sprint.is_spawned
        store.save(follower)
        store.save_sprint(sprint)
    ctx.post()
    return follower


def open_follow_up(store: Store, task: Task) -> Task | None:
    """The follow-up of `task` that has neither landed nor been killed."""
    followers = store.with_follow_ups(task)[1:]
    return next((one for one in followers if not isinstance(one.status, Landed | Killed)), None)


def last_landed(store: Store, sprint: Sprint) -> Task | None:
    """Whose author takes on what concerns the whole sprint."""
    landed = (task for task in store.current(sprint.name) if task.landed_as)
    return max(landed, key=lambda task: task.since, default=None)


def _renew_rules(ctx: Context, sprint: Sprint) -> None:
    """More work on a spawned task that was shipped begins from the source as it is now, and so under its rules."""
    if sprint.is_history and CheckedOutFile(sprint.project / CONFIG_FILE).head() == f"refs/heads/{sprint.source}":
        ctx.configs.take_anew(sprint)


def _add_follow_up(store: Store, task: Task, text: str, merge: str) -> Task:
    first, *earlier = family = store.with_follow_ups(task)
    sprint, said = store.sprints[task.sprint], spec_of(text)
    number = 1 + sum(other.follows == first.id for other in store.tasks.of_sprint(task.sprint))
    spec = replace(
        first.spec,
        id=f"{first.id}{FOLLOW_UP}{number}",
        title=said.title,
        details=said.details,
        done=False,
        depends=tuple(one.id for one in family if isinstance(one.status, Landed)),
        # A merge brings changes to any file.
        files=() if merge else (earlier or family)[-1].spec.files,
        # Under `$type`, it is no feature, and must not set off a release.
        category="chore" if merge else first.spec.category,
        external=first.external,
        verify=None,
    )
    sprint.to_cut |= not store.unfinished(sprint.name)
    follower = store.add(sprint.name, spec, first.position)
    follower.follows, follower.in_ledger, follower.to_merge = first.id, False, merge
    follower.from_github = any(one.from_github for one in family)
    transitions.wait_to_start(store, follower, f"follows up {first.id}")
    return follower


def _tell(store: Store, follower: Task, text: str, merge: str) -> None:
    messages.tell(store, follower, text, verbatim=True)
    if merge:
        follower.to_merge, follower.spec = merge, replace(follower.spec, files=())
    if isinstance(follower.status, Failed):
        if follower.worker:
            follower.worker.setbacks = Setbacks()
        transitions.resume(store, follower, True)
    elif follower.at_gate or (merge and follower.at_work and not isinstance(follower.status, Asking)):
        transitions.requeue(store, follower, "it has a message")


def _next_number(ctx: Context) -> int:
    """Also past the folders on disk and the tasks that the daily cap counts, which outlive a store."""
    folders = (ctx.repo.data_dir / "workers" / AD_HOC).glob("A-*")
    names = ctx.store.tasks.ids_beside_ledgers() + [folder.name for folder in folders]
    names += (read_record(ctx.store.db, Taken) or Taken()).watched
    return 1 + max((int(name[2:]) for name in names if re.fullmatch("A-[0-9]+", name)), default=0)


def _branch_for(spec: Spec) -> str:
    """With words of its title, since every clone has an A-1 and they may meet on a remote."""
    words = re.findall(r"[a-z0-9]+", mask(spec.title).lower())[:_WORDS_IN_BRANCH]
    return "-".join([f"sprint/{spec.id}", *words])[:60].rstrip("-")
