"""Which agent a task's worker is, and how it is described to its adapter."""

from pathlib import Path

import msgspec

from devspace.supervisor.agents.adapter import Adapter, Session
from devspace.supervisor.agents.registry import adapter_for, adapter_of_kind, sandbox_is_due
from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.task import Task
from devspace.supervisor.runs.agent import Agent
from devspace.supervisor.runs.invocation import hook_command
from devspace.supervisor.system.folder import SOCKET_INSIDE
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workspaces.sandbox.confinement import is_available


def next_adapter(ctx: Context, task: Task) -> Adapter:
    """For the next launch. Work that has begun stays with the agent that began it, unless it is escalated."""
    config, worker = ctx.config(task.sprint), task.worker
    begun_by = worker.escalated_to or worker.conversation.agent if worker and not worker.start_over else ""
    return adapter_for(begun_by or task.spec.agent or config.agent, config)


def successor(task: Task, config: Config) -> str | None:
    """The agent that would take the task over, if there is another and it has not had its turn."""
    worker = task.worker
    return (
        None if not worker or worker.escalated_to or config.escalate == worker.conversation.agent else config.escalate
    )


def running_adapter(ctx: Context, task: Task) -> Adapter:
    """For the latest launch, even if its agent has since left the configuration."""
    conversation = task.begun.conversation
    return adapter_of_kind(conversation.kind, conversation.agent, ctx.config(task.sprint))


def wants_sandbox(task: Task, config: Config, agent: str) -> bool:
    """An external task runs only once a person has approved that run, and then with their credentials.

    Not with text from GitHub, though, which would have the use of them too.
    """
    return (task.from_github or not task.external) and sandbox_is_due(config, [agent], task.from_github)


def checks_confined(ctx: Context, sprint: str) -> bool:
    """The gate runs what workers wrote, so it is confined if any of the sprint's is."""
    config, tasks = ctx.config(sprint), ctx.store.tasks
    return sandbox_is_due(config, tasks.agents(sprint, config.agent), tasks.has_text_from_github(sprint))


def agent_of(ctx: Context, task: Task) -> Agent:
    """For a thread to use: it shares nothing with the store."""
    worker, sprint, adapter = task.begun, ctx.store.sprints[task.sprint], running_adapter(ctx, task)
    folder, conversation = worker.files, worker.conversation
    session = Session(
        name=task.key,
        folder=folder.path,
        cwd=folder.worktree / sprint.subfolder,
        checkout=sprint.project,
        common=ctx.repo.common,
        instructions=folder.instructions,
        hook=hook_command(SOCKET_INSIDE if worker.confined else ctx.repo.socket, task.serial, worker.run.number),
        config=ctx.config(task.sprint),
        environment=ctx.environment(task.sprint),
        model=task.model or adapter.settings.model,
        home=Path(conversation.home) if conversation.home else None,
        conversation=conversation.id,
        memory=msgspec.to_builtins(conversation.memory),
        needs_own_sandbox=not is_available() and wants_sandbox(task, ctx.config(task.sprint), conversation.agent),
    )
    return Agent(adapter, session)
