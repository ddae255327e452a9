"""Reads devspace.toml over the user's own config.toml. docs/configuration.md lists the keys."""

import os
import re
import sys
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from devspace.supervisor.config.schema import KNOWN_AGENTS, Config
from devspace.supervisor.config.subjects import PLACEHOLDERS, fault_in
from devspace.supervisor.config.validation import BadKey, Key, build, suggestion
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import CONFIG_FILE
from devspace.supervisor.system.text import read_text_file

# What `git check-ref-format --branch` refuses, and a leading + or -, which git would read as "force" or an option.
_BAD_REF = re.compile(r"^[-+/]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|//|@\{|(?:^|/)\.|\.lock(?:/|$)|[/.]$|^@$|^HEAD$")


def config_files(project: Path | None) -> list[Path]:
    """The files that make up the configuration, weakest first. They need not exist."""
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "devspace/config.toml"
    return [user, project / CONFIG_FILE] if project else [user]


def load_config(project: Path | None) -> Config:
    """Raises DevspaceError, naming the file and the key."""
    # A link to nowhere is an error: passing over it would drop the check and the budgets.
    return config_of({path: read_table(path) for path in config_files(project) if os.path.lexists(path)})


def config_of(layers: dict[Path, dict[str, Any]]) -> Config:
    """From each file's table, weakest first."""
    try:
        config: Config = build(Config, reduce(merge_tables, layers.values()) if layers else {})
        for fault in _faults(config):
            raise fault
    except BadKey as error:
        depths = {path: _depth(table, error.key) for path, table in reversed(layers.items())}
        source = max(depths, key=depths.__getitem__)
        raise DevspaceError(f"{source}: {error}", error.hint) from None
    return config


def read_table(path: Path) -> dict[str, Any]:
    import tomllib

    text = re.sub(r"\r\n?", "\n", read_text_file(path).text)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise DevspaceError(f"{path} is not valid TOML: {error}.", _syntax_hint(text, str(error))) from None


def _syntax_hint(text: str, error: str) -> str:
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    if re.search("[“”‘’]", line):
        advice = "Use straight quotes."
    elif re.search("[\u00a0\u3000\uff01-\uff5e]", line):
        advice = "Replace its full-width or no-break characters with plain ones."
    elif "\\" in line:
        advice = "Put text that holds a backslash in 'single quotes'."
    else:
        advice = 'Write each key once, as key = "text", key = 4, key = true or key = ["a", "b"].'
    return f"The line is: {line.strip()[:200]}\n{advice}"


def merge_tables(weaker: dict[str, Any], stronger: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key. Anything else, lists included, is replaced."""
    tables = (key for key, value in stronger.items() if isinstance(value, dict) and isinstance(weaker.get(key), dict))
    return weaker | stronger | {key: merge_tables(weaker[key], stronger[key]) for key in tables}


def _depth(table: Any, key: Key) -> int:
    """How much of `key` a file spells out."""
    return 1 + _depth(table[key[0]], key[1:]) if key and isinstance(table, dict) and key[0] in table else 0


def _faults(config: Config) -> Iterator[BadKey]:
    agents = [*KNOWN_AGENTS, *config.agents]
    optional = {("escalate",): config.escalate, ("gate", "reviewer"): config.gate.reviewer}
    for place, named in [(("agent",), config.agent), *(pair for pair in optional.items() if pair[1])]:
        if named not in agents:
            hint = f"{suggestion(str(named), agents)} For a program of your own, add an [agents.NAME] table."
            yield BadKey(place, f"is {named!r}, but there is no such agent", hint)
    for name, agent in config.agents.items():
        if not (agent.command or agent.cli or name in KNOWN_AGENTS):
            hint = 'Add command = ["/path/to/program"], or make it a variant of a known CLI with cli = "claude".'
            yield BadKey(("agents", name), "has no command", hint)
        if agent.cli and agent.cli not in KNOWN_AGENTS:
            hint = suggestion(agent.cli, KNOWN_AGENTS)
            yield BadKey(("agents", name, "cli"), f"is {agent.cli!r}, which is not a CLI that devspace knows", hint)
        if agent.model and agent.model.startswith("-"):
            yield BadKey(("agents", name, "model"), "would be read as an option", "Give the model's name.")
    for name, server in config.mcp.items():
        if bool(server.command) == bool(server.url):
            yield BadKey(("mcp", name), "needs either command or url", "Give exactly one of them.")
    for table, programs in (("agents", config.agents), ("mcp", config.mcp)):
        for name, program in programs.items():
            if program.command and not program.command[0].strip():
                yield BadKey((table, name, "command"), "must begin with a program, and no empty entry", "Remove it.")
    # Pasted from a web page, it looks like a space, but the shell would fail on it in every task.
    commands = {("install",): config.install, ("setup",): config.setup, ("gate", "check"): config.gate.check}
    encoding = sys.getfilesystemencoding()
    for key, command in commands.items():
        if command and "\u00a0" in command:
            yield BadKey(key, "holds a no-break space", "Type its spaces again.")
        if command and command.encode(encoding, "ignore").decode(encoding) != command:
            yield BadKey(key, "holds a character that this locale cannot pass to a shell", "Set LC_ALL=C.UTF-8.")
    target, remote = config.gate.target, config.gate.remote
    if target and (_BAD_REF.search(target) or target.startswith("refs/")):
        yield BadKey(("gate", "target"), f"is {target!r}, which is not a branch's name", 'Write one such as "main".')
    if remote and _BAD_REF.search(remote):
        hint = "Write a name that `git remote` lists, not an address."
        yield BadKey(("gate", "remote"), f"is {remote!r}, which is not a remote's name", hint)
    if fault := fault_in(config.gate.message or ""):
        hint = f"Write one line, with any of {', '.join(f'${name}' for name in PLACEHOLDERS)}. $$ is a dollar sign."
        yield BadKey(("gate", "message"), fault, hint)
    if "," in config.github.label:
        yield BadKey(
            ("github", "label"),
            "has a comma, which GitHub reads as a separator between two labels",
            "Use another label.",
        )
    for name, patterns in (("copy", config.copy), ("cache", config.cache)):
        for pattern in patterns:
            if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
                hint = "Write a relative path, without `..`."
                yield BadKey((name,), f"has {pattern!r}, which is outside the repository", hint)
