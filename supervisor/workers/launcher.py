"""Starts a run of a worker: its workspace and instructions, then its pane."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from devspace.supervisor.agents.adapter import Json
from devspace.supervisor.agents.homes import Lease
from devspace.supervisor.agents.registry import kind_of, require_installed
from devspace.supervisor.core import messages, transitions
from devspace.supervisor.core.status import State
from devspace.supervisor.core.store import Store
from devspace.supervisor.core.task import Spec, Task
from devspace.supervisor.core.worker import RUNNING_ITS_COMMAND, Conversation, Phase, Run, Worker, Worktree
from devspace.supervisor.runs.agent import Agent
from devspace.supervisor.runs.inbox import RUN_VARIABLE, inbox_dir
from devspace.supervisor.runs.invocation import Invocation, runner_command, runner_environment
from devspace.supervisor.runs.server import Request
from devspace.supervisor.runs.slots import take_home
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.folder import FOLDER_VARIABLE, Assignment, WorkerFolder
from devspace.supervisor.system.repo import Repo, private_dir, slug
from devspace.supervisor.system.tmux import Tmux
from devspace.supervisor.workers import instructions, setbacks
from devspace.supervisor.workers.agents import agent_of, next_adapter, running_adapter, wants_sandbox
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workspaces import ports, scope, sync
from devspace.supervisor.workspaces.sandbox import confinement
from devspace.supervisor.workspaces.sandbox.variables import blanked_tokens
from devspace.supervisor.workspaces.screening import CommitRefused, Environment
from devspace.supervisor.workspaces.workspace import Workspace

# Linux refuses an argument of 128 kB.
_LONGEST_PROMPT = 100_000


@dataclass(frozen=True)
class Plan:
    """All that preparing a launch needs, copied so that a thread can use it."""

    spec: Spec
    assignment: Assignment
    agent: Agent
    variables: dict[str, str]
    instructions: str
    briefed: bool
    news: str
    base: str
    pick_up: str | None
    """Another machine's work to go on from."""
    merge_target: bool
    to_merge: str
    cut_at: str
    """The target's tip, if the target has just been made for this task alone."""
    confined: bool


@dataclass(frozen=True)
class Prepared:
    invocation: Invocation
    base: str
    news: str
    to_type: bool
    memory: Json


def job_key(task: Task) -> tuple[str, str]:
    """One slow thing at a time happens to a folder, even when two editions of a task share it."""
    return "worker", task.begun.folder


def new_worker(repo: Repo, task: Task) -> Worker:
    place = f"{slug(task.group)}/{slug(task.id)}"
    return Worker(str(repo.data_dir / "workers" / place), f"devspace/{place}", f"w{task.serial}")


def take_over_worker(store: Store, follower: Task) -> bool:
    """Give a follow-up its author's conversation, and so the folder that is part of it. False while that is in use."""
    authors = [one for one in store.with_follow_ups(follower) if one.worker and one is not follower]
    if any(one.workspace or one.is_live for one in authors):
        return follower.workspace is not None
    if authors and not follower.worker:
        last = authors[-1].begun
        follower.worker = Worker(last.folder, last.branch, f"w{follower.serial}", escalated_to=last.escalated_to)
        # A killed one's conversation is about work that has gone, and `clean` deletes a conversation's files.
        if authors[-1].state is State.LANDED and last.files.path.is_dir():
            follower.worker.conversation = structs.replace(last.conversation, briefed=False)
        store.save(follower)
    return True


def variables_of(ctx: Context, task: Task) -> dict[str, str]:
    assert task.workspace
    allowed = () if task.from_github else ("*",) if task.external else ctx.config(task.sprint).sandbox.env
    return {
        "DEVSPACE_TASK": task.id,
        "DEVSPACE_SPRINT": task.group,
        "DEVSPACE_PROMPT_FILE": str(task.begun.files.prompt),
        "DEVSPACE_PORT": str(task.workspace.port),
        RUN_VARIABLE: str(task.begun.run.number),
        **blanked_tokens(ctx.environment(task.sprint), allowed),
    }


class Launcher:
    def __init__(self, ctx: Context, starting_point: Callable[[Task], str | None]) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.starting_point = starting_point
        self.invocations: dict[int, Invocation] = {}
        """By serial, until the runner fetches them."""
        self.leases: dict[int, Lease] = {}

    def reserve_home(self, task: Task) -> bool:
        """Whether the task has a home to run in."""
        if task.serial in self.leases or task.is_live:
            return True
        worker = task.worker or Worker("", "")
        goes_on = worker.conversation.id and not (worker.start_over or worker.changes_agent)
        bound_to = worker.conversation.home if goes_on else None
        lease = take_home(next_adapter(self.ctx, task), task.key, task.spec.title, bound_to, worker.setbacks.bad_homes)
        if lease:
            self.leases[task.serial] = lease
        return lease is not None

    def forget(self, serial: int) -> None:
        self.invocations.pop(serial, None)
        if lease := self.leases.pop(serial, None):
            lease.close()

    def launch(self, task: Task) -> None:
        serial = task.serial
        if task.needs_approval(self.store.sprints[task.sprint]):
            transitions.requeue(self.store, task, "")
            self.ctx.post()
            return
        try:
            if not self.reserve_home(task):
                transitions.requeue(self.store, task, "its home is in use")
                return
            plan = self._plan(task)
        except (DevspaceError, OSError) as error:
            self._could_not_start(serial, error)
            return
        self.ctx.background(
            job_key(task),
            lambda: _prepare(plan),
            lambda prepared: self._open_pane(serial, prepared),
            lambda error: self._could_not_start(serial, error),
        )

    def hand_over(self, task: Task, request: Request, pid: int, slots: list[int]) -> None:
        """Give a runner that has started what to run, and the locks that it is to hold."""
        if not (task.at_work and task.keeps_agent and (invocation := self.invocations.pop(task.serial, None))):
            request.drop()
            return
        run = task.begun.run
        run.pid = pid
        run.launched_at = run.progress_at = time.time()
        task.approval = ""
        if not running_adapter(self.ctx, task).has_hooks:
            run.heard_from = task.begun.conversation.briefed = True
            run.activity = RUNNING_ITS_COMMAND if run.set_up else run.activity
            messages.confirm(self.store, task, messages.by_launch(run.number))
        self.store.save(task)
        lease = self.leases[task.serial]
        lease.hand_to(pid)
        invocation.send(request, [lease.descriptor, *slots])
        self.forget(task.serial)

    def _plan(self, task: Task) -> Plan:
        ctx, worker = self.ctx, task.begun
        sprint, config, adapter = self.store.sprints[task.sprint], ctx.config(task.sprint), next_adapter(ctx, task)
        require_installed(adapter, ctx.environment(task.sprint), sprint.project)
        workspace = worker.workspace or Worktree()
        pick_up = None if workspace.base else self.starting_point(task)
        private_dir(ctx.repo.data_dir)
        workspace.port = workspace.port or ports.free_range(holder=private_dir(worker.files.path))
        scope.publish(worker.files, task.spec.files)
        tasks = instructions.bearing_on(task, self.store)
        task.from_github |= any(other.from_github for other in instructions.told_of(task.spec, tasks))
        worker.confined = confinement.is_available() and wants_sandbox(task, config, adapter.name)
        text = instructions.instructions(task, workspace.port, sprint, tasks, config)

        if worker.changes_agent:
            worker.conversation = Conversation()
        conversation = worker.conversation
        conversation.agent, conversation.kind = adapter.name, kind_of(adapter.name, config)
        conversation.home = str(self.leases[task.serial].home or "")
        workspace.merge_target |= bool(pick_up)
        run = Run(worker.run.number + 1, Phase.LIVE, max(worker.run.attempt, task.attempts), activity="starting")
        worker.workspace, worker.run, worker.report = workspace, run, None
        task.started_at = task.started_at or time.time()
        with self.store.transaction():
            self.store.save(task)
            messages.requeue(self.store, task)
            news = messages.take(self.store, task, messages.by_launch(run.number))

        assignment = Assignment(
            task.key,
            task.serial,
            sprint.checkout,
            str(ctx.repo.common),
            worker.branch,
            sprint.target,
            list(config.gate.union),
            str(ctx.repo.socket),
            sprint.subfolder,
        )
        variables = variables_of(ctx, task)
        agent, briefed = agent_of(ctx, task), conversation.briefed
        return Plan(
            task.spec,
            assignment,
            agent,
            variables,
            text,
            briefed,
            news,
            workspace.base,
            pick_up,
            workspace.merge_target,
            task.to_merge,
            sprint.base if sprint.name == task.key and run.number == 1 and not config.gate.target else "",
            worker.confined,
        )

    def _open_pane(self, serial: int, prepared: Prepared) -> None:
        task, repo = self.store.tasks[serial], self.ctx.repo
        worker, run = task.begun, task.begun.run
        assert worker.workspace
        worker.workspace.base, worker.workspace.merge_target = prepared.base, False
        worker.conversation.memory = prepared.memory
        run.set_up, run.to_type = not prepared.invocation.setup, prepared.to_type
        run.activity = "starting" if run.set_up else "running setup"
        with self.store.transaction():
            if prepared.news:
                # As a message, so that it survives a launch that never gets as far as its prompt.
                messages.tell(self.store, task, prepared.news, wakes=False)
                messages.take(self.store, task, messages.by_launch(run.number))
            self.store.save(task)
        if not task.keeps_agent:
            return
        self.invocations[serial] = prepared.invocation
        argv = runner_command(worker.folder, repo.socket, serial, run.number)
        server = runner_environment(self.ctx.environment(task.sprint)) | {FOLDER_VARIABLE: str(repo.data_dir / "tmux")}
        pane, label = worker.pane, f"{task.id} {task.spec.title}"
        self.ctx.background(
            job_key(task),
            lambda: Tmux(repo.tmux_socket).open_pane(pane, label, argv, server),
            lambda pid: self._pane_opened(serial, pid),
            lambda error: self._could_not_start(serial, error),
        )

    def _pane_opened(self, serial: int, pid: int) -> None:
        task = self.store.tasks[serial]
        task.begun.run.pid = pid
        self.store.save(task)

    def _could_not_start(self, serial: int, error: Exception) -> None:
        task = self.store.tasks[serial]
        task.begun.run.end()
        if not task.at_work:
            self.store.save(task)
        elif isinstance(error, DevspaceError) and error.status is Exit.BAD_INPUT:
            transitions.fail(self.store, task, f"could not start. {error}")
        else:
            setbacks.restart(self.ctx, task, f"could not start: {error}")


def _prepare(plan: Plan) -> Prepared:
    assignment, session = plan.assignment, plan.agent.session
    repo, folder = Repo.of(assignment), WorkerFolder(session.folder)
    if not (tip := plan.cut_at or repo.git.resolve(f"refs/heads/{assignment.target}")):
        raise DevspaceError(
            f"The branch {assignment.target} no longer exists.", "Run the sprint again, then retry the task."
        )
    workspace, base = Workspace(repo, folder, session.config), plan.base or tip
    workspace.confine(plan.confined, session.environment)
    anew = workspace.open(assignment, plan.pick_up or base)
    notes = [instructions.REBUILT] if anew and plan.briefed and not plan.pick_up else []
    environment = partial(workspace.environment, session.environment, plan.variables)
    if plan.to_merge and not sync.has_taken_in(folder.worktree, plan.to_merge):
        notes.append(_merge(plan.to_merge, assignment, folder, environment))
    elif plan.merge_target:
        notes.append(_merge(assignment.target, assignment, folder, environment))
    news = "\n\n".join(notes)
    folder.instructions.write_text(plan.instructions, errors="replace")
    prompt = _write_prompt(plan, folder, "\n\n".join(filter(None, (plan.news, news))))
    inherited = session.environment
    session.environment = workspace.environment(inherited, plan.variables)
    invocation, launch = plan.agent.launch(prompt, inbox_dir(repo.common), inherited)
    if launch.typed:
        folder.typed.write_text(launch.typed, errors="replace")
    return Prepared(
        replace(invocation, setup=workspace.set_up_command()), base, news, bool(launch.typed), session.memory
    )


def _merge(other: str, assignment: Assignment, folder: WorkerFolder, environment: Environment) -> str:
    """Returns what to tell the worker."""
    try:
        conflicts = sync.merge_target(folder.worktree, other, assignment.union, environment)
    except CommitRefused as refusal:
        command = "devspace sync" if other == assignment.target else f"git merge {other}"
        return f"{other} was not merged into your branch, as {refusal}\nThen run `{command}`."
    return instructions.conflict_note(other, conflicts)


def _write_prompt(plan: Plan, folder: WorkerFolder, news: str) -> str:
    """Keep the prompt file, which holds everything said so far, and return what this launch says."""
    if not plan.briefed or not folder.prompt.exists():
        folder.prompt.write_text(plan.instructions, errors="replace")
    if news:
        add_to_prompt(folder, news)
    prompt = news or instructions.CARRY_ON if plan.briefed else f"{instructions.first_prompt(plan.spec)}\n\n{news}"
    if len(prompt.encode(errors="replace")) > _LONGEST_PROMPT:
        return f"Read {folder.prompt} and do what its end says."
    return prompt.strip()


def add_to_prompt(folder: WorkerFolder, text: str) -> None:
    with folder.prompt.open("a", errors="replace") as file:
        file.write(f"\n---\n{text}\n")
