"""Whether Claude Code can start a worker here without a person."""

import contextlib
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Finding
from devspace.supervisor.agents.claude.home import HOME_VARIABLE, read_json, state_file
from devspace.supervisor.agents.claude.launch import home_environment
from devspace.supervisor.agents.guarantees import shortfalls
from devspace.supervisor.agents.logs import Json, as_object, as_text, parse
from devspace.supervisor.agents.programs import Program, located
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.environment import with_additions

CLAUDE = Program("Claude Code", "@anthropic-ai/claude-code", "2.1.358")


def diagnose(adapter: Adapter, checkout: Path, environment: Mapping[str, str], home: Path | None) -> Iterator[Finding]:
    name, command = adapter.name, located(adapter, checkout)
    environment = with_additions(environment, home_environment(home))
    yield (installed := CLAUDE.check(adapter, checkout, environment))
    if installed.level == "problem":
        return

    who = f"{name} in {home}" if home else name
    start = (f"{HOME_VARIABLE}={shlex.quote(str(home))} " if home else "") + shlex.join(command)
    login = _login(command, environment)
    if login.get("loggedIn"):
        yield Finding("ok", f"{who}: logged in ({as_text(login.get('authMethod'))})")
    else:
        fix = f"devspace login {name}" if home else f"{start} auth login"
        yield Finding("problem", f"{who}: not logged in", f"Run: {fix}")

    state = read_json(state_file(home, environment))
    by_hand = f"Run `{start}` once in {checkout}"
    if not state.get("hasCompletedOnboarding"):
        yield Finding("problem", f"{who}: its first-run questions are unanswered", f"{by_hand} and answer them.")
    # The CLI remembers a key by its last 20 characters.
    key, answers = environment.get("ANTHROPIC_API_KEY", "")[-20:], as_object(state.get("customApiKeyResponses"))
    if key and not any(isinstance(keys, list) and key in keys for keys in answers.values()):
        yield Finding("problem", f"{who}: it will ask whether to use ANTHROPIC_API_KEY", f"{by_hand} and answer.")
    if as_object(as_object(state.get("projects")).get(str(_main_checkout(checkout)))).get("hasTrustDialogAccepted"):
        yield Finding("ok", f"{who}: trusts {checkout}")
    else:
        text = f"{who}: does not trust {checkout} yet, so workers would wait at its trust dialog"
        yield Finding("problem", text, f"{by_hand} and choose Yes.")
    yield from shortfalls(name, "claude")


def _main_checkout(checkout: Path) -> Path:
    """Trust is kept for it, and covers all its worktrees."""
    return Path(Git(checkout).run("worktree", "list", "--porcelain").partition("\n")[0].removeprefix("worktree "))


def _login(command: tuple[str, ...], environment: Mapping[str, str]) -> Json:
    with contextlib.suppress(subprocess.TimeoutExpired):
        argv = [*command, "auth", "status"]
        return parse(subprocess.run(argv, env=environment, input=b"", capture_output=True, timeout=60).stdout)
    return {}
