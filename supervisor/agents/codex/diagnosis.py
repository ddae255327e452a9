"""Whether Codex can start a worker here without a person."""

from collections.abc import Iterator

from devspace.supervisor.agents.adapter import Finding
from devspace.supervisor.agents.cli import Installation
from devspace.supervisor.agents.codex.app_server import app_server
from devspace.supervisor.agents.codex.home import home_dir, home_environment, take_profile, trusts
from devspace.supervisor.agents.codex.overrides import FEATURES, as_flags
from devspace.supervisor.agents.logs import as_object, as_objects, as_text
from devspace.supervisor.config.loading import merge_tables
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workspaces.environment import with_additions


def examine(cli: Installation) -> Iterator[Finding]:
    log_in, checkout = cli.log_in or f"Run: {cli.typed} login", cli.checkout
    if cli.home and not cli.home.is_dir():
        yield cli.finding("problem", "not logged in", log_in)
        return
    environment = with_additions(cli.environment, home_environment(cli.home))
    try:
        plain, profile = take_profile(cli.command, home_dir(cli.home, environment))
        with app_server([*plain, *as_flags(FEATURES)], checkout, environment) as server:
            config = merge_tables(as_object(server.ask("config/read", cwd=str(checkout)).get("config")), profile)
            account = server.ask("account/read")
            folders = as_objects(server.ask("hooks/list", cwds=[str(checkout)]).get("data"))
    except DevspaceError as error:
        yield cli.finding("problem", error.message, f"Run `{cli.typed}` to see what it needs.")
        return

    provider = as_object(as_object(config.get("model_providers")).get(as_text(config.get("model_provider"))))
    if (key := as_text(provider.get("env_key"))) and not environment.get(key):
        yield cli.finding("problem", f"not logged in, as {key} is not set", f"Set {key} before starting devspace.")
    elif account.get("requiresOpenaiAuth") and not key and not account.get("account"):
        yield cli.finding("problem", "not logged in", log_in)
    else:
        yield cli.finding("ok", f"logged in ({as_object(account.get('account')).get('type') or key or 'no key'})")

    yield cli.trust(trusts(config, checkout), cli.by_hand("trust the folder"))
    hooks = (hook for folder in folders for hook in as_objects(folder.get("hooks")))
    if any(hook.get("enabled") and hook.get("trustStatus") in ("untrusted", "modified") for hook in hooks):
        text = "has hooks that you have not reviewed, so workers would wait at its review dialog"
        yield cli.finding("problem", text, cli.by_hand("review them"))
