"""Whether Gemini can start a worker here without a person."""

import shlex
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Finding
from devspace.supervisor.agents.gemini import telemetry
from devspace.supervisor.agents.gemini.home import HOME_VARIABLE, read_settings, setting, user_dir
from devspace.supervisor.agents.gemini.settings import obstacles
from devspace.supervisor.agents.gemini.trust import user_trusts
from devspace.supervisor.agents.guarantees import shortfalls
from devspace.supervisor.agents.programs import Program
from devspace.supervisor.system.errors import DevspaceError

GEMINI = Program("Gemini CLI", "@google/gemini-cli", "0.72.0")


def diagnose(adapter: Adapter, checkout: Path, environment: Mapping[str, str], home: Path | None) -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as scratch:  # Even `--version` leaves files in its home.
        apart = {**environment, HOME_VARIABLE: scratch, "GEMINI_CLI_NO_RELAUNCH": "true"}
        installed = GEMINI.check(adapter, checkout, apart)
    yield installed
    if installed.level == "problem":
        return
    who = f"{adapter.name} in {home}" if home else adapter.name
    start = (f"{HOME_VARIABLE}={shlex.quote(str(home))} " if home else "") + shlex.join(adapter.command)
    by_hand, folder = f"Run `{start}` once in {checkout}", user_dir(home, environment)
    try:
        own = read_settings(folder / "settings.json")
        trusted = user_trusts(adapter.command, checkout, home, environment)
        errors = list(obstacles(own, checkout, environment))
    except DevspaceError as error:
        yield Finding("problem", f"{who}: {error.message}", error.hint)
        return
    yield from (Finding("problem", f"{who}: {error.message}", error.hint) for error in errors)

    log_in = f"Run: devspace login {adapter.name}" if home else f"{by_hand} and sign in."
    method = setting(own, "security.auth.selectedType")
    evidence = {"oauth-personal": ("oauth_creds.json",), "gemini-api-key": (".env", "../.env")}.get(str(method), ())
    has_key = method == "gemini-api-key" and "GEMINI_API_KEY" in environment
    if not method:
        yield Finding("problem", f"{who}: not logged in", log_in)
    elif (
        evidence
        and not has_key
        and not any((folder / name).exists() for name in (*evidence, "gemini-credentials.json"))
    ):
        yield Finding("warning", f"{who}: not logged in, unless the system's keychain holds the login", log_in)
    else:
        yield Finding("ok", f"{who}: logged in ({method})")

    if trusted:
        yield Finding("ok", f"{who}: trusts {checkout}")
    else:
        text = f"{who}: does not trust {checkout} yet, so workers would wait at its trust dialog"
        yield Finding("problem", text, f"{by_hand} and trust the folder.")
    if telemetry.users_own(own, environment):
        text = f"{who}: its telemetry is your own, so some requests go uncounted and a quota dialog shows as a stall"
        yield Finding("warning", text, "Name a model other than `auto`, or give workers a home without that setting.")
    yield from shortfalls(adapter.name, "gemini")
