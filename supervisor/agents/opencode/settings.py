"""The user's settings and the project's, read here and handed to OpenCode in a variable.

Were OpenCode to read them itself, it would add a `$schema` line to each file, and would write a .gitignore and download
packages into each folder of settings, the worktree's too.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.agents.cli import without_comments
from devspace.supervisor.agents.logs import Json, as_object
from devspace.supervisor.config.loading import merge_tables
from devspace.supervisor.system.errors import DevspaceError

_FILES = ("opencode.json", "opencode.jsonc")
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[]}])')
_RELATIVE_FILE = re.compile(r"\{file:(?![/~{])")
_ADDED_UP = ("instructions", "plugin")
_FOR_THE_SCREEN = {"theme", "keybinds", "tui"}


@dataclass(frozen=True)
class Sources:
    """Each list is in OpenCode's order, in which a later entry wins."""

    files: list[Path]
    folders: list[Path]
    """Of agents, commands, plugins, skills and tools."""


def of_user(config_dir: Path, environment: Mapping[str, str]) -> Sources:
    named, extra = (
        [Path(path)] if (path := environment.get(name)) else [] for name in ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR")
    )
    files = [config_dir / "config.json", *_files_in([config_dir]), *named, *_files_in(extra)]
    return Sources(files, [config_dir, *extra])


def of_project(cwd: Path, environment: Mapping[str, str]) -> Sources:
    if environment.get("OPENCODE_DISABLE_PROJECT_CONFIG", "").lower() in ("1", "true"):
        return Sources([], [])
    levels = up_to_top(cwd)
    folders = [level / ".opencode" for level in levels]
    return Sources([*_files_in(reversed(levels)), *_files_in(folders)], folders)


def read(files: Iterable[Path]) -> Json:
    return merged(_read_file(file) for file in files)


def in_variable(environment: Mapping[str, str]) -> Json:
    return _parse(environment.get("OPENCODE_CONFIG_CONTENT", ""), "OPENCODE_CONFIG_CONTENT")


def merged(layers: Iterable[Json]) -> Json:
    """Without MCP servers, of which a worker gets only devspace's, and whose keys it has no need of."""
    whole: Json = {}
    for layer in layers:
        lists = {key: [*whole.get(key, ()), *layer[key]] for key in _ADDED_UP if isinstance(layer.get(key), list)}
        whole = merge_tables(whole, layer | lists)
    whole.pop("mcp", None)
    return whole


def require_current_form(cwd: Path) -> None:
    """Nothing keeps OpenCode's terminal interface from rewriting these, and that change would land."""
    for file in _files_in(level for level in up_to_top(cwd) if not (level / "tui.json").exists()):
        if old := sorted(_FOR_THE_SCREEN & _read_file(file).keys()):
            raise DevspaceError(
                f"OpenCode would rewrite the project's {file.name}, to move `{old[0]}` to tui.json.",
                "Run `opencode` once in your checkout, and commit what it changes.",
            )


def up_to_top(cwd: Path) -> list[Path]:
    """The folder, and those above it in its worktree."""
    levels = [cwd, *cwd.parents]
    return levels[: next((at for at, level in enumerate(levels) if (level / ".git").exists()), 0) + 1]


def _files_in(folders: Iterable[Path]) -> Iterator[Path]:
    return (folder / name for folder in folders for name in _FILES)


def _read_file(file: Path) -> Json:
    """With its relative paths made whole, as they start at its own folder."""
    try:
        text = file.read_text("utf-8-sig") if file.is_file() else ""
    except (OSError, ValueError) as error:
        raise _unreadable(str(file), error) from None
    folder = json.dumps(f"{file.parent}/", ensure_ascii=False)[1:-1]
    settings = _parse(_RELATIVE_FILE.sub(lambda found: found[0] + folder, text), str(file))

    def located(plugin: object) -> object:
        if isinstance(plugin, list) and plugin:
            return [located(plugin[0]), *plugin[1:]]
        return (file.parent / plugin).as_uri() if isinstance(plugin, str) and plugin.startswith((".", "/")) else plugin

    if isinstance(settings.get("plugin"), list):
        settings["plugin"] = [*map(located, settings["plugin"])]
    return settings


def _parse(text: str, source: str) -> Json:
    try:
        settings = as_object(json.loads(_STRING_OR_LAST_COMMA.sub(r"\1", without_comments(text)).strip() or "{}"))
    except ValueError as error:
        raise _unreadable(source, error) from None
    if isinstance(settings.get("permission"), str):
        settings["permission"] = {"*": settings["permission"]}
    return settings


def _unreadable(source: str, error: Exception) -> DevspaceError:
    return DevspaceError(f"OpenCode's settings in {source} cannot be read: {error}", "Correct them.")
