"""The command line of a session. Codex runs in the user's own home, or the pool's, and so uses the login there."""

import glob
import json
import time
from dataclasses import replace

from devspace.supervisor.agents.adapter import Headless, Launch, Session, programs_of
from devspace.supervisor.agents.cli import take_option
from devspace.supervisor.agents.codex import hooks, sandbox
from devspace.supervisor.agents.codex.app_server import AppServer, app_server
from devspace.supervisor.agents.codex.home import (
    home_dir,
    home_environment,
    passed_on_trust,
    private_home,
    take_profile,
)
from devspace.supervisor.agents.codex.output import strict
from devspace.supervisor.agents.codex.overrides import FEATURES, as_flags, overrides
from devspace.supervisor.agents.logs import Json, as_object, as_objects, as_text
from devspace.supervisor.config.loading import merge_tables
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.repo import private_dir
from devspace.supervisor.workspaces.environment import with_additions
from devspace.supervisor.workspaces.sandbox.confinement import Access, wrap

_MODEL = "-m|--model"


def in_pane(command: tuple[str, ...], session: Session, prompt: str) -> Launch:
    command = _yielding(command, session, read_only=False)
    flags, thread, start = _prepare(command, session, None)
    if prompt.lstrip().startswith("!"):
        prompt = f"Message: {prompt}"  # It would be run as a shell command.
    # A shared daemon would give every worker the first one's environment, and work on after its pane is gone.
    argv = [*command, "resume", "--no-daemon", *flags, "--", thread, prompt]
    return replace(start, argv=argv)


def without_terminal(command: tuple[str, ...], session: Session, prompt: str, options: Headless) -> Launch:
    command = _yielding(command, session, options.read_only)
    flags, thread, start = _prepare(command, session, options)
    session.memory["schema"] = options.schema
    if options.schema is not None:
        file = private_dir(session.folder) / "codex-schema.json"
        file.write_text(json.dumps(strict(options.schema)))
        flags.append(f"--output-schema={file}")
    flags += [f"--image={image}" for image in options.images]
    verb, operands = (["exec", "resume"], [thread, "-"]) if thread else (["exec"], ["-"])
    argv = [*command, *verb, "--json", *flags, "--", *operands]
    return replace(start, argv=argv, stdin=prompt, access=start.access | Access(options.images))


def _yielding(command: tuple[str, ...], session: Session, read_only: bool) -> tuple[str, ...]:
    """The command without those of the user's flags that would beat a setting of this session."""
    if session.model:
        command, _ = take_option(command, _MODEL)
    if session.config.permissions == "unattended":
        command, _ = take_option(command, "-a|--ask-for-approval")
    if read_only or session.needs_own_sandbox:
        command, _ = take_option(command, "-s|--sandbox")
        command, _ = take_option(command, "--yolo|--dangerously-bypass-approvals-and-sandbox", has_value=False)
    return command


def _prepare(command: tuple[str, ...], session: Session, headless: Headless | None) -> tuple[list[str], str, Launch]:
    """The flags, the thread to resume, and a launch that lacks only its command line."""
    declared, folder = hooks.declarations(session), home_dir(session.home, session.environment)
    plain, profile = take_profile(command, folder)
    common = FEATURES | passed_on_trust(session, folder, profile)
    argv = [*plain, *as_flags(common | {"hooks": declared})]
    variables = home_environment(session.home) | (sandbox.write_config(session) if session.is_confined else {})
    environment = with_additions(session.environment, variables)
    thread = session.conversation
    log = f"sessions/*/*/*/*{glob.escape(thread.replace('/', ''))}.jsonl"
    has_moved = bool(thread) and private_home(session).bring_conversation(log)
    if session.is_confined:
        # It reads the worktree's settings, and starts MCP servers there.
        needed = sandbox.access(session, {}) | programs_of(session, command)
        argv, environment = wrap(WorkerFolder(session.folder), argv, session.cwd, environment, needed)
    with app_server(argv, session.cwd, environment) as server:
        own = merge_tables(as_object(server.ask("config/read", cwd=str(session.cwd)).get("config")), profile)
        state = hooks.trust(session, server.ask("hooks/list", cwds=[str(session.cwd)]))
        settings = common | overrides(session, own, read_only=bool(headless and headless.read_only))
        models = as_objects(server.ask("model/list", includeHidden=True).get("data"))
        default = next((one["model"] for one in models if one.get("isDefault")), "")
        model = session.model or take_option(command, _MODEL)[1] or as_text(own.get("model")) or default
        settings |= {"model": session.model} if session.model else {}
        settings |= _for_model(next((one for one in models if one["model"] == model), {}), own)
        if not (thread or headless):
            thread = _named_thread(server, session, merge_tables(profile, settings))
        elif has_moved:
            # Its name is not in the log.
            server.ask("thread/name/set", threadId=thread, name=session.name)
    session.memory |= {
        "launched": time.time(),
        "model": model,
        "service_tier": as_text(own.get("service_tier")),
        "tiers": {},
        "restricted": [*hooks.restricted_prefixes(folder), *hooks.restricted_prefixes(session.cwd / ".codex")],
        "person_approves": own.get("approvals_reviewer") in (None, "user"),
    }
    return (
        as_flags(settings | {"hooks": declared | {"state": state}}),
        thread,
        Launch([], variables, access=sandbox.access(session, own)),
    )


def _for_model(model: Json, own: Json) -> Json:
    settings: Json = {}
    if model.get("upgrade"):
        # Marked as seen, the offer of a newer model opens no dialog.
        settings["notice.model_migrations"] = {model["model"]: model["upgrade"]}
    features = as_object(own.get("features"))
    chosen = (features.get("multi_agent"), features.get("multi_agent_v2"), as_object(own.get("agents")).get("enabled"))
    if model.get("multiAgentVersion") == "v2" and False not in chosen:
        # A thread that is resumed before its first turn would get the tools for subagents that older models use.
        settings["features.multi_agent_v2.enabled"] = True
    return settings


def _named_thread(server: AppServer, session: Session, settings: Json) -> str:
    """For a thread without a name, Codex asks the model for one, and never logs that request."""
    # No `cwd`: given one and a sandbox that writes, Codex records the project as trusted on the user's behalf.
    thread: str = server.ask("thread/start", config=settings)["thread"]["id"]
    server.ask("thread/name/set", threadId=thread, name=session.name)
    return thread
