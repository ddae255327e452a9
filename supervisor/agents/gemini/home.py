"""A session's own Gemini home. Gemini has no flag for settings, so hooks for one worker need a home for one worker.

The settings there are the user's with devspace's laid over them. All else, the login included, is a link to theirs.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.cli import without_comments
from devspace.supervisor.agents.logs import Json, as_object
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import private_dir
from devspace.supervisor.workspaces.sandbox.confinement import Access

HOME_VARIABLE = "GEMINI_CLI_HOME"
TRUST_VARIABLE = "GEMINI_CLI_TRUSTED_FOLDERS_PATH"
CREDENTIALS = ("oauth_creds.json", "gemini-credentials.json", "mcp-oauth-tokens.json", "a2a-oauth-tokens.json")
VARIABLES = (
    *("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_GEMINI_*", "GOOGLE_GENAI_*", "GOOGLE_VERTEX_*", "GOOGLE_CLOUD_PROJECT*"),
    *("GOOGLE_CLOUD_LOCATION", "METADATA_SERVER_DETECTION"),
)
_SHARED = (
    *(".env", "google_accounts.json", "installation_id", "keybindings.json", "acknowledgments", "agents", "commands"),
    *("extensions", "extension_integrity.json", "policies", "skills"),
)
_TRUST_FILE = "trustedFolders.json"


def user_dir(home: Path | None, environment: Mapping[str, str]) -> Path:
    """The `.gemini` folder that holds the login and settings: the pool's, or the user's own."""
    return Path(home or environment.get(HOME_VARIABLE) or environment.get("HOME") or Path.home(), ".gemini").absolute()


def session_dir(session: Session) -> Path:
    return session.folder / "gemini/.gemini"


def read_settings(path: Path) -> Json:
    """JSON with comments. Empty if there is no such file."""
    try:
        return as_object(json.loads(without_comments(path.read_text(encoding="utf-8-sig"))))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise DevspaceError(f"Gemini's settings in {path} cannot be read: {error}", "Correct that file.") from None


def setting(settings: Json, path: str) -> object:
    *tables, name = path.split(".")
    for table in tables:
        settings = as_object(settings.get(table))
    return settings.get(name)


def write(session: Session, name: str, text: str) -> Path:
    path = session_dir(session) / name
    if private_dir(path.parent).resolve() != session_dir(session).resolve() / Path(name).parent:
        return path  # It lies in a linked folder, so it is the user's own file.
    path.unlink(missing_ok=True)  # Never through a link to a file of the user's.
    path.touch(mode=0o600)
    path.write_text(text, encoding="utf-8", errors="replace")
    return path


def link_to_user(session: Session) -> None:
    if session_dir(session).is_symlink():
        session_dir(session).unlink()  # Left by a confined command that was not Gemini's own, such as a git hook.
    theirs, ours = user_dir(session.home, session.environment), private_dir(session_dir(session))
    pairs = [(theirs / name, ours / name) for name in (*CREDENTIALS, *_SHARED)]
    pairs += [(theirs.parent / name, ours.parent / name) for name in (".env", ".agents")]
    for target, link in pairs:
        if link.is_symlink():
            link.unlink()  # The session may have moved to another home.
        if target.exists() and not link.exists():
            link.symlink_to(target)
    session.memory["login"] = str(theirs)
    drop_copied_login(session)


def access(session: Session) -> Access:
    """What the links lead to, for when it is confined."""
    theirs = user_dir(session.home, session.environment)
    shown = [*(theirs / name for name in _SHARED), theirs.parent / ".agents"]
    # One in the home itself may be there for other programs.
    if (dotenv := theirs.parent / ".env").is_file() and re.search(rb"GEMINI_API_KEY|GOOGLE_", dotenv.read_bytes()):
        shown.append(dotenv)
    policies = read_settings(theirs / "settings.json").get("policyPaths") or []
    shown += (Path(path).expanduser().absolute() for path in policies)
    # As a mount of its own, the folder cannot be swapped for a link while we tend the files in it.
    return Access(shown, [session_dir(session), *(theirs / name for name in CREDENTIALS)])


def drop_copied_login(session: Session) -> None:
    """Gemini saves a refreshed login by rename, which leaves a copy in the link's place. The link is put back."""
    if "login" not in session.memory:
        return
    for name in CREDENTIALS:
        link, target = session_dir(session) / name, Path(session.memory["login"], name)
        if not link.is_symlink() and link.exists() and target.exists():
            draft = link.with_suffix(".link")
            draft.unlink(missing_ok=True)
            draft.symlink_to(target)
            draft.replace(link)


def user_trusts(command: tuple[str, ...], folder: Path, home: Path | None, environment: Mapping[str, str]) -> bool:
    """A worktree is trusted where the user's checkout is, and Gemini runs no hook in a folder that is not."""
    decided = "true" if "--skip-trust" in command else environment.get("GEMINI_CLI_TRUST_WORKSPACE")
    if environment.get("GEMINI_RESTRICTED_MODE") == "true" or decided == "false":
        return False
    settings = read_settings(user_dir(home, environment) / "settings.json")
    if decided == "true" or setting(settings, "security.folderTrust.enabled") is False:
        return True
    return _allows(_trust_rules(home, environment), folder)


def pass_on_trust(command: tuple[str, ...], session: Session) -> bool:
    """Write the session's rules, keeping any answer given in its pane. Returns whether its folder is trusted."""
    answered = read_settings(session_dir(session) / _TRUST_FILE)
    if session.memory.pop("trust_passed_on", False):
        answered.pop(str(session.cwd), None)
    rules = answered | _trust_rules(session.home, session.environment)
    trusted = user_trusts(command, session.checkout, session.home, session.environment)
    if trusted:
        rules[str(session.cwd)] = "TRUST_FOLDER"
        session.memory["trust_passed_on"] = True
    write(session, _TRUST_FILE, json.dumps(rules))
    return trusted or _allows(rules, session.cwd)


def _trust_rules(home: Path | None, environment: Mapping[str, str]) -> Json:
    return read_settings(Path(environment.get(TRUST_VARIABLE) or user_dir(home, environment) / _TRUST_FILE))


def _allows(rules: Json, folder: Path) -> bool:
    """The longest rule that covers the folder decides."""
    for path in sorted(rules, key=len, reverse=True):
        covered = Path(path).parent if rules[path] == "TRUST_PARENT" else Path(path)
        if folder.resolve().is_relative_to(covered.resolve()):
            return rules[path] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False
