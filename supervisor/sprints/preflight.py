"""What must hold before a sprint starts. `run` asks before it starts a supervisor, which asks again."""

from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.agents.registry import adapter_for, agent_names, require_installed, require_sandbox
from devspace.supervisor.config.loading import load_config
from devspace.supervisor.ledger.model import Ledger
from devspace.supervisor.ledger.plans import read_ledger, require_known_agents
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces.reach import require_isolation


def require_runnable(path: Path, repo: Repo, environment: Mapping[str, str], choice: str = "") -> Ledger:
    """Raises for a faulty ledger, an agent that is unknown or missing, a broken sandbox or an unsafe command."""
    repo, ledger = repo.at(path.parent), read_ledger(path, choice)
    project = repo.project
    config = load_config(project)
    require_known_agents(path, ledger, agent_names(config))
    workers = {spec.agent or config.agent for spec in ledger.tasks if not spec.done}
    others = {config.escalate, config.gate.reviewer} if workers else set()
    for agent in sorted(filter(None, workers | others)):
        require_installed(adapter_for(agent, config), environment, project)
    require_sandbox(config, workers | others)
    require_isolation(repo, config, environment)
    return ledger
