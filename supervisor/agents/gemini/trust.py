"""Folder trust. A worktree is trusted where the user's checkout is, and Gemini runs no hook in a folder that is not."""

import json
from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.gemini.home import TRUST_VARIABLE, read_settings, session_dir, setting, user_dir, write
from devspace.supervisor.agents.logs import Json

_FILE = "trustedFolders.json"


def user_trusts(command: tuple[str, ...], folder: Path, home: Path | None, environment: Mapping[str, str]) -> bool:
    decided = "true" if "--skip-trust" in command else environment.get("GEMINI_CLI_TRUST_WORKSPACE")
    if environment.get("GEMINI_RESTRICTED_MODE") == "true" or decided == "false":
        return False
    settings = read_settings(user_dir(home, environment) / "settings.json")
    if decided == "true" or setting(settings, "security.folderTrust.enabled") is False:
        return True
    return _allows(_user_rules(home, environment), folder)


def pass_on(command: tuple[str, ...], session: Session) -> bool:
    """Write the session's rules, keeping any answer given in its pane. Returns whether its folder is trusted."""
    answered = read_settings(session_dir(session) / _FILE)
    if session.memory.pop("trust_passed_on", False):
        answered.pop(str(session.cwd), None)
    rules = answered | _user_rules(session.home, session.environment)
    trusted = user_trusts(command, session.checkout, session.home, session.environment)
    if trusted:
        rules[str(session.cwd)] = "TRUST_FOLDER"
        session.memory["trust_passed_on"] = True
    write(session, _FILE, json.dumps(rules))
    return trusted or _allows(rules, session.cwd)


def _user_rules(home: Path | None, environment: Mapping[str, str]) -> Json:
    return read_settings(Path(environment.get(TRUST_VARIABLE) or user_dir(home, environment) / _FILE))


def _allows(rules: Json, folder: Path) -> bool:
    """The longest rule that covers the folder decides."""
    for path in sorted(rules, key=len, reverse=True):
        covered = Path(path).parent if rules[path] == "TRUST_PARENT" else Path(path)
        if folder.resolve().is_relative_to(covered.resolve()):
            return rules[path] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False
