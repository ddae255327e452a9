"""The command line and environment of a session, and what its plugin is told."""

import json
import os
from dataclasses import replace
from pathlib import Path

from devspace.supervisor.agents.adapter import Headless, Launch, Session
from devspace.supervisor.agents.cli import asking_for, take_option
from devspace.supervisor.agents.logs import Json, as_text
from devspace.supervisor.agents.opencode import home, settings
from devspace.supervisor.agents.opencode.output import usage_log
from devspace.supervisor.queue.rewrite import PREFIX
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import write_whole
from devspace.supervisor.workspaces.folders import leads_to_file_in
from devspace.supervisor.workspaces.sandbox.confinement import Access

OFFLINE = {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
_WHILE_LOADING = {
    "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    # Before it starts any plugin, OpenCode waits for npm to fetch a package into each folder of settings.
    "npm_config_offline": "true",
    "npm_config_dry_run": "true",
    **dict.fromkeys(("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_PURE", "OPENCODE_AUTO_SHARE"), ""),
}
# A title costs a request, and a snapshot is a second copy of the worktree at every step.
_SWITCHED_OFF: Json = {"share": "disabled", "snapshot": False, "agent": {"title": {"disable": True}}}
_PLUGIN = Path(__file__).with_name("plugin.js")
_UNTIL_HELD = "the-devspace-plugin-did-not-load"
_LONGEST_VARIABLE = 130_000
"""Bytes. Linux refuses one of 128 KiB."""


def in_pane(command: tuple[str, ...], session: Session, prompt: str) -> Launch:
    """The plugin submits the prompt: `--prompt` cannot resume a conversation, and would take a `/` for a command."""
    settings.require_current_form(session.cwd)
    plain, options, start = _prepare(command, session, prompt, None)
    resumed = f"--session={session.conversation}" if session.conversation else "--continue"
    return replace(start, argv=[*plain, *options, resumed])


def without_terminal(command: tuple[str, ...], session: Session, prompt: str, options: Headless) -> Launch:
    plain, flags, start = _prepare(command, session, None, options)
    flags.append(f"--session={session.conversation}" if session.conversation else f"--title={session.name}")
    flags += (f"--file={image}" for image in options.images)
    session.memory |= {"wants_json": options.schema is not None, "unannounced": True}
    argv, access = [*plain, "run", "--format=json", *flags], start.access | Access(options.images)
    return replace(start, argv=argv, stdin=asking_for(options.schema, prompt), access=access)


def take_options(command: tuple[str, ...]) -> tuple[tuple[str, ...], str, str, bool]:
    """The command, fit to be given a subcommand; its model; its agent; and whether it approves every request."""
    command, _ = take_option(command, "--pure", has_value=False)  # It turns plugins off.
    command, model = take_option(command, "-m|--model")
    command, agent = take_option(command, "--agent")
    plain, _ = take_option(command, "--auto|--yolo|--dangerously-skip-permissions", has_value=False)
    return plain, model, agent, plain != command


def _prepare(
    command: tuple[str, ...], session: Session, prompt: str | None, headless: Headless | None
) -> tuple[tuple[str, ...], list[str], Launch]:
    """The command without its options, those of this session, and a launch that lacks only its command line."""
    if session.needs_own_sandbox:
        hint = 'Choose another agent, or set mode = "off" under [sandbox].'
        raise DevspaceError("OpenCode has no sandbox of its own, and devspace's needs Linux.", hint)
    read_only = bool(headless and headless.read_only)
    plain, model, agent, auto = take_options(command)
    unattended, model = session.config.permissions == "unattended", session.model or model
    if model and "/" not in model:
        raise DevspaceError(
            f"OpenCode's models are named provider/model, not {model!r}.", "`opencode models` lists them."
        )
    approves_all = (unattended or auto) and not read_only
    options = [f"--model={model}"] * bool(model) + ["--auto"] * approves_all

    file = session.folder / "opencode-plugin.json"
    start, default_agent = _environment(session, file, model, is_headless=bool(headless))
    own = {name: session.environment.get(name, "") for name in start.environment}
    for_plugin = {
        "hook": session.hook,
        "title": session.name,
        "conversation": session.conversation,
        "prompt": prompt,
        "model": model,
        "agent": agent or default_agent,
        "folder": str(session.folder),
        "login_folder": start.environment[home.HOME_VARIABLE],
        "usage_log": str(usage_log(session)),
        "read_only": read_only,
        "person_answers": not (headless or approves_all),
        "denied": ["bash", "edit", "task", "webfetch", "websearch"] * read_only + ["question"] * unattended,
        "allowed_commands": [f"devspace {name} *" for name in ("done", "blocked", "sync")],
        "queue_prefix": PREFIX,
        "mcp": {} if read_only else _servers(session),
        # The user's settings may hold a key, and their folders are not in a sandbox.
        "variables": {
            name: "" if name == "OPENCODE_CONFIG_CONTENT" or (session.is_confined and "XDG_" in name) else value
            for name, value in own.items()
        },
    }
    write_whole(file, json.dumps(for_plugin))
    # The project's `install` and `setup` get a launch's environment too, so what other tools obey goes on the command
    # line. The rest must not, as the settings may hold a key.
    general = {name: value for name, value in start.environment.items() if not name.startswith("OPENCODE_")}
    environment = {name: value for name, value in start.environment.items() if name not in general}
    plain = ("/usr/bin/env", *map("=".join, general.items()), *plain)
    return plain, options, replace(start, environment=environment | OFFLINE | {"PWD": str(session.cwd)})


def _environment(session: Session, for_plugin: Path, model: str, is_headless: bool) -> tuple[Launch, str]:
    """The variables that OpenCode needs until the plugin has started, with their access; and the user's agent."""
    theirs = home.UserHome(session.home, session.environment)
    user = settings.of_user(theirs.folder("config"), session.environment)
    project = settings.of_project(session.cwd, session.environment)
    files = [file for file in project.files if _is_in_reach(file, session)]
    own, inline = settings.read(user.files), settings.in_variable(session.environment)
    ours = _SWITCHED_OFF | {
        "plugin": [[_PLUGIN.as_uri(), {"file": str(for_plugin)}]],
        "instructions": [str(session.instructions)] if session.instructions else [],
        # A refusal would end the run without an answer.
        "experimental": {"continue_loop_on_deny": True} if is_headless else {},
    }
    whole = settings.merged([own, settings.read(files), inline, ours])
    # OpenCode carries on without a plugin that fails to load. With an agent that does not exist, it sends nothing.
    if len(content := json.dumps(whole | {"default_agent": _UNTIL_HELD})) > _LONGEST_VARIABLE:
        raise DevspaceError("OpenCode's settings are too long to pass on.", 'Move long prompts out, as "{file:PATH}".')
    session.memory["model"] = model = model or as_text(whole.get("model"))
    # A project's tools import packages that git ignores, and OpenCode is kept from fetching them again.
    installed = (*settings.of_project(session.checkout, session.environment).folders, *user.folders)
    packages = [folder / "node_modules" for folder in installed]
    node_path = os.pathsep.join(filter(None, [*map(str, packages), session.environment.get("NODE_PATH")]))
    variables = home.make(session, theirs, [*user.folders, *project.folders])
    variables |= _WHILE_LOADING | {"OPENCODE_CONFIG_CONTENT": content, "NODE_PATH": node_path}
    access = home.access(theirs, user.folders, settings.merged([own, inline]), model)
    return Launch([], variables, access=access | Access(packages)), as_text(whole.get("default_agent"))


def _is_in_reach(file: Path, session: Session) -> bool:
    """A confined agent could otherwise have any settings of the user's read to it, through a link."""
    if not session.is_confined:
        return True
    in_place = not session.cwd.is_relative_to(session.folder)
    return leads_to_file_in(file, settings.up_to_top(session.cwd)[-1] if in_place else session.folder)


def _servers(session: Session) -> Json:
    return {
        name: {"type": "remote", "url": server.url} if server.url else {"type": "local", "command": server.command}
        for name, server in session.config.mcp.items()
    }
