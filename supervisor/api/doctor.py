"""Looks at everything that a sprint needs, and gives the fix for what is missing. Changes nothing."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import tomli_w

from devspace.supervisor.agents import homes
from devspace.supervisor.agents.adapter import Finding
from devspace.supervisor.agents.logs import Json, as_object, read_json
from devspace.supervisor.agents.registry import adapter_for, agent_names, sandbox_is_due
from devspace.supervisor.config.loading import config_files, load_config
from devspace.supervisor.config.schema import Config
from devspace.supervisor.ledger.plans import read_ledger
from devspace.supervisor.system import preflight
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import ask
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces.sandbox import bubblewrap, confinement

_WITHOUT_BUBBLEWRAP = (
    "sandbox: on this system only each CLI's own is used, which limits where its shell commands write. They can still "
    "read all your files, write the repository's git folder and use the network. Command agents, MCP servers, hooks, "
    "install, setup, check and verify are not sandboxed at all."
)


def examine(folder: Path) -> Iterator[Finding]:
    git = _finding(preflight.require_git)
    yield git
    yield _finding(preflight.require_tmux)
    repo = None
    if git.level == "ok":
        try:
            repo = Repo.find(folder)
            preflight.require_commit(repo)
            yield Finding("ok", f"repository {repo.root}")
        except DevspaceError as error:
            yield Finding.of(error)
    checkout = repo.project if repo else None
    try:
        config = load_config(checkout)
    except DevspaceError as error:
        yield Finding.of(error)
        return
    read = [str(path) for path in config_files(checkout) if path.exists()]
    yield Finding("ok", f"configuration: {', '.join(read) or 'the defaults'}")
    if repo:
        yield from _gate(repo, config)
        yield from _agents(repo.project, config)
        yield from _sandbox(repo.project, config)
        yield from _mcp_servers(repo, config)


def _gate(repo: Repo, config: Config) -> Iterator[Finding]:
    if config.gate.check:
        yield Finding("ok", f"check: {config.gate.check}")
    else:
        fix = "Set `check` under [gate] in devspace.toml. For a proposal, run: devspace init"
        yield Finding("warning", "There is no check, so work lands unchecked.", fix)
    remote = config.gate.remote
    if remote and remote not in ask(repo.root, "remote").out.split("\n"):
        fix = f"Change gate.remote, or run: git remote add {remote} URL"
        yield Finding("problem", f"gate.remote is {remote!r}, but this repository has no such remote.", fix)


def _agents(checkout: Path, config: Config) -> Iterator[Finding]:
    in_use = [config.agent, *_named_in_ledgers(checkout, config)]
    for name in dict.fromkeys([*in_use, *config.agents]):
        adapter = adapter_for(name, config)
        pool: list[Path | None] = [*homes.pool(adapter)]
        findings = [found for home in pool or [None] for found in adapter.diagnose(checkout, os.environ, home)]
        # Each home repeats what is true of the program itself.
        for found in dict.fromkeys([*findings, *homes.diagnose(adapter, os.environ)]):
            # An agent that is only defined keeps no sprint from running.
            yield replace(found, level="warning") if found.level == "problem" and name not in in_use else found


def _sandbox(checkout: Path, config: Config) -> Iterator[Finding]:
    if config.sandbox.mode == "off":
        yield Finding("note", "sandbox: it is off, so agents and checks run with all your rights")
        return
    agents = [config.agent, config.escalate, config.gate.reviewer, *_named_in_ledgers(checkout, config)]
    is_due = sandbox_is_due(config, agents)
    if not confinement.is_available():
        yield Finding("warning" if is_due else "note", _WITHOUT_BUBBLEWRAP)
        return
    try:
        confinement.require_ready()
    except DevspaceError as error:
        later = f"Unattended agents and tasks from GitHub could not run. {error.message}"
        yield Finding.of(error) if is_due else Finding("note", later, error.hint)
        return
    use = "agents and checks run in it" if is_due else "is used only for unattended agent CLIs and tasks from GitHub"
    yield Finding("ok", f"sandbox: {bubblewrap.version()} starts, and {use}")


def _mcp_servers(repo: Repo, config: Config) -> Iterator[Finding]:
    """A worker gets only those under [mcp], so that no branch can add a program for the next worker to start."""
    for file in dict.fromkeys(folder / ".mcp.json" for folder in (repo.project, repo.root)):
        servers = as_object(read_json(file).get("mcpServers")) if file.is_file() else {}
        for name in (name for name in servers if name not in config.mcp):
            text = f"The MCP server {name!r} in {file} does not reach workers."
            yield Finding("warning", text, _mcp_advice(name, as_object(servers[name])))


def _mcp_advice(name: str, server: Json) -> str:
    arguments = server["args"] if isinstance(server.get("args"), list) else []
    entry = (
        {"url": str(server["url"])}
        if "url" in server
        else {"command": [*map(str, [server.get("command", ""), *arguments])]}
    )
    advice = f"If they need it, add to devspace.toml:\n{tomli_w.dumps({'mcp': {name: entry}}).strip()}"
    # Their values may be secrets, and are not shown.
    if variables := as_object(server.get("env")):
        advice += f"\nIt also needs {', '.join(variables)}: start it through a script that sets them."
    if server.get("headers") or server.get("type") == "sse":
        advice += "\n[mcp] cannot give headers or speak SSE: start a local proxy for it as `command` instead."
    return advice


def _named_in_ledgers(checkout: Path, config: Config) -> Iterator[str]:
    for path in sorted(checkout.glob("sprints/*.md")):
        # Notes and reports live there too. Judging a ledger is for `devspace tasks`.
        with contextlib.suppress(DevspaceError):
            named = {task.agent for task in read_ledger(path).tasks if not task.done}
            yield from (name for name in agent_names(config) if name in named)


def _finding(check: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", check())
    except DevspaceError as error:
        return Finding.of(error)
