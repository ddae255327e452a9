"""Describes a task's worker to its agent's adapter."""

from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Session
from devspace.supervisor.agents.registry import adapter_for, adapter_of_kind
from devspace.supervisor.core.task import Task, Worker
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workspaces.environment import hook_command


def worker_of(task: Task) -> Worker:
    assert task.worker, f"{task.key} has never started"
    return task.worker


def folder_of(task: Task) -> WorkerFolder:
    return WorkerFolder(Path(worker_of(task).folder))


def next_adapter(ctx: Context, task: Task) -> Adapter:
    """For the next launch. Work that has begun stays with the agent that began it."""
    config = ctx.config(task.sprint)
    if task.worker and task.worker.agent and not task.start_over:
        return adapter_for(task.worker.agent, config)
    return adapter_for(task.spec.agent or config.agent, config)


def running_adapter(ctx: Context, task: Task) -> Adapter:
    """For the latest launch, even if its agent has since left the configuration."""
    worker = worker_of(task)
    return adapter_of_kind(worker.agent_kind, worker.agent, ctx.config(task.sprint))


def session_of(ctx: Context, task: Task, adapter: Adapter) -> Session:
    worker, folder, sprint = worker_of(task), folder_of(task), ctx.store.sprints[task.sprint]
    return Session(
        name=task.key,
        folder=folder.path,
        cwd=folder.worktree / sprint.subfolder,
        checkout=sprint.project,
        common=ctx.repo.common,
        instructions=folder.instructions,
        hook=hook_command(ctx.repo.socket, task.serial, worker.run),
        config=ctx.config(task.sprint),
        environment=ctx.environment(task.sprint),
        model=task.spec.model or adapter.settings.model,
        home=Path(worker.home) if worker.home else None,
        conversation=worker.conversation,
        memory=worker.memory,
    )
