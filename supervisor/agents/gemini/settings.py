"""The settings, policy and instructions written to a session's Gemini home."""

import contextlib
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

import tomli_w

from devspace.supervisor.agents.adapter import QUEUE_TIMEOUT, Session
from devspace.supervisor.agents.gemini import hooks, telemetry
from devspace.supervisor.agents.gemini.home import read_settings, setting, user_dir, write
from devspace.supervisor.agents.gemini.hooks import SHELL
from devspace.supervisor.agents.logs import Json, as_object, as_objects
from devspace.supervisor.queue.folder import lock_dir
from devspace.supervisor.queue.rewrite import PREFIX
from devspace.supervisor.system.errors import DevspaceError

_ALWAYS: Json = {
    "hooksConfig.enabled": True,
    "general.enableAutoUpdate": False,
    "general.enableAutoUpdateNotification": False,
    "ide.hasSeenNudge": True,
    # Its dialog fires no hook, and without a terminal it reports success. The caps end a loop instead.
    "model.disableLoopDetection": True,
    # A command is cancelled after this many silent seconds, which a wait in the queue must not be.
    "tools.shell.inactivityTimeout": QUEUE_TIMEOUT,
    # Otherwise `@param` in a prompt attaches the first file with "param" in its name.
    "context.fileFiltering.enableRecursiveFileSearch": False,
}
_CONTEXT = "GEMINI.md"
_IMPORT = re.compile(r"(?<!\S)@(\S+\.md)(?!\S)")
_HIGHEST = 999
# Leaving plan mode without a terminal switches approvals off.
_NOT_READ_ONLY = [SHELL, "write_file", "replace", "invoke_agent", "enter_plan_mode", "exit_plan_mode"]
_SHELL_ENTRY = re.compile(rf"(?:{SHELL}|ShellTool)\((.+)\)")


def obstacles(own: Json, folder: Path, environment: Mapping[str, str]) -> Iterator[DevspaceError]:
    """Settings under which devspace's hooks would not run. It neither overrules them nor runs without its hooks."""
    file = folder / ".gemini/settings.json"
    project = read_settings(file)
    if setting(project, "hooksConfig.enabled") is False:
        message = f"{file} turns hooks off, so Gemini would run without caps or guards."
        yield DevspaceError(message, "Remove hooksConfig.enabled from it, or use another agent.")
    wanted = environment.get("GEMINI_SANDBOX") or setting(project, "tools.sandbox") or setting(own, "tools.sandbox")
    if (wanted.get("enabled") if isinstance(wanted, dict) else wanted) not in (None, False, "", "0", "false"):
        yield DevspaceError(
            "Gemini is set to run wholly inside a sandbox, where its hooks cannot reach devspace.",
            "Turn tools.sandbox off in a home for workers (agents.gemini.homes), or use another agent.",
        )


def write_settings(session: Session, read_only: bool, resumed_log: Path | None, attachments: Path | None) -> None:
    theirs = user_dir(session.home, session.environment)
    settings = read_settings(theirs / "settings.json")
    for obstacle in obstacles(settings, session.cwd, session.environment):
        raise obstacle
    _write_instructions(session, theirs, setting(settings, "context.fileName"))
    policies = settings.get("policyPaths") or [str(theirs / "policies")]
    policy = write(
        session, "devspace-policy.toml", tomli_w.dumps({"rule": _added_rules(session, settings, policies, read_only)})
    )
    settings["policyPaths"] = [*policies, str(policy)]
    settings["mcpServers"] = {
        name: {"httpUrl": server.url} if server.url else {"command": server.command[0], "args": server.command[1:]}
        for name, server in session.config.mcp.items()
    }
    additions = {f"hooks.{name}": [group] for name, group in hooks.declarations(session, resumed_log).items()} | {
        "security.environmentVariableRedaction.allowed": [
            name for name in session.environment if name.startswith("DEVSPACE_") and "TOKEN" not in name
        ],
        "tools.sandboxAllowedPaths": [] if read_only else [*map(str, (*session.own_sandbox_writes, lock_dir()))],
        "context.includeDirectories": [str(attachments)] if attachments else [],
    }
    for path, more in additions.items():
        present = setting(settings, path)
        _put(settings, path, [*(present if isinstance(present, list) else ()), *more])
    if session.config.permissions == "unattended":
        # Without a terminal, a command that asks something fails instead of waiting.
        _put(settings, "tools.shell.enableInteractiveShell", False)
    if session.needs_own_sandbox:
        _put(settings, "security.toolSandboxing", True)
        _put(settings, "tools.sandboxNetworkAccess", True)
    for path, value in (_ALWAYS | telemetry.settings(session, settings)).items():
        _put(settings, path, value)
    write(session, "settings.json", json.dumps(settings, indent=1))


def _put(settings: Json, path: str, value: object) -> None:
    *tables, name = path.split(".")
    for table in tables:
        settings[table] = as_object(settings.get(table))
        settings = settings[table]
    settings[name] = value


def _write_instructions(session: Session, theirs: Path, configured: object) -> None:
    """As the home's context file, which Gemini sends beside the repository's own.

    The user's context files come too. They are copied, since Gemini follows no import that leaves its home.
    """
    names = [configured] if isinstance(configured, str) else configured if isinstance(configured, list) else []
    files = [theirs / name for name in dict.fromkeys([_CONTEXT, *names])]
    for file in files:
        text = file.read_text(errors="replace") if file.is_file() else ""
        imported = ((file.parent / path).resolve() for path in _IMPORT.findall(text))
        inside = (theirs / path.relative_to(theirs.resolve()) for path in imported if theirs.resolve() in path.parents)
        files.extend(path for path in inside if path not in files)
        if session.instructions and file == theirs / _CONTEXT:
            text = f"{_fenced(session.instructions.read_text(errors='replace'))}\n{text}"
        if file.is_relative_to(theirs) and ".." not in file.parts:
            write(session, str(file.relative_to(theirs)), text)


def _fenced(text: str) -> str:
    """Outside a fence, a word such as @types/node is taken for an import and replaced by an error."""
    if "@" not in text:
        return text
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"Follow these instructions:\n\n{fence}markdown\n{text}\n{fence}\n"


def _added_rules(session: Session, own: Json, policies: list[str], read_only: bool) -> list[Json]:
    if read_only:
        return [{"toolName": _NOT_READ_ONLY, "decision": "deny", "priority": _HIGHEST}]
    # At the top, since a list of allowed commands in the user's settings denies all others.
    needed = [f"devspace {command}" for command in ("done", "blocked", "sync")]
    added: list[Json] = [{"toolName": SHELL, "commandPrefix": needed, "decision": "allow", "priority": _HIGHEST}]
    if session.config.permissions == "unattended":
        added.append({"toolName": "ask_user", "decision": "deny", "priority": _HIGHEST})
    return added + list(_queued(_users_rules(own, policies)))


def _queued(theirs: Iterator[Json]) -> Iterator[Json]:
    """Gemini judges a command as the hook has rewritten it, so each rule is repeated for its command in the queue."""
    for rule in theirs:
        if prefixes := rule.get("commandPrefix"):
            listed = [prefixes] if isinstance(prefixes, str) else prefixes
            yield rule | {"commandPrefix": [f"{PREFIX}{prefix}" for prefix in listed]}
        elif pattern := rule.get("commandRegex"):
            yield rule | {"commandRegex": f"{PREFIX}(?:{pattern.removeprefix('^')})"}


def _users_rules(own: Json, policies: list[str]) -> Iterator[Json]:
    for path in (Path(policy).expanduser() for policy in policies):
        for file in sorted(path.glob("*.toml")) if path.is_dir() else [path]:
            with contextlib.suppress(OSError, ValueError):  # Gemini passes over such a file too.
                yield from as_objects(tomllib.loads(file.read_text()).get("rule"))
    for name, decision, priority in (("tools.allowed", "allow", 300), ("tools.exclude", "deny", 400)):
        entries = setting(own, name)
        for found in map(_SHELL_ENTRY.fullmatch, entries if isinstance(entries, list) else ()):
            if found:
                yield {"toolName": SHELL, "commandPrefix": found[1], "decision": decision, "priority": priority}
