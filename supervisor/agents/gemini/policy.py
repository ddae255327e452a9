"""The rules added to the user's own policies."""

import contextlib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.gemini.home import setting
from devspace.supervisor.agents.gemini.hooks import SHELL
from devspace.supervisor.agents.logs import Json, as_objects
from devspace.supervisor.queue.rewrite import PREFIX

_HIGHEST = 999
# Leaving plan mode without a terminal switches approvals off.
_NOT_READ_ONLY = [SHELL, "write_file", "replace", "invoke_agent", "enter_plan_mode", "exit_plan_mode"]
_SHELL_ENTRY = re.compile(rf"(?:{SHELL}|ShellTool)\((.+)\)")


def rules(session: Session, own: Json, policies: list[str], read_only: bool) -> list[Json]:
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
