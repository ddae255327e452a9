"""Whether Gemini can start a worker here without a person."""

from collections.abc import Iterator

from devspace.supervisor.agents.adapter import Finding
from devspace.supervisor.agents.cli import Installation
from devspace.supervisor.agents.gemini import telemetry
from devspace.supervisor.agents.gemini.home import read_settings, setting, user_dir, user_trusts
from devspace.supervisor.agents.gemini.settings import obstacles
from devspace.supervisor.system.errors import DevspaceError


def examine(cli: Installation) -> Iterator[Finding]:
    folder = user_dir(cli.home, cli.environment)
    try:
        own = read_settings(folder / "settings.json")
        trusted = user_trusts(cli.command, cli.checkout, cli.home, cli.environment)
        errors = list(obstacles(own, cli.checkout, cli.environment))
    except DevspaceError as error:
        yield cli.finding("problem", error.message, error.hint)
        return
    yield from (cli.finding("problem", error.message, error.hint) for error in errors)

    log_in, method = cli.log_in or cli.by_hand("sign in"), setting(own, "security.auth.selectedType")
    evidence = {"oauth-personal": ("oauth_creds.json",), "gemini-api-key": (".env", "../.env")}.get(str(method), ())
    has_key = method == "gemini-api-key" and "GEMINI_API_KEY" in cli.environment
    has_file = any((folder / name).exists() for name in (*evidence, "gemini-credentials.json"))
    if not method:
        yield cli.finding("problem", "not logged in", log_in)
    elif evidence and not (has_key or has_file):
        yield cli.finding("warning", "not logged in, unless the system's keychain holds the login", log_in)
    else:
        yield cli.finding("ok", f"logged in ({method})")

    yield cli.trust(trusted, cli.by_hand("trust the folder"))
    if telemetry.users_own(own, cli.environment):
        text = "its telemetry is your own, so some requests go uncounted and a quota dialog shows as a stall"
        yield cli.finding(
            "warning", text, "Name a model other than `auto`, or give workers a home without that setting."
        )
