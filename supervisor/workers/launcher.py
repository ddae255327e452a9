"""Starts a run of a worker: its worktree, instructions and environment, then its pane."""

import copy
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from devspace.supervisor.agents import homes
from devspace.supervisor.agents.adapter import Adapter, Json, Session
from devspace.supervisor.agents.registry import kind_of, require_installed
from devspace.supervisor.core.task import State, Task, Worker
from devspace.supervisor.daemon.callers import needs_approval
from devspace.supervisor.runs.inbox import RUN_VARIABLE, inbox_dir
from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.folder import FOLDER_VARIABLE, Card, WorkerFolder
from devspace.supervisor.system.repo import Repo, private_dir, slug
from devspace.supervisor.system.tmux import Tmux
from devspace.supervisor.workers import instructions, messages, setbacks
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.listener import launch_carrier
from devspace.supervisor.workers.session import folder_of, next_adapter, session_of, worker_of
from devspace.supervisor.workspaces import ports, sync
from devspace.supervisor.workspaces.environment import runner_command, with_additions
from devspace.supervisor.workspaces.workspace import Workspace

# Linux refuses an argument of 128 kB.
_LONGEST_PROMPT = 100_000


@dataclass(frozen=True)
class Plan:
    """All that preparing a launch needs, copied so that a thread can use it."""

    task: Task
    card: Card
    adapter: Adapter
    session: Session
    instructions: str
    news: str
    pick_up: str | None


@dataclass(frozen=True)
class Orders:
    """For the runner. Held in memory only, since they include the environment."""

    run: int
    data: bytes


@dataclass(frozen=True)
class Prepared:
    orders: Orders
    news: str
    set_up: bool
    to_type: bool
    memory: Json


def job_key(task: Task) -> tuple[str, str]:
    """One slow thing at a time happens to a folder, even when two editions of a task share it."""
    return "worker", worker_of(task).folder


def new_worker(repo: Repo, task: Task) -> Worker:
    place = f"{slug(task.sprint)}/{slug(task.id)}"
    return Worker(str(repo.data_dir / "workers" / place), f"devspace/{place}", "", pane=f"w{task.serial}")


class Launcher:
    def __init__(self, ctx: Context, starting_point: Callable[[Task], str | None]) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.starting_point = starting_point
        self.orders: dict[int, Orders] = {}
        self.leases: dict[int, homes.Lease] = {}

    def reserve_home(self, task: Task) -> bool:
        """Whether the task has a home to run in. A conversation only ever goes back to its own."""
        worker = task.worker
        if task.serial in self.leases or (worker and worker.live):
            return True
        bound = worker if worker and worker.conversation and not task.start_over else None
        if bound and not bound.home:
            lease: homes.Lease | None = homes.Lease(None, None)
        else:
            required, avoid = bound.home if bound else "", worker.bad_homes if worker else []
            lease = homes.acquire(next_adapter(self.ctx, task), task.key, task.spec.title, required, avoid)
        if lease:
            self.leases[task.serial] = lease
        return lease is not None

    def forget(self, serial: int) -> None:
        self.orders.pop(serial, None)
        if lease := self.leases.pop(serial, None):
            lease.close()

    def launch(self, task: Task) -> None:
        serial = task.serial
        if needs_approval(task, self.store.sprints[task.sprint]):
            self.store.move(task, State.READY)
            self.ctx.post()
            return
        try:
            if not self.reserve_home(task):
                self.store.move(task, State.READY, "its home is in use")
                return
            with self.store.transaction():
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

    def hand_over(self, task: Task, run: int, pid: int) -> tuple[bytes, list[int]] | None:
        """The orders for a runner that has started, and the locks that it is to hold."""
        orders, worker = self.orders.get(task.serial), worker_of(task)
        if not orders or orders.run != run or not task.at_work or worker.ending:
            return None
        del self.orders[task.serial]
        worker.pid = pid
        worker.launched_at = worker.progress_at = time.time()
        task.approval = ""
        if not next_adapter(self.ctx, task).has_hooks:
            worker.heard_from = worker.briefed = True
            task.activity = "running its command" if worker.set_up else task.activity
            messages.confirm(self.store, task, launch_carrier(run))
        self.store.save(task)
        lease = self.leases[task.serial]
        if lease.descriptor is None:
            return orders.data, []
        lease.hand_to(pid)
        return orders.data, [lease.descriptor]

    def _plan(self, task: Task) -> Plan:
        worker, folder = worker_of(task), folder_of(task)
        sprint, config = self.store.sprints[task.sprint], self.ctx.config(task.sprint)
        adapter = next_adapter(self.ctx, task)
        require_installed(adapter, self.ctx.environment(task.sprint), sprint.project)
        tip = self.ctx.repo.git.resolve(f"refs/heads/{sprint.target}")
        if not tip:
            raise DevspaceError(f"The branch {sprint.target} has gone.", "Run the sprint again, then retry the task.")
        pick_up = None if worker.base else self.starting_point(task)
        dependencies = [other for other in self.store.current(task.sprint) if other.id in task.spec.depends]
        private_dir(self.ctx.repo.data_dir)
        private_dir(folder.path)
        worker.port = worker.port or ports.free_range(holder=folder.path)
        text = instructions.instructions(task, worker, sprint, dependencies, config)

        worker.agent, worker.agent_kind = adapter.name, kind_of(adapter.name, config)
        worker.home = str(self.leases[task.serial].home or "")
        worker.base = worker.base or tip
        worker.merge_target = worker.merge_target or bool(pick_up)
        worker.handed_back = max(worker.handed_back, task.attempts)
        worker.run += 1
        worker.live, worker.pid, worker.launched_at, worker.done_at, worker.asked = True, 0, 0, 0, ""
        worker.ending = worker.heard_from = worker.idle = worker.reminded = worker.dialog_in_subagent = False
        task.started_at = task.started_at or time.time()
        task.activity = "starting"
        self.store.save(task)
        messages.requeue(self.store, task)
        news = messages.take(self.store, task, launch_carrier(worker.run))
        card = Card(
            task.key,
            task.serial,
            sprint.checkout,
            str(self.ctx.repo.common),
            worker.branch,
            sprint.target,
            list(config.gate.union),
            str(self.ctx.repo.socket),
            sprint.subfolder,
        )
        task = copy.deepcopy(task)
        return Plan(task, card, adapter, session_of(self.ctx, task, adapter), text, news, pick_up)

    def _open_pane(self, serial: int, prepared: Prepared) -> None:
        task = self.store.tasks[serial]
        worker = worker_of(task)
        worker.set_up, worker.to_type, worker.memory = prepared.set_up, prepared.to_type, prepared.memory
        task.activity = "starting" if prepared.set_up else "running setup"
        with self.store.transaction():
            if prepared.news:
                # As a message, so that it survives a launch that never gets as far as its prompt.
                messages.tell(self.store, task, prepared.news, wakes=False)
                messages.take(self.store, task, launch_carrier(worker.run))
            worker.merge_target = False
            self.store.save(task)
        if not task.keeps_agent:
            return
        self.orders[serial] = prepared.orders
        repo = self.ctx.repo
        argv = ["/usr/bin/env", f"{FOLDER_VARIABLE}={worker.folder}", *runner_command(repo.socket, serial, worker.run)]
        server_environment = {FOLDER_VARIABLE: str(repo.data_dir / "tmux")} | {
            name: value
            for name, value in self.ctx.environment(task.sprint).items()
            if name in ("HOME", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH")
        }
        pane, label = worker.pane, f"{task.id} {task.spec.title}"
        self.ctx.background(
            job_key(task),
            lambda: Tmux(repo.tmux_socket).open_pane(pane, label, argv, server_environment),
            lambda pid: self._pane_opened(serial, pid),
            lambda error: self._could_not_start(serial, error),
        )

    def _pane_opened(self, serial: int, pid: int) -> None:
        task = self.store.tasks[serial]
        worker_of(task).pid = pid
        self.store.save(task)

    def _could_not_start(self, serial: int, error: Exception) -> None:
        task = self.store.tasks[serial]
        worker = worker_of(task)
        worker.ending = worker.live
        if not task.at_work:
            self.store.save(task)
        elif isinstance(error, DevspaceError) and error.status is Exit.BAD_INPUT:
            self.store.move(task, State.FAILED, f"could not start. {error}")
        else:
            setbacks.restart(self.ctx, task, f"could not start: {error}")


def _prepare(plan: Plan) -> Prepared:
    task, config = plan.task, plan.session.config
    worker, folder = worker_of(task), folder_of(task)
    workspace = Workspace(Repo.of(plan.card), folder, config)
    anew = workspace.open(plan.card, plan.pick_up or worker.base)
    notes = [instructions.REBUILT] if anew and worker.briefed and not plan.pick_up else []
    if worker.merge_target:
        conflicts = sync.merge_target(folder.worktree, plan.card.target, config.gate.union)
        notes.append(instructions.conflict_note(plan.card.target, conflicts))
    news = "\n\n".join(notes)
    folder.instructions.write_text(plan.instructions, errors="replace")
    prompt = _write_prompt(plan, folder, "\n\n".join(filter(None, (plan.news, news))))

    variables = {
        "DEVSPACE_TASK": task.id,
        "DEVSPACE_SPRINT": task.sprint,
        "DEVSPACE_PROMPT_FILE": str(folder.prompt),
        "DEVSPACE_PORT": str(worker.port),
        RUN_VARIABLE: str(worker.run),
    }
    environment = workspace.environment(plan.session.environment, variables)
    session = replace(plan.session, environment=environment)
    launch = plan.adapter.launch(session, prompt)
    if launch.typed:
        folder.typed.write_text(launch.typed, errors="replace")
    setup = workspace.set_up_command()
    orders = {
        "argv": launch.argv,
        "cwd": str(workspace.cwd),
        "environment": with_additions(environment, launch.environment),
        "setup": setup,
        "inbox": str(inbox_dir(workspace.repo.common)),
    }
    return Prepared(
        Orders(worker.run, json.dumps(orders).encode()), news, not setup, bool(launch.typed), session.memory
    )


def _write_prompt(plan: Plan, folder: WorkerFolder, news: str) -> str:
    """Keep the prompt file, which holds everything said so far, and return what this launch says."""
    briefed = worker_of(plan.task).briefed
    if not briefed or not folder.prompt.exists():
        folder.prompt.write_text(plan.instructions, errors="replace")
    if news:
        add_to_prompt(folder, news)
    prompt = news or instructions.CARRY_ON if briefed else f"{instructions.first_prompt(plan.task.spec)}\n\n{news}"
    if len(prompt.encode(errors="replace")) > _LONGEST_PROMPT:
        return f"Read {folder.prompt} and do what its end says."
    return prompt.strip()


def add_to_prompt(folder: WorkerFolder, text: str) -> None:
    with folder.prompt.open("a", errors="replace") as file:
        file.write(f"\n---\n{text}\n")
