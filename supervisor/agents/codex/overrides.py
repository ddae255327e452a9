"""The settings laid over the user's own for one session. They go on the command line, so no file of theirs changes."""

import json
import os
from collections.abc import Mapping

from devspace.supervisor.agents.adapter import QUEUE_TIMEOUT, Session
from devspace.supervisor.agents.logs import Json, as_object, as_text
from devspace.supervisor.queue.folder import lock_folder
from devspace.supervisor.system.git import Git

FEATURES: Json = {
    "features.hooks": True,
    # Apps and plugins bring MCP servers of their own.
    "features.apps": False,
    "features.plugins": False,
    # A snapshot holds every variable, keys included, in a file that anyone can read and that a signal leaves behind.
    "features.shell_snapshot": False,
}
_QUIET: Json = {
    "check_for_update_on_startup": False,
    "notice.hide_rate_limit_model_nudge": True,
    # A recap is a request that is never logged.
    "tui.auto_recap": False,
    # Tooltips are counted in the user's config.toml, and prompts would fill the history behind their Up key.
    "tui.show_tooltips": False,
    "history.persistence": "none",
}
_LONGEST_INSTRUCTIONS = 100_000
"""Bytes. Linux refuses an argument of 128 kB."""
_UNSANDBOXED = ("danger-full-access", ":danger-full-access")


def overrides(session: Session, own: Json, read_only: bool) -> Json:
    """`own` is the configuration that Codex would use without devspace."""
    settings = _QUIET | {
        # A login shell's profile may reset PATH, and with it the git guard and `devspace`.
        "allow_login_shell": False,
        # One look at a queued command can then last for the whole wait.
        "background_terminal_max_timeout": QUEUE_TIMEOUT * 1000,
        "features.code_mode.default_exec_yield_time_ms": QUEUE_TIMEOUT * 1000,
        "mcp_servers": _mcp_servers(session, as_object(own.get("mcp_servers")), read_only),
    }
    settings |= _instructions(session, as_text(own.get("developer_instructions")))
    settings |= _variables(session.environment, as_object(own.get("shell_environment_policy")))
    return settings | sandbox_settings(session, own, read_only)


def as_flags(settings: Json) -> list[str]:
    return [word for key, value in settings.items() for word in ("-c", f"{key}={_toml(value)}")]


def _toml(value: object) -> str:
    """On one line, which no TOML writer offers for a table."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _instructions(session: Session, own: str) -> Json:
    if not session.instructions:
        return {}
    text = session.instructions.read_text(errors="replace")
    if len(_toml(own + text).encode()) > _LONGEST_INSTRUCTIONS:
        text = f"Before anything else, read all of {session.instructions} and follow it."
    return {"developer_instructions": f"{own}\n\n{text}".strip()}


def _mcp_servers(session: Session, own: Json, read_only: bool) -> Json:
    """Tables are merged, so the user's servers are switched off one by one, and a shared name would mix two."""
    servers = switched_off(own)
    for name, server in ({} if read_only else session.config.mcp).items():
        start: Json = (
            {"url": server.url} if server.url else {"command": server.command[0], "args": [*server.command[1:]]}
        )
        if session.config.permissions == "unattended":
            start["default_tools_approval_mode"] = "approve"
        servers[f"devspace_{name}" if name in own else name] = start
    return servers


def switched_off(servers: Json) -> Json:
    """Each is valid alone, since Codex also loads its settings without the repository's."""
    return {
        name: {"enabled": False}
        | ({"url": "http://localhost"} if as_object(server).get("url") else {"command": "false"})
        for name, server in servers.items()
    }


def _variables(environment: Mapping[str, str], policy: Json) -> Json:
    """Puts back what a worker needs, if the user filters the environment of commands."""
    if not any(value is not None for value in policy.values()):
        return {}
    prefixes = ("DEVSPACE_", "GIT_CONFIG_PARAMETERS", "GIT_CONFIG_KEY_")
    needed = {name: value for name, value in environment.items() if name.startswith(prefixes) and "TOKEN" not in name}
    worker_bin, _, inherited = environment["PATH"].partition(":")
    needed["PATH"] = f"{worker_bin}:{as_object(policy.get('set')).get('PATH', inherited)}"
    settings: Json = {"shell_environment_policy.set": needed}
    if only := policy.get("include_only"):
        settings["shell_environment_policy.include_only"] = [*only, *needed]
    elif "include" in as_object(policy.get("filters")).values():
        settings["shell_environment_policy.filters"] = dict.fromkeys(needed, "include")
    return settings


def sandbox_settings(session: Session, own: Json, read_only: bool) -> Json:
    """The user's sandbox, with what devspace needs added. Codex has two ways to state one: a mode, or a profile."""
    profile, unattended = as_text(own.get("default_permissions")), session.config.permissions == "unattended"
    settings: Json = {"approval_policy": "never"} if unattended and not read_only else {}
    # Inside devspace's sandbox, its own would only shut out the caches and Chromium, and cannot start as root.
    if session.is_confined and (os.getuid() == 0 or (unattended and not read_only and profile[:1] in ":")):
        return settings | ({"default_permissions": _UNSANDBOXED[1]} if profile else {"sandbox_mode": _UNSANDBOXED[0]})
    if read_only:
        # A profile of the user's own may forbid reading some files, which must still hold.
        if profile and not profile.startswith(":"):
            return _extend(profile, {"filesystem": {":workspace_roots": {".": "read"}}})
        return {"sandbox_mode": "read-only"}
    if (profile or own.get("sandbox_mode")) in _UNSANDBOXED:
        if not session.needs_own_sandbox:
            return settings
        profile, settings = (
            profile and ":workspace",
            settings | ({} if profile else {"sandbox_mode": "workspace-write"}),
        )
    folders = _needed_folders(session)
    # With nobody to ask, the sandbox stays, and must allow the work its files, its packages and its port.
    if profile:
        base = ":workspace" if unattended and profile == ":read-only" else profile
        network = {"network": {"enabled": True}} if unattended and profile.startswith(":") else {}
        return settings | _extend(base, {"filesystem": dict.fromkeys(folders, "write"), **network})
    if unattended:
        settings |= {"sandbox_mode": "workspace-write", "sandbox_workspace_write.network_access": True}
    roots = as_object(own.get("sandbox_workspace_write")).get("writable_roots", [])
    return settings | {"sandbox_workspace_write.writable_roots": [*roots, *folders]}


def _extend(profile: str, additions: Json) -> Json:
    return {"default_permissions": "devspace", "permissions.devspace": {"extends": profile, **additions}}


def _needed_folders(session: Session) -> list[str]:
    folders = [lock_folder()]
    # A job in the user's own checkout gets no more of their repository than Codex would give it.
    if session.cwd.is_relative_to(session.folder):
        # Codex protects a worktree's own git directory unless it is named too.
        folders += [*map(str, session.own_sandbox_writes), Git(session.cwd).run("rev-parse", "--absolute-git-dir")]
    return list(dict.fromkeys(folders))
