"""Codex's home: the user's own, or one of the pool. It holds the login."""

import contextlib
import tomllib
from collections.abc import Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.cli import take_option
from devspace.supervisor.agents.logs import Json, as_object
from devspace.supervisor.agents.private_home import PrivateHome
from devspace.supervisor.config.loading import merge_tables
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import ask

HOME_VARIABLE = "CODEX_HOME"
CREDENTIALS = "auth.json"
# A Codex session that started devspace sets these for its commands.
_REMOVED = ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_CI")


def home_dir(home: Path | None, environment: Mapping[str, str]) -> Path:
    return Path(home or environment.get(HOME_VARIABLE) or Path(environment.get("HOME") or Path.home(), ".codex"))


def home_environment(home: Path | None) -> dict[str, str]:
    return dict.fromkeys(_REMOVED, "") | ({HOME_VARIABLE: str(home)} if home else {})


def private_home(session: Session) -> PrivateHome:
    return PrivateHome(home_dir(session.home, session.environment), session.folder / "codex", session.is_confined)


def take_profile(command: tuple[str, ...], folder: Path) -> tuple[tuple[str, ...], Json]:
    """The command without `--profile NAME`, which `codex app-server` refuses, and the settings in that profile."""
    plain, name = take_option(command, "-p|--profile")
    file = folder / f"{name}.config.toml"
    try:
        return plain, tomllib.loads(file.read_text()) if name else {}
    except (OSError, ValueError) as error:
        raise DevspaceError(f"Codex's profile {file} cannot be read: {error}", "Correct that file.") from None


def trusts(config: Json, checkout: Path) -> bool:
    """Codex asks about the folder, then its worktree, then the main checkout, which a bare repository lacks."""
    found = ask(checkout, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
    folders = [checkout]
    if found.ok:
        top, common = map(Path, found.out.split("\n")[-2:])
        folders += [top, common.parent] if (common.parent / ".git").exists() else [top]
    levels = (as_object(as_object(config.get("projects")).get(str(folder))).get("trust_level") for folder in folders)
    return next(filter(None, levels), None) == "trusted"


def passed_on_trust(session: Session, folder: Path, profile: Json) -> Json:
    """Settings by which a worktree is trusted where the user's checkout is, if Codex would not see that by itself."""
    with contextlib.suppress(OSError, ValueError):  # Codex has its own words for a file that it cannot read.
        config = merge_tables(tomllib.loads((folder / "config.toml").read_text()), profile)
        if trusts(config, session.checkout) and (session.is_confined or not trusts(config, session.cwd)):
            return {"projects": {str(session.cwd): {"trust_level": "trusted"}}}
    return {}
