"""What Codex needs inside devspace's sandbox."""

import contextlib
import tomllib
from pathlib import Path

import tomli_w

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.codex.home import CREDENTIALS, private_home
from devspace.supervisor.agents.codex.overrides import switched_off
from devspace.supervisor.agents.logs import Json, as_object, as_text
from devspace.supervisor.system import nofollow
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workspaces.sandbox.confinement import Access, home_of

VARIABLES = ("CODEX_*", "OPENAI_*")
_SETTINGS = (
    *("*.config.toml", "*.md", "*.sh", "*.py", "hooks.json", ".env"),
    *("agents", "hooks", "prompts", "rules", "skills/[!.]*"),
)


def access(session: Session, config: Json) -> Access:
    """What Codex needs when confined. Its configuration names the variables that hold a provider's key."""
    provider = as_object(as_object(config.get("model_providers")).get(as_text(config.get("model_provider"))))
    keys = map(as_text, (provider.get("env_key"), *as_object(provider.get("env_http_headers")).values()))
    files = [Path(as_text(value)) for name, value in config.items() if name.endswith(("_file", "_json"))]
    named = [*filter(Path.is_absolute, files), home_of(session.environment) / ".agents"]
    return private_home(session).access(_SETTINGS, CREDENTIALS) | Access(
        named, variables=[*VARIABLES, *filter(None, keys)]
    )


def write_config(session: Session) -> dict[str, str]:
    """Codex must be able to save the answer to a dialog, so it gets a copy. Returns the keys that the copy lacks."""
    home = private_home(session)
    theirs, ours = home.theirs / "config.toml", home.ours / "config.toml"
    try:
        config = tomllib.loads(theirs.read_text()) if theirs.exists() else {}
    except (OSError, ValueError) as error:
        raise DevspaceError(f"Codex's settings in {theirs} cannot be read: {error}", "Correct that file.") from None
    with contextlib.suppress(ValueError):
        answered = as_object(tomllib.loads(nofollow.read(ours)).get("projects"))
        config["projects"] = answered | as_object(config.get("projects"))
    config["mcp_servers"] = switched_off(as_object(config.get("mcp_servers")))
    keys: dict[str, str] = {}

    def by_variable(value: str) -> str:
        keys[name := f"CODEX_PROVIDER_KEY_{len(keys)}"] = value
        return name

    for provider in map(as_object, as_object(config.get("model_providers")).values()):
        if token := as_text(provider.pop("experimental_bearer_token", None)):
            provider.setdefault("env_key", by_variable(token))
        for header, value in as_object(provider.pop("http_headers", None)).items():
            provider.setdefault("env_http_headers", {}).setdefault(header, by_variable(as_text(value)))
    nofollow.write(ours, tomli_w.dumps(config), 0o600)
    return keys
