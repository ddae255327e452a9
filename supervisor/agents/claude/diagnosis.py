"""Whether Claude Code can start a worker here without a person."""

from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.agents.adapter import Finding
from devspace.supervisor.agents.claude.home import state_file
from devspace.supervisor.agents.claude.launch import home_environment
from devspace.supervisor.agents.cli import Installation, printed
from devspace.supervisor.agents.logs import as_object, as_text, parse, read_json
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.environment import with_additions


def examine(cli: Installation) -> Iterator[Finding]:
    environment = with_additions(cli.environment, home_environment(cli.home))
    login = parse(printed([*cli.command, "auth", "status"], environment))
    if login.get("loggedIn"):
        yield cli.finding("ok", f"logged in ({as_text(login.get('authMethod'))})")
    else:
        yield cli.finding("problem", "not logged in", cli.log_in or f"Run: {cli.typed} auth login")

    state = read_json(state_file(cli.home, environment))
    if not state.get("hasCompletedOnboarding"):
        yield cli.finding("problem", "its first-run questions are unanswered", cli.by_hand("answer them"))
    # The CLI remembers a key by its last 20 characters.
    key, answers = environment.get("ANTHROPIC_API_KEY", "")[-20:], as_object(state.get("customApiKeyResponses"))
    if key and not any(isinstance(keys, list) and key in keys for keys in answers.values()):
        yield cli.finding("problem", "it will ask whether to use ANTHROPIC_API_KEY", cli.by_hand("answer"))
    project = as_object(as_object(state.get("projects")).get(str(_main_checkout(cli.checkout))))
    yield cli.trust(project.get("hasTrustDialogAccepted"), cli.by_hand("choose Yes"))


def _main_checkout(checkout: Path) -> Path:
    """Trust is kept for it, and covers all its worktrees."""
    return Path(Git(checkout).run("worktree", "list", "--porcelain").partition("\n")[0].removeprefix("worktree "))
