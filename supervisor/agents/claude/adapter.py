"""Claude Code: the interactive CLI in a pane, or `--print` without one, both held by hooks."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from devspace.supervisor.agents.adapter import Finding, Launch, Session
from devspace.supervisor.agents.claude import hooks, launch, output, sandbox, transcript, turn
from devspace.supervisor.agents.claude.home import CREDENTIALS, HOME_VARIABLE, config_dir, state_file
from devspace.supervisor.agents.claude.launch import home_environment
from devspace.supervisor.agents.cli import CUT_OFF, CliAdapter, Installation, printed
from devspace.supervisor.agents.events import Event, Kind
from devspace.supervisor.agents.logs import as_object, as_text, parse, read_json
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces.environment import with_additions


class ClaudeAdapter(CliAdapter):
    default_command = ("claude",)
    title = "Claude Code"
    package = "@anthropic-ai/claude-code"
    tested = "2.1.358"
    home_variable = HOME_VARIABLE
    variables = sandbox.VARIABLES
    shortfalls: ClassVar = {"Exact spend": CUT_OFF}

    in_pane = staticmethod(launch.in_pane)
    without_terminal = staticmethod(launch.without_terminal)
    read_record = staticmethod(output.read_record)
    read_hook = staticmethod(hooks.read)
    answer_hook = staticmethod(hooks.answer)

    def follow(self, session: Session) -> list[Event]:
        used = [Event(Kind.USAGE, usage=usage) for usage in transcript.new_usage(session)]
        return [*used, *turn.changes(session)]

    def examine(self, cli: Installation) -> Iterator[Finding]:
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

    def login(self, home: Path) -> Launch:
        """The CLI itself: a new home has first-run questions and a trust dialog to answer as well."""
        return Launch([*self.command], home_environment(home))

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        return [config_dir(home, environment) / CREDENTIALS]


def _main_checkout(checkout: Path) -> Path:
    """Trust is kept for it, and covers all its worktrees."""
    return Path(Git(checkout).run("worktree", "list", "--porcelain").partition("\n")[0].removeprefix("worktree "))
