"""A session's own folders for OpenCode. They hold links to the login and to the user's and the project's additions."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.logs import Json, as_object, as_text, read_json
from devspace.supervisor.system.repo import private_dir
from devspace.supervisor.workspaces.folders import clear_away
from devspace.supervisor.workspaces.sandbox.confinement import Access, home_of

HOME_VARIABLE = "XDG_DATA_HOME"
KEYS = {
    "anthropic": ("ANTHROPIC_API_KEY",),
    "azure": ("AZURE_API_KEY", "AZURE_RESOURCE_NAME"),
    "google": ("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "GOOGLE_API_KEY"),
    **{
        name: (f"{name.upper()}_API_KEY",)
        for name in ("cerebras", "deepseek", "groq", "mistral", "openai", "opencode", "openrouter", "xai")
    },
}
"""The variables in which OpenCode finds the keys of the common providers."""

_DEFAULTS = {"config": ".config", "data": ".local/share", "state": ".local/state", "cache": ".cache"}
_ADDITIONS = [f"{kind}{end}" for kind in ("agent", "command", "mode", "plugin", "skill", "tool") for end in ("", "s")]
_LINKED = {"config": ("AGENTS.md", "tui.json", "tui.jsonc", "themes"), "cache": ("models.json", "packages", "bin/rg")}
_COPIED = ("model.json", "kv.json")
"""The model that the user chose last, and the look of the screen."""
_BORROWED = (".claude/CLAUDE.md", ".claude/skills", ".agents")
"""What OpenCode takes from other CLIs' folders."""


@dataclass(frozen=True)
class UserHome:
    """The pool's, which keeps all but the cache in one folder, or the user's own."""

    pooled: Path | None
    environment: Mapping[str, str]

    @property
    def variables(self) -> dict[str, str]:
        return {_variable(kind): str(self.pooled) for kind in ("config", "data", "state") if self.pooled}

    @property
    def login(self) -> Path:
        return self.folder("data") / "auth.json"

    def folder(self, kind: str) -> Path:
        named = {**self.environment, **self.variables}.get(_variable(kind))
        return Path(named or home_of(self.environment) / _DEFAULTS[kind], "opencode")


def own_dir(session: Session) -> Path:
    return session.folder / "opencode"


def make(session: Session, theirs: UserHome, additions: list[Path]) -> dict[str, str]:
    """Anew for each launch, so that nothing is written through a link that an agent left. Returns its variables."""
    top = private_dir(own_dir(session)) / "home"
    clear_away(top)
    ours = {kind: private_dir(top / kind / "opencode") for kind in _DEFAULTS}
    links = {
        ours["config"] / kind / entry.name: entry
        for folder in additions
        for kind in _ADDITIONS
        for entry in folder.glob(f"{kind}/*")
    }
    links |= {ours[kind] / path.relative_to(theirs.folder(kind)): path for kind, path in _linked(theirs)}
    # OpenCode saves a refreshed login into the file itself, and so through the link.
    links |= {ours["data"] / name: theirs.login.with_name(name) for name in (theirs.login.name, "mcp-auth.json")}
    for link, target in links.items():
        private_dir(link.parent)
        link.symlink_to(target)
    for name in _COPIED:
        (ours["state"] / name).write_text(json.dumps(read_json(theirs.folder("state") / name)))
    database = own_dir(session) / "conversations.db"
    if not session.conversation:
        # The pane opens the latest conversation, which must be the one that the plugin is about to begin.
        for file in own_dir(session).glob(f"{database.name}*"):
            clear_away(file)
    return {_variable(kind): str(folder.parent) for kind, folder in ours.items()} | {"OPENCODE_DB": str(database)}


def access(theirs: UserHome, folders: list[Path], own: Json, model: str) -> Access:
    """What OpenCode needs when confined. Only the user's `own` settings can add to that, not a project's."""
    text, home = json.dumps(own, ensure_ascii=False), home_of(theirs.environment)
    shown = [folder / name for folder in folders for name in (*_ADDITIONS, "node_modules", "package.json")]
    shown += (path for _, path in _linked(theirs))
    # People keep these with their dotfiles, and link to them.
    shown += [
        entry.resolve() for path in shown if path.name in _ADDITIONS for entry in path.glob("*") if entry.is_symlink()
    ]
    named = [*re.findall(r"\{file:([^}]+)\}", text), *map(unquote, re.findall(r'"file://([^"]+)', text))]
    named += (entry for entry in map(as_text, own.get("instructions") or ()) if entry.startswith(("/", "~/")))
    shown += (home / entry.removeprefix("~/") for entry in (*named, *_BORROWED))
    in_use = re.findall(r'"([\w-]+)/', f'{text} "{model}') if model else KEYS
    keys = [name for provider in in_use for name in KEYS.get(provider, ())]
    return Access(shown, [theirs.login], variables=[*keys, *re.findall(r"\{env:(\w+)\}", text), *_provider_keys(own)])


def _provider_keys(settings: Json) -> Iterator[str]:
    """The variables that the providers in the settings list under `env`."""
    for provider in as_object(settings.get("provider")).values():
        if isinstance(names := as_object(provider).get("env"), list):
            yield from map(as_text, names)


def _linked(theirs: UserHome) -> Iterator[tuple[str, Path]]:
    paths = ((kind, theirs.folder(kind) / name) for kind, names in _LINKED.items() for name in names)
    return ((kind, path) for kind, path in paths if path.exists())


def _variable(kind: str) -> str:
    return f"XDG_{kind.upper()}_HOME"
