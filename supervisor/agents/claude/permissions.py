"""What a worker may do without asking.

Claude Code judges a command as the hook has rewritten it, so `devspace e2e -- npm run e2e` would escape the person's
rules for `npm run e2e`, both those that allow it and those that forbid it. Each kind is carried over here.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.claude.home import config_dir
from devspace.supervisor.agents.logs import Json, as_object, read_json
from devspace.supervisor.config.schema import E2eSettings
from devspace.supervisor.system.shell import simple_commands

_NEEDED = [f"Bash(devspace {command} *)" for command in ("done", "blocked", "sync")]
_UNATTENDED = ["Bash", "Monitor", "Read", "Agent", "Skill", "WebFetch", "WebSearch"]
_MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
_LOCAL = ".claude/settings.local.json"
_RULE = re.compile(r"Bash\((.+)\)", re.DOTALL)
_QUEUE = re.compile(r"\bdevspace(-agents)? +(e2e|lock) ([^;&|\n]*? )?-- ")
_COMMON_RUNS = ("playwright test", "cypress run")


def permission_settings(session: Session, interactive: bool) -> Json:
    settings = _added_rules(session, interactive)
    if session.is_confined:
        # The CLI reads this file of the checkout's for a worktree, but cannot see it from a sandbox.
        local = as_object(read_json(session.checkout / _LOCAL).get("permissions"))
        for kind in ("deny", "ask", "allow") if interactive else ("deny", "ask"):
            if isinstance(local.get(kind), list):
                settings[kind] = [*settings.get(kind, ()), *local[kind]]
    return settings


def _added_rules(session: Session, interactive: bool) -> Json:
    if session.config.permissions == "unattended":
        # In full, since `./` would follow the agent's every `cd`.
        edits = f"Edit(/{_literal(session.cwd)}/**)"
        # The CLI's sandbox takes the hosts that commands may reach from rules of this kind.
        hosts = ["WebFetch(domain:*)"] * session.needs_own_sandbox
        return {"allow": [*_UNATTENDED, edits, *hosts, *(f"mcp__{name}" for name in session.config.mcp)]}
    # Only a pane is sure to have passed the trust dialog, without which a project's settings must allow nothing.
    runs = _queued_runs(_patterns(session, "allow", of_project=interactive), session.config.e2e, session.cwd)
    queued = (f"Bash({run})" for run in dict.fromkeys(runs))
    # Its own folder holds messages too long for a command line, and images that were sent to it.
    return {"allow": [*_NEEDED, f"Read(/{_literal(session.folder)}/**)", *queued]}


def _literal(path: Path) -> str:
    """As a glob that matches only this path."""
    return re.sub(r"([][*?(){}!\\])", r"\\\1", str(path))


def restriction(session: Session, queued: str) -> tuple[str, str] | None:
    """The person's "deny" or "ask" rule for what a queued command runs."""
    lines = []
    for found in simple_commands(_QUEUE.sub("", queued)):
        lines += [" ".join(found.words), " ".join((*found.wrappers, *found.words))]
    for kind in ("deny", "ask"):
        for pattern in _patterns(session, kind, of_project=True):
            if any(_matches(pattern, line) for line in lines):
                return kind, f"Bash({pattern})"
    return None


def _queued_runs(patterns: Iterable[str], settings: E2eSettings, cwd: Path) -> Iterator[str]:
    """A wide rule is narrowed to the test runs within it: on other commands the CLI makes checks of its own."""
    from devspace.supervisor.queue.rewrite import PREFIX, scripted_runs, through_queue

    scripted = cache(lambda: list(scripted_runs(settings, cwd)))
    for pattern in patterns:
        fixed, wildcard, _ = pattern.partition("*")
        if not wildcard or through_queue(fixed, settings, cwd):
            yield f"{PREFIX}{pattern}"
            continue
        stem = fixed.split()
        ends = [run.split() for run in _COMMON_RUNS]
        guesses = [" ".join(stem + words[skip:]) for words in ends for skip in (0, 1)]
        for run in (*settings.commands, *settings.runners, *guesses):
            if pattern.endswith("*") and _matches(pattern, run) and through_queue(run, settings):
                yield f"{PREFIX}{run} *"
        if pattern.endswith("*"):
            yield from (f"{PREFIX}{run} *" for run in scripted() if "*" not in run and _matches(pattern, run))


def _patterns(session: Session, kind: str, of_project: bool) -> Iterator[str]:
    files = [_MANAGED / "managed-settings.json", config_dir(session.home, session.environment) / "settings.json"]
    if of_project:
        files += [session.cwd / ".claude/settings.json", session.cwd / _LOCAL, session.checkout / _LOCAL]
    for file in files:
        rules = as_object(read_json(file).get("permissions")).get(kind)
        for rule in rules if isinstance(rules, list) else ():
            if found := _RULE.fullmatch(str(rule)):
                yield re.sub(r":\*$", " *", found[1])


def _matches(pattern: str, line: str) -> bool:
    """`*` is any text, and a final ` *` may also be nothing."""
    expression = ".*".join(map(re.escape, pattern.removesuffix(" *").split("*")))
    return bool(re.fullmatch(expression + ("( .*)?" if pattern.endswith(" *") else ""), line, re.DOTALL))
