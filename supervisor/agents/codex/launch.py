"""The command line of a session. Codex runs in the user's own home, or the pool's, and so uses the login there."""

import json
import time
from pathlib import Path

from devspace.supervisor.agents.adapter import Headless, Launch, Session
from devspace.supervisor.agents.codex import hooks
from devspace.supervisor.agents.codex.app_server import AppServer, app_server
from devspace.supervisor.agents.codex.overrides import FEATURES, as_flags, overrides
from devspace.supervisor.agents.codex.schema import strict
from devspace.supervisor.agents.logs import Json, as_object, as_objects, as_text
from devspace.supervisor.repo import private_dir
from devspace.supervisor.workers.environment import with_additions

HOME_VARIABLE = "CODEX_HOME"
# A Codex session that started devspace sets these for its commands.
_REMOVED = ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_CI")


def home_environment(home: Path | None) -> dict[str, str]:
    return dict.fromkeys(_REMOVED, "") | ({HOME_VARIABLE: str(home)} if home else {})


def in_pane(command: tuple[str, ...], session: Session, prompt: str) -> Launch:
    flags, thread = _prepare(command, session, None)
    if prompt.lstrip().startswith("!"):
        prompt = f"Message: {prompt}"  # It would be run as a shell command.
    # A shared daemon would give every worker the first one's environment, and work on after its pane is gone.
    return Launch([*command, "resume", "--no-daemon", *flags, "--", thread, prompt], home_environment(session.home))


def without_terminal(command: tuple[str, ...], session: Session, prompt: str, options: Headless) -> Launch:
    flags, thread = _prepare(command, session, options)
    session.memory["schema"] = options.schema
    if options.schema is not None:
        file = private_dir(session.folder) / "codex-schema.json"
        file.write_text(json.dumps(strict(options.schema)))
        flags.append(f"--output-schema={file}")
    flags += [f"--image={image}" for image in options.images]
    verb, operands = (["exec", "resume"], [thread, "-"]) if thread else (["exec"], ["-"])
    return Launch([*command, *verb, "--json", *flags, "--", *operands], home_environment(session.home), stdin=prompt)


def _prepare(command: tuple[str, ...], session: Session, headless: Headless | None) -> tuple[list[str], str]:
    """The flags, and the thread to resume."""
    declared = hooks.declarations(session)
    argv = [*command, *as_flags(FEATURES | {"hooks": declared})]
    environment = with_additions(session.environment, home_environment(session.home))
    with app_server(argv, session.cwd, environment) as server:
        own = as_object(server.ask("config/read", cwd=str(session.cwd)).get("config"))
        state = hooks.trust(session, server.ask("hooks/list", cwds=[str(session.cwd)]))
        settings = FEATURES | overrides(session, own, read_only=bool(headless and headless.read_only))
        models = as_objects(server.ask("model/list", includeHidden=True).get("data"))
        # Marked as seen, the offer of a newer model opens no dialog.
        settings["notice.model_migrations"] = {one["model"]: one["upgrade"] for one in models if one.get("upgrade")}
        if session.model:
            settings["model"] = session.model
        thread = session.conversation
        if not (thread or headless):
            thread = _named_thread(server, session, settings)
    default = next((one["model"] for one in models if one.get("isDefault")), "")
    session.memory |= {
        "launched": time.time(),
        "model": session.model or as_text(own.get("model")) or default,
        "person_approves": own.get("approvals_reviewer") in (None, "user"),
    }
    return as_flags(settings | {"hooks": declared | {"state": state}}), thread


def _named_thread(server: AppServer, session: Session, settings: Json) -> str:
    """For a thread without a name, Codex asks the model for one, and never logs that request."""
    # Asked for a sandbox that writes, Codex would record the project as trusted on the user's behalf.
    config = {key: value for key, value in settings.items() if key != "sandbox_mode"}
    thread: str = server.ask("thread/start", cwd=str(session.cwd), config=config)["thread"]["id"]
    server.ask("thread/name/set", threadId=thread, name=session.name)
    return thread
