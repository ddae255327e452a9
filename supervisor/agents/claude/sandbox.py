"""What Claude Code needs inside devspace's sandbox, and its own sandbox for where there is no other."""

import json
from dataclasses import replace

from devspace.supervisor.agents.adapter import Launch, Session
from devspace.supervisor.agents.claude.home import CREDENTIALS, HOME_VARIABLE, private_home, state_file
from devspace.supervisor.agents.logs import Json, as_object, as_text, read_json
from devspace.supervisor.queue.folder import lock_folder
from devspace.supervisor.system.folder import WorkerFolder, write_whole
from devspace.supervisor.system.repo import private_dir

VARIABLES = (
    *("ANTHROPIC_*", "CLAUDE_*", "DISABLE_*", "MAX_*_TOKENS", "BASH_*_MS", "MCP_*TIMEOUT", "API_TIMEOUT_MS", "OTEL_*"),
    *("AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION", "CLOUD_ML_REGION", "VERTEX_REGION_*", "IS_SANDBOX"),
)
_SETTINGS = (
    *("settings.json", "keybindings.json", "*.md", "*.sh", "*.py", "*.js", "agents", "bin", "commands", "hooks"),
    *("local", "output-styles", "plugins", "rules", "scripts", "skills"),
)
_KEY_ENDING = 20
"""The CLI remembers a key by this many characters."""


def adapted(launch: Launch, session: Session) -> Launch:
    if not (home := private_home(session)).in_use:
        return launch
    # An update would go into this one worker's home.
    variables = {HOME_VARIABLE: str(home.theirs), "CLAUDE_CODE_TMPDIR": "", "DISABLE_AUTOUPDATER": "1"}
    variables |= _write_state(session)
    return replace(launch, environment=launch.environment | variables, access=home.access(_SETTINGS, CREDENTIALS))


def _write_state(session: Session) -> dict[str, str]:
    """The CLI must write this file, which can name programs to run, so it gets its own. Returns variables to add."""
    state, file = read_json(state_file(session.home, session.environment)), private_home(session).ours / ".claude.json"
    projects, tree = as_object(state.get("projects")), WorkerFolder(session.folder).worktree
    main = session.common.parent if session.common.name == ".git" else session.common
    known = (as_object(projects.get(str(folder))) for folder in (session.checkout, main))
    answers = {name: True for project in known for name, said in project.items() if name[:3] == "has" and said is True}
    # Trust in the checkout does not cover a clone of it. Answers that were given in the pane still hold.
    own = as_object(read_json(file).get("projects"))
    for folder in map(str, {session.cwd, tree if session.cwd.is_relative_to(tree) else session.cwd}):
        own[folder] = as_object(own.get(folder)) | answers
    state = {name: value for name, value in state.items() if name != "mcpServers"} | {"projects": own}
    # A Console login is a key in this file, and is not to be copied.
    key = as_text(state.pop("primaryApiKey", None))
    if uses_key := bool(key) and not session.environment.get("ANTHROPIC_API_KEY"):
        state["customApiKeyResponses"] = {"approved": [key[-_KEY_ENDING:]], "rejected": []}
    write_whole(private_dir(file.parent) / file.name, json.dumps(state))
    return {"ANTHROPIC_API_KEY": key} if uses_key else {}


def own_sandbox(session: Session) -> Json:
    """Its `sandbox` settings. Unless that is due, they only let devspace's commands work in one of the user's."""
    writable = [lock_folder()]
    if session.is_confined or session.needs_own_sandbox:
        writable += map(str, session.own_sandbox_writes)
    if not session.needs_own_sandbox:
        return {"filesystem": {"allowWrite": writable}}
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "filesystem": {"allowWrite": writable},
        "network": {"allowLocalBinding": True},
    }
