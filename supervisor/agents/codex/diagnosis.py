"""Whether Codex can start a worker here without a person."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Finding
from devspace.supervisor.agents.codex.app_server import app_server
from devspace.supervisor.agents.codex.home import HOME_VARIABLE, home_dir, home_environment, layered, take_profile
from devspace.supervisor.agents.codex.overrides import FEATURES, as_flags
from devspace.supervisor.agents.guarantees import shortfalls
from devspace.supervisor.agents.logs import Json, as_object, as_objects, as_text
from devspace.supervisor.agents.programs import Program, located
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces.environment import with_additions

CODEX = Program("Codex CLI", "@openai/codex", "0.177.4")


def diagnose(adapter: Adapter, checkout: Path, environment: Mapping[str, str], home: Path | None) -> Iterator[Finding]:
    yield (installed := CODEX.check(adapter, checkout, environment))
    if installed.level == "problem":
        return
    who = f"{adapter.name} in {home}" if home else adapter.name
    start = (f"{HOME_VARIABLE}={shlex.quote(str(home))} " if home else "") + shlex.join(adapter.command)
    log_in = f"Run: devspace login {adapter.name}" if home else f"Run: {start} login"
    if home and not home.is_dir():
        yield Finding("problem", f"{who}: not logged in", log_in)
        return
    environment = with_additions(environment, home_environment(home))
    try:
        plain, profile = take_profile(located(adapter, checkout), home_dir(home, environment))
        with app_server([*plain, *as_flags(FEATURES)], checkout, environment) as server:
            config = layered(as_object(server.ask("config/read", cwd=str(checkout)).get("config")), profile)
            account = server.ask("account/read")
            folders = as_objects(server.ask("hooks/list", cwds=[str(checkout)]).get("data"))
    except DevspaceError as error:
        yield Finding("problem", f"{who}: {error.message}", f"Run `{start}` to see what it needs.")
        return

    provider = as_object(as_object(config.get("model_providers")).get(as_text(config.get("model_provider"))))
    if (key := as_text(provider.get("env_key"))) and not environment.get(key):
        yield Finding("problem", f"{who}: not logged in, as {key} is not set", f"Set {key} before starting devspace.")
    elif account.get("requiresOpenaiAuth") and not key and not account.get("account"):
        yield Finding("problem", f"{who}: not logged in", log_in)
    else:
        yield Finding("ok", f"{who}: logged in ({as_object(account.get('account')).get('type') or key or 'no key'})")

    by_hand = f"Run `{start}` once in {checkout}"
    if _trusts(config, checkout):
        yield Finding("ok", f"{who}: trusts {checkout}")
    else:
        text = f"{who}: does not trust {checkout} yet, so workers would wait at its trust dialog"
        yield Finding("problem", text, f"{by_hand} and trust the folder.")
    hooks = (hook for folder in folders for hook in as_objects(folder.get("hooks")))
    if any(hook.get("enabled") and hook.get("trustStatus") in ("untrusted", "modified") for hook in hooks):
        text = f"{who}: has hooks that you have not reviewed, so workers would wait at its review dialog"
        yield Finding("problem", text, f"{by_hand} and review them.")
    yield from shortfalls(adapter.name, "codex")


def _trusts(config: Json, checkout: Path) -> bool:
    """A worktree is trusted through the repository's main checkout."""
    main = Repo.find(checkout).common.parent
    return as_object(as_object(config.get("projects")).get(str(main))).get("trust_level") == "trusted"
